"""Run rows through float32 matrix products so that a row's result never depends on the others.

BLAS rounds differently for different sizes, so every product is made in panels of one size. On AVX2 processors
OpenBLAS also sums in another order at the edges of a panel, so those places are left empty.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from impute_cli.models.arrays import PANEL, times
from impute_cli.threads import one_blas_thread

if TYPE_CHECKING:
    from impute_cli.models.contract import Inputs


class ByRow(Protocol):
    def __getitem__(self, rows: np.ndarray, /) -> Any: ...


@cache
def steady_places(size: int) -> np.ndarray:
    """The places in a panel that round as most places do, found by trying."""
    results = []
    for d_in, d_out in ((20, 29), (400, 40)):
        jumble = np.sin(np.arange(d_in * (d_out + 1)) ** 1.5).astype(np.float32).reshape(d_in, -1)
        row, weight = jumble[:, 0], jumble[:, 1:].copy()
        with one_blas_thread():
            results.append(times(np.tile(row, (size, 1)), weight))
    fingerprints = np.hstack(results).view(np.int32).sum(axis=1)
    kinds, counts = np.unique(fingerprints, return_counts=True)
    return np.flatnonzero(fingerprints == kinds[counts.argmax()])


def steady_blocks[Result: ByRow](
    inputs: Inputs, size: int, compute: Callable[[Inputs], Result]
) -> Iterator[Result]:
    """`compute` over the rows, in blocks of whole panels and at most `size`. It runs at least once."""
    panel = min(size, PANEL)
    steady = steady_places(panel)
    places = (np.arange(0, size, panel)[:, None] + steady).ravel()

    def padded(rows: np.ndarray) -> np.ndarray:
        n_panels = max(-(-len(rows) // len(steady)), 1)
        block = np.zeros((n_panels * panel, *rows.shape[1:]), np.float32, order="F")
        block[places[: len(rows)]] = rows
        return block

    for start in range(0, max(len(inputs), 1), len(places)):
        rows = inputs[start : start + len(places)]
        with one_blas_thread():
            result = compute(rows.map(padded))
        yield result[places[: len(rows)]]
