"""Steps far beyond any that a channel takes: spikes that come back, and shifts that stay."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from impute_cli.health.stretch import Readings, quantile

LASTING = 6  # readings, for a new level to count as one
N_AROUND = 12
_LONGEST_SPIKE = 2
_TIMES_THE_LARGEST = 2
_TIMES_THE_SWING = 1.5  # of the readings around a spike, and on either side of a shift
_TIMES_FOR_A_FRONT = 1.6
_N_FAULTS_IN_A_FIT = 2
_LEAST_SHIFT = 0.7  # of a large step


def fit_jumps(channel: Readings) -> tuple[float, float, float]:
    """The spike, the shift and the calm that weather does not explain. The fit's own faults must not set them."""
    sizes = np.abs(channel.changes)
    sizes = sizes[sizes > 0]
    if 2 * len(sizes) < max(len(channel.rows), 4 * N_AROUND) / 2:  # as rain: any step is an event
        return np.inf, np.inf, 0
    step = min(quantile(sizes, 0.998), 4 * quantile(sizes, 0.95))
    # Some channels shift by nature, as a total that starts again does.
    shifts = np.sort(
        _shifts(channel, np.flatnonzero(np.abs(channel.changes) > _LEAST_SHIFT * step))[1]
    )
    shift = shifts[:-_N_FAULTS_IN_A_FIT].max(initial=_LEAST_SHIFT * step)
    calm = quantile(sliding_window_view(sizes, N_AROUND).max(axis=1), 0.002)
    calm = min(calm / 4, 0.9 * quantile(sizes, 0.05))  # one digit up or down is no sign
    return _TIMES_THE_LARGEST * step, _TIMES_THE_LARGEST * shift, calm


def find_jumps(
    channel: Readings, steps: np.ndarray, is_vouched_for: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which readings are spikes, and which begin a new level. `steps` is each row's time, in steps."""
    is_spike, is_shift = np.zeros((2, len(channel.rows)), bool)
    # In a larger unit a channel still moves, but by less than it ever did.
    sizes = np.abs(channel.changes)
    if (sizes[moves := np.flatnonzero(sizes > 0)] < limits[2]).any():
        steps_taken = Readings(
            moves, sizes[moves], np.diff(np.cumsum(~channel.follows)[moves], prepend=-1) == 0
        )
        is_shift[moves] = steps_taken.lasting(steps_taken.values < limits[2], N_AROUND)
        is_shift[moves] |= steps_taken.lasting(steps_taken.values < limits[2] / 3, LASTING - 2)
    starts = np.flatnonzero(sizes > limits[:2].min())
    if not len(starts):
        return is_spike, is_shift
    # A spike in a segment's first reading has only its way back.
    firsts = np.union1d(starts, starts[~channel.follows[starts - 1]] - 1)
    for length in range(1, _LONGEST_SPIKE + 1):
        spikes, sizes = _spikes(channel, firsts, length)
        is_spike[spikes[sizes > limits[0]]] = True
    after, sizes = _shifts(channel, starts)
    apart = np.sqrt((steps[channel.rows[starts]] - steps[channel.rows[starts - 1]]).clip(1))
    # A front passes all stations alike.
    doubt = np.where(is_vouched_for[after[:, -1]], _TIMES_FOR_A_FRONT, 1)
    is_shift[after[sizes > limits[1] * apart * doubt]] = True
    return is_spike, is_shift


def _spikes(channel: Readings, firsts: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The readings of each, and how far they stand clear of all around them; 0 if not plainly."""
    values, own = channel.values, _beside(channel, firsts, np.arange(length))
    around = _beside(channel, firsts, np.r_[-N_AROUND:0, length : length + N_AROUND])
    is_other = (around < own[:, :1]) | (around > own[:, -1:])
    others, n_others = (
        np.sort(np.where(is_other, values[around], np.nan), axis=1),
        is_other.sum(axis=1),
    )
    # The furthest on either side may be spikes too.
    others = np.take_along_axis(others, np.column_stack([n_others * 0 + 1, n_others - 2]), 1)
    edges = np.where(is_other, values[around], others[:, :1])[:, N_AROUND - 1 : N_AROUND + 1]
    sizes = np.minimum(_clearance(values[own], others), _clearance(values[own], edges))
    is_plain = (sizes > _TIMES_THE_SWING * np.ptp(others, axis=1)) & (n_others >= N_AROUND)
    return own, np.where(is_plain, sizes, 0)


def _shifts(channel: Readings, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first readings of each new level, and its distance from the old one; 0 if they swing as much."""
    before, after = (_beside(channel, starts, np.arange(LASTING) - own) for own in (LASTING, 0))
    old, new = channel.values[before], channel.values[after]
    sizes, is_whole = _clearance(old, new), after[:, -1] - before[:, 0] == 2 * LASTING - 1
    return after, sizes * (
        is_whole & (sizes > _TIMES_THE_SWING * np.ptp([old, new], axis=2).max(axis=0))
    )


def _beside(channel: Readings, places: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Beyond its segment's end, the last reading stands for the rest."""
    segments = np.cumsum(~channel.follows)
    first, end = (np.searchsorted(segments, segments[places], side) for side in ("left", "right"))
    return (places[:, None] + offsets).clip(first[:, None], end[:, None] - 1)


def _clearance(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.maximum(one.min(axis=1) - other.max(axis=1), other.min(axis=1) - one.max(axis=1))
