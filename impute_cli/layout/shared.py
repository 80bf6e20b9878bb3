"""What subjects say of each other. All share a course: their mean change from step to step."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from impute_cli.layout.timeline import Frequency, Timeline

_MOST_CHANGE = 8  # times the usual one
_LEAST_SHARED = 0.03  # of the changes' variance
_FIXED_POINT = 2.0**20  # sums of whole numbers are exact, in whatever order they are made


class Company(NamedTuple):
    """Which other subjects' rows a fill depends on."""

    blocks: np.ndarray = np.zeros(0, np.int64)  # of each station; those of one block are neighbours
    limits: np.ndarray = np.zeros(0, np.float32)  # of each number's changes, if all share a course

    def __bool__(self) -> bool:
        return bool(len(self.blocks) or len(self.limits))

    def circles(self, timeline: Timeline) -> np.ndarray:
        """One number for the rows of a block, and one for each other segment."""
        is_timed = timeline.segments >= 0
        circles = timeline.segments + len(self.blocks) * is_timed
        rows = np.flatnonzero(is_timed & (timeline.subjects < len(self.blocks)))
        circles[rows] = self.blocks[timeline.subjects[rows]]
        return circles


class Changes(NamedTuple):
    ticks: np.ndarray
    totals: np.ndarray  # (ticks, numbers)
    counts: np.ndarray

    @classmethod
    def of(
        cls, numbers: np.ndarray, timeline: Timeline, frequency: Frequency, limits: np.ndarray
    ) -> Changes:
        """The rows are in order. No change counts for more than its column's limit."""
        ticks = frequency.ticks(timeline.stamped)
        rows = np.flatnonzero((np.diff(ticks) == 1) & (np.diff(timeline.segments) == 0))
        changes = np.rint((numbers[rows + 1] - numbers[rows]).clip(-limits, limits) * _FIXED_POINT)
        return cls(ticks[rows + 1], np.nan_to_num(changes), ~np.isnan(changes)).summed()

    @classmethod
    def join(cls, parts: Iterable[Changes]) -> Changes:
        return cls(*map(np.concatenate, zip(*parts, strict=True))).summed()

    def summed(self) -> Changes:
        ticks, which = np.unique(self.ticks, return_inverse=True)
        totals, counts = (
            np.array([np.bincount(which, own, len(ticks)) for own in part.T])
            .reshape(part.shape[1], len(ticks))
            .T
            for part in (self.totals, self.counts)
        )
        return Changes(ticks, totals, counts)

    def course(self) -> Course:
        steps = np.rint(self.totals / (self.counts + 1))
        return Course(
            self.ticks, np.vstack([np.zeros(steps.shape[1]), steps.cumsum(axis=0)]) / _FIXED_POINT
        )


class Course(NamedTuple):
    ticks: np.ndarray
    levels: np.ndarray  # before the first tick and at each; only their differences mean anything

    def at(self, timeline: Timeline, frequency: Frequency) -> np.ndarray:
        return self.levels[np.searchsorted(self.ticks, frequency.ticks(timeline.stamped), "right")]


def shared_limits(
    numbers: np.ndarray, timeline: Timeline, frequency: Frequency, usual: np.ndarray
) -> np.ndarray:
    """Of each number's changes, from their usual size; none if the subjects share no course."""
    limits = _MOST_CHANGE * usual
    _, totals, counts = Changes.of(numbers, timeline, frequency, limits)
    steps = np.diff(numbers, axis=0)[np.diff(timeline.segments) == 0].clip(-limits, limits)
    square = np.nansum(steps**2, axis=0) / (~np.isnan(steps)).sum(axis=0).clip(1) + 1e-20
    # By chance, a time's total has the square of one change for each that went into it.
    beyond = ((totals / _FIXED_POINT) ** 2 / square - counts).sum(axis=0)
    n_pairs, chance = (counts * (counts - 1)).sum(axis=0), np.sqrt(2 * (counts**2).sum(axis=0))
    is_shared = (beyond > np.maximum(_LEAST_SHARED * n_pairs, 4 * chance)) & (n_pairs > 0)
    return limits * is_shared if is_shared.any() else limits[:0]


def with_shared(
    values: np.ndarray, timeline: Timeline, frequency: Frequency, limits: np.ndarray
) -> Timeline:
    """With the course that these rows share, unless it is known from more of them."""
    if timeline.shared is not None or not len(limits):
        return timeline
    course = Changes.of(values[:, : len(limits)], timeline, frequency, limits).course()
    return replace(timeline, shared=course.at(timeline, frequency))
