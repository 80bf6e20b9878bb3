"""Place rows in time as they arrive: which series each is in, and how much time has elapsed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from impute_cli.columns.clock import NO_TIME, Clock
from impute_cli.columns.column import NumberStyle
from impute_cli.columns.profile import as_text
from impute_cli.columns.time_text import DAY, HOUR, SECOND
from impute_cli.models.timeline import Timeline

MOST_REPEATED = 0.2  # more repeated times than this are several stations, not a stuttering clock


@dataclass(frozen=True)
class Stamps:
    """What rows say of themselves."""

    groups: pl.Series
    wall: np.ndarray
    elapsed: np.ndarray  # NO_TIME where it cannot be read

    @classmethod
    def read(
        cls,
        clock: Clock,
        times: Sequence[pl.Series],
        keys: Sequence[pl.Series],
        rows: np.ndarray,
        style: NumberStyle,
    ) -> "Stamps":
        groups = pl.repeat("", len(rows), eager=True)
        for key in keys:
            groups = groups + as_text(key).fill_null("") + "\x1f"
        if clock.kind == "rows":
            return cls(groups, rows * SECOND, rows * SECOND)
        return cls(groups, *clock.read(times, style))

    @classmethod
    def join(cls, parts: Sequence["Stamps"]) -> "Stamps":
        wall, elapsed = (
            np.concatenate([getattr(p, name) for p in parts]) for name in ("wall", "elapsed")
        )
        return cls(pl.concat([part.groups for part in parts]), wall, elapsed)

    def take(self, rows: slice) -> "Stamps":
        return Stamps(self.groups[rows], self.wall[rows], self.elapsed[rows])


@dataclass
class _Group:
    series: int
    last_time: int
    last_row: int
    patience: float  # rows of the file after which its series is over
    offset: int = 0


class Timekeeper:
    """A series ends when its group falls silent for too long, or its clock steps back.

    The result depends on the rows alone, not on how many come at once. A series is named by its
    first row; a row without a time is a series of its own, with a negative number.
    """

    def __init__(
        self,
        clock: Clock,
        step: int,
        patience: float = np.inf,
        n_groups: int = 1,
        is_ordered: bool = True,
    ) -> None:
        self._clock, self._step, self._is_ordered = clock, step, is_ordered
        self._patience, self._n_groups = patience, max(n_groups, 2)
        self._codes: dict[str, int] = {}
        self._groups: dict[int, _Group] = {}
        self.n_rows = self.n_timed = self.n_backward = self.n_repeated = 0

    def place(self, stamps: Stamps) -> Timeline:
        rows = self.n_rows + np.arange(len(stamps.elapsed))
        n_before = len(self._codes)
        names = stamps.groups.unique(maintain_order=True)
        known = [self._codes.setdefault(name, len(self._codes)) for name in names]
        codes = stamps.groups.replace_strict(names, known, return_dtype=pl.Int64).to_numpy()
        n_seen = np.maximum.accumulate(codes + 1).clip(max(n_before, self._n_groups))

        series, elapsed = -1 - rows, np.zeros(len(rows), np.int64)
        timed = np.flatnonzero(stamps.elapsed != NO_TIME)
        timed = timed[np.argsort(codes[timed], kind="stable")]
        for own in np.split(timed, np.flatnonzero(np.diff(codes[timed])) + 1) if len(timed) else ():
            series[own], elapsed[own] = self._place_group(
                int(codes[own[0]]), rows[own], stamps.elapsed[own], stamps.wall[own], n_seen[own]
            )
        self.n_rows += len(rows)
        self.n_timed += len(timed)
        return Timeline(series, elapsed, np.where(series < 0, 0, stamps.wall))

    def open_series(self) -> set[int]:
        """The series that may yet get rows."""
        groups = self._groups.values()
        return {group.series for group in groups if self.n_rows - group.last_row <= group.patience}

    def _place_group(
        self, code: int, rows: np.ndarray, times: np.ndarray, wall: np.ndarray, n_seen: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        group = self._groups.setdefault(code, _Group(-1, int(times[0]) - self._step, -1, -1))
        steps = np.diff(times, prepend=group.last_time)
        if self._clock.kind == "rows":  # each group counts its own rows
            times, steps = (
                group.last_time + SECOND * (1 + np.arange(len(rows))),
                np.full(len(rows), SECOND),
            )
        # At the end of daylight saving a night's hour comes twice.
        falls_back = (np.abs(steps - (self._step - HOUR)) * 2 < self._step) & (steps <= 0)
        falls_back &= (wall % DAY < 4 * HOUR) & (wall == times) & self._clock.is_calendar
        falls_back &= (self._step <= HOUR) & (wall % HOUR < self._step)
        passes_midnight = (steps < -DAY // 2) & self._clock.is_time_of_day
        offsets = group.offset + np.cumsum(HOUR * falls_back + DAY * passes_midnight)
        is_backward = (steps < 0) & ~falls_back & ~passes_midnight
        patience = self._patience * n_seen
        is_new = np.diff(rows, prepend=group.last_row) > np.append(group.patience, patience[:-1])
        is_new |= is_backward & self._is_ordered
        series = np.maximum.accumulate(np.where(is_new, rows, group.series))

        self.n_backward += int(is_backward.sum())
        self.n_repeated += int(((steps == 0) & ~falls_back).sum())
        self._groups[code] = _Group(
            int(series[-1]), int(times[-1]), int(rows[-1]), patience[-1], int(offsets[-1])
        )
        return series, times + offsets


def place_all(clock: Clock, step: int, stamps: Stamps) -> Timeline:
    """Rows in any order, all at hand: each group is one series."""
    keepers = [Timekeeper(clock, step, is_ordered=False) for _ in range(2)]
    forward = keepers[0].place(stamps)
    if not keepers[0].n_backward:
        return forward
    backward = keepers[1].place(stamps.take(slice(None, None, -1))).take(slice(None, None, -1))
    timeline = forward if keepers[0].n_backward <= keepers[1].n_backward else backward
    if min(keeper.n_backward for keeper in keepers) == 0:
        return timeline
    # Among shuffled rows a step back of an hour means nothing.
    return Timeline(
        timeline.series, np.where(timeline.series < 0, 0, stamps.elapsed), timeline.wall
    )


def share_repeated(timeline: Timeline) -> float:
    """Of the rows, those with the same time as another of their series."""
    return float((timeline.steps() == 0).sum() / max(len(timeline.series) - 1, 1))
