"""Turn any model's fills into distributions that its out-of-fold errors bear out.

A cell's error is a quantile function at a normal score. That function is the model's own, if it has
one, plus its column's usual one, each widened with the cell's difficulty. The errors show how the
scores are really spread, and that corrects the function.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from impute_cli.models.contract import LEVELS, Inputs, Task, Weights, with_prefix
from impute_cli.models.stacker import HeldOut, Stack
from impute_cli.models.stats.normal import fit_normal

normal_chances = np.vectorize(NormalDist().cdf, otypes=[float])
_LEVEL_SCORES = np.array([NormalDist().inv_cdf(level) for level in LEVELS], np.float32)
_GRID = np.linspace(-3.5, 3.5, 57)
_POOL_WEIGHT = 150  # in cells: a column with fewer held out leans on the other columns
_PRIOR_WEIGHT = 25  # and all of them on the normal curve
_TAIL = 3  # degrees of freedom of the t that widths are fitted by, so that no one error decides
_GROWTH = 0.12
_WIDEST = 3  # deviations from the lowest tenth to the highest; a normal curve has 2.56
_N_NODES = 5
_SCALES = np.array([1, 3, 9, 27, 81])  # in steps, of the noise that draws in a series are made from
_WIDTH_DOUBT = 0.6  # the relative error of a width, times the root of the cells that it rests on
_PARAMETER_DOUBT = 1.5  # times a regression's standard error: a flexible model is less sure


@dataclass(frozen=True)
class Distributions:
    z: np.ndarray
    quantiles: np.ndarray  # (rows, n_numbers, levels) before their scores are corrected

    def __getitem__(self, rows: np.ndarray) -> Distributions:
        return Distributions(self.z[rows], self.quantiles[rows])


class Assessment(NamedTuple):
    best: np.ndarray  # like X
    confidence: np.ndarray  # (rows, label columns) the probability of the best label
    quantiles: np.ndarray


class Calibration:
    def __init__(self, stack: Stack, weights: Weights) -> None:
        self.stack, self.model, self.weights = stack, stack.model, weights

    def blocks(self, inputs: Inputs) -> Iterator[Distributions]:
        """Fills and quantiles together, so that a network runs once for both."""
        return self.model.in_blocks(
            inputs,
            lambda block: Distributions(self.stack.reconstruct(block), self._quantiles(block)),
        )

    def assess(self, inputs: Inputs) -> Assessment:
        shape, parts = self.model.shape, []
        for own in self.blocks(inputs):
            chances = [own.z[:, span].max(axis=1, keepdims=True) for span in shape.label_spans]
            parts.append(
                (shape.likeliest(own.z), np.hstack([own.z[:, :0], *chances]), own.quantiles)
            )
        return Assessment(*(np.concatenate(same) for same in zip(*parts, strict=True)))

    def _quantiles(self, block: Inputs) -> np.ndarray:
        own = self.model.quantiles(block) if self.weights["shares"][0] else None
        return _mixed(self.weights, block.difficulty, own)

    def errors_at(
        self, quantiles: np.ndarray, scores: np.ndarray, columns: np.ndarray | None = None
    ) -> np.ndarray:
        """Each cell's error at a standard normal score.

        `scores` is one number, or (rows, n_numbers), or has one for each of some cells and their `columns`.
        """
        grid, curves, levels = (self.weights[name] for name in ("grid", "curves", "levels"))
        every = np.arange(len(curves))
        columns, place = (
            every if columns is None else columns,
            np.interp(scores, grid, range(len(grid))),
        )
        below = np.minimum(place, len(grid) - 2).astype(int)
        first, second = curves[columns, below], curves[columns, below + 1]
        corrected = (first + (second - first) * (place - below)).astype(np.float32)
        segment = np.searchsorted(levels[1:-1], corrected)
        if np.ndim(scores):
            low, high = _ends_of(quantiles, segment)
        else:
            low, high = quantiles[:, every, segment], quantiles[:, every, segment + 1]
        return low + (high - low) * ((corrected - levels[segment]) / np.diff(levels)[segment])

    def deviations(self, quantiles: np.ndarray) -> np.ndarray:
        """(rows, n_numbers) the root mean square error to expect, by Gauss-Hermite quadrature."""
        scores, weights = hermegauss(_N_NODES)
        errors = [self.errors_at(quantiles, np.array(own)) for own in scores]
        return np.sqrt(np.average(np.square(errors), axis=0, weights=weights))

    def bounds(
        self, inputs: Inputs, assessed: Assessment, level: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Central intervals of the numbers. They always hold the best fill."""
        n, best = self.model.shape.n_numbers, assessed.best
        score = np.array(NormalDist().inv_cdf((1 + level) / 2))
        low, high = (self.errors_at(assessed.quantiles, sign * score) for sign in (-1, 1))
        low, high = best[:, :n] + low, best[:, :n] + high
        if (tracks := inputs.tracks) is not None:
            low, high = (
                np.fmax(low, tracks[1:3].min(axis=0)),
                np.fmin(high, tracks[1:3].max(axis=0)),
            )
        return np.minimum(low, best[:, :n]), np.maximum(high, best[:, :n])


def calibrate(stack: Stack, held_out: HeldOut, fills: np.ndarray, task: Task) -> Calibration:
    """`fills` are the stacker's, out of fold."""
    n, inputs = stack.shape.n_numbers, held_out.inputs
    errors = held_out.truth[:, :n] - fills[:, :n]
    evidence = (held_out.weights * held_out.independence)[:, :n]
    # A column with no held-out cell is taken to be as hard as its own spread.
    sizes = ((np.abs(np.nan_to_num(errors)) * evidence).sum(axis=0) + 1e-3) / (
        evidence.sum(axis=0) + 1e-3
    )
    usual = (1.25 * sizes[:, None] * _LEVEL_SCORES).astype(np.float32)
    own = _own_quantiles(stack, inputs) if stack.model.has_quantiles else None
    # A model's own quantiles are expected to be as good as its own fills, the first candidate.
    trust = float(stack.weights["numbers"][0, 0].sum() / max(n, 1)) ** 2
    weights = _fit_widths(
        errors, evidence, inputs.difficulty, own, usual, min(max(trust, 0.03), 0.88)
    )
    n_known = (~np.isnan(task.values[:, :n])).sum(axis=0)
    weights |= {"usual": usual, "levels": _LEVEL_SCORES, "grid": _GRID}
    weights["doubt"] = (_PARAMETER_DOUBT / np.sqrt(n_known + 1)).astype(np.float32)
    weights["width_doubt"] = (_WIDTH_DOUBT / np.sqrt(evidence.sum(axis=0) + 4)).astype(np.float32)

    scores = _scores_of(_mixed(weights, inputs.difficulty, own), errors)
    pooled = _corrected_curve(scores.ravel(), evidence.ravel(), _GRID, _PRIOR_WEIGHT)
    curves = [
        _corrected_curve(*own, pooled, _POOL_WEIGHT)
        for own in zip(scores.T, evidence.T, strict=True)
    ]
    weights["curves"] = np.array(curves, np.float32).reshape(n, len(_GRID))
    inner = np.abs(_GRID) <= 1.75
    stretches = np.ptp(weights["curves"][:, inner], axis=1) / np.ptp(_GRID[inner])
    weights |= {"widest": np.float32([_WIDEST]), "stretches": stretches.clip(1).astype(np.float32)}
    if task.timeline:
        weights |= _togetherness(scores.clip(-3, 3), held_out.rows, task)
    if not task.timeline or (task.subjects and task.subjects.is_panel):
        weights["range"] = task.range_of(n)
    return Calibration(stack, weights)


def _mixed(weights: Weights, difficulty: np.ndarray, own: np.ndarray | None) -> np.ndarray:
    of_own, of_usual = (
        (share * np.exp(slope * difficulty))[..., None]
        for share, slope in zip(weights["shares"], weights["slopes"], strict=True)
    )
    # A cell far harder than any that was held out is still no wilder than its column.
    if "widest" in weights:
        own_width = np.float32(0) if own is None else own[..., -2:-1] - own[..., 1:2]
        width = of_own * own_width + of_usual * np.ptp(
            weights["usual"][:, 1:-1], axis=1, keepdims=True
        )
        width = width * weights["stretches"][:, None]  # by the correction of the scores
        share = (np.maximum(weights["widest"], own_width) / (width + 1e-20)).clip(None, 1)
        of_own, of_usual = share * of_own, share * of_usual
    if own is None:
        return of_usual * weights["usual"]
    quantiles = own * of_own
    quantiles += np.multiply(of_usual, weights["usual"], out=np.empty_like(quantiles))
    return quantiles


def _own_quantiles(stack: Stack, inputs: Inputs) -> np.ndarray:
    return np.concatenate(list(stack.model.in_blocks(inputs, stack.model.quantiles)))


def _fit_widths(
    errors: np.ndarray,
    evidence: np.ndarray,
    difficulty: np.ndarray,
    own: np.ndarray | None,
    usual: np.ndarray,
    trust: float,
) -> Weights:
    """The shares of the two quantile functions, and how they grow with difficulty, by Fisher scoring.

    A network that has learnt its rows by heart is too sure, and erratically so.
    """
    is_scored = evidence > 0
    errors, evidence = errors[is_scored], evidence[is_scored]
    hardness = np.broadcast_to(difficulty, is_scored.shape)[is_scored]
    middle, spread = (hardness.mean(), hardness.std() + 0.05) if len(hardness) else (0, 1)
    terms = np.column_stack([np.ones(len(hardness)), (hardness - middle) / spread])
    deviations = [
        np.broadcast_to(
            np.ptp(q[..., [1, -2]], axis=-1) / np.ptp(_LEVEL_SCORES[[1, -2]]), is_scored.shape
        )[is_scored]
        for q in (usual * 0 if own is None else own, usual)
    ]
    # Of each part, the log of its share and its slope: errors are expected to grow with difficulty.
    prior = np.array([[np.log(trust), _GROWTH], [0 if own is None else np.log(1 - trust), _GROWTH]])
    firmness = np.diag([1, _GROWTH**-2] * 2)
    fitted = prior.copy()
    for _ in range(12):
        parts = np.array(deviations) * np.exp(fitted @ terms.T)
        width = parts.sum(axis=0)
        slopes = np.hstack([terms * (part / width)[:, None] for part in parts])
        # A t with the deviation `width` has a scale of about three quarters of it.
        squares = (errors / (0.75 * width)) ** 2
        score = evidence * ((_TAIL + 1) * squares / (_TAIL + squares) - 1)
        information = slopes.T @ (slopes * evidence[:, None]) * 2 * _TAIL / (_TAIL + 3) + firmness
        step = np.linalg.solve(information, slopes.T @ score - firmness @ (fitted - prior).ravel())
        fitted += step.clip(-1, 1).reshape(2, 2)
    shares = np.exp(fitted[:, 0] - fitted[:, 1] * middle / spread) * [own is not None, 1]
    return {
        "shares": shares.astype(np.float32),
        "slopes": (fitted[:, 1] / spread).astype(np.float32),
    }


def _corrected_curve(
    scores: np.ndarray, evidence: np.ndarray, prior: np.ndarray, prior_weight: float
) -> np.ndarray:
    """Quantiles over the grid of the scores mixed with `prior_weight` cells' worth of a prior."""
    order = np.argsort(scores)[: np.count_nonzero(~np.isnan(scores))]
    if not len(order):
        return prior
    scores, below, total = scores[order], evidence[order].cumsum(), evidence[order].sum()
    points, chances = np.sort(np.concatenate([scores, prior])), normal_chances(_GRID)
    own = np.interp(points, scores, below / (total + total / len(scores)), left=0, right=1)
    levels = (total * own + prior_weight * np.interp(points, prior, chances)) / (
        total + prior_weight
    )
    return np.interp(chances, levels, points)


def _ends_of(quantiles: np.ndarray, segment: np.ndarray) -> list[np.ndarray]:
    return [np.take_along_axis(quantiles, (segment + end)[..., None], -1)[..., 0] for end in (0, 1)]


def _scores_of(quantiles: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The inverse of each cell's quantile function, straight beyond its outer levels."""
    segment = (errors[..., None] > quantiles[..., 1:-1]).sum(axis=2)
    low, high = _ends_of(quantiles, segment)
    share = (errors - low) / (high - low + 1e-9)
    return (_LEVEL_SCORES[segment] + np.diff(_LEVEL_SCORES)[segment] * share).clip(-12, 12)


def _togetherness(scores: np.ndarray, rows: np.ndarray, task: Task) -> Weights:
    """How errors in a series go together: from one row to the next, and across channels."""
    first, second = scores[:-1][np.diff(rows) == 1], scores[1:][np.diff(rows) == 1]
    is_pair = ~np.isnan(first + second)
    correlation = np.nansum(first * second, axis=0) / (
        np.where(is_pair, first**2 + second**2, 0).sum(axis=0) / 2 + 1
    )
    # The mix of scales whose neighbouring values are as alike as the errors are.
    mixes = _SCALES ** np.linspace(-4, 2, 61)[:, None]
    mixes /= mixes.sum(axis=1, keepdims=True)
    best = np.abs((mixes @ np.cos(np.pi / 2 / _SCALES))[:, None] - correlation).argmin(axis=0)
    changes = np.diff(task.values[:, : scores.shape[1]], axis=0).clip(-3, 3)
    changes /= (
        np.sqrt(np.nansum(changes**2, axis=0) / np.maximum((~np.isnan(changes)).sum(axis=0), 1))
        + 1e-6
    )
    across = fit_normal(changes, task.run.rng("channels"), n_rounds=4, ridge=1.0)
    return {
        "scales": _SCALES,
        "scale_weights": np.sqrt(mixes[best]).astype(np.float32),
        **with_prefix("channels", across.weights()),
    }
