"""SoftImpute (Mazumder, Hastie and Tibshirani): fill, take an SVD, shrink its values, repeat.

At the fixed point each row is a ridge regression on the shrunken factors. That is the conditional
mean of a Gaussian with covariance V D Vᵀ + λI, which is how new rows are filled one at a time.
"""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from msgspec import Meta

from impute_cli.models.contract import Inputs, NoSettings, Task, Weights
from impute_cli.models.gaussian import LinearModel
from impute_cli.models.stats.normal import MAX_RANK, Normal

_PATH = 0.5 ** np.arange(0, 11)
_MOST_ROWS = 20_000


class SoftImputeSettings(NoSettings, frozen=True):
    penalty: Annotated[
        float,
        Meta(
            ge=0,
            le=1,
            description="λ over the largest singular value; 0 picks it on held-out cells",
        ),
    ] = 0.0
    rounds: Annotated[int, Meta(ge=1, le=100_000, description="Most SVDs for each penalty")] = 60


class SoftImpute(LinearModel[SoftImputeSettings]):
    Settings = SoftImputeSettings

    def fit(self, task: Task) -> None:
        rows = task.held_out_rows
        truth = self.shape.spread_out(task.held_out[rows])
        last = self.settings.penalty or (_PATH[-1] if len(rows) else 0.1)
        scored = []
        for penalty, weights in self._path(task, last):
            self.load(weights)
            error = np.nansum((self.reconstruct(Inputs(task.values[rows])) - truth) ** 2)
            scored.append((error, penalty, weights))
            if not self.settings.penalty and error > 1.05 * min(fit[0] for fit in scored):
                break
        _, self._penalty, weights = (
            scored[-1] if self.settings.penalty else min(scored, key=lambda fit: fit[:2])
        )
        self.load(weights)

    def refit(self, task: Task) -> None:
        self.load(list(self._path(task, self._penalty))[-1][1])

    def _path(self, task: Task, last: float) -> Iterator[tuple[float, Weights]]:
        """A fit for each penalty down to `last`, each started from the one before."""
        wide = self._one_hot(task)[:_MOST_ROWS].astype(np.float64)
        is_known = ~np.isnan(wide)
        mean = np.nansum(wide, axis=0) / np.maximum(is_known.sum(axis=0), 1)
        filled = x = np.nan_to_num(wide - mean)
        basis = task.run.rng("basis").standard_normal((x.shape[1], min(x.shape[1], MAX_RANK)))
        for _ in range(5):
            basis, singular = _leading_axes(x, basis)
        largest = singular.max() + 1e-9
        for penalty in [*_PATH[last < _PATH], last]:
            for _ in range(self.settings.rounds):
                basis, singular = _leading_axes(filled, basis)
                shrunken = (singular - penalty * largest).clip(0)
                low_rank = (filled @ basis * (shrunken / (singular + 1e-12))) @ basis.T
                filled, previous = np.where(is_known, x, low_rank), filled
                if ((filled - previous) ** 2).sum() <= 1e-7 * (previous**2).sum():
                    break
            yield (
                penalty,
                Normal(mean, basis, shrunken / largest + penalty, np.array([penalty])).weights(),
            )


def _leading_axes(table: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Right singular vectors and values by a step of subspace iteration; exact at full rank."""
    basis = np.linalg.qr(table.T @ (table @ start) + 1e-9 * start)[0]
    projected = table @ basis
    squares, rotation = np.linalg.eigh(projected.T @ projected)
    return basis @ rotation, np.sqrt(squares.clip(0))
