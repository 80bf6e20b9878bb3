"""Apply a bundle to one open table, batch by batch, on several threads."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from impute_cli.bundle import Bundle
from impute_cli.errors import UsageError
from impute_cli.jobs.binding import Binding, Work
from impute_cli.jobs.merge import Estimate, empty_the_other_holes, merge, model_inputs
from impute_cli.jobs.outcome import Outcome, summarize
from impute_cli.jobs.tally import Tally
from impute_cli.jobs.uncertainty import Uncertainty
from impute_cli.models.applying import best_guess
from impute_cli.models.parts.devices import applying_device
from impute_cli.options import Options
from impute_cli.tables.base import Patch, Table, numbered
from impute_cli.tables.source import Source
from impute_cli.threads import n_threads, ordered_map

Result = TypeVar("Result")


class Filler:
    def __init__(
        self,
        bundle: Bundle,
        source: Source,
        table: Table,
        options: Options,
        context: Sequence[Source] = (),
    ) -> None:
        self.bundle, self.options = bundle, options
        self.binding = Binding(bundle.manifest, table, options)
        calibration = bundle.calibration(applying_device(options.device))
        self.model = calibration.model if calibration else None
        self.uncertainty = Uncertainty(calibration, self.binding, options)
        self.series = None
        if spec := bundle.manifest.series:
            from impute_cli.jobs.series.stream import SeriesStream

            self.series = SeriesStream(self.binding, spec, source, options, context)
        elif bundle.manifest.n_rows:
            _refuse_series_options(options, context)
        self.n_rows = 0
        self.tallies = [Tally() for _ in table.names]

    def run(self, finish: Callable[[Work], Result]) -> Iterator[Result]:
        """`finish` of each batch, in order. It runs on a worker thread."""
        threads, batches = n_threads(self.options), numbered(self.binding.table.batches())

        def finished(work: Work) -> tuple[Result, list[Tally], int]:
            return finish(work), work.tallies, work.batch.n_rows

        if self.series:
            # Each thread holds a stretch of neighbours, and memory is promised to stay small.
            results = ordered_map(finished, self.series.works(min(threads, 2)), min(threads, 3))
        else:
            results = ordered_map(lambda item: finished(self.binding.read(*item)), batches, threads)
        for result, tallies, n_rows in results:
            for total, tally in zip(self.tallies, tallies, strict=True):
                total.add(tally)
            yield result
            self.n_rows += n_rows

    def estimate(self, work: Work) -> Estimate | None:
        if self.model is None:
            return None
        rows, inputs = model_inputs(self.model, self.binding, work)
        return Estimate(rows, inputs, best_guess(self.model, inputs) if len(rows) else inputs)

    @property
    def added_names(self) -> list[str]:
        return self.uncertainty.names

    def patch(self, work: Work, draw: int | None = None) -> Patch:
        """The fills and added columns of a batch; `draw` 0 is the table with its holes."""
        if draw == 0:
            work.wanted = np.zeros_like(work.wanted)
        estimate = self.estimate(work)
        added = self.uncertainty.apply(work, estimate, draw)
        fills = merge(self.binding, work, estimate)
        if self.options.with_original:
            empty_the_other_holes(work, fills)
        return Patch(fills, added)

    def outcome(self) -> Outcome:
        binding = self.binding
        outcome = summarize(
            binding.manifest,
            binding.table.name,
            self.n_rows,
            binding.columns,
            self.tallies,
            binding.is_waived,
            binding.stated,
        )
        outcome.notes[:0] = binding.table.notes()
        outcome.warnings += binding.table.warnings()
        if self.series:
            self.series.report(outcome)
        return outcome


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
