"""Random numbers that depend on a row's number alone, and so not on where batches are cut."""

import numpy as np

_STEP = 0x9E3779B97F4A7C15


def row_chances(seed: int, *counters: np.ndarray | int) -> np.ndarray:
    """Uniform in (0, 1), one for each combination of the broadcast counters, by SplitMix64."""
    state = np.array([seed % 2**64], np.uint64)
    for counter in counters:
        state = state + (np.atleast_1d(counter).astype(np.uint64) + np.uint64(1)) * np.uint64(_STEP)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return ((state >> np.uint64(12)) + 0.5) / 2**52


def row_normals(seed: int, *counters: np.ndarray | int) -> np.ndarray:
    """Standard normal, by the Box-Muller transform."""
    radius, angle = (row_chances(seed, part, *counters) for part in (0, 1))
    return (np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)).astype(np.float32)
