"""What the channels that track a channel say of it: whether it has parted from them, or can be told by them."""

import numpy as np

from impute_cli.health.stretch import Stretch, quantile
from impute_cli.layout.timeline import Frequency, Timeline
from impute_cli.models.cells.description import peers_of
from impute_cli.models.contract import Weights

_LEAST_LIMIT = 6  # deviations
_TIMES_THE_USUAL = 2
_LEAST_EXPLAINED = 1 / 3  # of a channel's variance


def departures(stretch: Stretch, neighbours: Weights, frequency: Frequency) -> np.ndarray:
    """(rows, numbers) each reading's distance from the nearest of its closest channels, or NaN."""
    n = len(stretch.channels)
    return peers_of(neighbours, stretch.values, n, stretch.timeline, frequency).departures()[:, :n]


def fit_departures(stretch: Stretch, neighbours: Weights, frequency: Frequency) -> np.ndarray:
    usual = [quantile(own, 0.99, 0) for own in departures(stretch, neighbours, frequency).T]
    return np.maximum(_TIMES_THE_USUAL * np.array(usual, float), _LEAST_LIMIT)


def are_tracked(
    neighbours: Weights,
    values: np.ndarray,
    n_numbers: int,
    timeline: Timeline,
    frequency: Frequency,
    rows: np.ndarray,
) -> np.ndarray:
    """Like these rows of X: whether the readings of the same time say much of each cell."""
    ticks = frequency.ticks(timeline.stamped)
    same_time = np.flatnonzero(np.isin(ticks, ticks[rows]))
    peers = peers_of(neighbours, values[same_time], n_numbers, timeline.take(same_time), frequency)
    is_told = peers.explained()[np.searchsorted(same_time, rows)] >= _LEAST_EXPLAINED
    columns = np.concatenate([np.arange(n_numbers), neighbours["dummies"][0].astype(int)])
    return is_told @ (columns[:, None] == np.arange(values.shape[1]))
