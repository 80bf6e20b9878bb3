"""When the rows of a series were read, and at what pace."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

_N_PHASES = 24


@dataclass(frozen=True)
class Timeline:
    """When each row was read. A model gets its rows in order of segment, then of time."""

    segments: np.ndarray  # (rows,) int64; rows of different segments say nothing of each other
    elapsed: np.ndarray  # (rows,) int64 milliseconds
    wall: np.ndarray  # (rows,) int64 milliseconds as the local clock shows them
    stamped: np.ndarray  # like `elapsed`, but the same in rows of any subject that say the same
    subjects: np.ndarray  # (rows,) int64; the fit's stations have the lowest numbers, in its order
    # (rows, numbers) what all subjects share, where some of them are not among these rows
    shared: np.ndarray | None = None
    ordinals: np.ndarray | None = None  # (rows,) each row's place among those of its subject

    @classmethod
    def of_one_series(cls, elapsed: np.ndarray) -> Timeline:
        return cls(elapsed * 0, elapsed, elapsed, elapsed, elapsed * 0)

    @classmethod
    def join(cls, parts: Sequence[Timeline]) -> Timeline:
        names = parts[0].arrays()
        return cls(**{k: np.concatenate([getattr(part, k) for part in parts]) for k in names})

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}

    def take(self, rows: np.ndarray | slice) -> Timeline:
        return Timeline(**{name: array[rows] for name, array in self.arrays().items()})

    def order(self) -> np.ndarray:
        return np.lexsort((self.elapsed, self.segments))

    def steps(self) -> np.ndarray:
        """The time from each row to the next of its segment."""
        ordered = self.take(self.order())
        return np.diff(ordered.elapsed)[np.diff(ordered.segments) == 0]

    def keys(self, frequency: Frequency) -> np.ndarray:
        """Ordered rows on one line of time, with each segment out of sight of the others."""
        apart = 2 * frequency.lookahead
        steps = np.diff(self.elapsed, prepend=self.elapsed[:1]).clip(0, apart)
        return np.where(
            np.diff(self.segments, prepend=self.segments[:1]) == 0, steps, apart
        ).cumsum()


class Frequency(Struct, frozen=True, forbid_unknown_fields=True):
    """The pace of a series, in milliseconds. A fill depends on nothing further than `lookahead`."""

    step: int
    horizon: int  # the furthest reading that counts as an outage's edge
    cycles: tuple[int, int]  # a short and a long period, such as a day and a week
    is_calendar: bool  # whether the hour and the weekday mean something
    near: int  # the furthest reading that bridges a hole among the neighbours of an edge
    reach: int  # how far beyond an outage's edges its fills look
    origin: int = 0  # a time at which a step falls

    @classmethod
    def of(
        cls, step: int, horizon: int, cycles: tuple[int, int], is_calendar: bool, origin: int = 0
    ) -> Frequency:
        near = 24 * step
        reach = max(7 * cycles[0], 3 * cycles[1]) // 2 + 3 * near + step
        return cls(step, horizon, cycles, is_calendar, near, reach, origin)

    @property
    def lookahead(self) -> int:
        return self.horizon + self.reach

    def ticks(self, times: np.ndarray) -> np.ndarray:
        return ticks_of(times, self.step, self.origin)


def ticks_of(times: np.ndarray, step: int, origin: int) -> np.ndarray:
    """The number of the nearest step. Readings with one number count as taken together."""
    return (times - origin + step // 2) // step


def origin_of(times: np.ndarray, step: int) -> int:
    """Such that the fewest times lie halfway between two steps."""
    counts = np.bincount(times % step * _N_PHASES // step, minlength=_N_PHASES)
    apart = np.abs(
        (np.arange(_N_PHASES)[:, None] - np.arange(_N_PHASES) + _N_PHASES // 2) % _N_PHASES
        - _N_PHASES // 2
    )
    emptiest = int((counts @ 0.5**apart).argmin())
    return (2 * emptiest + 1 + _N_PHASES) * step // (2 * _N_PHASES) % step


def run_lengths(is_hole: np.ndarray) -> np.ndarray:
    """The lengths of the runs down each column."""
    padded = np.pad(is_hole.T, ((0, 0), (1, 1))).ravel()
    edges = np.flatnonzero(padded[1:] != padded[:-1])
    return edges[1::2] - edges[0::2]


def longest_run(is_hole: np.ndarray, below: float = np.inf) -> int:
    lengths = run_lengths(is_hole)
    return int(lengths[lengths < below].max(initial=0))
