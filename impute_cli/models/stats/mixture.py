"""A mixture of factor analysers: locally linear fills, sharp where the data lies on thin sheets.

Each component has a mean, a few factors and its own noise in each column. What a row's known
cells say about its factors is a tiny linear system, solved here for all rows and components at once.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from impute_cli.models.arrays import Array, cast, namespace, softmax, times, to_device
from impute_cli.models.contract import Weights

_N_FACTORS = 4
_ROWS_A_ROUND = 4_000
_LEAST_NOISE = 1e-6


def _pairs(n: int) -> list[tuple[int, int]]:
    return [(i, j) for j, i in combinations_with_replacement(range(n), 2)]


@dataclass
class _Posterior:
    shares: Array  # (components, rows)
    factors: list[Array]  # n_factors of (components, rows)
    cholesky: dict[tuple[int, int], Array]  # of the factors' precision


class Mixture:
    def __init__(self, weights: Weights, device: str = "cpu") -> None:
        """`loadings` is (n_factors + 1, components, p), with the means last."""
        *loadings, means = weights["loadings"].astype(np.float64)
        precision = 1 / weights["noise"].astype(np.float64)
        self.n_factors, self.n_components = len(loadings), len(means)
        grams = [loadings[i] * loadings[j] * precision for i, j in _pairs(self.n_factors)]
        pulls = [np.hstack([row * precision, -row * precision * means]) for row in loadings]
        constant = means**2 * precision - np.log(precision)
        # Sums that cancel almost wholly stay in float64.
        self._distance = to_device(np.hstack([-2 * means * precision, constant, precision]), device)
        self._pulls = to_device(np.vstack(pulls), device)
        self._grams = to_device(np.vstack(grams).astype(np.float32), device)
        self._loadings = to_device(weights["loadings"].reshape(-1, means.shape[1]), device)
        self._log_sizes = to_device(np.log(weights["sizes"])[:, None], device)

    def fill(self, x: Array, is_known: Array) -> Array:
        """The expected value of every cell. `x` has zeros where the float mask does."""
        found = self.posterior(x, is_known)
        weighted = [found.shares * factor for factor in found.factors]
        return times(namespace(x).concat([*weighted, found.shares]).T, self._loadings)

    def posterior(self, x: Array, is_known: Array) -> _Posterior:
        xp, shape = namespace(x), (-1, self.n_components, len(x))
        wide = cast(x, xp.float64)
        wide = xp.concat([wide, cast(is_known, xp.float64), wide * wide], axis=1).T
        distance = cast(self._distance @ wide, x.dtype)
        pulls = cast(self._pulls @ wide[: 2 * x.shape[1]], x.dtype).reshape(shape)
        # Each entry must lie row after row in memory: numpy's `times` already leaves it so.
        entries = times(is_known, self._grams.T).T if xp is np else self._grams @ is_known.T
        grams = dict(zip(_pairs(self.n_factors), entries.reshape(shape), strict=True))
        cholesky: dict[tuple[int, int], Array] = {}
        solved: list[Array] = []
        for i in range(self.n_factors):
            for j in range(i + 1):
                entry = grams[i, j]
                for k in range(j):
                    entry -= cholesky[i, k] * cholesky[j, k]
                cholesky[i, j] = xp.sqrt(abs(entry) + 1) if i == j else entry / cholesky[j, j]
            pull = pulls[i]
            for k in range(i):
                pull -= cholesky[i, k] * solved[k]
            solved.append(pull / cholesky[i, i])
            distance += 2 * xp.log(cholesky[i, i]) - solved[i] * solved[i]
        shares = softmax(self._log_sizes - distance / 2, axis=0)
        return _Posterior(shares, _back_substitute(cholesky, solved), cholesky)


def _back_substitute(cholesky: dict[tuple[int, int], Array], right: list[Any]) -> list[Array]:
    solution = list(right)
    for i in reversed(range(len(right))):
        for k in range(i + 1, len(right)):
            solution[i] = solution[i] - cholesky[k, i] * solution[k]
        solution[i] = solution[i] / cholesky[i, i]
    return solution


def fit_mixture(
    values: np.ndarray,
    filled: np.ndarray,
    n_components: int,
    n_rounds: int,
    rng: np.random.Generator,
) -> Weights:
    """EM on the holes, from clusters of `filled`, a rough completion of some of the rows."""
    n_rows, p = values.shape
    members = _clusters(filled, n_components, rng)
    sizes = members.sum(axis=1, keepdims=True) + 1e-3
    means = members @ filled / sizes
    noise = (members @ filled**2 / sizes - means**2).clip(0) + 0.01
    factors = rng.standard_normal((min(_N_FACTORS, max(p - 1, 1)), *means.shape)) * noise**0.5 / 2
    weights = _stored(np.concatenate([factors, means[None]]), noise, np.ones(n_components))
    for round_number in range(n_rounds):
        n_now = _ROWS_A_ROUND * (3 if round_number >= n_rounds - 2 else 1)
        weights = _improve(weights, values[rng.permutation(n_rows)[:n_now]])
    return weights


def _stored(loadings: np.ndarray, noise: np.ndarray, sizes: np.ndarray) -> Weights:
    arrays = {"loadings": loadings, "noise": noise, "sizes": sizes}
    return {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}


def _clusters(rows: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
    """(n, rows) one-hot memberships by k-means, from starts that are spread out."""
    centers, nearest = [rows[0]], np.full(len(rows), np.inf)
    for _ in range(n - 1):
        nearest = np.minimum(nearest, np.linalg.norm(rows - centers[-1], axis=1) + 1e-9)
        centers.append(rows[rng.choice(len(rows), p=nearest / nearest.sum())])
    means = np.array(centers)
    for _ in range(4):
        members = np.eye(n)[((means**2).sum(axis=1) - 2 * rows @ means.T).argmin(axis=1)].T
        means = (members @ rows + 1e-3 * means) / (members.sum(axis=1, keepdims=True) + 1e-3)
    return members


def _improve(weights: Weights, values: np.ndarray) -> Weights:
    """One round of EM: in each component, regress each column on the factors."""
    n_terms, n_components, p = weights["loadings"].shape
    n_factors = n_terms - 1
    # Per component and column; the extra last column counts every row.
    moments = np.zeros((n_components, p + 1, n_terms, n_terms))
    products, squares = np.zeros((n_components, p, n_terms)), np.zeros((n_components, p))
    mixture = Mixture(weights)
    for block in np.array_split(values, len(values) // 1_000 + 1):
        is_known, x = (~np.isnan(block)).astype(np.float32), np.nan_to_num(block)
        found = mixture.posterior(x, is_known)
        roots = [_back_substitute(found.cholesky, [0.0] * k + [1.0]) for k in range(n_factors)]
        counted, wide = np.column_stack([is_known, np.ones(len(x))]), x.astype(np.float64)
        terms = [*(factor.astype(np.float64) for factor in found.factors), 1.0]
        weighted = [found.shares.astype(np.float64) * term for term in terms]
        for i, j in _pairs(n_terms):
            second = weighted[i] * terms[j]
            if i < n_factors:
                second += found.shares * sum(root[i] * root[j] for root in roots[i:])
            moments[:, :, i, j] += second @ counted
            moments[:, :, j, i] = moments[:, :, i, j]
        products += np.stack([term @ wide for term in weighted], axis=2)
        squares += weighted[-1] @ wide**2

    ridge = np.diag([0.1] * n_factors + [1e-6])
    loadings = np.linalg.solve(moments[:, :p] + ridge, products[..., None])[..., 0]
    errors, counts = (squares - (loadings * products).sum(axis=2)).clip(0), moments[:, :p, -1, -1]
    usual = np.median(errors / (counts + 1e-9), axis=0)
    noise = (errors + 5 * usual) / (counts + 5) + _LEAST_NOISE

    # Folding the factors' own mean and covariance into the loadings saves most of EM's rounds.
    sizes = moments[:, p, -1, -1] + 1e-3
    overall = moments[:, p] / sizes[:, None, None]
    shift = overall[:, :-1, -1]
    variances, axes = np.linalg.eigh(overall[:, :-1, :-1] - shift[:, :, None] * shift[:, None, :])
    loadings[..., -1] += np.einsum("cpf,cf->cp", loadings[..., :-1], shift)
    loadings[..., :-1] = loadings[..., :-1] @ (axes * variances.clip(1e-4)[:, None, :] ** 0.5)
    return _stored(loadings.transpose(2, 0, 1), noise, sizes)
