"""A code of each number's rank in its column, which lets a network tell close values apart."""

import numpy as np

from impute_cli.models.contract import Weights

_N_KNOTS = 128
_N_RANKS = 1_024


def fit_ranks(
    numbers: np.ndarray, n_waves: int, fading: float = 0.65, strength: float = 1.2
) -> Weights:
    ordered = np.sort(numbers, axis=0)  # NaN sorts last
    places = (np.arange(_N_KNOTS)[:, None] + 0.5) / _N_KNOTS * (~np.isnan(numbers)).sum(axis=0)
    knots = np.nan_to_num(np.take_along_axis(ordered, places.astype(int), axis=0))
    # Cosines of the rank: slow ones give the trend, and faint quick ones the detail.
    waves = np.arange(1, n_waves + 1)
    code = np.cos(np.pi * np.linspace(0, 1, _N_RANKS)[:, None] * waves) * waves**-fading
    code *= strength / np.sqrt((code**2).sum(axis=1).mean())
    return {
        "knots": np.ascontiguousarray(knots.T),
        "grid": np.array([np.clip(2_000_000 // max(numbers.shape[1], 1), 256, 8_192)]),
        "code": np.vstack([np.zeros(n_waves), code]).astype(np.float32),  # rank 0 is for a hole
    }


class Ranks:
    """Looks ranks up on a fine grid, which is several times quicker than searching the knots.

    The grid is even near a column's median and logarithmic in its tails.
    """

    def __init__(self, weights: Weights) -> None:
        knots, self._size = weights["knots"], int(weights["grid"][0])
        n_knots, n_ranks = knots.shape[1], len(weights["code"]) - 1
        self._median = knots[:, n_knots // 2]
        quartiles = knots[:, 3 * n_knots // 4] - knots[:, n_knots // 4]
        self._unit = np.maximum(quartiles, (knots[:, -1] - knots[:, 0]) / 1_000 + np.float32(1e-9))
        warped = self._warped(knots.T).T
        self._start = warped[:, 0]
        self._steps_in_one = (self._size - 1) / (warped[:, -1] - self._start + np.float32(1e-9))
        self._table = np.empty((len(knots), self._size), np.int16)
        for column, own in enumerate(((warped.T - self._start) * self._steps_in_one).T.round()):
            places, first, n = np.unique(own, return_index=True, return_counts=True)
            ranks = 1 + (first + n / 2) / n_knots * (n_ranks - 1)
            self._table[column] = np.interp(np.arange(self._size), places, ranks)

    def of(self, x: np.ndarray) -> np.ndarray:
        """(rows, n_numbers) rows of the code, for an X without NaN."""
        n = len(self._table)
        places = (self._warped(x[:, :n]) - self._start) * self._steps_in_one
        places = np.rint(places).clip(0, self._size - 1).astype(np.intp)
        return self._table.take(places + np.arange(n) * self._size).astype(np.int32)

    def _warped(self, x: np.ndarray) -> np.ndarray:
        """arcsinh, for which numpy has no vector instructions on most processors."""
        scaled = (x - self._median) / self._unit
        sizes = np.abs(scaled).clip(None, 1e18)
        return np.copysign(np.log(sizes + np.sqrt(sizes * sizes + 1)), scaled)
