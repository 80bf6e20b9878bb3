"""Ridge regression on a row's features and on random waves of them. It follows smooth trends that trees cut into steps."""

import numpy as np

from impute_cli.models.contract import Weights
from impute_cli.models.label.features import Features

_MOST_WAVES, _MOST_ROWS, _MOST_LINEAR = 400, 30_000, 300
_PENALTIES = 10.0 ** np.arange(-3, 3.1, 0.5)
_FREQUENCIES = (0.6, 1.2, 2.4)  # over a whole deviation of the relevant features
_FURTHEST = 4  # deviations
_LINEAR_SIZE = 0.2  # beside the waves, which together have a size of 1


def fit_kernel(
    features: Features,
    relevance: np.ndarray,
    targets: np.ndarray,
    folds: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Weights, np.ndarray]:
    """Also gives each row's prediction by the other folds."""
    smooth = features.smooth
    n_waves = min(_MOST_WAVES, 3 * len(smooth) // 4)
    sizes = np.sqrt(relevance + 1e-12)
    frequencies = rng.choice(_FREQUENCIES, n_waves) * (sizes / np.linalg.norm(sizes))[:, None]
    weights = {
        "center": smooth.mean(axis=0),
        "scale": smooth.std(axis=0) + np.float32(1e-6),
        "waves": (rng.standard_normal(frequencies.shape) * frequencies).astype(np.float32),
        "phases": rng.uniform(0, 2 * np.pi, n_waves).astype(np.float32),
        "linear": np.sort(np.argsort(-relevance, kind="stable")[:_MOST_LINEAR]),
    }
    terms = _terms(weights, features)
    terms -= (middle := terms.mean(axis=0))
    excess, each = (
        targets - targets.mean(axis=0),
        [np.flatnonzero(folds == k) for k in np.unique(folds)],
    )
    some = [rows[: _MOST_ROWS // len(each)] for rows in each]
    grams = [(own := terms[rows].astype(np.float64)).T @ own for rows in some]
    pulls = [terms[rows].T @ excess[rows] for rows in some]

    def solutions(gram: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """(terms, penalties, targets)"""
        sizes, axes = np.linalg.eigh(gram)
        return np.tensordot(
            axes, (axes.T @ pull)[:, None] / (sizes.clip(0)[:, None] + _PENALTIES)[..., None], 1
        )

    tried = np.zeros((len(terms), len(_PENALTIES), targets.shape[1]), np.float32)
    for rows, gram, pull in zip(each, grams, pulls, strict=True):
        tried[rows] = np.tensordot(
            terms[rows], solutions(sum(grams) - gram, sum(pulls) - pull).astype(np.float32), 1
        )
    best = ((tried - excess[:, None]) ** 2).sum(axis=(0, 2)).argmin()
    slopes = np.linalg.solve(sum(grams) + _PENALTIES[best] * np.eye(len(middle)), sum(pulls))
    weights |= {"slopes": slopes, "intercept": targets.mean(axis=0) - middle @ slopes}
    return weights, tried[:, best] + targets.mean(axis=0)


def kernel_sum(weights: Weights, features: Features) -> np.ndarray:
    return _terms(weights, features).astype(np.float64) @ weights["slopes"] + weights["intercept"]


def _terms(weights: Weights, features: Features) -> np.ndarray:
    x = ((features.smooth - weights["center"]) / weights["scale"]).clip(-_FURTHEST, _FURTHEST)
    angles = (x.astype(np.float64) @ weights["waves"]).astype(np.float32) + weights["phases"]
    waves = np.cos(angles) * np.float32(2 / max(angles.shape[1], 1)) ** 0.5
    return np.hstack(
        [waves, _LINEAR_SIZE * x[:, weights["linear"]], _LINEAR_SIZE * features.dummies],
        dtype=np.float32,
    )
