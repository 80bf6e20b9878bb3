"""Put the channels or subjects that move most alike into blocks."""

import numpy as np

MOST_CHANNELS = 128  # in a block
_LINES_TO_A_CHANNEL = 8
_N_LINKS = 8  # from each to its closest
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
    """(blocks, size) rows of `changes`, and -1 where a block has room left.

    The closest pairs are joined first, as long as their groups fit in a block together.
    """
    if (n := len(changes)) <= size:
        return np.arange(n)[None]
    alike, n_links = _similarities(changes), min(_N_LINKS, n - 1)
    ends = np.concatenate(
        [
            np.argpartition(-part, n_links - 1)[:, :n_links]
            for part in np.array_split(alike, n // 256 + 1)
        ]
    ).ravel()
    starts, groups = np.repeat(np.arange(n), n_links), [[member] for member in range(n)]
    for link in np.argsort(-alike[starts, ends], kind="stable").tolist():
        first, second = groups[starts[link]], groups[ends[link]]
        if first is not second and len(first) + len(second) <= size:
            first += second
            for member in second:
                groups[member] = first
    blocks, n_placed = np.full((n, size), -1), np.zeros(n, int)
    for group in sorted(
        (own for member, own in enumerate(groups) if own[0] == member), key=len, reverse=True
    ):
        block = int((n_placed + len(group) <= size).argmax())
        blocks[block, n_placed[block] : n_placed[block] + len(group)] = group
        n_placed[block] += len(group)
    return blocks[n_placed > 0]
