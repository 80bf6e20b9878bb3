"""Carry rows to where their fills are settled: as they come, or by way of a sort."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from impute_cli.bundle import Bundle, Manifest
from impute_cli.columns.clock import NO_TIME
from impute_cli.columns.codec import Codec
from impute_cli.columns.rows import Rows
from impute_cli.engine.checkup import named_faults, own_steps, with_tracked_holes
from impute_cli.engine.constants import Constants
from impute_cli.engine.context import Stamped, read_context
from impute_cli.engine.estimate import Estimate
from impute_cli.engine.live import LivePipe
from impute_cli.engine.observers import NOBODY
from impute_cli.errors import ImputeError, count, listing
from impute_cli.health.attendance import Roll
from impute_cli.health.faults import NO_FAULTS
from impute_cli.health.watch import Watch
from impute_cli.health.wording import Fault
from impute_cli.layout.gap_limit import Gap, GapLimit, Limits
from impute_cli.layout.insertion import RowInserter
from impute_cli.layout.on_change import Carrier
from impute_cli.layout.places import Places
from impute_cli.layout.reordering import by_subject, in_company
from impute_cli.layout.segments import MOST_REPEATED, Segmenter, Stamps
from impute_cli.layout.series import Neighbourhood, Placed
from impute_cli.layout.shared import Company
from impute_cli.layout.sorting import sort_records, to_records
from impute_cli.layout.stamping import Stamper
from impute_cli.layout.timeline import Timeline
from impute_cli.layout.window import Window
from impute_cli.options import Options
from impute_cli.rules.quality_flag import quality_flags
from impute_cli.scratch import Spool
from impute_cli.tables.base import Batch, numbered
from impute_cli.tables.source import Source
from impute_cli.threads import ordered_map

Encode = Callable[[Batch, int], Rows]
Estimator = Callable[[Rows, Neighbourhood], Estimate]
Step = Callable[[], tuple[Rows, Estimate]]  # the rest of the work on some rows, for any thread
Arrival = tuple[Rows, Stamps, int]  # with the last line that is overdue

_N_LONGEST = 3
_MOST_CELLS_IN_SIGHT = 400_000  # of all subjects within the look-ahead; more wait on disk


def fits_in_memory(manifest: Manifest, n_subjects: int) -> bool:
    assert manifest.series
    frequency = manifest.series.frequency
    n_cells = (
        (n_subjects - 1) * len(manifest.schema.columns) * frequency.lookahead // frequency.step
    )
    return n_cells <= _MOST_CELLS_IN_SIGHT and not manifest.series.is_panel


class SeriesRun:
    def __init__(
        self,
        bundle: Bundle,
        codec: Codec,
        source: Source,
        options: Options,
        context: Sequence[Source] = (),
        is_new_data: bool = True,
        warn: Callable[[str], None] = NOBODY.warn,
    ) -> None:
        manifest, calibration, self._norms = bundle.manifest, bundle.calibration(), bundle.norms()
        assert manifest.series
        self._manifest, self._spec = manifest, (spec := manifest.series)
        self._model = calibration.model if calibration else None
        self._company = self._model.company if self._model else Company()
        self._codec, self._source, self._options, self._context = codec, source, options, context
        self._stamps = Stamper(spec, codec, options.by)
        self._codes = {name: code for code, name in enumerate(self._stamps.stations)}
        self.places, self._live = Places(spec, self._codes), LivePipe(spec, options, warn)
        self._gap_limit = GapLimit(
            codec, spec.frequency, Limits.of(options, codec, spec), bool(manifest.long_form)
        )
        roll = Roll(self._norms, spec, is_new_data and self._stamps.names_them_as_fitted)
        self._inserter, self.watch = None, None
        if options.insert_rows:
            stations = self._stamps.stations
            expected = (
                (lambda start: [stations[i] for i in roll.expected(start)])
                if roll.go_together
                else None
            )
            self._inserter = RowInserter(
                codec,
                spec,
                options,
                manifest.n_rows_sampled,
                expected,
                never_copied=quality_flags(manifest.rules),
            )
        if not spec.is_panel:
            self.watch = Watch(self._norms, spec, codec.inputs, own_steps(manifest), roll)
        self._n_untimed = self._n_repeated = self._n_rows = self._n_backward = 0

    def steps(self, encode: Encode, estimate: Estimator, threads: int) -> Iterator[Step]:
        """One for each batch of the table, in its order."""
        stamped, can_stream = self._arrivals(encode, threads)
        if can_stream:
            return self._as_they_come(stamped, estimate)
        return self._by_way_of_a_sort(stamped, encode, estimate, threads)

    def check(self, threads: int) -> None:
        """Only show the rows to the health checks."""
        stamped, can_stream = self._arrivals(self._codec.encode, threads)
        if can_stream:
            placed = self._streamed(stamped)
        else:
            placed = self._with_company(
                by_subject((own[:2] for own in stamped), self._spec, self._codes)
            )
        deque(self.watch.over(placed) if self.watch else (), maxlen=0)

    def faults(
        self, broken: pl.DataFrame = NO_FAULTS, rules: Sequence[str] = ()
    ) -> tuple[list[Fault], list[str]]:
        """And their warnings."""
        found = pl.concat([self.watch.faults() if self.watch else NO_FAULTS, broken])
        return named_faults(found, self.places, self._codec.inputs, rules)

    @property
    def n_hurried(self) -> int:
        return self._live.n_hurried

    @property
    def n_inserted(self) -> int:
        return self._inserter.n_inserted if self._inserter else 0

    def longest_gaps(self) -> list[Gap]:
        return [] if self._spec.is_panel else self._gap_limit.longest_filled()[:_N_LONGEST]

    def warnings(self) -> Iterator[str]:
        spec = self._spec
        for gap in self.longest_gaps()[:1]:
            if gap.rows > (scored := spec.longest_scored):
                yield (
                    f"{gap.column!r}: filled an outage of {count(gap.rows, 'row')} from line {gap.line:,},"
                    f" but the error was measured on none over {scored:,}. --max-gap leaves such outages."
                )
        yield from self._inserter.warnings() if self._inserter else ()
        yield from self._live.warnings()
        if self._n_untimed and spec.has_clock:
            what = "subject or time" if spec.is_panel else "time"
            yield (
                f"{count(self._n_untimed, 'row')} had no readable {what} in"
                f" {listing(spec.by * spec.is_panel + spec.clock.columns)}, and so no neighbours to fill from."
            )
        if self._share_repeated > 0.02:
            yield (
                f"{self._share_repeated:.0%} of the rows repeat another's time. If they come from"
                " another station, name its column with --by."
            )
        if self._n_backward:
            yield (
                f"The clock steps back {count(self._n_backward, 'time')}, and each step began a new"
                " series. To have the rows sorted instead, name the file in place of a pipe."
            )

    @property
    def _share_repeated(self) -> float:
        return self._n_repeated / max(self._n_rows, 50)

    def _arrivals(self, encode: Encode, threads: int) -> tuple[Iterator[Arrival], bool]:
        """The context and then the table, and whether they can be filled in that order."""
        table = self._codec.table
        context = read_context(
            self._context, self._spec, self._codec, self._options, self._own_stamps(threads)
        )
        batches: Iterable[Batch] = table.batches()
        can_stream = self._can_stream([stamps for _, stamps in context], threads)
        if can_stream:
            table.limit_waiting(self._live.waiting())
        if self._inserter:
            self._inserter.recall(stamps for _, stamps in context)
            batches = self._inserter.insert(batches)
        drawn = ((*item, table.overdue_line()) for item in numbered(batches))
        own = ordered_map(
            lambda item: (encode(*item[:2]), self._stamps(item[0]), item[2]), drawn, threads
        )
        return chain(((*pair, -1) for pair in context), own), can_stream

    def _streamed(self, stamped: Iterable[Arrival]) -> Iterator[Placed]:
        spec, frequency = self._spec, self._spec.frequency
        patience = frequency.lookahead // frequency.step
        segmenter = Segmenter(
            spec.clock, frequency.step, patience, spec.n_groups, codes=self._codes
        )
        for rows, stamps, overdue_line in stamped:
            yield self._live.timed(
                Placed(rows, segmenter.place(stamps), segmenter.open_segments(), overdue_line)
            )
        self._n_backward = segmenter.n_backward

    def _as_they_come(self, stamped: Iterable[Arrival], estimate: Estimator) -> Iterator[Step]:
        def circles(timeline: Timeline) -> np.ndarray:
            return timeline.segments.clip(None, 0) if self._company else timeline.segments

        placed = self._streamed(stamped)
        if self.watch:
            name = partial(named_faults, places=self.places, inputs=self._codec.inputs)
            placed = self._live.watched(placed, self.watch, lambda found: name(found)[1])
        settled = Window(self._spec.frequency, circles).apply(
            self._measured(placed), self._codec.table.is_slow
        )
        for rows, around in settled:
            if not (rows.numbers < 0).any():
                self._live.count_hurried(rows)
                yield partial(self._estimated, estimate, rows, around)

    def _estimated(
        self, estimate: Estimator, rows: Rows, around: Neighbourhood
    ) -> tuple[Rows, Estimate]:
        own = around.timeline.take(around.places)
        assert own.ordinals is not None
        spots = np.column_stack(
            [own.subjects, np.where(own.segments < 0, NO_TIME, own.wall), own.ordinals]
        )
        if self._model and self._model.reads_other_channels:
            rows = with_tracked_holes(rows, around, self._codec, self._spec.frequency, self._norms)
        return replace(rows, spots=spots), estimate(rows, around)

    def _by_way_of_a_sort(
        self, stamped: Iterable[Arrival], encode: Encode, estimate: Estimator, threads: int
    ) -> Iterator[Step]:
        """The batches wait on disk while their numbers are sorted, filled, and sorted back."""
        batches: Spool[Batch] = Spool()
        tickets, constants = [], Constants(self._manifest, self._codec)

        def put_aside(rows: Rows, stamps: Stamps, _: int) -> Stamped:
            if rows.batch and not (rows.numbers < 0).any():
                tickets.append(batches.put(rows.batch, rows.fates.size))
            return rows, stamps

        def estimated(pair: tuple[Rows, Neighbourhood]) -> tuple[Rows, Estimate, Timeline]:
            return *self._estimated(estimate, *pair), pair[1].timeline.take(pair[1].places)

        def as_records(rows: Rows, found: Estimate, timeline: Timeline) -> np.ndarray:
            arrays = {
                "number": rows.numbers,
                "fates": rows.fates,
                "spots": rows.spots,
                **vars(constants.agreed(rows, found, timeline)),
            }
            return to_records({k: v for k, v in arrays.items() if v is not None})[rows.numbers >= 0]

        def rejoined(batch: Batch, first_row: int, records: np.ndarray) -> tuple[Rows, Estimate]:
            if not batch.n_rows:
                return (rows := encode(batch, 0)), Estimate(rows.matrix.values)
            parts = {name: records[name] for name in (records.dtype.names or ())[3:]}
            rows = replace(encode(batch, first_row), fates=records["fates"], spots=records["spots"])
            return rows, Estimate(**parts)

        aside = (put_aside(*pair) for pair in stamped)
        placed = self._with_company(self._measured(by_subject(aside, self._spec, self._codes)))
        placed = self.watch.over(placed) if self.watch else placed
        settled = Window(self._spec.frequency, self._company.circles).apply(placed, lambda: True)
        records = (as_records(*found) for found in ordered_map(estimated, settled, threads))
        estimates = sort_records(records, ["number"])
        for batch, first_row in numbered(map(batches.take, tickets)):
            yield partial(rejoined, batch, first_row, estimates.take(batch.n_rows))

    def _with_company(self, placed: Iterator[Placed]) -> Iterator[Placed]:
        return in_company(placed, self._spec, self._company) if self._company else placed

    def _measured(self, placed: Iterable[Placed]) -> Iterator[Placed]:
        carried = map(Carrier(self._codec.inputs).apply, map(self._checked, placed))
        return self._gap_limit.apply(carried, self._codec.table.is_slow)

    def _checked(self, placed: Placed) -> Placed:
        own = placed.timeline.take(np.flatnonzero(placed.rows.numbers >= 0))
        self._n_untimed += int(
            (placed.rows.to_fill.any(axis=1) & (placed.timeline.segments < 0)).sum()
        )
        self._n_repeated += int((own.steps() == 0).sum())
        self._n_rows += len(own.segments)
        if self._share_repeated > MOST_REPEATED:
            raise ImputeError(
                f"{self._codec.table.name}: times in {listing(self._spec.clock.columns)} repeat. If the"
                " rows come from several stations, name the column with --by."
            )
        return placed

    def _can_stream(self, context: list[Stamps], threads: int) -> bool:
        """A file is read through for its times. A pipe is judged by its first rows."""
        spec, table = self._spec, self._codec.table
        if spec.is_panel or not (spec.clock.columns or self._stamps.key_positions):
            return not spec.is_panel
        if self._inserter and self._company and not table.is_slow():
            return False  # a new row may come long after its neighbours'
        with closing(self._own_stamps(threads)) as own:
            n_subjects = self._n_subjects_in_order(chain(context, own))
        if self._source.is_replayable:
            return n_subjects is not None and fits_in_memory(self._manifest, n_subjects)
        if n_subjects is None or table.is_slow():
            return n_subjects is not None
        may_come_in_turn = self._company and n_subjects < 2 <= spec.n_groups
        return not may_come_in_turn and fits_in_memory(
            self._manifest, max(n_subjects, spec.n_groups)
        )

    def _own_stamps(self, threads: int) -> Generator[Stamps]:
        if not self._source.is_replayable:
            yield self._stamps(self._codec.table.head)
            return
        with self._source.open(self._options, self._codec.schema.input_names) as again:
            yield from ordered_map(self._stamps, again.batches(), threads)

    def _n_subjects_in_order(self, parts: Iterable[Stamps]) -> int | None:
        """None if a clock steps back, or if subjects that inform each other lag far behind."""
        frequency, latest = self._spec.frequency, np.zeros(0, np.int64)
        segmenter = Segmenter(self._spec.clock, frequency.step)
        for timeline in map(segmenter.place, parts):
            times = np.append(latest[-1:], timeline.stamped[timeline.segments >= 0])
            latest = np.maximum.accumulate(times)
            lags = self._company and (latest - times > frequency.near // 2).any()
            if lags or segmenter.n_backward:
                return None
            if not fits_in_memory(self._manifest, segmenter.n_subjects):
                break
        return segmenter.n_subjects
