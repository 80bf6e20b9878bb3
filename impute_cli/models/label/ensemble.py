"""The MIA forest, boosting and a kernel regression, stacked on labels that each was not trained on."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from impute_cli.models.arrays import softmax
from impute_cli.models.contract import Run, Shape, Weights, under_prefix, with_prefix
from impute_cli.models.label.features import features_of, fit_features
from impute_cli.models.label.kernel import fit_kernel, kernel_sum
from impute_cli.models.stacker import least_error
from impute_cli.models.stats.trees import boosted_sum, forest_average, grow_bagged, grow_boosting

_N_FOLDS, _ROWS_FOR_HALF_THE_FOLDS = 6, 5_000
_FEWEST_TO_BOOST, _MOST_CLASSES_TO_BOOST = 60, 12
_ROWS_AT_ONCE = 4_000
_LEAST_CHANCE = 0.005


class Stacked(NamedTuple):
    weights: Weights
    predicted: np.ndarray  # of each row, by learners that never saw its label
    features: np.ndarray


def fit_ensemble(
    values: np.ndarray, shape: Shape, target: np.ndarray, n_classes: int, run: Run, n_trees: int
) -> Stacked:
    rng = run.rng("ensemble")
    targets = (
        np.eye(n_classes, dtype=np.float32)[target.astype(int)] if n_classes else target[:, None]
    )
    # Each fold gets its share of every class, and of the highest values.
    folds = np.argsort(np.lexsort((rng.random(len(target)), target))) % _N_FOLDS
    described, features = fit_features(values, shape, targets, folds, rng)
    scout = grow_bagged(features.smooth, target, n_classes, rng, run.threads, 12, 3_000)
    kernel, smooth = fit_kernel(features, scout.relevance, targets, folds, rng)
    table = features.for_trees()
    weights = with_prefix("features", described) | with_prefix("kernel", kernel)
    n_bagged = n_trees or int(run.budget**0.5 * np.clip(3_000 / len(target) ** 0.5, 30, 100))
    with ThreadPoolExecutor(
        1
    ) as pool:  # boosting keeps the interpreter busy, and a forest does not
        growing = pool.submit(
            grow_bagged,
            table,
            target,
            n_classes,
            run.rng("bagged"),
            max(run.threads - 1, 1),
            n_bagged,
            int(12_000 * run.budget),
        )
        boosted, n_folds = smooth * 0, _N_FOLDS // (1 + (len(target) > _ROWS_FOR_HALF_THE_FOLDS))
        for fold in range(n_folds * _can_boost(target, folds % n_folds, n_classes)):
            is_own = folds % n_folds == fold
            most = n_trees or int(run.budget**0.5 * 250)
            own = grow_boosting(
                table[~is_own],
                target[~is_own],
                n_classes,
                rng,
                most,
                (table[is_own], target[is_own]),
            )
            boosted[is_own] = boosted_sum(own, table[is_own], n_classes)
            weights |= with_prefix(f"boosting{fold}", own)
        forest = growing.result()
    weights |= with_prefix("forest", forest.weights)
    offered = [forest.unseen, smooth, *[boosted] * ("boosting0.start" in weights)]
    weights["blend"] = (
        _fit_classes(offered, targets) if n_classes else _fit_numbers(offered, targets)
    )
    return Stacked(weights, _blend(weights["blend"], offered, n_classes), table)


def ensemble_predictions(
    weights: Weights, values: np.ndarray, shape: Shape, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """And the features that its trees read."""
    parts = []
    for block in np.array_split(values, len(values) // _ROWS_AT_ONCE + 1):
        features = features_of(under_prefix("features", weights), block, shape)
        smooth = kernel_sum(under_prefix("kernel", weights), features).astype(np.float32)
        table = features.for_trees()
        folds = filter(None, (under_prefix(f"boosting{k}", weights) for k in range(_N_FOLDS)))
        boosted = [boosted_sum(own, table, n_classes) for own in folds]
        offered = [forest_average(under_prefix("forest", weights), table, n_classes), smooth]
        offered += [np.mean(boosted, axis=0)] if boosted else []
        parts.append((_blend(weights["blend"], offered, n_classes), table))
    predicted, tables = zip(*parts, strict=True)
    return np.concatenate(predicted), np.concatenate(tables)


def _can_boost(target: np.ndarray, folds: np.ndarray, n_classes: int) -> bool:
    varies = (
        all(np.ptp(target[folds != fold]) > 0 for fold in np.unique(folds))
        if folds.any()
        else False
    )
    return varies and len(target) >= _FEWEST_TO_BOOST and n_classes <= _MOST_CLASSES_TO_BOOST


def _fit_numbers(offered: list[np.ndarray], targets: np.ndarray) -> np.ndarray:
    errors = np.hstack(offered, dtype=np.float64) - targets
    return least_error(
        errors.T @ errors, np.array(len(errors)), np.full(len(offered), 1 / len(offered)), 0.5
    )


def _fit_classes(offered: list[np.ndarray], targets: np.ndarray) -> np.ndarray:
    """A logistic regression on the learners' scores, which also calibrates them."""
    scores = _scores(offered)
    prior = np.array([0.5, 0, 0.5] if len(offered) > 2 else [1.0, 0])
    blend, firmness = prior.copy(), 4 * np.eye(len(prior))
    for _ in range(30):
        chances = softmax(scores @ blend, 1)
        centered = scores - np.einsum("rc,rcl->rl", chances, scores)[:, None]
        curve = np.einsum("rc,rca,rcb->ab", chances, centered, centered, optimize=True) + firmness
        slope = np.einsum("rc,rcl->l", targets - chances, scores) - firmness @ (blend - prior)
        blend += np.linalg.solve(curve, slope).clip(-0.3, 0.3)
    return blend


def _scores(offered: list[np.ndarray]) -> np.ndarray:
    """(rows, classes, learners). The kernel's outputs are not chances, and about a quarter of log odds."""
    forest, smooth, *boosted = (own.astype(np.float64) for own in offered)
    return np.stack(
        [
            np.log(forest + _LEAST_CHANCE),
            4 * smooth,
            *(np.log(own + _LEAST_CHANCE / 10) for own in boosted),
        ],
        axis=2,
    )


def _blend(blend: np.ndarray, offered: list[np.ndarray], n_classes: int) -> np.ndarray:
    if n_classes:
        return softmax(_scores(offered) @ blend, 1).astype(np.float32)
    return (np.stack(offered, axis=2) @ blend).astype(np.float32)
