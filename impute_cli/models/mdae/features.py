"""What the network sees of a row: first guesses, the mask, a code of each rank, and the labels."""

from typing import Any, NamedTuple

import numpy as np

from impute_cli.models.contract import Layout, Task, Weights, under_prefix, with_prefix
from impute_cli.models.parts.arrays import Array, cast, look_up, namespace, to_device
from impute_cli.models.parts.first_guess import FirstGuess, fit_first_guess

_N_KNOTS = 128
_N_RANKS = 1_024


class Encoded(NamedTuple):
    features: Array  # (rows, d_features)
    guesses: Array  # (rows, guesses, n_numbers)


def fit_features(task: Task, layout: Layout) -> Weights:
    numbers = np.sort(task.values[:, : layout.n_numbers], axis=0)  # NaN sorts last
    n_known = (~np.isnan(numbers)).sum(axis=0)
    places = (np.arange(_N_KNOTS)[:, None] + 0.5) / _N_KNOTS * n_known
    knots = np.nan_to_num(np.take_along_axis(numbers, places.astype(int), axis=0))

    # Cosines of the rank: slow ones give the trend, and faint quick ones tell close values apart.
    n_waves = int(np.clip(320 // max(layout.n_numbers, 1), 4, 40))
    waves = np.arange(1, n_waves + 1)
    code = np.cos(np.pi * np.linspace(0, 1, _N_RANKS)[:, None] * waves) * waves**-0.65
    code *= 1.2 / np.sqrt((code**2).sum(axis=1).mean())
    return {
        "knots": np.ascontiguousarray(knots.T),
        "code": np.vstack([np.zeros(n_waves), code]).astype(np.float32),  # rank 0 is a hole
        **with_prefix("guess", fit_first_guess(task, layout.n_numbers)),
    }


class Features:
    def __init__(
        self, weights: Weights, layout: Layout, device: str = "cpu", dtype: Any = None
    ) -> None:
        self.layout = layout
        self.guess = FirstGuess(under_prefix("guess", weights), device)
        self._code = to_device(weights["code"], device)
        self._code = cast(self._code, dtype or self._code.dtype)
        self._label_columns = to_device(layout.column_of[layout.n_numbers :], device)
        self._label_codes = to_device(layout.code_of, device)
        self._curves = []
        for knots in weights["knots"]:
            distinct, first, n = np.unique(knots, return_index=True, return_counts=True)
            self._curves.append((distinct, 1 + (first + n / 2) / len(knots) * (_N_RANKS - 1)))

    def ranks(self, x: np.ndarray) -> np.ndarray:
        """(rows, n_numbers) each number's place among the fit's. It stays put under corruption."""
        ranks = np.empty((self.layout.n_numbers, len(x)), np.int32)
        for column, curve in enumerate(self._curves):
            ranks[column] = np.interp(x[:, column], *curve)
        return np.ascontiguousarray(ranks.T)

    def encode(self, x: Array, ranks: Array, is_known: Array) -> Encoded:
        """`x` has no NaN, and the float mask `is_known` says which of its cells may be seen."""
        xp, n = namespace(x), self.layout.n_numbers
        known = is_known[:, :n]
        guesses = self.guess.fills(x[:, :n] * known, known)
        surprise = self.guess.normal.surprise(guesses[0]).clip(-4, 4)
        labels = xp.where(is_known > 0, x, -1)[:, self._label_columns] == self._label_codes
        code = look_up(self._code, ranks * (known > 0)).reshape(len(x), n * self._code.shape[1])
        parts = [*guesses, surprise, is_known - 0.7, labels, code]
        return Encoded(
            xp.concat([cast(part, code.dtype) for part in parts], axis=1), xp.stack(guesses, 1)
        )
