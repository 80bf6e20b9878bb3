"""Add the rows that a regular clock skipped, as rows of holes."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import pairwise, starmap

import numpy as np
import polars as pl
from msgspec.structs import replace

from impute_cli.columns.clock import NO_TIME, Clock
from impute_cli.columns.codec import Codec
from impute_cli.columns.column import Role
from impute_cli.errors import ImputeError, UsageError, count
from impute_cli.layout.durations import read_duration
from impute_cli.layout.frequency import months_in
from impute_cli.layout.long_form import LongForm
from impute_cli.layout.segments import KEY_END, Stamps, key_text
from impute_cli.layout.series import SeriesSpec
from impute_cli.layout.stamping import Stamper
from impute_cli.options import Options
from impute_cli.tables.base import Batch
from impute_cli.tables.date_words import DAY
from impute_cli.tables.source import Source

Expected = Callable[[int], list[str]]  # the groups that a table which begins at a time should hold

_CELLS_AT_ONCE = 200_000
_NO_STEP = 2**61  # of a variable that the fit never saw
_JITTER = 0.25  # of a step


class RowInserter:
    def __init__(
        self,
        codec: Codec,
        spec: SeriesSpec,
        options: Options,
        n_fitted: int,
        expected: Expected | None,
        form: LongForm | None = None,
        never_copied: Collection[str] = (),
    ) -> None:
        """Groups are run to the table's last time if any are `expected` to go on together.

        In the long `form`, each variable of each subject has a clock of its own.
        """
        if not spec.clock.columns:
            raise UsageError("--insert-rows needs a time column.")
        self._spec = replace(spec, by=(*form.keys, form.variable)) if form else spec
        self._codec, self._clock, self._form = codec, spec.clock, form
        self._stamps = Stamper(self._spec, codec, () if form else options.by)
        self._expected = None if spec.clock.turn == DAY else expected
        # A word that every row has, such as a station's name, belongs in the new rows too.
        copied = [c.name for c in codec.columns if c.role == Role.FLAG and c.n_readings == n_fitted]
        copied += form.descriptions if form else ()
        self._copied = self._stamps.key_positions + [
            codec.positions[name]
            for name in copied
            if name in codec.positions and name not in never_copied
        ]
        self._times = [codec.positions[name] for name in spec.clock.columns]
        self._stated_step = (
            None if options.step is None else _read_step(str(options.step), spec.clock)
        )
        self._longest = n_fitted // max(
            spec.n_groups, 1
        )  # as many steps as the fit had of a station
        self._rows_at_once = max(_CELLS_AT_ONCE // len(codec.columns), 1)
        self._recalled: dict[str, int] = {}
        self._last: dict[str, int] = {}
        self._direction = self.n_inserted = self._n_jumps = 0

    def recall(self, context: Iterable[Stamps]) -> None:
        """Where the rows before this table's ended."""
        for stamps in context:
            frame = pl.DataFrame({"group": stamps.groups, "time": stamps.elapsed})
            for group, time in frame.group_by("group").max().iter_rows():
                self._recalled[group] = max(time, self._recalled.get(group, NO_TIME))

    def stamps_in(self, context: Sequence[Source], options: Options) -> Iterator[Stamps]:
        schema, reading = self._codec.schema, Options(decimal=options.decimal)
        for source in context:
            with source.open(options, schema.input_names) as table:
                stamps_of = Stamper(self._spec, Codec(schema, table, reading, self._codec.wild))
                yield from map(stamps_of, table.batches())

    def insert(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        head = self._stamps(self._codec.table.head).elapsed
        start = int(head[head != NO_TIME].min()) if (head != NO_TIME).any() else None
        due = self._expected(start) if self._expected and start is not None else []
        latest, last, footers = list[pl.DataFrame](), None, list[Batch]()
        for whole in batches:
            if not whole.n_rows and self._codec.table.is_slow():
                yield whole
                continue
            batch, footer = whole.without_footer()
            if batch.n_rows:
                yield from (own for own in footers if own.has_lines())
                like = self._described(batch)
                yield from self._with_rows(batch, like, due, start)
                rows = pl.concat([*latest, like.drop_nulls("elapsed")])
                latest, last, footers = (
                    [
                        rows.sort("elapsed", maintain_order=True).unique(
                            "group", keep="last", maintain_order=True
                        )
                    ],
                    batch,
                    [],
                )
            footers.append(footer)
        if last and self._expected and start is not None:
            yield from self._to_the_end(last, latest[0], due, start)
        yield from (own for own in footers if own.has_lines() or not last)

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

    def _described(self, batch: Batch) -> pl.DataFrame:
        """What a new row takes over from each of these."""
        stamps = self._stamps(batch)
        own = {
            "group": stamps.groups,
            "wall": stamps.wall,
            "elapsed": pl.Series(stamps.elapsed).replace(NO_TIME, None),
        }
        return pl.DataFrame(own | {str(p): batch.cells(p) for p in (*self._copied, *self._times)})

    def _steps_of(self, like: pl.DataFrame) -> np.ndarray:
        if not (form := self._form):
            return np.full(len(like), self._spec.frequency.step)
        names = key_text(like[str(self._codec.positions[form.variable])])
        return names.replace_strict(form.variables, form.own_steps, default=_NO_STEP).to_numpy()

    def _within_reason(
        self, n_missing: np.ndarray, steps: np.ndarray, usual: np.ndarray
    ) -> np.ndarray:
        is_a_jump = n_missing * (steps / usual) > self._longest
        self._n_jumps += int(is_a_jump.sum())
        return n_missing.clip(0).astype(np.int64) * ~is_a_jump * (usual != _NO_STEP)

    def _with_rows(
        self, batch: Batch, like: pl.DataFrame, due: list[str], start: int | None
    ) -> Iterator[Batch]:
        def of_group(times: dict[str, int]) -> pl.Expr:
            return pl.col("group").replace_strict(times, default=None, return_dtype=pl.Int64)

        time, usual = pl.col("elapsed"), self._steps_of(like)
        previous = time.forward_fill().shift().over("group").fill_null(of_group(self._last))
        apart, recalled, late = like.select(
            apart=time - previous,
            recalled=time - of_group(self._recalled).replace(NO_TIME, None),
            late=pl.when(pl.col("group").is_in(due)).then(time - start),
        )
        self._last |= dict(
            like.select("group", time).drop_nulls().unique("group", keep="last").iter_rows()
        )
        gaps, turn = apart.fill_null(0).to_numpy(), self._clock.turn
        gaps = gaps + turn * (gaps < -turn // 2)
        self._check_order(gaps, batch)
        steps, direction = usual * 0 + (self._stated_step or usual), self._direction or 1
        if direction > 0:  # a group's first row follows the context, or else the table's beginning
            since = (np.floor(late.fill_null(0).to_numpy() / steps + _JITTER) + 1).astype(
                np.int64
            ) * steps
            earlier = recalled.fill_null(0).to_numpy()
            earlier = earlier + turn * (earlier < -turn // 2)
            gaps = np.where(apart.is_null().to_numpy(), np.where(earlier > 0, earlier, since), gaps)
        n_missing = self._within_reason(np.rint(gaps * direction / steps) - 1, steps, usual)
        # A few rows may call for millions of new ones, which go on in pieces.
        for own in self._pieces(n_missing):
            piece, batch = (
                batch.split(own.stop - own.start) if own.stop < len(like) else (batch, batch)
            )
            before, ordinals = _each_new_row(n_missing[own])
            if len(before):
                rows = own.start + before
                n_steps = (ordinals - n_missing[rows] - 1) * direction
                shifts = ordinals * steps[rows] * direction - gaps[rows]
                piece = piece.with_rows(
                    before, self._cells(like[rows], steps[rows], n_steps, shifts)
                )
            yield piece

    def _to_the_end(
        self, last: Batch, latest: pl.DataFrame, due: list[str], start: int
    ) -> Iterator[Batch]:
        """`latest` has each group's latest row. New rows come after all others, in the order of time."""
        like = pl.concat([latest, self._absent(latest, due)])
        usual, times = self._steps_of(like), like["elapsed"].to_numpy()
        steps = usual * 0 + (self._stated_step or usual)
        begins = np.array(
            [self._recalled.get(group, start) for group in like["group"][len(latest) :]], np.int64
        )
        begins = np.append(
            times[: len(latest)],
            np.minimum(begins + steps[len(latest) :], start) - steps[len(latest) :],
        )
        n_before = np.ceil((begins - times) / steps - _JITTER).astype(np.int64)
        n_missing = self._within_reason(
            np.floor((times.max() - times) / steps + _JITTER) - n_before, steps, usual
        )
        rows, n_steps = _each_new_row(n_missing)
        n_steps += n_before[rows]
        order = np.lexsort(
            (like["group"].rank("dense").to_numpy()[rows], times[rows] + n_steps * steps[rows])
        )
        for first in range(0, len(order), self._rows_at_once):
            own = order[first : first + self._rows_at_once]
            step = steps[rows[own]]
            yield (
                last := last.rows_after(
                    len(own), self._cells(like[rows[own]], step, n_steps[own], n_steps[own] * step)
                )
            )

    def _absent(self, latest: pl.DataFrame, due: list[str]) -> pl.DataFrame:
        """For each group that has no row, one like another's. Its variable settles its unit."""
        names = pl.Series("group", due, pl.String).unique(maintain_order=True)
        names = names.filter(~names.is_in(latest["group"].implode()))
        keys = names.str.strip_suffix(KEY_END).str.split(KEY_END)
        variables = latest["group"].str.strip_suffix(KEY_END).str.split(KEY_END).list.last()
        models = {variable: row for row, variable in enumerate(variables)}
        rows = [models.get(own[-1], -1) if self._form else -1 for own in keys.to_list()]
        like = latest[np.array(rows, np.int64) % len(latest)].with_columns(names)
        is_alike = pl.Series(rows, dtype=pl.Int64) >= 0
        unknown = [
            pl.when(is_alike).then(name).alias(name)
            for name in {str(p) for p in self._copied if self._form}
        ]
        return like.with_columns(unknown).with_columns(
            keys.list.get(i, null_on_oob=True).cast(like[str(p)].dtype, strict=False).alias(str(p))
            for i, p in enumerate(self._stamps.key_positions)
        )

    def _pieces(self, n_missing: np.ndarray) -> Iterator[slice]:
        cuts = np.flatnonzero(np.diff(n_missing.cumsum() // self._rows_at_once)) + 1
        return starmap(slice, pairwise([0, *cuts.tolist(), len(n_missing)]))

    def _cells(
        self, like: pl.DataFrame, step: np.ndarray, n_steps: np.ndarray, shift: np.ndarray
    ) -> dict[int, pl.Series]:
        """Of rows that come `shift` after those they are `like`, which is about `n_steps`."""
        wall, elapsed = like["wall"].to_numpy(), like["elapsed"].to_numpy()
        # Whole days keep their time of day through a change of daylight saving.
        shift = np.where(step % DAY == 0, n_steps * step, shift)
        if self._clock.is_calendar and (n_months := months_in(step)).any():
            shift = np.where(n_months, _by_months(wall, n_steps * n_months), shift)
        wall, elapsed, written = wall + shift, elapsed + shift, [like[str(p)] for p in self._times]
        if (step >= DAY).all() and (zone := getattr(written[0].dtype, "time_zone", None)):
            local = (
                pl.Series(wall)
                .cast(pl.Datetime("ms"))
                .dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
            )
            elapsed = local.dt.epoch("ms").fill_null(pl.Series(elapsed)).to_numpy()
        examples = [self._codec.table.head.cells(position) for position in self._times]
        times = self._clock.write(wall, elapsed, written, examples)
        self.n_inserted += len(like)
        return {p: like[str(p)] for p in self._copied} | dict(zip(self._times, times, strict=True))


def _each_new_row(n_missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row that calls for it, and its number among that row's, from 1."""
    rows = np.repeat(np.arange(len(n_missing)), n_missing)
    return rows, 1 + np.arange(len(rows)) - (np.cumsum(n_missing) - n_missing)[rows]


def _read_step(text: str, clock: Clock) -> int:
    is_number = re.fullmatch(r"\s*\d*\.?\d+\s*", text)
    step = read_duration(text) if clock.is_calendar else is_number and float(text) * clock.unit
    if not step or step < 1:
        what = (
            "a duration such as 15min, 1h or 1mo"
            if clock.is_calendar
            else "a number in the clock's own units"
        )
        raise UsageError(f"--step takes {what}, not {text!r}.")
    return round(step)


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
