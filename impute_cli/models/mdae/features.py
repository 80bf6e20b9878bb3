"""What the network sees of a row: first guesses, the mask, a code of each rank, and the labels."""

from typing import NamedTuple

import numpy as np

from impute_cli.models.arrays import Array, cast, look_up, namespace, to_device
from impute_cli.models.contract import Shape, Task, Weights, under_prefix, with_prefix
from impute_cli.models.nn.ranks import Ranks, fit_ranks
from impute_cli.models.stats.first_guess import FirstGuess, fit_first_guess


class Encoded(NamedTuple):
    features: Array  # (rows, d_features)
    guesses: Array  # (rows, guesses, n_numbers)


def fit_features(task: Task, shape: Shape) -> Weights:
    n = shape.n_numbers
    # In a small table, rows that share an exact value say much about each other.
    most, fading, strength = (80, 0.5, 1.9) if task.is_small else (40, 0.65, 1.2)
    n_waves = int(np.clip(1_300 / max(n, 1) ** 1.5, 4, most))
    ranks = fit_ranks(task.values[:, :n], n_waves, fading, strength)
    return ranks | with_prefix("guess", fit_first_guess(task, shape))


class Features:
    def __init__(self, weights: Weights, shape: Shape, device: str = "cpu") -> None:
        self.shape = shape
        self.guess = FirstGuess(under_prefix("guess", weights), device)
        self._code = to_device(weights["code"], device)
        self._label_columns = to_device(shape.column_of[shape.n_numbers :], device)
        self._label_codes = to_device(shape.code_of, device)
        self.ranks = Ranks(weights)

    def encode(self, x: Array, ranks: Array, is_known: Array) -> Encoded:
        """`x` has no NaN, and the float mask `is_known` says which of its cells may be seen."""
        xp, n = namespace(x), self.shape.n_numbers
        known = is_known[:, :n]
        guesses, whole = self.guess.fills(x, is_known)
        surprise = self.guess.normal.surprise(whole)[:, :n].clip(-4, 4)
        labels = xp.where(is_known > 0, x, -1)[:, self._label_columns] == self._label_codes
        code = look_up(self._code, ranks * (known > 0)).reshape(len(x), n * self._code.shape[1])
        parts = [whole, *guesses[1:], surprise, is_known - 0.7, labels, code]
        return Encoded(
            xp.concat([cast(part, code.dtype) for part in parts], axis=1), xp.stack(guesses, 1)
        )
