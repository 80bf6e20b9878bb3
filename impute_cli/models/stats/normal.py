"""A joint Gaussian over a table with holes: fitting it, and filling or drawing the holes."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from impute_cli.models.arrays import Array, by_columns, namespace, times, to_device
from impute_cli.models.contract import Weights

MAX_RANK = 64  # further directions share one variance, so the cost is linear in the columns


@dataclass(frozen=True)
class Normal:
    """The covariance is `basis diag(variances - noise) basisᵀ + noise I`."""

    mean: Array  # (p,)
    basis: Array  # (p, rank), orthonormal
    variances: Array  # (rank,)
    noise: Array  # (1,)

    @classmethod
    def load(cls, weights: Weights, device: str = "cpu") -> Normal:
        return cls(**{name: to_device(array, device) for name, array in weights.items()})

    def weights(self) -> Weights:
        return {
            f.name: np.ascontiguousarray(getattr(self, f.name), np.float32) for f in fields(self)
        }

    def times_precision(self, rows: Array, power: float = 1.0) -> Array:
        if self.basis.shape[0] == self.basis.shape[1]:
            return times(rows, self._precision if power == 1 else self._dense(power))
        rest = self.noise**-power
        return rows * rest + times(
            times(rows, self.basis) * (self.variances**-power - rest), self.basis.T
        )

    def _dense(self, power: float) -> Array:
        return (self.basis * self.variances**-power) @ self.basis.T

    @cached_property
    def _precision(self) -> Array:
        return self._dense(1)

    @cached_property
    def precision_diagonal(self) -> Array:
        return 1 / self.noise + self.basis**2 @ (1 / self.variances - 1 / self.noise)

    def fill(self, x: Array, is_known: Array, n_steps: int, shocks: Array | None = None) -> Array:
        """Each row's conditional mean, or a joint draw if given standard normal `shocks`.

        `x` has zeros where the float mask `is_known` does. Conjugate gradients solve every row's
        own system at once, exactly once `n_steps` reaches the row's number of holes.
        """
        dot = namespace(x).einsum
        x, is_known = by_columns(x), by_columns(is_known)
        is_hole, inverse_diagonal = 1 - is_known, 1 / self.precision_diagonal
        filled = (x - self.mean) * is_known
        residual = -self.times_precision(filled)
        if shocks is not None:
            residual += self.times_precision(shocks, 0.5)
        residual *= is_hole
        direction = residual * inverse_diagonal
        size = dot("ij,ij->i", residual, direction)[:, None]
        for _ in range(n_steps):
            response = self.times_precision(direction) * is_hole
            step = size / (abs(dot("ij,ij->i", direction, response)[:, None]) + 1e-12)
            filled += step * direction
            residual -= step * response
            scaled = residual * inverse_diagonal
            size, previous = dot("ij,ij->i", residual, scaled)[:, None], size
            direction = scaled + size / (previous + 1e-12) * direction
        return filled + self.mean

    def surprise(self, filled: Array) -> Array:
        """How far each cell lies from what the rest of its row predicts, in deviations."""
        return self.times_precision(filled - self.mean) * self.precision_diagonal**-0.5


def fit_normal(values: np.ndarray, rng: np.random.Generator, n_rounds: int, ridge: float) -> Normal:
    """EM with a drawn E step: holes are drawn from the last fit, and the next is fitted to that."""
    n_rows, p = values.shape
    n_drawn = int(np.clip(600_000 // max(p, 1), 400, 4_000))
    is_known = (~np.isnan(values)).astype(np.float32)
    x = np.nan_to_num(values)
    rank = min(p, MAX_RANK, max(n_rows // 2, 1))
    shrinkage = ridge * rank / n_rows + 1e-5
    basis = np.linalg.qr(rng.standard_normal((p, rank)))[0]
    mean = x.sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)
    normal = Normal.load(Normal(mean, basis, np.ones(rank), np.ones(1)).weights())
    for round_number in range(n_rounds if p else 0):
        n_now = n_drawn * (4 if round_number == n_rounds - 1 else 1)
        rows = np.resize(rng.permutation(n_rows), n_now // n_rows * n_rows or n_now)
        shocks = rng.standard_normal((len(rows), p), np.float32)
        drawn = normal.fill(x[rows], is_known[rows], min(p, 8), shocks).astype(np.float64)
        mean = drawn.mean(axis=0)
        drawn -= mean
        if rank < p:
            basis = np.linalg.qr(drawn.T @ (drawn @ basis) + 1e-6 * basis)[0]
        projected = drawn @ basis
        variances, rotation = np.linalg.eigh(projected.T @ projected / len(rows))
        basis, variances = basis @ rotation, variances.clip(0)
        rest = ((drawn**2).sum() / len(rows) - variances.sum()) / (p - rank) if rank < p else 1.0
        spectrum = variances + shrinkage, np.array([max(rest, 0) + shrinkage])
        normal = Normal.load(Normal(mean, basis, *spectrum).weights())
    return normal
