"""The one path from a table's cells to their fills, batch by batch and on several threads.

read ▸ encode ▸ arrange in time ▸ estimate ▸ decode
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from impute_cli.bundle import Bundle
from impute_cli.columns.codec import Codec
from impute_cli.columns.matrix import to_values
from impute_cli.columns.rows import Fate, Rows
from impute_cli.engine.estimate import Estimate, Request, estimate
from impute_cli.engine.outcome import Outcome, summarize
from impute_cli.engine.series import SeriesRun, Step
from impute_cli.engine.tally import Tallies
from impute_cli.errors import ImputeError, UsageError
from impute_cli.models.nn.devices import applying_device
from impute_cli.options import Options
from impute_cli.tables.base import Batch, Table, numbered
from impute_cli.tables.source import Source
from impute_cli.threads import n_threads, one_blas_thread, ordered_map

Result = TypeVar("Result")


class ColumnFills(NamedTuple):
    """Numbers in the column's units, or label codes."""

    rows: np.ndarray
    values: np.ndarray
    bounds: tuple[np.ndarray, np.ndarray] | None = None  # of a number, if they were asked for
    probability: np.ndarray | None = None  # of a label, likewise


@dataclass(frozen=True)
class Filled:
    rows: Rows
    fills: dict[int, ColumnFills]  # by the table's columns
    estimate: Estimate

    @property
    def batch(self) -> Batch:
        assert self.rows.batch
        return self.rows.batch


class Filler:
    def __init__(
        self,
        bundle: Bundle,
        source: Source,
        table: Table,
        options: Options,
        context: Sequence[Source] = (),
        is_in_place: bool = False,
    ) -> None:
        manifest = bundle.manifest
        self.bundle, self.options, self._is_in_place = bundle, options, is_in_place
        self.codec = Codec(manifest.schema, table, options, manifest.wild)
        self.codec.check_types()
        self.tallies = Tallies(self.codec)
        self._calibration = bundle.calibration(applying_device(options.device))
        self._series = None
        if manifest.series:
            self._series = SeriesRun(manifest, self.codec, source, options, context)
        elif manifest.n_rows:
            _refuse_series_options(options, context)

    def run(self, request: Request, finish: Callable[[Filled], Result]) -> Iterator[Result]:
        """`finish` of each batch, in order. It runs on a worker thread."""
        threads, estimator = n_threads(self.options), partial(estimate, self._calibration, request)

        def whole_step(batch: Batch, first_row: int) -> tuple[Rows, Estimate]:
            rows = self._encode(batch, first_row)
            return rows, estimator(rows, None)

        def finished(step: Step) -> tuple[Result, Tallies]:
            filled = self._decode(*step(), request)
            return finish(filled), Tallies(self.codec, filled.rows)

        steps: Iterator[Step] = (
            partial(whole_step, *item) for item in numbered(self.codec.table.batches())
        )
        if self._series:
            # Each thread holds a stretch of neighbours, and memory is promised to stay small.
            steps, threads = (
                self._series.steps(self._encode, estimator, min(threads, 2)),
                min(threads, 3),
            )
        with one_blas_thread():
            for result, tallies in ordered_map(finished, steps, threads):
                yield result
                self.tallies.add(tallies)

    def outcome(self) -> Outcome:
        table, series = self.codec.table, self._series
        outcome = summarize(self.bundle.manifest, self.codec, self.tallies, self.codec.stated)
        outcome.notes[:0] = table.notes()
        outcome.warnings += table.warnings()
        if series:
            outcome.longest_gaps, outcome.inserted_rows = series.longest_gaps(), series.n_inserted
            outcome.warnings += series.warnings()
        return outcome

    def _encode(self, batch: Batch, first_row: int) -> Rows:
        rows, series = self.codec.encode(batch, first_row), self.bundle.manifest.series
        is_an_outage = series and not series.clock.columns  # as an empty row is in row order
        if not (is_an_outage or self.options.fill_all):
            rows = rows.leaving(rows.is_empty[:, None], Fate.EMPTY_ROW)
        if self._is_in_place and batch.ends_in_mid_line():
            is_last = np.arange(len(rows))[:, None] == len(rows) - 1
            rows = rows.leaving(is_last, Fate.UNFINISHED_LINE, [len(self.codec.columns) - 1])
        return rows

    def _decode(self, rows: Rows, found: Estimate, request: Request) -> Filled:
        if request.draw == 0:
            rows = rows.unfilled()
        if found.is_unsure is not None:
            rows = rows.leaving(found.is_unsure, Fate.TOO_UNCERTAIN, self.codec.input_positions)
        to_fill = rows.to_fill
        fills = {
            position: self._decode_column(
                position, np.flatnonzero(to_fill[:, position]), rows, found
            )
            for position in np.flatnonzero(to_fill.any(axis=0)).tolist()
        }
        return Filled(rows, fills, found)

    def _decode_column(
        self, position: int, holes: np.ndarray, rows: Rows, found: Estimate
    ) -> ColumnFills:
        column, j = self.codec.columns[position], self.codec.input_of.get(position)

        def own(part: np.ndarray | None, index: int | None = j) -> np.ndarray | None:
            return None if part is None or index is None else part[holes, index]

        if (values := own(found.values)) is None:
            values = np.zeros(len(holes))  # a constant's one value
        if not np.isfinite(values).all():
            if self._calibration is None:  # the fit saw no hole, and so trained no model
                raise ImputeError(f"{self.codec.table.name} changed while it was being read.")
            raise ImputeError(f"The model gave no finite fill for {column.name!r}. Fit it again.")
        if not column.numbers:
            among_labels = None if j is None else j - len(self.codec.inputs)
            return ColumnFills(holes, values, probability=own(found.confidence, among_labels))
        decode = partial(
            to_values,
            column=column,
            has_moved=rows.matrix.has_moved[holes],
            nearby=own(found.nearby),
        )
        low, high = own(found.lower), own(found.upper)
        return ColumnFills(
            holes,
            decode(values),
            None if low is None or high is None else (decode(low), decode(high)),
        )


def _refuse_series_options(options: Options, context: Sequence[Source]) -> None:
    asked = {
        "--max-gap": options.max_gap is not None,
        "--insert-rows": options.insert_rows,
        "--context": context,
        "--by": options.by,
    }
    for option, is_given in asked.items():
        if is_given:
            raise UsageError(
                f"{option} needs a series, and this was fitted as a table. Fit with --time."
            )
