"""The report on one run of `impute`, from what that run itself saw and wrote."""

import os
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from impute_cli.bundle import Bundle
from impute_cli.engine.audit import Audit
from impute_cli.engine.outcome import Outcome
from impute_cli.errors import count
from impute_cli.evaluation.wording import Grid
from impute_cli.models.stats.chance import row_chances
from impute_cli.report import charts
from impute_cli.report.maps import MOST_COLUMNS, maps_of
from impute_cli.report.outages import outage_cards, outage_grid
from impute_cli.report.page import label_shares, page
from impute_cli.report.trace import Recorder, Trace
from impute_cli.wording import (
    COLUMN_HEADINGS,
    column_cells,
    layout_sentences,
    left_sentence,
    legend,
    rejected_notes,
    rule_sentence,
)

_ROWS_DRAWN, _MOST_RULES = 20_000, 40


def report_on_fills(outcome: Outcome, bundle: Bundle, audit: Audit, recorder: Recorder) -> bytes:
    (manifest, codec, _, places), is_timed = recorder.setting, recorder.is_timed
    names = [codec.columns[position].name for position in recorder.positions]
    step = manifest.series.frequency.step if manifest.series and is_timed else 1
    named = [fault.subject for fault in outcome.faults if fault.subject]
    holey = [column for column in outcome.columns if column.holes]
    counts = (
        f"{count(outcome.filled, 'hole')} and left {outcome.left:,} in {count(outcome.rows, 'row')}"
    )
    # The page is for sending on, and the sender's folders are nobody's business.
    title = os.path.basename(outcome.input)
    values = {
        "title": title,
        "headline": " ".join(layout_sentences(outcome.series, outcome.long_form)),
        "done": f"Filled {counts}, with {outcome.model}.",
        "verdicts": [f"Left {left_sentence(left)}." for left in outcome.holes_left],
        "warnings": [own.replace(outcome.input, title) for own in outcome.warnings],
        "is_checked": is_timed,
        "notes": [
            own.replace(outcome.input, title)
            for own in (*rejected_notes(outcome.rejected), *outcome.notes)
        ],
        "rules": [rule_sentence(msgspec.to_builtins(own)) for own in outcome.rules[:_MOST_RULES]],
        "maps": maps_of(recorder, names, places if is_timed else None, step, named),
        "has_fills": True,
        "columns": Grid(COLUMN_HEADINGS, list(map(column_cells, holey[:MOST_COLUMNS]))),
        "legend": legend(holey),
        "cards": list(_cards(recorder, outcome)) if outcome.filled else [],
        "n_left_out": max(len(holey) - MOST_COLUMNS, 0),
        "level": recorder.level,
    }
    if is_timed and outcome.rows:
        values["outages"] = outage_grid(audit)
        values["outage_cards"] = list(outage_cards(audit, recorder, bundle.norms()))
    return page(values)


def _cards(recorder: Recorder, outcome: Outcome) -> Iterator[dict[str, Any]]:
    share = _ROWS_DRAWN / outcome.rows
    some = Trace.join(
        [own.take(row_chances(0, own.times + own.subjects) < share) for own in recorder]
    )
    filled = [(j, p) for j, p in enumerate(recorder.positions) if outcome.columns[p].filled]
    for j, position in filled[:MOST_COLUMNS]:
        column, own = recorder.setting.codec.columns[position], some.column(j)
        observed, fills = (
            own.values[cells & np.isfinite(own.values)] for cells in (~own.is_hole, own.is_hole)
        )
        card: dict[str, Any] = {
            "name": column.name,
            "kind": column.role_name,
            "holes": outcome.columns[position].holes,
        }
        if column.labels:
            card["labels"] = label_shares(column.labels, observed, fills)
        elif len(observed) + len(fills):
            card["charts"] = [charts.distributions(observed, fills)]
        yield card
