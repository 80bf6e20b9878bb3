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


KEY_END = "\x1f"


def key_text(cells: pl.Series) -> pl.Series:
    """The same whether a key was saved as 7 or as 7.0."""
    return as_text(cells).str.strip_suffix(".0")


def subject_names(keys: Sequence[pl.Series], n_rows: int) -> pl.Series:
    names = pl.repeat("", n_rows, eager=True)
    for key in keys:
        names = names + key_text(key).fill_null("") + KEY_END
    return names


def names_no_one(names: pl.Series) -> np.ndarray:
    return (
        names.str.starts_with(KEY_END) | names.str.contains(2 * KEY_END, literal=True)
    ).to_numpy()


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
    ) -> Stamps:
        groups = subject_names(keys, n_rows)
        if clock.kind == "rows":
            return cls(groups, *np.zeros((2, n_rows), np.int64))
        return cls(groups, *clock.read(times, style))

    @classmethod
    def join(cls, parts: Sequence[Stamps]) -> Stamps:
        wall, elapsed = (
            np.concatenate([getattr(p, name) for p in parts]) for name in ("wall", "elapsed")
        )
        return cls(pl.concat([part.groups for part in parts]), wall, elapsed)

    def codes(self, known: dict[str, int]) -> np.ndarray:
        """A number for each row's group. New groups are added to `known`."""
        if self.groups.dtype.is_integer():  # they have been numbered before
            return self.groups.to_numpy()
        names = self.groups.unique(maintain_order=True)
        codes = [known.setdefault(name, len(known)) for name in names.to_list()]
        return self.groups.replace_strict(names, codes).to_numpy().astype(np.int64)

    def without_strangers(self) -> Stamps:
        """In a panel, rows that name no subject are not one subject."""
        return Stamps(
            self.groups, self.wall, np.where(names_no_one(self.groups), NO_TIME, self.elapsed)
        )

    def take(self, rows: np.ndarray | slice) -> Stamps:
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


# Of each subject. `patience` is in rows of the file, after which its segment is over.
_STATE = np.dtype(
    [(name, np.int64) for name in ("segment", "time", "row", "offset", "turns", "ordinal")]
    + [("patience", float)]
)
_UNMET = np.array((-1, 0, -1, 0, 0, 0, -1), _STATE)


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
        codes: dict[str, int] | None = None,
    ) -> None:
        """`order` is the one that the rows had in their file. They come here oldest first."""
        self._clock, self._step, self._was_shuffled = clock, step, order is TimeOrder.SHUFFLED
        self._patience, self._n_groups = patience, max(n_groups, 2)
        self.codes = {} if codes is None else codes  # of the subjects, by name
        self._states = np.zeros(0, _STATE)
        self.n_rows = self.n_backward = 0

    def place(self, stamps: Stamps) -> Timeline:
        rows, n_before = self.n_rows + np.arange(len(stamps.elapsed)), len(self.codes)
        codes = stamps.codes(self.codes)
        n_seen = np.maximum.accumulate(codes + 1).clip(max(n_before, self._n_groups))
        if (n_new := codes.max(initial=-1) + 1 - len(self._states)) > 0:
            self._states = np.append(self._states, np.full(n_new, _UNMET))
        segments, (elapsed, stamped) = -1 - rows, np.zeros((2, len(rows)), np.int64)
        ordinals = 2 * segments
        timed = np.flatnonzero(stamps.elapsed != NO_TIME)
        if len(own := timed[np.argsort(codes[timed], kind="stable")]):
            segments[own], elapsed[own], stamped[own], ordinals[own] = self._place_by_subject(
                codes[own], rows[own], stamps.elapsed[own], stamps.wall[own], n_seen[own]
            )
        self.n_rows += len(rows)
        wall = elapsed if self._clock.kind == "rows" else np.where(segments < 0, 0, stamps.wall)
        return Timeline(segments, elapsed, wall, stamped, codes, ordinals=ordinals)

    @property
    def n_subjects(self) -> int:
        return int((self._states["row"] >= 0).sum())

    def open_segments(self) -> np.ndarray:
        """The segments that may yet get rows."""
        states = self._states
        return states["segment"][self.n_rows - states["row"] <= states["patience"]]

    def _place_by_subject(
        self,
        codes: np.ndarray,
        rows: np.ndarray,
        times: np.ndarray,
        wall: np.ndarray,
        n_seen: np.ndarray,
    ) -> tuple[np.ndarray, ...]:
        is_first, places = np.diff(codes, prepend=-1) != 0, np.arange(len(codes))
        firsts, state = np.maximum.accumulate(places * is_first), self._states[codes]
        state["time"] = np.where(state["row"] < 0, times[firsts] - self._step, state["time"])

        def before(values: np.ndarray, name: str) -> np.ndarray:
            return np.where(is_first, state[name], np.roll(values, 1))

        def running_sum(values: np.ndarray, name: str) -> np.ndarray:
            sums = np.cumsum(values)
            return state[name] + sums - (sums - values)[firsts]

        if self._clock.kind == "rows":  # each subject counts its own rows
            times = state["time"] + SECOND * (1 + places - firsts)
        steps, turn = times - before(times, "time"), self._clock.turn
        # At the end of daylight saving a night's hour comes twice.
        falls_back = (np.abs(steps - (self._step - HOUR)) * 2 < self._step) & (steps <= 0)
        falls_back &= (wall % DAY < 4 * HOUR) & (wall == times) & self._clock.is_calendar
        falls_back &= (self._step <= HOUR) & (wall % HOUR < self._step) & (not self._was_shuffled)
        comes_round = (steps < -turn // 2) & bool(turn)
        offsets, turns = (
            running_sum(HOUR * falls_back, "offset"),
            running_sum(turn * comes_round, "turns"),
        )
        is_backward = (steps < 0) & ~falls_back & ~comes_round
        patience = self._patience * n_seen
        is_new = (rows - before(rows, "row") > before(patience, "patience")) | is_backward
        starts = np.maximum.accumulate(places * (is_new | is_first))
        segments = np.where(is_new, rows, state["segment"])[starts]
        self.n_backward += int(is_backward.sum())
        is_last, ordinals = np.roll(is_first, -1), state["ordinal"] + 1 + places - firsts
        for name, values in zip(
            _STATE.names or (),
            (segments, times, rows, offsets, turns, ordinals, patience),
            strict=True,
        ):
            self._states[name][codes[is_last]] = values[is_last]
        return segments, times + turns + offsets, times + turns, ordinals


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
