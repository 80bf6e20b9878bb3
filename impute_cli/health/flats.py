"""A sensor that is stuck: one value for far longer than its channel usually holds one."""

import numpy as np

from impute_cli.health.stretch import Readings, Stretch, quantile

LONGEST_JUDGED = 2_000  # readings
_FEWEST = 6
_TIMES_THE_USUAL = 3
_RARE = 0.01  # of the runs may be faults of the fit's own data
_NEAR_AN_END = 0.03  # of the range


def fit_flats(channel: Readings) -> tuple[float, float, float]:
    """The longest run to put up with, and the values beyond which the channel may rest for ever."""
    is_repeat = channel.changes == 0
    lengths, values = channel.run_lengths(is_repeat)[~is_repeat], channel.values[~is_repeat]
    low, high = (quantile(channel.values, share, 0) for share in (0.002, 0.998))
    ends = low + _NEAR_AN_END * (high - low), high - _NEAR_AN_END * (high - low)
    at_ends = values <= ends[0], values >= ends[1]
    # Darkness, dry weather and clear air lie at an end of the range, again and again.
    rests = [(lengths[own] >= _FEWEST // 2).sum() >= 3 or low == high for own in at_ends]
    moving = lengths[~((at_ends[0] & rests[0]) | (at_ends[1] & rests[1]))]
    longest = max(_TIMES_THE_USUAL * quantile(moving, 1 - _RARE), _FEWEST)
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
