"""The levels that a channel had at each time of the year, and how far from them it may plausibly be."""

import numpy as np

from impute_cli.health.stretch import Stretch
from impute_cli.tables.date_words import DAY, YEAR

_N_SEASONS = 24
_FEWEST_READINGS = 24
_MARGIN = 0.4  # in widths of a season's range
_DAYS_TO_A_WIDTH = 50  # from a season that the fit saw; further off, the margin grows ever faster
_LONGEST_TAIL = 3
_FEW_DAYS = 4  # a fit of so many has seen little weather, and gets a whole width more


def seasons_of(wall: np.ndarray, is_dated: bool) -> np.ndarray:
    return wall % YEAR * _N_SEASONS // YEAR * is_dated


def fit_seasons(stretch: Stretch, is_dated: bool) -> np.ndarray:
    """(numbers, seasons, 2) the lowest and the highest plausible level, in the model's space."""
    wall = stretch.timeline.wall
    seasons, limits = seasons_of(wall, is_dated), np.zeros((len(stretch.channels), _N_SEASONS, 2))
    margin = _MARGIN + _FEW_DAYS / (len(np.unique(wall // DAY)) if is_dated else _FEW_DAYS / 2)
    apart = np.abs(np.arange(_N_SEASONS)[:, None] - np.arange(_N_SEASONS))
    apart = np.minimum(apart, _N_SEASONS - apart)
    days = apart * 365 / _N_SEASONS
    for j, channel in enumerate(stretch.channels):
        values, own = stretch.values[channel.rows, j], seasons[channel.rows]
        counts = np.bincount(own, minlength=_N_SEASONS)
        seen = np.flatnonzero(counts >= max(min(_FEWEST_READINGS, counts.max() / 2), 3))
        if not len(seen):
            limits[j] = -np.inf, np.inf
            continue
        low, middle, high = np.array(
            [np.quantile(values[own == s], (0.005, 0.5, 0.995)) for s in seen]
        ).T
        widths = np.maximum(high - low, np.median(high - low))
        distance = (days[:, seen] + days[:, seen].min(axis=1, keepdims=True)) / (
            2 * _DAYS_TO_A_WIDTH
        )
        slack = widths * (margin + distance + distance**2 / 4)
        # Weather overshoots on the side of its long tail, as smog does.
        tail = (np.mean(high - middle) + 1e-9) / (np.mean(middle - low) + 1e-9)
        below, above = np.clip(np.array([1 / tail, tail]) - 1, 1, _LONGEST_TAIL)
        is_nearest = apart[:, seen] <= apart[:, seen].min(axis=1, keepdims=True).clip(1)
        limits[j, :, 0] = np.where(is_nearest, low - below * slack, np.inf).min(axis=1)
        limits[j, :, 1] = np.where(is_nearest, high + above * slack, -np.inf).max(axis=1)
    return limits.astype(np.float32)


def beyond_the_season(levels: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """1 at either of each level's limits, and 0 halfway between them."""
    low, high = limits.T.clip(-1e9, 1e9)
    return np.abs(2 * levels - low - high) / (high - low + 1e-9)
