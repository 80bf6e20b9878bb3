"""Add the rows that a regular clock skipped, as rows of holes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import polars as pl
from msgspec.structs import replace

from impute_cli.columns.clock import NO_TIME
from impute_cli.columns.codec import Codec
from impute_cli.columns.column import Role
from impute_cli.errors import ImputeError, UsageError, count
from impute_cli.layout.frequency import months_in
from impute_cli.layout.long_form import LongForm
from impute_cli.layout.segments import Stamps, key_text
from impute_cli.layout.series import SeriesSpec
from impute_cli.layout.stamping import Stamper
from impute_cli.options import Options
from impute_cli.tables.base import Batch
from impute_cli.tables.date_words import DAY
from impute_cli.tables.source import Source

_CELLS_AT_ONCE = 200_000


class RowInserter:
    def __init__(
        self, codec: Codec, spec: SeriesSpec, stated_by: Sequence[str], n_fitted: int
    ) -> None:
        if not spec.clock.columns:
            raise UsageError("--insert-rows needs a time column.")
        self._codec, self._spec, self._clock = codec, spec, spec.clock
        self._stated_by, self._stamps = stated_by, Stamper(spec, codec, stated_by)
        # A word that every row has, such as a station's name, belongs in the new rows too.
        everywhere = [
            i
            for i, c in enumerate(codec.columns)
            if c.role == Role.FLAG and c.n_readings == n_fitted
        ]
        self._copied = [*self._stamps.key_positions, *everywhere]
        self._most = n_fitted // max(spec.n_groups, 1)  # as many as the fit had of a station
        self._steps_of: Callable[[Batch], np.ndarray] = lambda batch: np.full(
            batch.n_rows, spec.frequency.step
        )
        self._rows_at_once = max(_CELLS_AT_ONCE // len(codec.columns), 1)
        self._last: dict[str, int] = {}
        self._direction = 0
        self.n_inserted = self._n_jumps = 0

    @classmethod
    def of_long_form(
        cls, codec: Codec, form: LongForm, spec: SeriesSpec, n_fitted: int
    ) -> "RowInserter":
        """Each variable of each subject has a clock of its own."""
        inserter = cls(codec, replace(spec, by=(*form.keys, form.variable)), (), n_fitted)
        inserter._copied += [
            codec.positions[name] for name in form.descriptions if name in codec.positions
        ]

        def steps_of(batch: Batch) -> np.ndarray:
            names = key_text(batch.cells(codec.positions[form.variable]))
            return names.replace_strict(form.variables, form.own_steps, default=2**62).to_numpy()

        inserter._steps_of = steps_of
        return inserter

    def recall(self, context: Sequence[Source], options: Options) -> None:
        """Where the rows before this table's ended."""
        schema, reading = self._codec.schema, Options(decimal=options.decimal)
        for source in context:
            with source.open(options, schema.input_names) as table:
                stamps_of = Stamper(
                    self._spec, Codec(schema, table, reading, self._codec.wild), self._stated_by
                )
                for batch in table.batches():
                    self._remember(stamps_of(batch))

    def _remember(self, stamps: Stamps) -> pl.Series:
        """Note each group's latest time, and give the time before each row's."""
        times = pl.Series(stamps.elapsed).replace(NO_TIME, None)
        frame = pl.DataFrame({"group": stamps.groups, "time": times})
        earlier = pl.col("group").replace_strict(self._last, default=None, return_dtype=pl.Int64)
        previous = pl.col("time").forward_fill().shift().over("group").fill_null(earlier)
        before = frame.select(previous).to_series()
        self._last |= dict(frame.drop_nulls().unique("group", keep="last").iter_rows())
        return before

    def insert(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            stamps = self._stamps(batch)
            steps = (
                (pl.Series(stamps.elapsed).replace(NO_TIME, None) - self._remember(stamps))
                .fill_null(0)
                .to_numpy()
            )
            steps = steps + self._clock.turn * (steps < -self._clock.turn // 2)
            self._check_order(steps, batch)
            n_missing = (
                np.rint(steps * self._direction / self._steps_of(batch)).astype(np.int64) - 1
            ).clip(0)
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
        step = self._steps_of(batch)[before]
        n_back, is_days = (ordinal - n_missing[before] - 1) * self._direction, step % DAY == 0
        shift = np.where(is_days, n_back * step, ordinal * step * self._direction - steps[before])
        if self._clock.is_calendar and (n_months := months_in(step)).any():
            shift = np.where(n_months, _by_months(stamps.wall[before], n_back * n_months), shift)
        positions = [self._codec.positions[name] for name in self._clock.columns]
        like = [batch.cells(position).gather(before) for position in positions]
        examples = [self._codec.table.head.cells(position) for position in positions]
        wall, elapsed = stamps.wall[before] + shift, stamps.elapsed[before] + shift
        if (step >= DAY).all() and (zone := getattr(like[0].dtype, "time_zone", None)):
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


def _by_months(wall: np.ndarray, n_months: np.ndarray) -> np.ndarray:
    """The shifts that take times so many months on. The last of a month stays the last."""
    times = pl.Series(wall).cast(pl.Datetime("ms"))
    moved = times.dt.offset_by(pl.Series(n_months).cast(pl.String) + "mo")
    return (
        moved.dt.month_end()
        .zip_with(times == times.dt.month_end(), moved)
        .dt.epoch("ms")
        .to_numpy()
        - wall
    )
