"""Add the rows that a regular clock skipped, as rows of holes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from impute_cli.columns.clock import NO_TIME
from impute_cli.columns.codec import Codec
from impute_cli.columns.column import Role
from impute_cli.errors import ImputeError, UsageError, count
from impute_cli.layout.segments import Stamps
from impute_cli.layout.series import SeriesSpec
from impute_cli.tables.base import Batch
from impute_cli.tables.date_words import DAY

_CELLS_AT_ONCE = 200_000


class RowInserter:
    def __init__(
        self, codec: Codec, spec: SeriesSpec, key_positions: Sequence[int], n_fitted: int
    ) -> None:
        if not spec.clock.columns or (spec.clock.is_calendar and spec.frequency.step >= 28 * DAY):
            raise UsageError("--insert-rows needs a time column with steps of one length.")
        self._codec, self._clock, self._step = codec, spec.clock, spec.frequency.step
        # A word that every row has, such as a station's name, belongs in the new rows too.
        everywhere = [
            i
            for i, c in enumerate(codec.columns)
            if c.role == Role.FLAG and c.n_readings == n_fitted
        ]
        self._copied = [*key_positions, *everywhere]
        n_readings = max((column.n_readings for column in codec.inputs), default=0)
        self._most = n_readings // max(spec.n_groups, 1)  # as many as the fit had of a station
        self._rows_at_once = max(_CELLS_AT_ONCE // len(codec.columns), 1)
        self._last: dict[str, int] = {}
        self._direction = 0
        self.n_inserted = self._n_jumps = 0

    def remember(self, stamps: Stamps) -> pl.Series:
        """Note each group's latest time, and give the time before each row's."""
        times = pl.Series(stamps.elapsed).replace(NO_TIME, None)
        frame = pl.DataFrame({"group": stamps.groups, "time": times})
        earlier = pl.col("group").replace_strict(self._last, default=None, return_dtype=pl.Int64)
        previous = pl.col("time").forward_fill().shift().over("group").fill_null(earlier)
        before = frame.select(previous).to_series()
        self._last |= dict(frame.drop_nulls().unique("group", keep="last").iter_rows())
        return before

    def insert(
        self, batches: Iterable[Batch], stamps_of: Callable[[Batch], Stamps]
    ) -> Iterator[Batch]:
        for batch in batches:
            stamps = stamps_of(batch)
            steps = (
                (pl.Series(stamps.elapsed).replace(NO_TIME, None) - self.remember(stamps))
                .fill_null(0)
                .to_numpy()
            )
            steps = steps + DAY * ((steps < -DAY // 2) & self._clock.is_time_of_day)
            self._check_order(steps, batch)
            n_missing = (np.rint(steps * self._direction / self._step).astype(np.int64) - 1).clip(0)
            self._n_jumps += int((n_missing > self._most).sum())
            n_missing[n_missing > self._most] = 0
            # A few rows may call for millions of new ones, which go on in pieces.
            cuts = np.flatnonzero(np.diff(n_missing.cumsum() // self._rows_at_once)) + 1
            for start, stop in pairwise([0, *cuts.tolist(), batch.n_rows]):
                piece, batch = batch.split(stop - start) if len(cuts) else (batch, batch)
                own = slice(start, stop)
                if n_missing[own].any():
                    piece = self._with_rows(piece, stamps.take(own), steps[own], n_missing[own])
                yield piece

    def warnings(self) -> list[str]:
        jumps = f"The clock makes {count(self._n_jumps, 'jump')} longer than a station's rows at the fit; no rows were put there."
        return [jumps] if self._n_jumps else []

    def _check_order(self, steps: np.ndarray, batch: Batch) -> None:
        self._direction = self._direction or int(np.sign(np.sign(steps).sum()))
        # An hour back is the end of daylight saving.
        against = np.flatnonzero(
            steps * self._direction <= (-3_600_000 if self._clock.is_calendar else -1)
        )
        if len(against):
            raise ImputeError(
                f"{self._codec.table.name}, line {batch.places()[against[0]]:,}: --insert-rows needs"
                " rows in time order. Sort them first."
            )

    def _with_rows(
        self, batch: Batch, stamps: Stamps, steps: np.ndarray, n_missing: np.ndarray
    ) -> Batch:
        before = np.repeat(np.arange(batch.n_rows), n_missing)
        ordinal = (
            1 + np.arange(len(before)) - np.repeat(np.cumsum(n_missing) - n_missing, n_missing)
        )
        # Whole days keep their time of day through a change of daylight saving.
        spans = (n_missing + 1) * self._step * self._direction if self._step % DAY == 0 else steps
        shift = ordinal * self._step * self._direction - spans[before]
        positions = [self._codec.positions[name] for name in self._clock.columns]
        like = [batch.cells(position).gather(before) for position in positions]
        examples = [self._codec.table.head.cells(position) for position in positions]
        wall, elapsed = stamps.wall[before] + shift, stamps.elapsed[before] + shift
        if self._step % DAY == 0 and (zone := getattr(like[0].dtype, "time_zone", None)):
            local = (
                pl.Series(wall)
                .cast(pl.Datetime("ms"))
                .dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
            )
            elapsed = local.dt.epoch("ms").fill_null(pl.Series(elapsed)).to_numpy()
        times = self._clock.write(wall, elapsed, like, examples)
        cells = {position: batch.cells(position).gather(before) for position in self._copied}
        self.n_inserted += len(before)
        return batch.with_rows(before, cells | dict(zip(positions, times, strict=True)))
