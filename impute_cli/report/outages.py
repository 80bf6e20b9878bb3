"""The longest outages of a run: a table, and pictures of them beside their neighbours."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from impute_cli.columns.clock import NO_TIME
from impute_cli.columns.kinds.angle import Angle
from impute_cli.columns.rows import MEANT_TO_STAY, Fate
from impute_cli.engine.audit import Audit
from impute_cli.errors import count, figure, listing
from impute_cli.evaluation.wording import Grid
from impute_cli.models.cells.peers import closest_channels
from impute_cli.models.contract import Weights, under_prefix
from impute_cli.report import charts
from impute_cli.report.trace import Recorder, Trace

_MOST_LISTED, _MOST_DRAWN, _MOST_NEIGHBOURS, _LEAST_MARGIN = 12, 8, 3, 24


def outage_grid(audit: Audit) -> Grid:
    """Channels that were down together share a row."""
    alike = ["subject", "first_time", "last_time", "filled", "why_not"]
    runs = audit.table().filter(
        ~audit.runs()["fate"].is_in([*map(int, MEANT_TO_STAY)]), pl.col("first_time").is_not_null()
    )
    groups = runs.group_by(alike, maintain_order=True).agg(
        "column", "expected_error", pl.max("cells")
    )
    rows = [
        [
            subject or "",
            listing(columns, 4),
            first,
            last,
            f"{n_rows:,}",
            ", ".join(figure(own) for own in errors[:4] if own is not None),
            "filled" if is_filled else f"left: {why}",
        ]
        for subject, first, last, is_filled, why, columns, errors, n_rows in groups.sort(
            "cells", descending=True, maintain_order=True
        )
        .head(_MOST_LISTED)
        .rows()
    ]
    return Grid(["station", "channels", "from", "to", "rows", "expected error", "outcome"], rows)


def outage_cards(audit: Audit, recorder: Recorder, norms: Weights) -> Iterator[dict[str, Any]]:
    (manifest, codec, _, places), columns = recorder.setting, recorder.setting.codec.columns
    assert manifest.series
    drawn = [p for p in recorder.positions if columns[p].numbers and p in codec.inputs_of]
    runs = audit.runs().filter(
        pl.col("fate") == Fate.FILL.value,
        pl.col("position").is_in(drawn),
        pl.col("first") != NO_TIME,
    )
    outages = (
        runs.sort("cells", descending=True, maintain_order=True)
        .group_by("subject", "first", maintain_order=True)
        .agg("position", pl.first("last", "cells"))
    )
    stations, times_shown = places.names(), dict.fromkeys(drawn, 0)
    seen: list[tuple[int, int, range]] = []
    for subject, first, positions, last, _ in outages.head(_MOST_DRAWN**2).rows():
        if len(seen) == _MOST_DRAWN or any(
            s == subject and p in positions and first in span for s, p, span in seen
        ):
            continue
        # Of a whole station's outage one channel is shown, and each time another.
        position = min(positions, key=lambda p: (bool(columns[p].kind_of(Angle)), times_shown[p]))
        times_shown[position] += 1
        closest = closest_channels(
            under_prefix("peers", norms), subject, codec.inputs_of[position][0]
        )
        channels = [(subject, position)] + [
            (station, codec.input_positions[j]) for station, j in closest if j < len(codec.inputs)
        ]
        channels = [(s, p) for s, p in dict.fromkeys(channels) if p in drawn][
            : _MOST_NEIGHBOURS + 1
        ]
        margin = max(last - first, _LEAST_MARGIN * manifest.series.frequency.step)
        seen.append((subject, position, range(first - margin, last + margin)))
        around = Trace.join(
            [
                own.take(
                    (own.times >= first - margin)
                    & (own.times <= last + margin)
                    & np.isin(own.subjects, [s for s, _ in channels])
                )
                for own in recorder
            ]
        )
        around = around.take(np.argsort(around.times, kind="stable"))
        own, *others = (
            around.take(around.subjects == s).column(recorder.positions.index(p))
            for s, p in channels
        )
        neighbours = [
            (
                f"{columns[p].name}"
                + f" at {stations[s]}" * (s != subject)
                + ", scaled" * (p != position),
                line,
            )
            for (s, p), other in zip(channels[1:], others, strict=True)
            if (line := _as_neighbour(other, own, p != position))
        ]
        start, end = places.times(np.array([first, last]))
        n_rows = int((own.is_hole & (own.times >= first) & (own.times <= last)).sum())
        yield {
            "name": columns[position].name + f" at {stations[subject]}" * bool(stations[subject]),
            "about": f"{count(n_rows, 'row')}, from {start} to {end}",
            "picture": charts.stretch(own, places, neighbours=[line for _, line in neighbours]),
            "neighbours": list(
                zip([name for name, _ in neighbours], charts.NEIGHBOURS, strict=False)
            ),
        }


def _as_neighbour(
    other: Trace, own: Trace, is_scaled: bool
) -> tuple[np.ndarray, np.ndarray] | None:
    """Times and readings. Another quantity is put on this one's scale."""
    values = np.where(other.is_hole, np.nan, other.values)
    if not np.nansum(np.abs(np.diff(values))):
        return None
    if is_scaled:
        beside = np.interp(other.times, own.times, own.values)
        is_pair = ~np.isnan(values + beside)
        if is_pair.sum() < 3 or not values[is_pair].std():
            return None
        x, y = values[is_pair], beside[is_pair]
        values = y.mean() + (values - x.mean()) * np.sign(np.cov(x, y)[0, 1]) * y.std() / x.std()
    return other.times, values
