"""Weigh several reconstructions against each other, column by column, on held-out cells."""

from collections.abc import Sequence

import numpy as np

from impute_cli.models.contract import Shape

_SHARED_FREEDOM = 0.8  # how far the weights are expected to lie from the prior
_OWN_FREEDOM = 0.15  # and one column's from those of the whole table
_CLEAR_EVIDENCE = 4.0  # squared standard errors


def fit_blend(
    shape: Shape,
    members: Sequence[np.ndarray],
    held_out: np.ndarray,
    prior: Sequence[float] | np.ndarray,
    cells_alike: float = 1,
) -> np.ndarray:
    """(members, width) weights that sum to 1. Few held-out cells move them little from `prior`.

    The members are each like Z, or like its first columns; `held_out` is like X. Where errors
    come in runs, `cells_alike` of them count as one.
    """
    width = members[0].shape[1]
    column_of = shape.column_of[:width]
    truth = shape.spread_out(held_out)[:, :width]
    errors = np.nan_to_num(np.stack(members) - truth).astype(np.float64)
    n_columns = int(column_of.max(initial=-1)) + 1
    grams = np.zeros((n_columns, len(members), len(members)))
    np.add.at(grams, column_of, np.einsum("arw,brw->wab", errors, errors))
    n_cells = (~np.isnan(held_out[:, :n_columns])).sum(axis=0) / cells_alike

    weights = np.empty((n_columns, len(members)))
    is_number = np.arange(n_columns) < shape.n_numbers
    for kind in (is_number, ~is_number):
        total = grams[kind].sum(axis=0, keepdims=True), n_cells[kind].sum(keepdims=True)
        shared = _least_error(*total, np.array([prior], float), _SHARED_FREEDOM)
        weights[kind] = _least_error(grams[kind], n_cells[kind], shared, _OWN_FREEDOM)
    return np.ascontiguousarray(weights[column_of].T, np.float32)


def blended(weights: np.ndarray, members: Sequence[np.ndarray]) -> np.ndarray:
    total: np.ndarray = weights[0] * members[0]
    for weight, member in zip(weights[1:], members[1:], strict=True):
        total += weight * member
    return total


def earned_trust(fills: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(columns,) factors that pull fills to the mean where held-out cells show them to be noise.

    It is the slope of the truth on the fills if that is clearly below 1, and otherwise 1.
    """
    fills, truth = np.where(np.isnan(truth), 0, fills).astype(np.float64), np.nan_to_num(truth)
    size = (fills**2).sum(axis=0) + 1e-9
    slope = (((fills * truth).sum(axis=0) + 1e-9) / size).clip(0, 1)
    # Each cell has its own variance here, so that one far reading is no evidence.
    doubt = ((fills * (truth - fills)) ** 2).sum(axis=0) / size**2 + 1e-12
    belief = (1 + np.tanh(((1 - slope) ** 2 / doubt - _CLEAR_EVIDENCE) / 4)) / 2
    return (1 - belief * (1 - slope)).astype(np.float32)


def _least_error(
    grams: np.ndarray, n_cells: np.ndarray, prior: np.ndarray, freedom: float
) -> np.ndarray:
    """Minimize wᵀGw plus a pull toward the prior over the simplex, trading weight pair by pair."""
    weights = np.broadcast_to(prior, grams.shape[:2]).copy()
    variance = np.einsum("ca,cab,cb->c", weights, grams, weights) / np.maximum(n_cells, 1)
    pull = variance / freedom**2 + 1e-12
    n_members = weights.shape[1]
    pairs = [(a, b) for a in range(n_members) for b in range(a)]
    for a, b in pairs * 20:
        slope = np.einsum("cab,cb->ca", grams, weights) + pull[:, None] * (weights - prior)
        curve = grams[:, a, a] + grams[:, b, b] - 2 * grams[:, a, b] + 2 * pull
        trade = ((slope[:, b] - slope[:, a]) / curve).clip(-weights[:, a], weights[:, b])
        weights[:, a] += trade
        weights[:, b] -= trade
    return weights
