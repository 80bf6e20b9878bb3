"""Put the channels or subjects that move most alike into blocks."""

import numpy as np

MOST_CHANNELS = 128  # in a block
_LINES_TO_A_CHANNEL = 8
_LEAST_CORRELATION = 0.1
_DEVIATIONS = 4  # of chance


def _similarities(changes: np.ndarray) -> np.ndarray:
    """Correlations between the rows of `changes`, which has zeros where it is unknown."""
    unit = changes / (np.linalg.norm(changes, axis=1, keepdims=True) + 1e-12)
    alike = np.abs(unit @ unit.T)
    np.fill_diagonal(alike, 0)
    return alike


def neighbouring_stations(
    changes: np.ndarray, stations: np.ndarray, ticks: np.ndarray, n_stations: int
) -> tuple[np.ndarray, int]:
    """Each station's slot, and the size of a block; no slots if they say nothing of each other.

    `changes` is (rows, columns) in deviations, with each row's station and tick beside it.
    """
    times, moments = np.unique(ticks, return_inverse=True)
    n_lines, n_columns = len(changes) / max(n_stations, 1), changes.shape[1]
    size = int(min(n_lines / _LINES_TO_A_CHANNEL, MOST_CHANNELS) // n_columns)
    if min(size, n_stations) > 1 and len(times) < 5 * n_lines:
        laid = np.zeros((n_stations, len(times), n_columns), np.float32)
        laid[stations, moments] = changes
        if size < n_stations:  # what all share is used anyway
            laid -= laid.sum(axis=0) / (laid != 0).sum(axis=0).clip(1) * (laid != 0)
        if _have_neighbours(by_station := laid.reshape(n_stations, -1)):
            blocks = in_blocks(by_station, size)
            return np.argsort(blocks.ravel(), kind="stable")[-n_stations:], blocks.shape[1]
    return np.zeros(0, np.int64), 1


def _have_neighbours(changes: np.ndarray) -> bool:
    """Whether those that are closest in one half of the time are close in the other."""
    first, second = np.array_split(changes, 2, axis=1)
    closest = _similarities(first).argmax(axis=1)
    products = (
        second * second[closest] * np.sign((first * first[closest]).sum(axis=1, keepdims=True))
    )
    total, chance = products.sum(), np.sqrt(2 * (products**2).sum())
    return bool(total > max(_DEVIATIONS * chance, _LEAST_CORRELATION * (second**2).sum()))


def in_blocks(changes: np.ndarray, size: int) -> np.ndarray:
    """(blocks, size) rows of `changes`, and -1 where a block has room left."""
    n_blocks = -(-len(changes) // size)
    size = -(-len(changes) // n_blocks)
    blocks, alike = np.full((n_blocks, size), -1), _similarities(changes) ** 2
    is_free, closest = np.ones(len(changes), bool), alike.max(axis=1)
    for block in blocks:
        pull = 1e-6 * closest  # a block starts from one of the closest pair that is left
        for place in range(min(size, int(is_free.sum()))):
            block[place] = member = np.where(is_free, pull, -1).argmax()
            is_free[member], pull = False, pull + alike[member]
    return blocks
