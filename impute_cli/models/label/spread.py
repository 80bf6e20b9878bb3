"""How far each row's prediction may be off, learnt from errors on labels that were held out."""

import numpy as np

from impute_cli.models.contract import Run, Weights, under_prefix, with_prefix
from impute_cli.models.stats.trees import forest_average, grow_bagged

_FEWEST_ERRORS, _ROWS_IN_A_LEAF = 60, 12
_MOST_KNOTS, _ROWS_TO_A_KNOT = 10, 30
_MOST_KEPT = 2_000
_LEAST_SIZE = 0.1  # of the usual error


def fit_spread(
    features: np.ndarray, predicted: np.ndarray, errors: np.ndarray, run: Run
) -> Weights:
    """A small forest gives each row a size, and a curve corrects that by the level of the prediction."""
    weights, sizes = {}, np.ones(len(errors))
    if len(errors) >= _FEWEST_ERRORS and (usual := np.abs(errors).mean()):
        forest = grow_bagged(
            np.column_stack([features, predicted]),
            np.abs(errors) + _LEAST_SIZE * usual,
            0,
            run.rng("spread"),
            run.threads,
            24,
            4_000,
            _ROWS_IN_A_LEAF,
        )
        sizes = forest.unseen[:, 0]
        parts = np.array_split(
            np.argsort(predicted, kind="stable"), min(len(errors) // _ROWS_TO_A_KNOT, _MOST_KNOTS)
        )
        relative = np.abs(errors) / sizes
        factors = [
            np.append(relative[rows], [relative.mean()] * (_ROWS_TO_A_KNOT // 2)).mean()
            for rows in parts
        ]
        weights = with_prefix("sizes", forest.weights) | {
            "knots": np.array([[predicted[rows].mean() for rows in parts], factors])
        }
        sizes = sizes * np.interp(predicted, *weights["knots"])
    ordered = np.sort(errors / sizes)
    kept = np.linspace(0, len(ordered) - 1, min(len(ordered), _MOST_KEPT)).round().astype(int)
    return weights | {"errors": ordered[kept].astype(np.float32)}


def error_bounds(
    weights: Weights, features: np.ndarray, predicted: np.ndarray, level: float
) -> np.ndarray:
    """(rows, 2) conformal bounds on a number's error."""
    if not len(errors := weights["errors"]):  # too few labels to hold any out
        return np.tile([-3.0, 3.0], (len(predicted), 1))
    low, high = np.quantile(errors, [(1 - level) / 2, (1 + level) / 2], method="weibull")
    sizes = np.ones(len(predicted))
    if forest := under_prefix("sizes", weights):
        sizes = forest_average(forest, np.column_stack([features, predicted]), 0)[:, 0]
        sizes = sizes * np.interp(predicted, *weights["knots"])
    return sizes[:, None] * [min(float(low), 0.0), max(float(high), 0.0)]
