"""What the label's learners read of a row: its cells, a first guess at its holes, and what its labels say."""

from typing import NamedTuple

import numpy as np

from impute_cli.models.contract import Shape, Weights, under_prefix, with_prefix
from impute_cli.models.stats.normal import Normal, fit_normal

_MOST_DUMMIES, _ROWS_FOR_A_DUMMY = 300, 4
_MOST_MEANS = 3  # for a label: one for each of the first classes
_PRIOR_ROWS = 10
_FILL_STEPS = 8


class Features(NamedTuple):
    smooth: np.ndarray  # the numbers with their holes filled, and the mean target of each label
    dummies: np.ndarray  # for the commonest labels, and for holes
    holey: np.ndarray  # the columns that had holes at the fit, with their holes, for MIA splits

    def for_trees(self) -> np.ndarray:
        return np.hstack([self.smooth, self.holey], dtype=np.float32)


def fit_features(
    values: np.ndarray,
    shape: Shape,
    targets: np.ndarray,
    folds: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Weights, Features]:
    """A row's own target has no say in its features."""
    n, has_holes = shape.n_numbers, np.isnan(values).any(axis=0)
    counts = np.bincount(_slots(values, shape).ravel(), minlength=_n_slots(shape))
    commonest = np.argsort(-counts, kind="stable")[:_MOST_DUMMIES]
    weights = with_prefix(
        "normal", fit_normal(values[:, :n], rng, 6 if has_holes[:n].any() else 1, 0.2).weights()
    )
    weights |= {
        "holey": np.flatnonzero(has_holes),
        "dummies": np.sort(commonest[counts[commonest] >= _ROWS_FOR_A_DUMMY]),
        "means": _label_means(values, shape, targets),
    }
    features = features_of(weights, values, shape)
    for fold in np.unique(folds) if shape.n_labels and folds.any() else ():
        is_own = folds == fold
        means = _label_means(values[~is_own], shape, targets[~is_own], targets.mean(axis=0))
        features.smooth[is_own, n:] = _looked_up(means, _slots(values[is_own], shape))
    return weights, features


def features_of(weights: Weights, values: np.ndarray, shape: Shape) -> Features:
    """In float64, so that the number of rows cannot show in float32."""
    numbers, slots = values[:, : shape.n_numbers].astype(np.float64), _slots(values, shape)
    if len(rows := np.flatnonzero(np.isnan(numbers).any(axis=1))):
        own, normal = numbers[rows], Normal.load(under_prefix("normal", weights))
        numbers[rows] = normal.fill(np.nan_to_num(own), ~np.isnan(own) * 1.0, _FILL_STEPS)
    places = np.full(_n_slots(shape), -1)
    places[weights["dummies"]] = np.arange(len(weights["dummies"]))
    dummies = np.zeros((len(values), len(weights["dummies"]) + 1), np.float32)
    np.put_along_axis(dummies, places[slots], 1, axis=1)
    holey = values[:, weights["holey"]]
    return Features(
        np.hstack([numbers, _looked_up(weights["means"], slots)], dtype=np.float32),
        np.hstack([dummies[:, :-1], np.isnan(holey[:, weights["holey"] < shape.n_numbers])]),
        holey[:, weights["holey"] < shape.n_numbers],
    )


def _n_slots(shape: Shape) -> int:
    return sum(shape.n_labels) + len(shape.n_labels)


def _slots(values: np.ndarray, shape: Shape) -> np.ndarray:
    """A number for each label of each column, and one for its holes."""
    starts = np.cumsum([0, *(n + 1 for n in shape.n_labels)])[:-1]
    return (np.nan_to_num(values[:, shape.n_numbers :] + 1) + starts).astype(np.intp)


def _label_means(
    values: np.ndarray, shape: Shape, targets: np.ndarray, usual: np.ndarray | None = None
) -> np.ndarray:
    """(slots, means) shrunk toward that of all rows."""
    slots, size = _slots(values, shape), _n_slots(shape)
    excess = targets - (targets.mean(axis=0) if usual is None else usual)
    sums = [
        np.bincount(slots.ravel(), own.repeat(slots.shape[1]), size)
        for own in excess.T[: 1 if targets.shape[1] == 2 else _MOST_MEANS]
    ]
    return (np.array(sums) / (np.bincount(slots.ravel(), minlength=size) + _PRIOR_ROWS)).T.astype(
        np.float32
    )


def _looked_up(means: np.ndarray, slots: np.ndarray) -> np.ndarray:
    return means[slots].reshape(len(slots), slots.shape[1] * means.shape[1])
