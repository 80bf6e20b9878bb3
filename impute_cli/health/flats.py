"""A sensor that is stuck: one value for far longer than its channel usually holds one."""

import numpy as np

from impute_cli.health.stretch import Readings, Stretch, quantile

LONGEST_JUDGED = 2_000  # readings
_FEWEST = 10
_TIMES_THE_USUAL = 3
_RARE = 0.01  # of the runs may be faults of the fit's own data
_NEAR_AN_END = 0.03  # of the range


def fit_flats(stretch: Stretch) -> np.ndarray:
    """(numbers, 3) the longest run to put up with, and the values beyond which a channel may rest for ever."""
    has_moved = np.zeros(len(stretch.values), bool)
    for channel in stretch.channels:
        has_moved[channel.rows[channel.changes != 0]] = True
    return np.array(
        [_usual_flats(channel, has_moved[channel.rows]) for channel in stretch.channels]
    )


def _usual_flats(channel: Readings, is_alive: np.ndarray) -> tuple[float, float, float]:
    """A channel `is_alive` where any other moves, so that a run there is no logger that hung."""
    is_repeat = channel.changes == 0
    lengths, values = channel.run_lengths(is_repeat)[~is_repeat], channel.values[~is_repeat]
    n_alive = np.bincount(np.cumsum(~is_repeat) - 1, is_alive)
    low, high = (quantile(channel.values, share, 0) for share in (0.002, 0.998))
    ends = low + _NEAR_AN_END * (high - low), high - _NEAR_AN_END * (high - low)
    at_ends = values <= ends[0], values >= ends[1]
    # Darkness, dry weather and clear air lie at an end of the range, again and again.
    rests = [(lengths[own] >= 3).sum() >= 3 or low == high for own in at_ends]
    moves = ~((at_ends[0] & rests[0]) | (at_ends[1] & rests[1]))
    usual = quantile(lengths[moves], 1 - _RARE)
    rare = quantile(lengths[moves & (2 * n_alive > lengths)], 1 - _RARE / 10, 0)
    longest = max(_TIMES_THE_USUAL * usual, _TIMES_THE_USUAL * min(rare / 2, 2 * usual), _FEWEST)
    return (
        longest if longest <= LONGEST_JUDGED else np.inf,
        ends[0] if rests[0] else -np.inf,
        ends[1] if rests[1] else np.inf,
    )


def find_flats(stretch: Stretch, norms: np.ndarray) -> np.ndarray:
    """(rows, numbers) the readings that repeat a last true one."""
    is_flat, is_repeat, has_moved = np.zeros((3, len(norms), len(stretch.values)), bool)
    for j, (channel, (longest, low, high)) in enumerate(zip(stretch.channels, norms, strict=True)):
        repeats = channel.changes == 0
        has_moved[j, channel.rows] = ~repeats
        is_repeat[j, channel.rows] = repeats & (channel.values > low) & (channel.values < high)
        if np.isfinite(longest) and repeats.sum() >= longest - 1:
            is_flat[j, channel.rows] = channel.run_lengths(repeats) >= longest
    is_flat &= is_repeat
    # A logger that hangs takes its slow channels along.
    is_frozen = is_flat.any(axis=0) & ~has_moved.any(axis=0)
    return (is_flat | (is_repeat & is_frozen & np.isfinite(norms[:, :1]))).T
