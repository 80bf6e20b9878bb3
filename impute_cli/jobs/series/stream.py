"""Carry a series' batches from reading to the point where their fills are settled."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from impute_cli.bundle import SeriesSpec
from impute_cli.columns.names import choose
from impute_cli.errors import ImputeError, UsageError, count, listing
from impute_cli.jobs.binding import Binding, Work
from impute_cli.jobs.outcome import Outcome
from impute_cli.jobs.series.durations import read_max_gap
from impute_cli.jobs.series.gate import hold_for_outages
from impute_cli.jobs.series.insertion import RowInserter
from impute_cli.jobs.series.meter import OutageMeter
from impute_cli.jobs.series.timekeeper import (
    MOST_REPEATED,
    Stamps,
    Timekeeper,
    place_all,
    share_repeated,
)
from impute_cli.jobs.series.window import Window, concatenate
from impute_cli.models.timeline import Timeline
from impute_cli.options import Options
from impute_cli.tables.base import Batch, numbered
from impute_cli.tables.source import Source
from impute_cli.threads import ordered_map


class SeriesStream:
    def __init__(
        self,
        binding: Binding,
        spec: SeriesSpec,
        source: Source,
        options: Options,
        context: Sequence[Source],
    ) -> None:
        self._binding, self._spec, self._source, self._options = binding, spec, source, options
        self._context = context
        max_gap = None if options.max_gap is None else read_max_gap(options.max_gap)
        if max_gap and max_gap.is_duration and not spec.clock.is_calendar:
            raise UsageError("This clock has no unit, so --max-gap takes a number of rows.")
        self._keeper = self._new_keeper()
        self._meter = OutageMeter(binding, spec.rhythm, max_gap)
        self._inserter = (
            RowInserter(binding, spec, self._key_positions(binding))
            if options.insert_rows
            else None
        )
        self._n_untimed, self._repeated = 0, 0.0

    def works(self, threads: int) -> Iterator[Work]:
        context = [work for source in self._context for work in self._read_context(source)]
        batches: Iterable[Batch] = self._binding.table.batches()
        is_ordered = self._is_in_order([stamps for _, stamps in context], threads)
        if self._inserter:
            for _, stamps in context:
                self._inserter.remember(stamps)
            batches = self._inserter.insert(batches, self._stamps)

        def read(item: tuple[Batch, int]) -> tuple[Work, Stamps]:
            return self._binding.read(*item), self._stamps(*item)

        own = ordered_map(read, numbered(batches), threads)
        return (self._as_they_come if is_ordered else self._all_at_once)(context, own)

    def report(self, outcome: Outcome) -> None:
        self._meter.report(outcome, self._spec.longest_scored)
        outcome.inserted_rows = self._inserter.n_inserted if self._inserter else 0
        outcome.warnings += self._inserter.warnings() if self._inserter else []
        if self._n_untimed:
            outcome.warnings.append(
                f"{count(self._n_untimed, 'row')} had no readable time in"
                f" {listing(self._spec.clock.columns)}, and so no neighbours to fill from."
            )
        if self._repeated > 0.02:
            outcome.warnings.append(
                f"{self._repeated:.0%} of the rows repeat another's time. If they come from another"
                " station, name its column with --by."
            )
        if self._keeper.n_backward:
            outcome.warnings.append(
                f"The clock steps back {count(self._keeper.n_backward, 'time')}, and each step began a new"
                " series. To have the rows sorted instead, name the file in place of a pipe."
            )

    def _as_they_come(
        self, context: list[tuple[Work, Stamps]], own: Iterator[tuple[Work, Stamps]]
    ) -> Iterator[Work]:
        window = Window(self._binding, self._spec.rhythm)
        for work, stamps in context:
            self._place(work, self._keeper.place(stamps))
            self._meter.measure(work, self._keeper.open_series(), is_context=True)
            window.remember(work)
        self._n_untimed = 0

        def placed() -> Iterator[tuple[Work, set[int]]]:
            for work, stamps in own:
                self._place(work, self._keeper.place(stamps))
                self._refuse_mixed(self._keeper.n_repeated / max(self._keeper.n_timed, 50))
                yield work, self._keeper.open_series()

        for work, open_series in hold_for_outages(
            placed(), self._meter, self._binding.table.is_slow
        ):
            yield from window.push(work, open_series)
        yield from window.flush()

    def _all_at_once(
        self, context: list[tuple[Work, Stamps]], own: Iterator[tuple[Work, Stamps]]
    ) -> Iterator[Work]:
        pairs = [*context, *own]
        if len(pairs) == len(context):
            return
        works = [work for work, _ in pairs]
        timeline = place_all(
            self._spec.clock, self._spec.rhythm.step, Stamps.join([s for _, s in pairs])
        )
        bounds = np.cumsum([0, *(work.batch.n_rows for work in works)])
        self._refuse_mixed(share_repeated(timeline.take(slice(bounds[len(context)], None))))
        for work, start, stop in zip(works, bounds, bounds[1:], strict=False):
            self._place(work, timeline.take(slice(start, stop)))
        self._meter.judge_all(works, len(context))
        order = timeline.order()
        values, places = concatenate(works)[0][order], np.argsort(order)
        timeline = timeline.take(order)
        for work, start, stop in list(zip(works, bounds, bounds[1:], strict=False))[len(context) :]:
            work.neighbourhood = values, timeline, places[start:stop]
            yield work

    def _place(self, work: Work, timeline: Timeline) -> None:
        work.timeline = timeline
        self._n_untimed += int((work.wanted.any(axis=1) & (timeline.series < 0)).sum())

    def _refuse_mixed(self, repeated: float) -> None:
        self._repeated = repeated
        if repeated > MOST_REPEATED:
            raise ImputeError(
                f"{self._binding.table.name}: times in {listing(self._spec.clock.columns)} repeat. If the"
                " rows come from several stations, name the column with --by."
            )

    def _new_keeper(self) -> Timekeeper:
        spec = self._spec
        return Timekeeper(
            spec.clock, spec.rhythm.step, spec.lookahead // spec.rhythm.step, spec.n_groups
        )

    def _is_in_order(self, context: list[Stamps], threads: int) -> bool:
        """A file is read through for its times. A pipe is judged by its first rows."""
        if self._spec.clock.kind == "rows":
            return True
        keeper = self._new_keeper()
        for stamps in context:
            keeper.place(stamps)
        if not self._source.is_replayable:
            keeper.place(self._stamps(self._binding.table.head, 0))
            return not keeper.n_backward
        with self._source.open(self._options) as table:
            for stamps in ordered_map(
                lambda batch: self._stamps(batch, 0), table.batches(), threads
            ):
                keeper.place(stamps)
                if keeper.n_backward:
                    return False
        return True

    def _read_context(self, source: Source) -> list[tuple[Work, Stamps]]:
        options = replace(self._options, columns=(), exclude=())
        with source.open(options) as table:
            binding = Binding(self._binding.manifest, table, options)
            return [
                (binding.read(*item), self._stamps(*item, binding=binding))
                for item in numbered(table.batches())
            ]

    def _key_positions(self, binding: Binding) -> list[int]:
        stated = choose("--by", self._options.by, binding.table.names)
        keys = [
            name for name in (*self._spec.by, *self._spec.spare_keys) if name in binding.positions
        ]
        return [binding.table.names.index(n) for n in stated] or [
            binding.positions[n] for n in keys
        ]

    def _stamps(self, batch: Batch, first_row: int, binding: Binding | None = None) -> Stamps:
        binding = binding or self._binding
        positions = [binding.positions[name] for name in self._spec.clock.columns]
        cells = [batch.cells(position) for position in (*positions, *self._key_positions(binding))]
        style = binding.styles[positions[0] if positions else 0]
        rows = first_row + np.arange(batch.n_rows)
        return Stamps.read(
            self._spec.clock, cells[: len(positions)], cells[len(positions) :], rows, style
        )
