"""Run rows through float32 matrix products so that a row's result never depends on the others.

BLAS rounds differently for different sizes, so every block has one size. On AVX2 processors
OpenBLAS also sums in another order at the edges of its panels, so those places are left empty.
"""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from impute_cli.models.parts.arrays import times
from impute_cli.threads import one_blas_thread


@cache
def steady_places(size: int) -> np.ndarray:
    """The places in a block that round as most places do, found by trying."""
    results = []
    for d_in, d_out in ((20, 29), (400, 40)):
        jumble = np.sin(np.arange(d_in * (d_out + 1)) ** 1.5).astype(np.float32).reshape(d_in, -1)
        row, weight = jumble[:, 0], jumble[:, 1:].copy()
        with one_blas_thread():
            results.append(times(np.tile(row, (size, 1)), weight))
    fingerprints = np.hstack(results).view(np.int32).sum(axis=1)
    kinds, counts = np.unique(fingerprints, return_counts=True)
    return np.flatnonzero(fingerprints == kinds[counts.argmax()])


def steady_blocks(
    inputs: np.ndarray, size: int, compute: Callable[[np.ndarray], np.ndarray]
) -> Iterator[np.ndarray]:
    """`compute` over the rows, always on a block of exactly `size`. It runs at least once."""
    places = steady_places(size)
    for start in range(0, max(len(inputs), 1), len(places)):
        rows = inputs[start : start + len(places)]
        block = np.zeros((size, inputs.shape[1]), np.float32, order="F")
        block[places[: len(rows)]] = rows
        with one_blas_thread():
            result = compute(block)
        yield result[places[: len(rows)]]
