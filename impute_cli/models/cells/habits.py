"""Numbers that keep a habit through an outage: a state holds its level, and a counter rises."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from impute_cli.layout.timeline import Frequency, Timeline
from impute_cli.models.cells.counters import Meter, fit_meter
from impute_cli.models.contract import LEVELS, Task, Weights, under_prefix, with_prefix
from impute_cli.models.stats.neighbours import Edges, nearest_readings

_MOST_LEVELS = 30  # a state with more hardly ever comes back to one
_SCORES = np.array([NormalDist().inv_cdf(level) for level in LEVELS])


class Kept(NamedTuple):
    """Of some holes. A fill is NaN where the habit says nothing."""

    fills: np.ndarray
    anchor: np.ndarray  # a fill lies between this and the goal, which may be infinite
    goal: np.ndarray
    sway: np.ndarray  # how far a draw may run ahead or behind, in logarithms
    outage: np.ndarray  # a number that its holes share
    deviations: np.ndarray

    @property
    def quantiles(self) -> np.ndarray:
        return self.deviations[:, None] * _SCORES


def fit_habits(task: Task, frequency: Frequency) -> Weights:
    assert task.timeline
    weights: Weights = {}
    for column, habit in enumerate(task.habits):
        rows = np.flatnonzero(~np.isnan(task.values[:, column]))
        values, timeline = task.values[rows, column].astype(float), task.timeline.take(rows)
        if habit.kind == "counter":
            weights |= with_prefix(str(column), fit_meter(values, timeline, frequency, habit.zero))
        elif habit.kind == "state":
            is_pair = np.diff(timeline.segments) == 0
            n_steps = np.diff(timeline.elapsed)[is_pair].sum() / frequency.step
            dwell = n_steps / max(np.count_nonzero(np.diff(values)[is_pair]), 1e-9)
            weights[f"{column}.dwell"] = np.array(
                [dwell if len(np.unique(values)) <= _MOST_LEVELS else np.inf]
            )
    return weights


def columns_with_habits(weights: Weights) -> list[int]:
    return sorted({int(name.partition(".")[0]) for name in weights})


def keep_habit(
    weights: Weights,
    column: int,
    values: np.ndarray,
    timeline: Timeline,
    frequency: Frequency,
    rows: np.ndarray,
    guesses: np.ndarray,
) -> Kept:
    """For holes of one column, with the network's `guesses` at them."""
    own, x, keys = (
        under_prefix(str(column), weights),
        values[:, column].astype(float),
        timeline.keys(frequency),
    )
    found = Edges.find(
        nearest_readings(~np.isnan(x[:, None])), keys, rows, frequency.horizon, frequency.step
    )
    edges = Edges(*(part[:, 0] for part in vars(found).values()))
    outage = frequency.ticks(timeline.elapsed[edges.before]) % 2**20
    if "dwell" not in own:
        fills, anchor, goal, sway = Meter(own, x, timeline, keys, frequency).across(rows, edges)
        room = np.abs(fills - anchor) * (1 - (fills - anchor) / (goal - anchor + 1e-30))
        return Kept(np.where(edges.exist, fills, np.nan), anchor, goal, sway, outage, sway * room)
    before, after = x[edges.before], x[edges.after]
    fills = np.where(np.abs(guesses - before) <= np.abs(guesses - after), before, after)
    # In an outage that outlasts its usual stay, it may have been elsewhere and come back.
    length = np.where(
        edges.before == edges.after, np.minimum(edges.since, edges.until), edges.since + edges.until
    )
    fills[~edges.exist | (length > own["dwell"])] = np.nan
    return Kept(fills, before, after, 0 * fills, outage, np.abs(after - before) / 2)
