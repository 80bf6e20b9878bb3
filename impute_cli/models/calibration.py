"""Turn any model's fills into distributions that held-out cells bear out.

A cell's error is its model's quantile function at a normal score. Held-out errors show how the
scores are really spread, and that corrects the function.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from impute_cli.models.contract import (
    LEVELS,
    Model,
    Task,
    Weights,
    best_guess,
    in_blocks,
    with_prefix,
)
from impute_cli.models.parts.normal import fit_normal

normal_chances = np.vectorize(lambda score: (1 + math.erf(score / 2**0.5)) / 2, otypes=[float])


def _normal_scores(chances: Sequence[float]) -> np.ndarray:
    scores = np.linspace(-5, 5, 1_001)
    return np.interp(chances, normal_chances(scores), scores).astype(np.float32)


LEVEL_SCORES = _normal_scores(LEVELS)
_GRID = np.linspace(-3.5, 3.5, 57)
_GRID_LEVELS = normal_chances(_GRID)
_POOL_WEIGHT = 150  # in cells: a column with fewer held out leans on the other columns
_PRIOR_WEIGHT = 10
SCALES = np.array([1, 3, 9, 27, 81])  # in steps, of the noise that draws in a series are made from


class Calibration:
    def __init__(self, model: Model[Any], weights: Weights) -> None:
        self.model, self.weights = model, weights

    def raw_quantiles(self, inputs: np.ndarray) -> np.ndarray:
        """(rows, n_numbers, levels) the model's own, or else its held-out errors'."""
        if "errors" not in self.weights:
            return np.concatenate(list(in_blocks(self.model, inputs, self.model.quantiles)))
        widening = np.exp(
            self.weights["widening"][0]
            * (self.model.difficulty(inputs) - self.weights["widening"][1])
        )
        return self.weights["errors"] * widening[..., None]

    def errors_at(self, quantiles: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Each cell's error at a standard normal score; `scores` is (rows or 1, n_numbers)."""
        corrected = np.empty(scores.shape, np.float32)
        for column, curve in enumerate(self.weights["scores"]):
            corrected[:, column] = np.interp(scores[:, column], _GRID, curve)
        segment = np.searchsorted(LEVEL_SCORES[1:-1], corrected)
        low, high = (
            np.take_along_axis(quantiles, (segment + end)[..., None], 2)[..., 0] for end in (0, 1)
        )
        return (
            low
            + (high - low) * (corrected - LEVEL_SCORES[segment]) / np.diff(LEVEL_SCORES)[segment]
        )

    def bounds(
        self, inputs: np.ndarray, best: np.ndarray, level: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Central intervals of the numbers. They always hold the best fill."""
        n, quantiles = self.model.layout.n_numbers, self.raw_quantiles(inputs)
        score = np.full((1, n), _normal_scores([(1 + level) / 2]))
        low, high = (self.errors_at(quantiles, sign * score) for sign in (-1, 1))
        return best[:, :n] + np.minimum(low, 0), best[:, :n] + np.maximum(high, 0)


def confidence_of(model: Model[Any], inputs: np.ndarray) -> np.ndarray:
    """(rows, label columns) the probability of the likeliest label."""
    spans = model.layout.label_spans
    if not spans:
        return np.zeros((len(inputs), 0), np.float32)
    blocks = in_blocks(model, inputs, model.reconstruct)
    return np.concatenate(
        [np.column_stack([z[:, span].max(axis=1) for span in spans]) for z in blocks]
    )


def calibrate(model: Model[Any], task: Task) -> Weights:
    n, rows = model.layout.n_numbers, task.held_out_rows
    inputs = model.inputs(task.values, task.timeline, rows)
    errors = task.held_out[rows, :n] - best_guess(model, inputs)[:, :n]
    weights: Weights = {"n_known": (~np.isnan(task.values[:, :n])).sum(axis=0).astype(np.float32)}
    if not model.has_quantiles:
        weights |= _error_quantiles(errors, model.difficulty(inputs))
    scores = _scores_of(Calibration(model, weights).raw_quantiles(inputs), errors)

    pooled = corrected_curve(scores.ravel(), _GRID, _PRIOR_WEIGHT)
    # The cells of one outage err together, and count for less.
    weight = _POOL_WEIGHT * (8 if task.timeline else 1)
    curves = [corrected_curve(own, pooled, weight) for own in scores.T]
    weights["scores"] = np.array(curves, np.float32).reshape(n, len(_GRID))
    if task.timeline:
        weights |= _togetherness(scores.clip(-3, 3), rows, task)
    return weights


def corrected_curve(scores: np.ndarray, prior: np.ndarray, prior_weight: float) -> np.ndarray:
    """Quantiles over the grid of the scores mixed with `prior_weight` cells' worth of a prior."""
    scores = np.sort(scores[~np.isnan(scores)])
    if not len(scores):
        return prior
    points = np.sort(np.concatenate([scores, prior]))
    own = np.interp(
        points, scores, np.arange(1, len(scores) + 1) / (len(scores) + 1), left=0, right=1
    )
    levels = (len(scores) * own + prior_weight * np.interp(points, prior, _GRID_LEVELS)) / (
        len(scores) + prior_weight
    )
    return np.interp(_GRID_LEVELS, levels, points)


def _scores_of(quantiles: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The inverse of each cell's quantile function, straight beyond its outer levels."""
    segment = (errors[..., None] > quantiles[..., 1:-1]).sum(axis=2)
    low, high = (
        np.take_along_axis(quantiles, (segment + end)[..., None], 2)[..., 0] for end in (0, 1)
    )
    scores = LEVEL_SCORES[segment] + np.diff(LEVEL_SCORES)[segment] * (errors - low) / (
        high - low + 1e-9
    )
    return scores.clip(-12, 12)


def _error_quantiles(errors: np.ndarray, difficulty: np.ndarray) -> Weights:
    """Each column's held-out errors, and one rate at which errors grow with a cell's difficulty."""
    is_scored = ~np.isnan(errors)
    n_scored = is_scored.sum(axis=0)
    sizes = np.abs(np.nan_to_num(errors))
    relative = (sizes / (sizes.sum(axis=0) / np.maximum(n_scored, 1) + 1e-9))[is_scored]
    hardness = np.broadcast_to(difficulty, errors.shape)[is_scored]
    usual = hardness.mean() if len(hardness) else 0.0
    slope = ((relative - 1) * (hardness - usual)).sum() / (((hardness - usual) ** 2).sum() + 1)
    slope = np.clip(slope, 0.02, 3)
    evened = errors * np.exp(-slope * (difficulty - usual))
    quantiles = [
        np.nanquantile(own, LEVELS) + 1e-4 * LEVEL_SCORES if n >= 8 else LEVEL_SCORES
        for own, n in zip(evened.T, n_scored, strict=True)
    ]
    return {
        "errors": np.array(quantiles, np.float32).reshape(-1, len(LEVELS)),
        "widening": np.array([slope, usual], np.float32),
    }


def _togetherness(scores: np.ndarray, rows: np.ndarray, task: Task) -> Weights:
    """How errors in a series go together: from one row to the next, and across channels."""
    first, second = scores[:-1][np.diff(rows) == 1], scores[1:][np.diff(rows) == 1]
    is_pair = ~np.isnan(first + second)
    likeness = np.nansum(first * second, axis=0) / (
        np.where(is_pair, first**2 + second**2, 0).sum(axis=0) / 2 + 1
    )
    # The mix of scales whose neighbouring values are as alike as the errors are.
    mixes = SCALES ** np.linspace(-4, 2, 61)[:, None]
    mixes /= mixes.sum(axis=1, keepdims=True)
    best = np.abs((mixes @ np.cos(np.pi / 2 / SCALES))[:, None] - likeness).argmin(axis=0)
    changes = np.diff(task.values[:, : scores.shape[1]], axis=0).clip(-3, 3)
    changes /= (
        np.sqrt(np.nansum(changes**2, axis=0) / np.maximum((~np.isnan(changes)).sum(axis=0), 1))
        + 1e-6
    )
    across = fit_normal(changes, task.run.rng("channels"), n_rounds=4, ridge=1.0)
    return {
        "scales": np.sqrt(mixes[best]).astype(np.float32),
        **with_prefix("channels", across.weights()),
    }
