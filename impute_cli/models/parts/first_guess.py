"""Quick fills of a table's numbers, for a stronger model to read and correct."""

from dataclasses import replace

import numpy as np

from impute_cli.models.contract import (
    EFFORTS,
    Task,
    Weights,
    under_prefix,
    with_prefix,
)
from impute_cli.models.parts.arrays import PANEL, Array
from impute_cli.models.parts.blocks import steady_blocks
from impute_cli.models.parts.mixture import Mixture, fit_mixture
from impute_cli.models.parts.normal import Normal, fit_normal

# The mixture must cut the Gaussian's squared error to this share to be worth its time in every fill.
_MIXTURE_MUST_GAIN = 0.97
# On few rows it fits its own noise, which the model that reads it then learns to trust.
_FEW_ROWS, _ON_FEW_ROWS_MUST_GAIN = 2_500, 0.6


class FirstGuess:
    def __init__(self, weights: Weights, device: str = "cpu") -> None:
        self.normal = Normal.load(under_prefix("normal", weights), device)
        mixture = under_prefix("mixture", weights)
        self.mixture = Mixture(mixture, device) if mixture else None
        self._range = weights["range"]
        self._centered = replace(Normal.load(under_prefix("normal", weights)), mean=np.float32(0))

    def fills(self, x: Array, is_known: Array) -> list[Array]:
        """The Gaussian's completed rows, then the mixture's if there is one."""
        fills = [self.normal.fill(x, is_known, min(x.shape[1], 5))]
        if self.mixture:
            fills.append(x + self.mixture.fill(x, is_known) * (1 - is_known))
        return fills

    def beyond_range(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows held inside the fit's range, and what a linear model adds to a fill for the rest.

        Networks and trees know nothing beyond their data, and the data may since have moved.
        """
        low, high = self._range
        numbers = inputs[:, : len(low)]
        if not ((numbers < low) | (numbers > high)).any():
            return inputs, None
        inside = np.column_stack([numbers.clip(low, high), inputs[:, len(low) :]])
        excess = np.nan_to_num(numbers - inside[:, : len(low)])
        is_known = (~np.isnan(numbers)).astype(np.float32)
        return inside, self._centered.fill(excess, is_known, min(len(low), 8))

    def fills_of(self, values: np.ndarray) -> list[np.ndarray]:
        """The same for any number of rows with NaN, and then the correction for those out of range."""

        def compute(block: np.ndarray) -> np.ndarray:
            inside, beyond = self.beyond_range(block)
            fills = self.fills(np.nan_to_num(inside), (~np.isnan(inside)).astype(np.float32))
            return np.stack([*fills, np.zeros_like(inside) if beyond is None else beyond], axis=1)

        return list(np.concatenate(list(steady_blocks(values, 3 * PANEL, compute))).swapaxes(0, 1))


def fit_first_guess(task: Task, n_numbers: int) -> Weights:
    rng = task.run.rng("first guess")
    values, whole = task.values[:, :n_numbers], task.whole().values[:, :n_numbers]
    plain = with_prefix("normal", fit_normal(values, rng, n_rounds=12, ridge=0.2).weights())
    plain["range"] = np.array(
        [np.nanmin(whole, axis=0, initial=0), np.nanmax(whole, axis=0, initial=0)]
    )
    effort = EFFORTS[task.run.effort] ** 0.5
    n_components = int(
        min(len(values) / max(100, 6 * n_numbers), 32 * effort, 4_000 / (n_numbers + 1))
    )
    if n_numbers < 2 or n_components < 2:
        return plain
    filled, _ = FirstGuess(plain).fills_of(values[rng.permutation(len(values))[:5_000]])
    mixture = fit_mixture(values, filled, n_components, int(18 * effort), rng)
    both = plain | with_prefix("mixture", mixture)
    rows = task.held_out_rows
    truth = task.held_out[rows, :n_numbers]
    single, mixed, _ = FirstGuess(both).fills_of(values[rows])
    needed = _ON_FEW_ROWS_MUST_GAIN if len(values) < _FEW_ROWS else _MIXTURE_MUST_GAIN
    gains = np.nansum((mixed - truth) ** 2) < needed * np.nansum((single - truth) ** 2)
    return both if gains else plain
