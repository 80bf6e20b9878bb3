"""Carry rows to where their fills are settled: as they come, or by way of a sort."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from impute_cli.bundle import Manifest
from impute_cli.columns.codec import Codec
from impute_cli.columns.rows import Rows
from impute_cli.engine.constants import Constants
from impute_cli.engine.estimate import Estimate
from impute_cli.errors import ImputeError, UsageError, count, listing
from impute_cli.layout.durations import read_max_gap
from impute_cli.layout.gap_limit import Gap, GapLimit
from impute_cli.layout.insertion import RowInserter
from impute_cli.layout.on_change import Carrier
from impute_cli.layout.reordering import by_subject, in_company
from impute_cli.layout.segments import MOST_REPEATED, Segmenter, Stamps
from impute_cli.layout.series import Neighbourhood, Placed
from impute_cli.layout.shared import Company
from impute_cli.layout.sorting import sort_records, to_records
from impute_cli.layout.stamping import Stamper
from impute_cli.layout.timeline import Timeline
from impute_cli.layout.window import Window
from impute_cli.options import Options
from impute_cli.scratch import Spool
from impute_cli.tables.base import Batch, numbered
from impute_cli.tables.source import Source
from impute_cli.threads import ordered_map

Encode = Callable[[Batch, int], Rows]
Estimator = Callable[[Rows, Neighbourhood], Estimate]
Step = Callable[[], tuple[Rows, Estimate]]  # the rest of the work on some rows, for any thread
Stamped = tuple[Rows, Stamps]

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
        manifest: Manifest,
        company: Company,
        codec: Codec,
        source: Source,
        options: Options,
        context: Sequence[Source],
    ) -> None:
        assert manifest.series
        self._manifest, self._spec, self._company = manifest, manifest.series, company
        self._codec, self._source, self._options, self._context = codec, source, options, context
        self._stamps = Stamper(self._spec, codec, options.by)
        max_gap = None if options.max_gap is None else read_max_gap(options.max_gap)
        if max_gap and max_gap.is_duration and not self._spec.clock.is_calendar:
            raise UsageError("This clock has no unit, so --max-gap takes a number of rows.")
        self._gap_limit = GapLimit(codec, self._spec.frequency, max_gap, bool(manifest.long_form))
        self._inserter = None
        if options.insert_rows:
            self._inserter = RowInserter(codec, self._spec, options.by, manifest.n_rows_sampled)
        self._n_untimed = self._n_repeated = self._n_rows = self._n_backward = 0

    def steps(self, encode: Encode, estimate: Estimator, threads: int) -> Iterator[Step]:
        """One for each batch of the table, in its order."""
        context = [pair for source in self._context for pair in self._read_context(source)]
        batches: Iterable[Batch] = self._codec.table.batches()
        can_stream = self._can_stream([stamps for _, stamps in context], threads)
        if self._inserter:
            self._inserter.recall(self._context, self._options)
            batches = self._inserter.insert(batches)
        own = ordered_map(
            lambda item: (encode(*item), self._stamps(item[0])), numbered(batches), threads
        )
        if can_stream:
            return self._as_they_come(chain(context, own), estimate)
        return self._by_way_of_a_sort(chain(context, own), encode, estimate, threads)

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

    def _as_they_come(self, stamped: Iterable[Stamped], estimate: Estimator) -> Iterator[Step]:
        spec, frequency = self._spec, self._spec.frequency
        patience = frequency.lookahead // frequency.step
        segmenter = Segmenter(
            spec.clock, frequency.step, patience, spec.n_groups, stations=self._stamps.stations
        )
        placed = (
            Placed(rows, segmenter.place(stamps), segmenter.open_segments())
            for rows, stamps in stamped
        )

        def circles(timeline: Timeline) -> np.ndarray:
            return timeline.segments.clip(None, 0) if self._company else timeline.segments

        settled = Window(frequency, circles).apply(
            self._measured(placed), self._codec.table.is_slow
        )
        for rows, around in settled:
            if not (rows.numbers < 0).any():
                yield partial(_estimated, estimate, rows, around)
        self._n_backward = segmenter.n_backward

    def _by_way_of_a_sort(
        self, stamped: Iterable[Stamped], encode: Encode, estimate: Estimator, threads: int
    ) -> Iterator[Step]:
        """The batches wait on disk while their numbers are sorted, filled, and sorted back."""
        batches: Spool[Batch] = Spool()
        tickets, constants = [], Constants(self._manifest, self._codec)

        def put_aside(rows: Rows, stamps: Stamps) -> Stamped:
            if rows.batch and not (rows.numbers < 0).any():
                tickets.append(batches.put(rows.batch, rows.fates.size))
            return rows, stamps

        def estimated(pair: tuple[Rows, Neighbourhood]) -> tuple[Rows, Estimate, Timeline]:
            return pair[0], estimate(*pair), pair[1].timeline.take(pair[1].places)

        def as_records(rows: Rows, found: Estimate, timeline: Timeline) -> np.ndarray:
            arrays = {
                "number": rows.numbers,
                "fates": rows.fates,
                **vars(constants.agreed(rows, found, timeline)),
            }
            return to_records({k: v for k, v in arrays.items() if v is not None})[rows.numbers >= 0]

        def rejoined(batch: Batch, first_row: int, records: np.ndarray) -> tuple[Rows, Estimate]:
            if not batch.n_rows:
                return (rows := encode(batch, 0)), Estimate(rows.matrix.values)
            parts = {name: records[name] for name in (records.dtype.names or ())[2:]}
            return replace(encode(batch, first_row), fates=records["fates"]), Estimate(**parts)

        aside = (put_aside(*pair) for pair in stamped)
        placed = self._measured(by_subject(aside, self._spec, self._stamps.stations))
        placed = in_company(placed, self._spec, self._company) if self._company else placed
        settled = Window(self._spec.frequency, self._company.circles).apply(placed, lambda: True)
        records = (as_records(*found) for found in ordered_map(estimated, settled, threads))
        estimates = sort_records(records, ["number"])
        for batch, first_row in numbered(map(batches.take, tickets)):
            yield partial(rejoined, batch, first_row, estimates.take(batch.n_rows))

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
        if self._source.is_replayable:
            with self._source.open(self._options, self._codec.schema.input_names) as again:
                own = ordered_map(self._stamps, again.batches(), threads)
                n_subjects = self._n_subjects_in_order(chain(context, own))
            return n_subjects is not None and fits_in_memory(self._manifest, n_subjects)
        n_subjects = self._n_subjects_in_order([*context, self._stamps(table.head)])
        if n_subjects is None or table.is_slow():
            return n_subjects is not None
        may_come_in_turn = self._company and n_subjects < 2 <= spec.n_groups
        return not may_come_in_turn and fits_in_memory(
            self._manifest, max(n_subjects, spec.n_groups)
        )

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

    def _read_context(self, source: Source) -> Iterator[Stamped]:
        options, schema = replace(self._options, columns=(), exclude=()), self._codec.schema
        with source.open(options, schema.input_names) as table:
            codec = Codec(schema, table, options, self._codec.wild)
            stamps_of = Stamper(self._spec, codec, options.by)
            for batch in (batch for batch in table.batches() if batch.n_rows):
                fates = np.zeros((batch.n_rows, len(self._codec.columns)), np.uint8)
                rows = Rows(
                    codec.encode(batch).matrix, fates, np.full(batch.n_rows, -1), batch.places()
                )
                yield rows, stamps_of(batch)


def _estimated(estimate: Estimator, rows: Rows, around: Neighbourhood) -> tuple[Rows, Estimate]:
    return rows, estimate(rows, around)
