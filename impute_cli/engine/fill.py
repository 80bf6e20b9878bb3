"""The one path from a table's cells to their fills, batch by batch and on several threads.

read ▸ encode ▸ deduce ▸ arrange in time ▸ estimate ▸ decode
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from impute_cli.bundle import Bundle
from impute_cli.columns.codec import Codec
from impute_cli.columns.rows import Fate, Rows
from impute_cli.engine.decode import Filled, decode, stated_shifts
from impute_cli.engine.estimate import Estimate, Request, Scores, estimate
from impute_cli.engine.observers import (
    NOBODY,
    Audience,
    BrokenRules,
    ExpectedErrors,
    HolesLeft,
    Setting,
)
from impute_cli.engine.outcome import WHY_LEFT, Outcome, summarize
from impute_cli.engine.remarks import Checked
from impute_cli.engine.rules_in_force import rules_in_force
from impute_cli.engine.series import SeriesRun, Step
from impute_cli.engine.tally import Tallies
from impute_cli.errors import ImputeError, UsageError
from impute_cli.layout.places import Places
from impute_cli.models.nn.devices import applying_device
from impute_cli.options import Options
from impute_cli.rules.rulebook import Rulebook
from impute_cli.tables.base import Batch, Table, numbered
from impute_cli.tables.source import Source
from impute_cli.threads import n_threads, one_blas_thread, ordered_map


class Filler:
    def __init__(
        self,
        bundle: Bundle,
        source: Source,
        table: Table,
        options: Options,
        context: Sequence[Source] = (),
        is_in_place: bool = False,
        is_just_fitted: bool = False,
        audience: Audience = NOBODY,
    ) -> None:
        manifest = bundle.manifest
        self.bundle, self.options, self._is_in_place = bundle, options, is_in_place
        self.codec = Codec(manifest.schema, table, options, manifest.wild)
        self.codec.check_types()
        self._shifts = stated_shifts(self.codec, options.shift)
        self.rulebook, set_aside, self._rule_warnings = rules_in_force(
            manifest, self.codec, source, options, is_just_fitted, context
        )
        self.tallies = Tallies(self.codec, self.rulebook.rules)
        self._errors = {
            c.name: c.numbers.scale if c.numbers else 1.0 for c in manifest.schema.columns
        }
        self._errors |= {
            name: own.error + 1e-3 * self._errors[name] for name, own in manifest.errors.items()
        }
        self._calibration = bundle.calibration(applying_device(options.device))
        self._series = None
        if manifest.series:
            self._series = SeriesRun(
                bundle, self.codec, source, options, context, not is_just_fitted, audience.warn
            )
        elif manifest.n_rows:
            _refuse_series_options(options, context)
        unbroken = [rule for rule in self.rulebook.rules if not (rule.n_broken or is_just_fitted)]
        self._expected, self._left = ExpectedErrors(), HolesLeft()
        self._broken = BrokenRules([*set_aside, *unbroken])
        self._observers = [*audience.observers, self._left]
        if manifest.series and not manifest.series.is_panel:
            self._observers += [self._expected, *[self._broken] * bool(self._broken.rules)]
        places = self._series.places if self._series else Places(None, {})
        for observer in (*self._observers, self._expected):
            observer.begin(Setting(manifest, self.codec, self.rulebook.rules, places))

    def run[Result](self, request: Request, finish: Callable[[Filled], Result]) -> Iterator[Result]:
        """`finish` of each batch, in order. It runs on a worker thread."""
        observers = self._observers
        if request.draw != 0:
            level = request.level or next((own.level for own in observers if own.level), None)
            scores: Scores = "some" if self._expected in observers else "none"
            scores = "all" if any(own.needs_every_error for own in observers) else scores
            request = replace(request, level=level, scores=scores)
        threads, estimator = n_threads(self.options), partial(estimate, self._calibration, request)
        encode = partial(self._encode, Rulebook([]) if request.draw == 0 else self.rulebook)

        def whole_step(batch: Batch, first_row: int) -> tuple[Rows, Estimate]:
            rows = encode(batch, first_row)
            return rows, estimator(rows, None)

        def finished(step: Step) -> tuple[Result, Tallies, list[Any]]:
            filled = self._decode(*step(), request)
            tallies = Tallies(self.codec, self.rulebook.rules, filled.rows)
            return finish(filled), tallies, [own.note(filled) for own in observers]

        steps: Iterator[Step] = (
            partial(whole_step, *item) for item in numbered(self.codec.table.batches())
        )
        if self._series:
            # Each thread holds a stretch of neighbours, and memory is promised to stay small.
            steps, threads = (
                self._series.steps(encode, estimator, min(threads, 2)),
                min(threads, 3),
            )
        with one_blas_thread():
            for result, tallies, noted in ordered_map(finished, steps, threads):
                yield result
                self.tallies.add(tallies)
                for observer, own in zip(observers, noted, strict=True):
                    observer.add(own)

    def outcome(self) -> Outcome:
        table, series = self.codec.table, self._series
        manifest, checked, warnings = self.bundle.manifest, None, list[str]()
        if series and series.watch:
            columns = {column.name: column for column in manifest.schema.columns}
            rules = [rule.describe(columns) for rule in self._broken.rules]
            faults, warnings = series.faults(self._broken.found, rules)
            checked = Checked(faults, series.watch.has_norms)
        outcome = summarize(manifest, self.codec, self.tallies, self.codec.stated, checked)
        outcome.notes[:0], outcome.rejected = table.notes(), dict(table.rejected())
        outcome.warnings = warnings + outcome.warnings + table.warnings() + self._rule_warnings
        for position, column in enumerate(outcome.columns):
            column.expected = self._expected.of(position)
        for left in outcome.holes_left:
            for fate in (fate for fate, why in WHY_LEFT.items() if why == left.why):
                left.subjects, left.first, left.last = self._left.where(fate)
        if series:
            outcome.longest_gaps, outcome.inserted_rows = series.longest_gaps(), series.n_inserted
            outcome.faults, outcome.hurried = (
                list(checked.faults if checked else ()),
                series.n_hurried,
            )
            outcome.warnings += series.warnings()
        return outcome

    def _encode(self, rulebook: Rulebook, batch: Batch, first_row: int) -> Rows:
        rows, series = self.codec.encode(batch, first_row), self.bundle.manifest.series
        is_an_outage = (
            series and series.has_clock and not series.clock.columns
        )  # as an empty row is in row order
        if not (is_an_outage or self.options.fill_all):
            rows = rows.leaving(rows.is_empty[:, None], Fate.EMPTY_ROW)
        if self._is_in_place and batch.ends_in_mid_line():
            is_last = np.arange(len(rows))[:, None] == len(rows) - 1
            rows = rows.leaving(is_last, Fate.UNFINISHED_LINE, [len(self.codec.columns) - 1])
        return rulebook.apply(self.codec, rows)

    def _decode(self, rows: Rows, found: Estimate, request: Request) -> Filled:
        if request.draw == 0:
            rows = rows.unfilled()
        if found.is_unsure is not None:
            rows = rows.leaving(found.is_unsure, Fate.TOO_UNCERTAIN, self.codec.input_positions)
        if self._calibration is None and any(
            rows.to_fill[:, p].any() for p in self.codec.inputs_of
        ):
            # The fit saw no hole for a model, and so trained none.
            raise ImputeError(f"{self.codec.table.name} changed while it was being read.")
        return decode(
            self.codec,
            self.rulebook,
            self._errors,
            rows,
            found,
            "draw" if request.draw else "fill",
            self._shifts,
        )


def _refuse_series_options(options: Options, context: Sequence[Source]) -> None:
    asked = {
        "--max-gap": options.max_gap,
        "--only-inside": options.only_inside,
        "--insert-rows": options.insert_rows,
        "--context": context,
        "--by": options.by,
    }
    for option, is_given in asked.items():
        if is_given:
            raise UsageError(
                f"{option} needs a clock or subjects, and this was fitted as a plain table. Fit with --time or --by."
            )
