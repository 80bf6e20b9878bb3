"""A code of each number's rank in its column, which lets a network tell close values apart."""

import numpy as np

from impute_cli.models.contract import Weights

_N_KNOTS = 128
_N_RANKS = 1_024


def fit_ranks(numbers: np.ndarray, n_waves: int) -> Weights:
    ordered = np.sort(numbers, axis=0)  # NaN sorts last
    places = (np.arange(_N_KNOTS)[:, None] + 0.5) / _N_KNOTS * (~np.isnan(numbers)).sum(axis=0)
    knots = np.nan_to_num(np.take_along_axis(ordered, places.astype(int), axis=0))
    # Cosines of the rank: slow ones give the trend, and faint quick ones the detail.
    waves = np.arange(1, n_waves + 1)
    code = np.cos(np.pi * np.linspace(0, 1, _N_RANKS)[:, None] * waves) * waves**-0.65
    code *= 1.2 / np.sqrt((code**2).sum(axis=1).mean())
    return {
        "knots": np.ascontiguousarray(knots.T),
        "code": np.vstack([np.zeros(n_waves), code]).astype(np.float32),  # rank 0 is for a hole
    }


class Ranks:
    def __init__(self, knots: np.ndarray) -> None:
        self._curves = []
        for own in knots:
            distinct, first, n = np.unique(own, return_index=True, return_counts=True)
            self._curves.append((distinct, 1 + (first + n / 2) / len(own) * (_N_RANKS - 1)))

    def of(self, x: np.ndarray) -> np.ndarray:
        """(rows, n_numbers) rows of the code, for an X without NaN."""
        ranks = np.empty((len(self._curves), len(x)), np.int32)
        for column, curve in enumerate(self._curves):
            ranks[column] = np.interp(x[:, column], *curve)
        return np.ascontiguousarray(ranks.T)
