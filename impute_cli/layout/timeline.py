"""When the rows of a series were read, and at what pace."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct


@dataclass(frozen=True)
class Timeline:
    """When each row was read. A model gets its rows in order of segment, then of time."""

    segments: np.ndarray  # (rows,) int64; rows of different segments say nothing of each other
    elapsed: np.ndarray  # (rows,) int64 milliseconds
    wall: np.ndarray  # (rows,) int64 milliseconds as the local clock shows them

    @classmethod
    def join(cls, parts: Sequence["Timeline"]) -> "Timeline":
        arrays = [np.array([part.segments, part.elapsed, part.wall]) for part in parts]
        return cls(*np.concatenate([np.zeros((3, 0), np.int64), *arrays], axis=1))

    def take(self, rows: np.ndarray | slice) -> "Timeline":
        return Timeline(self.segments[rows], self.elapsed[rows], self.wall[rows])

    def order(self) -> np.ndarray:
        return np.lexsort((self.elapsed, self.segments))

    def steps(self) -> np.ndarray:
        """The time from each row to the next of its segment."""
        ordered = self.take(self.order())
        return np.diff(ordered.elapsed)[np.diff(ordered.segments) == 0]

    def keys(self, frequency: "Frequency") -> np.ndarray:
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

    @classmethod
    def of(cls, step: int, horizon: int, cycles: tuple[int, int], is_calendar: bool) -> "Frequency":
        near = 24 * step
        reach = max(7 * cycles[0], 3 * cycles[1]) // 2 + 3 * near + step
        return cls(step, horizon, cycles, is_calendar, near, reach)

    @property
    def lookahead(self) -> int:
        return self.horizon + self.reach


def run_lengths(is_hole: np.ndarray) -> np.ndarray:
    """The lengths of the runs down each column."""
    padded = np.pad(is_hole.T, ((0, 0), (1, 1))).ravel()
    edges = np.flatnonzero(padded[1:] != padded[:-1])
    return edges[1::2] - edges[0::2]


def longest_run(is_hole: np.ndarray, below: float = np.inf) -> int:
    lengths = run_lengths(is_hole)
    return int(lengths[lengths < below].max(initial=0))
