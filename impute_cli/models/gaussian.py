"""A joint Gaussian over the numbers and the one-hot labels, fitted by EM on the holes."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from impute_cli.models.contract import Inputs, Model, NoSettings, Task, Weights
from impute_cli.models.stats.normal import Normal, fit_normal

_MOST_CELLS = 20_000_000  # of the one-hot table that is fitted


class LinearModel[SettingsT: NoSettings](Model[SettingsT]):
    """Any model whose fill is a Gaussian's conditional mean."""

    def load(self, weights: Weights, device: str = "cpu") -> None:
        self.weights, self._normal = weights, Normal.load(weights)

    def reconstruct(self, inputs: Inputs) -> np.ndarray:
        wide = self.shape.spread_out(inputs.values)
        is_known = (~np.isnan(wide)).astype(np.float32)
        z = self._normal.fill(np.nan_to_num(wide), is_known, min(self.shape.width + 2, 30))
        return self.shape.normalized(z)

    def _one_hot(self, task: Task) -> np.ndarray:
        rows = task.run.rng("rows").permutation(len(task.values))[: _MOST_CELLS // self.shape.width]
        return self.shape.spread_out(task.values[rows])


class GaussianSettings(NoSettings, frozen=True):
    rounds: Annotated[
        int, Meta(ge=1, le=10_000, description="Rounds of EM at the normal effort")
    ] = 30
    ridge: Annotated[
        float, Meta(ge=0, le=1e6, description="Added to the variances, times columns over rows")
    ] = 0.2


class Gaussian(LinearModel[GaussianSettings]):
    Settings = GaussianSettings

    def fit(self, task: Task) -> None:
        n_rounds = int(self.settings.rounds * task.run.budget**0.5) or 1
        self.load(
            fit_normal(
                self._one_hot(task), task.run.rng("em"), n_rounds, self.settings.ridge
            ).weights()
        )
