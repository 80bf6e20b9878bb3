"""Steps far beyond any that a channel takes: spikes that come back, and shifts that stay."""

import numpy as np

from impute_cli.health.stretch import Readings, quantile

LASTING = 6  # readings, for a new level to count as one
N_AROUND = 12
_LONGEST_SPIKE = 2
_TIMES_THE_LARGEST = 2
_TIMES_THE_SWING = (3, 1.5)  # of the readings around a spike, and on either side of a shift


def fit_jumps(channel: Readings) -> float:
    """The size of a step that weather does not explain. The fit's own spikes must not set it."""
    sizes = np.abs(channel.changes)
    sizes = sizes[sizes > 0]
    if 2 * len(sizes) < max(len(channel.rows), 4 * N_AROUND) / 2:  # as rain: any step is an event
        return np.inf
    return _TIMES_THE_LARGEST * min(quantile(sizes, 0.998), 4 * quantile(sizes, 0.95))


def find_jumps(channel: Readings, steps: np.ndarray, limit: float) -> tuple[np.ndarray, np.ndarray]:
    """Which readings are spikes, and which begin a new level. `steps` is each row's time, in steps."""
    values, (is_spike, is_shift) = channel.values, np.zeros((2, len(channel.rows)), bool)
    starts = np.flatnonzero(np.abs(channel.changes) > limit)
    if not len(starts):
        return is_spike, is_shift
    segments = np.cumsum(~channel.follows)

    def beside(places: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Beyond its segment's end, the last reading stands for the rest."""
        ends = (np.searchsorted(segments, segments[places], side) for side in ("left", "right"))
        return (places[:, None] + offsets).clip(next(ends)[:, None], next(ends)[:, None] - 1)

    def clearance(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.maximum(one.min(axis=1) - other.max(axis=1), other.min(axis=1) - one.max(axis=1))

    # A spike in a segment's first reading has only its way back.
    firsts = np.union1d(starts, starts[~channel.follows[starts - 1]] - 1)
    for length in range(1, _LONGEST_SPIKE + 1):
        own = beside(firsts, np.arange(length))
        around = beside(firsts, np.r_[-N_AROUND:0, length : length + N_AROUND])
        is_other = (around < own[:, :1]) | (around > own[:, -1:])
        others = np.sort(np.where(is_other, values[around], np.nan), axis=1)
        n_others, rows = is_other.sum(axis=1), np.arange(len(firsts))
        # The furthest on either side may be spikes too.
        others = others[rows[:, None], np.column_stack([n_others * 0 + 1, n_others - 2])]
        edges = np.where(is_other, values[around], others[:, :1])[:, N_AROUND - 1 : N_AROUND + 1]
        size = np.minimum(clearance(values[own], others), clearance(values[own], edges))
        is_found = size > np.maximum(limit, _TIMES_THE_SWING[0] * np.ptp(others, axis=1))
        is_spike[own[is_found & (n_others >= N_AROUND)]] = True

    before, after = (beside(starts, own) for own in (np.arange(-LASTING, 0), np.arange(LASTING)))
    size = clearance(values[before], values[after])
    swing = np.maximum(np.ptp(values[before], axis=1), np.ptp(values[after], axis=1))
    apart = np.sqrt((steps[channel.rows[starts]] - steps[channel.rows[starts - 1]]).clip(1))
    is_whole = after[:, -1] - before[:, 0] == 2 * LASTING - 1
    is_shift[after[is_whole & (size > np.maximum(limit * apart, _TIMES_THE_SWING[1] * swing))]] = (
        True
    )
    return is_spike, is_shift
