"""Carry a series' rows to where their fills are settled: by way of a sort, if they are out of order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from impute_cli.bundle import Manifest
from impute_cli.columns.codec import Codec
from impute_cli.columns.matrix import Matrix
from impute_cli.columns.names import choose
from impute_cli.columns.rows import Rows
from impute_cli.engine.estimate import Estimate
from impute_cli.errors import ImputeError, UsageError, count, listing
from impute_cli.layout.durations import read_max_gap
from impute_cli.layout.gap_limit import Gap, GapLimit
from impute_cli.layout.insertion import RowInserter
from impute_cli.layout.segments import MOST_REPEATED, Segmenter, Stamps, TimeOrder, steps_back
from impute_cli.layout.series import Neighbourhood, Placed
from impute_cli.layout.sorting import sort_records, to_records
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
_SORTED_CELLS_AT_ONCE = 150_000


class SeriesRun:
    def __init__(
        self,
        manifest: Manifest,
        codec: Codec,
        source: Source,
        options: Options,
        context: Sequence[Source],
    ) -> None:
        assert manifest.series
        self._spec, self._codec, self._source, self._options = (
            manifest.series,
            codec,
            source,
            options,
        )
        self._context, self._step = context, manifest.series.frequency.step
        max_gap = None if options.max_gap is None else read_max_gap(options.max_gap)
        if max_gap and max_gap.is_duration and not self._spec.clock.is_calendar:
            raise UsageError("This clock has no unit, so --max-gap takes a number of rows.")
        self._gap_limit = GapLimit(codec, self._spec.frequency, max_gap)
        self._inserter = None
        if options.insert_rows:
            keys = self._key_positions(codec)
            self._inserter = RowInserter(codec, self._spec, keys, manifest.n_rows_sampled)
        self._n_untimed = self._n_repeated = self._n_rows = self._n_backward = 0

    def steps(self, encode: Encode, estimate: Estimator, threads: int) -> Iterator[Step]:
        """One for each batch of the table, in its order."""
        context = [pair for source in self._context for pair in self._read_context(source)]
        batches: Iterable[Batch] = self._codec.table.batches()
        is_in_order = self._is_in_order([stamps for _, stamps in context], threads)
        if self._inserter:
            for _, stamps in context:
                self._inserter.remember(stamps)
            batches = self._inserter.insert(batches, self._stamps)
        own = ordered_map(
            lambda item: (encode(*item), self._stamps(item[0])), numbered(batches), threads
        )
        stamped = (pair for pairs in (context, own) for pair in pairs)
        if not is_in_order:
            yield from self._by_way_of_a_sort(stamped, encode, estimate, threads)
            return
        spec = self._spec
        segmenter = Segmenter(
            spec.clock, self._step, spec.frequency.lookahead // self._step, spec.n_groups
        )
        placed = (
            Placed(rows, segmenter.place(stamps), segmenter.open_segments())
            for rows, stamps in stamped
        )
        for rows, around in self._settled(placed):
            if not (rows.numbers < 0).any():
                yield partial(_estimated, estimate, rows, around)
        self._n_backward = segmenter.n_backward

    @property
    def n_inserted(self) -> int:
        return self._inserter.n_inserted if self._inserter else 0

    def longest_gaps(self) -> list[Gap]:
        return self._gap_limit.longest_filled()[:_N_LONGEST]

    def warnings(self) -> Iterator[str]:
        for gap in self.longest_gaps()[:1]:
            if gap.rows > (scored := self._spec.longest_scored):
                yield (
                    f"{gap.column!r}: filled an outage of {count(gap.rows, 'row')} from line {gap.line:,},"
                    f" but the error was measured on none over {scored:,}. --max-gap leaves such outages."
                )
        yield from self._inserter.warnings() if self._inserter else ()
        if self._n_untimed:
            yield (
                f"{count(self._n_untimed, 'row')} had no readable time in"
                f" {listing(self._spec.clock.columns)}, and so no neighbours to fill from."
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

    def _settled(self, placed: Iterable[Placed]) -> Iterator[tuple[Rows, Neighbourhood]]:
        is_slow = self._codec.table.is_slow
        limited = self._gap_limit.apply(map(self._checked, placed), is_slow)
        return Window(len(self._codec.inputs), self._spec.frequency).apply(limited, is_slow)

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

    def _by_way_of_a_sort(
        self, stamped: Iterable[Stamped], encode: Encode, estimate: Estimator, threads: int
    ) -> Iterator[Step]:
        """The batches wait on disk while their numbers are sorted, filled, and sorted back."""
        batches: Spool[Batch] = Spool()
        tickets = []

        def put_aside(rows: Rows, stamps: Stamps) -> Stamped:
            if rows.batch and not (rows.numbers < 0).any():
                tickets.append(batches.put(rows.batch, rows.fates.size))
            return rows, stamps

        def as_records(pair: tuple[Rows, Neighbourhood]) -> np.ndarray:
            arrays = {"number": pair[0].numbers, "fates": pair[0].fates, **vars(estimate(*pair))}
            return to_records({k: v for k, v in arrays.items() if v is not None})[
                pair[0].numbers >= 0
            ]

        def rejoined(batch: Batch, first_row: int, records: np.ndarray) -> tuple[Rows, Estimate]:
            if not batch.n_rows:
                return (rows := encode(batch, 0)), Estimate(rows.matrix.values)
            parts = {name: records[name] for name in (records.dtype.names or ())[2:]}
            return replace(encode(batch, first_row), fates=records["fates"]), Estimate(**parts)

        settled = self._settled(self._in_time_order(put_aside(*pair) for pair in stamped))
        estimates = sort_records(ordered_map(as_records, settled, threads), ["number"])
        for batch, first_row in numbered(map(batches.take, tickets)):
            yield partial(rejoined, batch, first_row, estimates.take(batch.n_rows))

    def _in_time_order(self, stamped: Iterable[Stamped]) -> Iterator[Placed]:
        """Station by station, without their cells."""
        spool: Spool[np.ndarray] = Spool()
        codes: dict[str, int] = {}
        tickets, n_rows = [], 0
        for rows, stamps in stamped:
            arrivals, n_rows = n_rows + np.arange(len(rows)), n_rows + len(rows)
            times = {"station": stamps.codes(codes), "wall": stamps.wall, "elapsed": stamps.elapsed}
            own = {"fates": rows.fates, "number": rows.numbers, "line": rows.lines}
            records = to_records(
                times | {"key": arrivals, "arrival": arrivals} | own | rows.matrix._asdict()
            )
            tickets.append(spool.put(records, rows.fates.size))

        def stamps_of(records: np.ndarray) -> Stamps:
            return Stamps(pl.Series(records["station"].copy()), records["wall"], records["elapsed"])

        def keyed(records: np.ndarray) -> np.ndarray:
            records["key"] = order.keys(records["elapsed"], records["arrival"])
            return records

        backwards = (stamps_of(spool.look(ticket)[::-1]) for ticket in reversed(tickets))
        is_shuffled = steps_back(self._spec.clock, self._step, backwards)
        order = TimeOrder.SHUFFLED if is_shuffled else TimeOrder.NEWEST_FIRST
        stream = sort_records(
            (keyed(spool.take(ticket)) for ticket in tickets), ["station", "key", "arrival"]
        )
        segmenter, latest = Segmenter(self._spec.clock, self._step, order=order), -1
        while len(records := stream.take(_SORTED_CELLS_AT_ONCE // len(self._codec.columns) + 1)):
            matrix = Matrix(*(records[name] for name in Matrix._fields))
            timeline = segmenter.place(stamps_of(records))
            rows = Rows(matrix, records["fates"], records["number"], records["line"])
            latest = max(latest, int(timeline.segments.max()))
            yield Placed(rows, timeline, {latest})

    def _is_in_order(self, context: list[Stamps], threads: int) -> bool:
        """A file is read through for its times. A pipe is judged by its first rows."""
        clock = self._spec.clock
        if clock.kind == "rows":
            return True
        if not self._source.is_replayable:
            return not steps_back(
                clock, self._step, [*context, self._stamps(self._codec.table.head)]
            )
        with self._source.open(self._options, self._codec.schema.input_names) as table:
            own = ordered_map(self._stamps, table.batches(), threads)
            return not steps_back(clock, self._step, (s for parts in (context, own) for s in parts))

    def _read_context(self, source: Source) -> Iterator[Stamped]:
        options, schema = replace(self._options, columns=(), exclude=()), self._codec.schema
        with source.open(options, schema.input_names) as table:
            codec = Codec(schema, table, options, self._codec.wild)
            for batch in (batch for batch in table.batches() if batch.n_rows):
                fates = np.zeros((batch.n_rows, len(self._codec.columns)), np.uint8)
                rows = Rows(
                    codec.encode(batch).matrix, fates, np.full(batch.n_rows, -1), batch.places()
                )
                yield rows, self._stamps(batch, codec)

    def _key_positions(self, codec: Codec) -> list[int]:
        if stated := choose("--by", self._options.by, codec.table.names):
            return [codec.table.names.index(name) for name in stated]
        keys = (*self._spec.by, *self._spec.spare_keys)
        return [codec.positions[name] for name in keys if name in codec.positions]

    def _stamps(self, batch: Batch, codec: Codec | None = None) -> Stamps:
        codec = codec or self._codec
        positions = [codec.positions[name] for name in self._spec.clock.columns]
        times, keys = (
            list(map(batch.cells, own)) for own in (positions, self._key_positions(codec))
        )
        style = codec.styles[positions[0] if positions else 0]
        return Stamps.read(self._spec.clock, times, keys, batch.n_rows, style)


def _estimated(estimate: Estimator, rows: Rows, around: Neighbourhood) -> tuple[Rows, Estimate]:
    return rows, estimate(rows, around)
