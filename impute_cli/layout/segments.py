"""Place rows in time as they arrive: which segment each is in, and how much time has elapsed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import polars as pl

from impute_cli.columns.cells import as_text
from impute_cli.columns.clock import NO_TIME, Clock
from impute_cli.columns.number_text import NumberStyle
from impute_cli.layout.timeline import Timeline
from impute_cli.tables.date_words import DAY, HOUR, SECOND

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
        n_rows: int,
        style: NumberStyle,
    ) -> "Stamps":
        groups = pl.repeat("", n_rows, eager=True)
        for key in keys:
            groups = groups + as_text(key).fill_null("") + "\x1f"
        if clock.kind == "rows":
            return cls(groups, *np.zeros((2, n_rows), np.int64))
        return cls(groups, *clock.read(times, style))

    @classmethod
    def join(cls, parts: Sequence["Stamps"]) -> "Stamps":
        wall, elapsed = (
            np.concatenate([getattr(p, name) for p in parts]) for name in ("wall", "elapsed")
        )
        return cls(pl.concat([part.groups for part in parts]), wall, elapsed)

    def codes(self, known: dict[str, int]) -> np.ndarray:
        """A number for each row's group. New groups are added to `known`."""
        names = self.groups.unique(maintain_order=True)
        codes = [known.setdefault(name, len(known)) for name in names]
        return self.groups.replace_strict(names, codes).to_numpy().astype(np.int64)

    def take(self, rows: np.ndarray | slice) -> "Stamps":
        return Stamps(self.groups[rows], self.wall[rows], self.elapsed[rows])


class TimeOrder(Enum):
    OLDEST_FIRST = auto()
    NEWEST_FIRST = auto()
    SHUFFLED = auto()

    def keys(self, elapsed: np.ndarray, arrivals: np.ndarray) -> np.ndarray:
        """What a station's rows are sorted by. Their own order, if they have one, tells more than
        their times: of the hour that comes twice, or of a clock without a date.
        """
        if self is TimeOrder.SHUFFLED:
            return elapsed
        return arrivals if self is TimeOrder.OLDEST_FIRST else -arrivals


@dataclass
class _Group:
    segment: int
    last_time: int
    last_row: int
    patience: float  # rows of the file after which its segment is over
    offset: int = 0


class Segmenter:
    """A segment ends when its group falls silent for too long, or its clock steps back.

    The result depends on the rows alone, not on how many come at once. A segment is named by its
    first row; a row without a time is a segment of its own, with a negative number.
    """

    def __init__(
        self,
        clock: Clock,
        step: int,
        patience: float = np.inf,
        n_groups: int = 1,
        order: TimeOrder = TimeOrder.OLDEST_FIRST,
    ) -> None:
        """`order` is the one that the rows had in their file. They come here oldest first."""
        self._clock, self._step, self._was_shuffled = clock, step, order is TimeOrder.SHUFFLED
        self._patience, self._n_groups = patience, max(n_groups, 2)
        self._codes: dict[str, int] = {}
        self._groups: dict[int, _Group] = {}
        self.n_rows = self.n_backward = 0

    def place(self, stamps: Stamps) -> Timeline:
        rows = self.n_rows + np.arange(len(stamps.elapsed))
        n_before = len(self._codes)
        codes = stamps.codes(self._codes)
        n_seen = np.maximum.accumulate(codes + 1).clip(max(n_before, self._n_groups))

        segments, elapsed = -1 - rows, np.zeros(len(rows), np.int64)
        timed = np.flatnonzero(stamps.elapsed != NO_TIME)
        timed = timed[np.argsort(codes[timed], kind="stable")]
        for own in np.split(timed, np.flatnonzero(np.diff(codes[timed])) + 1) if len(timed) else ():
            segments[own], elapsed[own] = self._place_group(
                int(codes[own[0]]), rows[own], stamps.elapsed[own], stamps.wall[own], n_seen[own]
            )
        self.n_rows += len(rows)
        wall = elapsed if self._clock.kind == "rows" else np.where(segments < 0, 0, stamps.wall)
        return Timeline(segments, elapsed, wall)

    def open_segments(self) -> set[int]:
        """The segments that may yet get rows."""
        groups = self._groups.values()
        return {group.segment for group in groups if self.n_rows - group.last_row <= group.patience}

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
        falls_back &= (self._step <= HOUR) & (wall % HOUR < self._step) & (not self._was_shuffled)
        passes_midnight = (steps < -DAY // 2) & self._clock.is_time_of_day
        offsets = group.offset + np.cumsum(HOUR * falls_back + DAY * passes_midnight)
        is_backward = (steps < 0) & ~falls_back & ~passes_midnight
        patience = self._patience * n_seen
        is_new = np.diff(rows, prepend=group.last_row) > np.append(group.patience, patience[:-1])
        is_new |= is_backward
        segments = np.maximum.accumulate(np.where(is_new, rows, group.segment))

        self.n_backward += int(is_backward.sum())
        self._groups[code] = _Group(
            int(segments[-1]), int(times[-1]), int(rows[-1]), patience[-1], int(offsets[-1])
        )
        return segments, times + offsets


def steps_back(clock: Clock, step: int, parts: Iterable[Stamps]) -> bool:
    segmenter = Segmenter(clock, step)
    return any(segmenter.place(stamps) and segmenter.n_backward for stamps in parts)


def place_all(clock: Clock, step: int, stamps: Stamps) -> Timeline:
    """Rows in any order, all at hand."""
    segmenter = Segmenter(clock, step)
    timeline = segmenter.place(stamps)
    if not segmenter.n_backward:
        return timeline
    is_shuffled = steps_back(clock, step, [stamps.take(slice(None, None, -1))])
    order = TimeOrder.SHUFFLED if is_shuffled else TimeOrder.NEWEST_FIRST
    rows = np.argsort(order.keys(stamps.elapsed, np.arange(len(stamps.elapsed))), kind="stable")
    return Segmenter(clock, step, order=order).place(stamps.take(rows)).take(np.argsort(rows))


def share_repeated(timeline: Timeline) -> float:
    """Of the rows, those with the same time as another of their segment."""
    return float((timeline.steps() == 0).sum() / max(len(timeline.segments) - 1, 1))
