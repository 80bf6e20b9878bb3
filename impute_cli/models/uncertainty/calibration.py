"""Turn any model's fills into distributions that held-out cells bear out.

A cell's error is its model's quantile function at a normal score. Held-out errors show how the
scores are really spread, and that corrects the function.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from impute_cli.models.applying import best_guess, in_blocks
from impute_cli.models.contract import LEVELS, Model, Task, Weights, with_prefix
from impute_cli.models.stats.normal import MAX_RANK, fit_normal

normal_chances = np.vectorize(lambda score: (1 + math.erf(score / 2**0.5)) / 2, otypes=[float])


def _normal_scores(chances: Sequence[float]) -> np.ndarray:
    scores = np.linspace(-5, 5, 1_001)
    return np.interp(chances, normal_chances(scores), scores).astype(np.float32)


LEVEL_SCORES = _normal_scores(LEVELS)
_GRID = np.linspace(-3.5, 3.5, 57)
_GRID_LEVELS = normal_chances(_GRID)
_POOL_WEIGHT = 150  # in cells: a column with fewer held out leans on the other columns
_FEW_ROWS, _N_FOLDS = 4_000, 10
_MARGIN_IN_TIME = 1.08  # a few dozen held-out outages seldom include the worst
_PRIOR_WEIGHT = 25
SCALES = np.array([1, 3, 9, 27, 81])  # in steps, of the noise that draws in a series are made from


class Calibration:
    def __init__(self, model: Model[Any], weights: Weights) -> None:
        self.model, self.weights = model, weights

    def raw_quantiles(self, inputs: np.ndarray) -> np.ndarray:
        """(rows, n_numbers, levels) a mix of the model's own and its held-out errors'."""
        own_weight, usual_weight = self.weights["mix"]
        slope, usual = self.weights["widening"]
        widening = np.exp(slope * (self.model.difficulty(inputs) - usual))
        quantiles = usual_weight * self.weights["errors"] * widening[..., None]
        if own_weight:
            quantiles += own_weight * np.concatenate(
                list(in_blocks(self.model, inputs, self.model.quantiles))
            )
        return quantiles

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
        n, quantiles = self.model.shape.n_numbers, self.raw_quantiles(inputs)
        score = np.full((1, n), _normal_scores([(1 + level) / 2]))
        low, high = (self.errors_at(quantiles, sign * score) for sign in (-1, 1))
        return best[:, :n] + np.minimum(low, 0), best[:, :n] + np.maximum(high, 0)


def confidence_of(model: Model[Any], inputs: np.ndarray, fills: np.ndarray) -> np.ndarray:
    """(rows, label columns) the probability of each label in `fills`, which is like X."""
    shape, parts, start = model.shape, [], 0
    if not shape.n_labels:
        return np.zeros((len(inputs), 0), np.float32)
    places = fills[:, shape.n_numbers :].astype(int) + [span.start for span in shape.label_spans]
    for z in in_blocks(model, inputs, model.reconstruct):
        parts.append(np.take_along_axis(z, places[start : start + len(z)], axis=1))
        start += len(z)
    return np.concatenate(parts)


def calibrate(model: Model[Any], task: Task) -> Weights:
    n, rows = model.shape.n_numbers, task.held_out_rows
    inputs = model.inputs(task.values, task.timeline, rows)
    errors = task.held_out[rows, :n] - best_guess(model, inputs)[:, :n]
    if not task.timeline and len(task.values) < _FEW_ROWS:
        errors *= _luck(task, errors)
    weights: Weights = {"n_known": (~np.isnan(task.values[:, :n])).sum(axis=0).astype(np.float32)}
    weights |= _error_quantiles(errors, model.difficulty(inputs))
    mix = (0.0, 1.0)
    if model.has_quantiles:
        own, usual = (
            Calibration(model, weights | {"mix": one}).raw_quantiles(inputs)
            for one in np.eye(2, dtype=np.float32)
        )
        # A few held-out outages are too little to overrule the model with.
        mix = (1, 0) if task.timeline else _best_mix(own, usual, errors)
    weights["mix"] = np.array(mix, np.float32)
    scores = _scores_of(Calibration(model, weights).raw_quantiles(inputs), errors)

    pooled = _corrected_curve(scores.ravel(), _GRID, _PRIOR_WEIGHT)
    # The cells of one outage err together, and count for less.
    weight = _POOL_WEIGHT * (8 if task.timeline else 1)
    curves = [_corrected_curve(own, pooled, weight) for own in scores.T]
    margin = _MARGIN_IN_TIME if task.timeline else 1
    weights["scores"] = margin * np.array(curves, np.float32).reshape(n, len(_GRID))
    if task.timeline:
        weights |= _togetherness(scores.clip(-3, 3), rows, task)
    return weights


def _luck(task: Task, errors: np.ndarray) -> np.ndarray:
    """How much harder each column is than its few held-out cells happened to be.

    A Gaussian can be tried on every cell. It shows their luck as far as it errs as the model does.
    """
    n, rng = errors.shape[1], task.run.rng("luck")
    if not 1 < n <= MAX_RANK or len(task.values) < 5 * n:
        return np.ones(n, np.float32)
    whole = task.whole().values[:, :n]
    normal, x, is_known = (
        fit_normal(whole, rng, n_rounds=6, ridge=0.2),
        np.nan_to_num(whole),
        ~np.isnan(whole),
    )

    def misses(is_hidden: np.ndarray) -> np.ndarray:
        known = (is_known & ~is_hidden).astype(np.float32)
        return np.where(is_known & is_hidden, x - normal.fill(x * known, known, min(n, 8)), 0)

    folds = rng.integers(_N_FOLDS, size=whole.shape)
    everywhere = sum(
        np.abs(misses(folds == fold)).sum(axis=0) for fold in range(_N_FOLDS)
    ) / is_known.sum(axis=0).clip(1)
    own, theirs = np.nan_to_num(errors), misses(~np.isnan(task.held_out[:, :n]))[task.held_out_rows]
    there = np.abs(theirs).sum(axis=0) / (~np.isnan(errors)).sum(axis=0).clip(1)
    correlation = (own * theirs).sum(axis=0) ** 2 / (
        (own**2).sum(axis=0) * (theirs**2).sum(axis=0) + 1e-12
    )
    return (((everywhere + 1e-6) / (there + 1e-6)).clip(0.5, 2) ** correlation).astype(np.float32)


def _best_mix(own: np.ndarray, usual: np.ndarray, errors: np.ndarray) -> tuple[float, float]:
    """By pinball loss. A network that has learnt its rows by heart is too sure, and erratically so."""

    def loss(mix: tuple[float, float]) -> float:
        misses = errors[..., None] - mix[0] * own - mix[1] * usual
        return float(np.nansum(misses * (np.array(LEVELS) - (misses < 0))))

    mixes = [
        (share * stretch, 1 - share)
        for share in (1, 0.8, 0.6, 0.4, 0.2)
        for stretch in (1, 1.2, 1.45)
    ]
    return min(mixes, key=loss)


def _corrected_curve(scores: np.ndarray, prior: np.ndarray, prior_weight: float) -> np.ndarray:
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
    # A column's own shape counts as far as it has cells to show it.
    size = np.abs(np.nan_to_num(evened)).sum(axis=0) / np.maximum(n_scored, 1) + 1e-4
    shapes = evened / size
    pooled = np.nanquantile(shapes, LEVELS) if n_scored.sum() >= 30 else 1.25 * LEVEL_SCORES
    quantiles = [
        own_size
        * (n * np.nanquantile(own, LEVELS) + _POOL_WEIGHT / 3 * pooled)
        / (n + _POOL_WEIGHT / 3)
        + 1e-4 * LEVEL_SCORES
        if n >= 4
        else LEVEL_SCORES
        for own, own_size, n in zip(shapes.T, size, n_scored, strict=True)
    ]
    return {
        "errors": np.array(quantiles, np.float32).reshape(-1, len(LEVELS)),
        "widening": np.array([slope, usual], np.float32),
    }


def _togetherness(scores: np.ndarray, rows: np.ndarray, task: Task) -> Weights:
    """How errors in a series go together: from one row to the next, and across channels."""
    first, second = scores[:-1][np.diff(rows) == 1], scores[1:][np.diff(rows) == 1]
    is_pair = ~np.isnan(first + second)
    correlation = np.nansum(first * second, axis=0) / (
        np.where(is_pair, first**2 + second**2, 0).sum(axis=0) / 2 + 1
    )
    # The mix of scales whose neighbouring values are as alike as the errors are.
    mixes = SCALES ** np.linspace(-4, 2, 61)[:, None]
    mixes /= mixes.sum(axis=1, keepdims=True)
    best = np.abs((mixes @ np.cos(np.pi / 2 / SCALES))[:, None] - correlation).argmin(axis=0)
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
