"""Trees as flat arrays: scikit-learn grows them, and numpy alone applies them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from impute_cli.models.arrays import softmax
from impute_cli.models.contract import Weights

_LABELS_IN_A_LEAF = 4
_PATHS_AT_ONCE = 60_000
_MOST_SHARES = 30_000_000  # nodes times labels, while one forest is grown
_CELLS_TO_SHARE = 2_000_000
_MOST_INPUTS = 24
_LARGEST = np.finfo(np.float32).max


class Nodes(NamedTuple):
    """One tree in depth-first order, so that a split's left child is the next node."""

    feature: np.ndarray
    threshold: np.ndarray
    holes_go_left: np.ndarray
    right: np.ndarray
    is_leaf: np.ndarray
    value: np.ndarray  # (nodes,) numbers, or (nodes, labels) shares


def flatten(trees: Sequence[Nodes], n_features: int) -> Weights:
    """A split reads one of two copies of the features: holes lowest, or holes highest.

    That gives MIA's three forms, the third with a threshold above every value. A leaf reads a
    last column of infinity, so it always goes right, to itself; its threshold is its value.
    """
    sizes = [len(tree.feature) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    is_labels = trees[0].value.ndim == 2
    splits = zip(*(tree[:-1] for tree in trees), strict=True)
    values = np.zeros(0) if is_labels else np.concatenate([tree.value for tree in trees])
    nodes = Nodes._make([*map(np.concatenate, splits), values])
    exact = nodes.threshold.clip(-_LARGEST, _LARGEST)
    rounded = exact.astype(np.float32)
    rounded = np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded)
    reads = np.where(
        nodes.is_leaf, 2 * n_features, nodes.feature + n_features * (nodes.holes_go_left == 0)
    )
    held = np.cumsum(nodes.is_leaf) - 1 if is_labels else nodes.value
    skips = np.where(
        nodes.is_leaf, 0, nodes.right + np.repeat(roots, sizes) - np.arange(len(reads))
    )
    weights = {
        "roots": roots.astype(np.int32),
        "reads": reads.astype(np.min_scalar_type(2 * n_features)),
        "thresholds": np.where(nodes.is_leaf, held, rounded).astype(np.float32),
        "skips": skips.astype(np.min_scalar_type(skips.max())),
    }
    if is_labels:
        n_labels = max(tree.value.shape[1] for tree in trees)
        commonest = [_commonest(tree.value[tree.is_leaf], n_labels) for tree in trees]
        weights["labels"], weights["shares"] = map(np.concatenate, zip(*commonest, strict=True))
    return weights


def _commonest(shares: np.ndarray, most_labels: int) -> tuple[np.ndarray, np.ndarray]:
    """The labels of each leaf, and their shares. Some trees may know fewer labels than others."""
    n_kept = min(most_labels, _LABELS_IN_A_LEAF)
    labels = np.zeros((len(shares), n_kept), np.min_scalar_type(most_labels))
    kept, order = (
        np.zeros(labels.shape, np.float16),
        np.argsort(-shares, axis=1, kind="stable")[:, :n_kept],
    )
    labels[:, : order.shape[1]], kept[:, : order.shape[1]] = (
        order,
        np.take_along_axis(shares, order, axis=1),
    )
    return labels, kept


def leaf_values(weights: Weights, features: np.ndarray) -> np.ndarray:
    """(rows, trees) what each tree's leaf holds for each row."""
    roots = weights["roots"]
    blocks = np.array_split(features, len(features) * len(roots) // _PATHS_AT_ONCE + 1)
    found = [descend(weights, own, np.arange(len(own)), roots[:, None]) for own in blocks]
    return np.ascontiguousarray(np.concatenate(found))


def descend(
    weights: Weights, features: np.ndarray, rows: np.ndarray, roots: np.ndarray
) -> np.ndarray:
    """(rows, trees) what the leaves hold. `roots` is (trees, 1), or has a column for each of `rows`."""
    reads, thresholds, skips = (weights[k] for k in ("reads", "thresholds", "skips"))
    is_hole = np.isnan(features)
    copies = [np.where(is_hole, end, features) for end in (-np.inf, np.inf)]
    table = np.ascontiguousarray(
        np.column_stack([*copies, np.full(len(features), np.inf, np.float32)])
    )
    ends = (roots + np.zeros(len(rows), np.intp)).ravel()
    paths, nodes = np.arange(len(ends)), ends.copy()
    starts = np.tile(rows * table.shape[1], len(roots))
    while len(paths):
        for _ in range(4):
            goes_left = table.take(starts + reads.take(nodes)) <= thresholds.take(nodes)
            nodes += skips.take(nodes) * ~goes_left + goes_left
        ends[paths] = nodes
        going = np.flatnonzero(skips.take(nodes))
        paths, nodes, starts = paths[going], nodes[going], starts[going]
    return np.ascontiguousarray(thresholds.take(ends).reshape(len(roots), len(rows)).T)


def forest_average(weights: Weights, features: np.ndarray, n_labels: int) -> np.ndarray:
    return average_of_leaves(weights, leaf_values(weights, features), n_labels)


def average_of_leaves(weights: Weights, values: np.ndarray, n_labels: int) -> np.ndarray:
    """(rows, 1) numbers, or (rows, n_labels) probabilities."""
    if not n_labels:
        return values.mean(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)
    leaves = values.astype(np.intp)
    places = weights["labels"][leaves] + n_labels * np.arange(len(leaves))[:, None, None]
    votes = np.bincount(places.ravel(), weights["shares"][leaves].ravel(), len(leaves) * n_labels)
    votes = votes.reshape(len(leaves), n_labels)
    return (votes / votes.sum(axis=1, keepdims=True)).astype(np.float32)


def grow_forest(
    features: np.ndarray,
    target: np.ndarray,
    n_labels: int,
    rng: np.random.Generator,
    threads: int,
    **form: Any,
) -> Weights:
    """A random forest with MIA splits. `form` goes to scikit-learn."""
    return _flat_forest(_fitted_forest(features, target, n_labels, rng, threads, **form), n_labels)


class Bagged(NamedTuple):
    weights: Weights
    unseen: np.ndarray  # each row's prediction by the trees that did not draw it
    relevance: np.ndarray  # of each feature


def grow_bagged(
    features: np.ndarray,
    target: np.ndarray,
    n_labels: int,
    rng: np.random.Generator,
    threads: int,
    n_trees: int,
    most_drawn: int,
    leaf: int = 0,
) -> Bagged:
    n_rows, p = features.shape
    forest = _fitted_forest(
        features,
        target,
        n_labels,
        rng,
        threads,
        n_estimators=n_trees,
        max_samples=min(n_rows, most_drawn, _MOST_SHARES // (n_trees * max(n_labels, 1))),
        min_samples_leaf=leaf or (2 if n_labels else 3),
        max_features=min(max(p // 3, min(p, 3)), int(2 * p**0.5) + 1),
    )
    # The mean stands in where every tree drew a row.
    classes = forest.classes_ if n_labels else [0]
    totals, counts = np.zeros((n_rows, max(n_labels, 1))), np.full((n_rows, 1), 1e-6)
    totals += 1e-6 * (1 / n_labels if n_labels else target.mean())
    for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        rows = np.flatnonzero(np.bincount(drawn, minlength=n_rows) == 0)
        own = tree.tree_.predict(np.ascontiguousarray(features[rows], np.float32))
        totals[rows[:, None], classes] += own.reshape(len(rows), len(classes))
        counts[rows] += 1
    return Bagged(_flat_forest(forest, n_labels), totals / counts, forest.feature_importances_)


def _fitted_forest(
    features: np.ndarray,
    target: np.ndarray,
    n_labels: int,
    rng: np.random.Generator,
    threads: int,
    **form: Any,
) -> Any:
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    kind = RandomForestClassifier if n_labels else RandomForestRegressor
    forest = kind(random_state=int(rng.integers(2**31)), n_jobs=threads, **form)
    return forest.fit(features, target.astype(int) if n_labels else target)


def _flat_forest(forest: Any, n_labels: int) -> Weights:
    trees = []
    for tree in (estimator.tree_ for estimator in forest.estimators_):
        value = tree.value[:, 0, 0]
        if n_labels:
            value = np.zeros((tree.node_count, n_labels), np.float32)
            value[:, forest.classes_] = tree.value[:, 0]
        is_leaf = tree.children_left < 0
        trees.append(
            Nodes(
                tree.feature,
                tree.threshold,
                tree.missing_go_to_left,
                tree.children_right,
                is_leaf,
                value,
            )
        )
    return flatten(trees, forest.n_features_in_)


def grow_boosting(
    features: np.ndarray,
    target: np.ndarray,
    n_labels: int,
    rng: np.random.Generator,
    n_trees: int,
    held_out: tuple[np.ndarray, np.ndarray] | None = None,
) -> Weights:
    """Gradient boosting, in which each split sends its holes on as one block.

    With `held_out` rows it takes longer steps, on some of the features, and stops once they gain no more.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    kind = HistGradientBoostingClassifier if n_labels else HistGradientBoostingRegressor
    leaf = int(np.clip(len(target) // 50, 1, 20))
    model = kind(
        learning_rate=0.06,
        max_iter=n_trees,
        min_samples_leaf=leaf,
        max_leaf_nodes=int(np.clip(len(target) // 120, 6, 63)),
        early_stopping=False,
        random_state=int(rng.integers(2**31)),
    )
    checks = {}
    if held_out:
        is_known = np.isin(held_out[1], target) | (not n_labels)
        checks = {
            "X_val": held_out[0][is_known],
            "y_val": held_out[1][is_known].astype(int if n_labels else float),
        }
        model.set_params(
            early_stopping=True,
            learning_rate=0.1,
            max_features=0.4,
            l2_regularization=1.0,
            n_iter_no_change=20,
            tol=1e-5,
            max_leaf_nodes=int(np.clip(len(target) // 300, 12, 31)),
            min_samples_leaf=int(np.clip(len(target) // 200, 5, 20)),
        )
    # Its steps are so short that threads would only wait for each other.
    with threadpool_limits(1 if features.size < _CELLS_TO_SHARE else None, "openmp"):
        model.fit(features, target.astype(int) if n_labels else target, **checks)
    # scikit-learn has no public view of these trees; a test holds our predictions to its own.
    fields = ("feature_idx", "num_threshold", "missing_go_to_left", "right", "is_leaf", "value")
    trees = [
        Nodes(*(tree.nodes[name] for name in fields)) for step in model._predictors for tree in step
    ]
    trees = [
        tree._replace(is_leaf=tree.is_leaf > 0, right=tree.right.astype(int)) for tree in trees
    ]
    start = {"start": model._baseline_prediction.ravel().astype(np.float32)}
    return (
        flatten(trees, features.shape[1])
        | start
        | ({"classes": model.classes_} if n_labels else {})
    )


def boosted_sum(weights: Weights, features: np.ndarray, n_labels: int) -> np.ndarray:
    n_outputs = len(weights["start"])
    values = leaf_values(weights, features).reshape(
        len(features), len(weights["roots"]) // n_outputs, n_outputs
    )
    scores = (values.sum(axis=1, dtype=np.float64) + weights["start"]).astype(np.float32)
    if not n_labels:
        return scores
    shares = np.zeros((len(features), n_labels), np.float32)
    shares[:, weights["classes"]] = softmax(
        np.hstack([scores * 0, scores]) if n_outputs == 1 else scores, 1
    )
    return shares


def most_related(values: np.ndarray) -> list[np.ndarray]:
    """For each column the others that its trees read: all, or in a wide table the most correlated."""
    p = values.shape[1]
    some = values[:: len(values) // 2_000 + 1]
    centered = np.nan_to_num(
        some - np.nansum(some, axis=0) / np.maximum((~np.isnan(some)).sum(axis=0), 1)
    )
    centered /= np.linalg.norm(centered, axis=0) + 1e-9
    related = []
    for column in range(p):
        strength = np.abs(centered[:, column] @ centered)
        strength[column] = -1
        related.append(np.sort(np.argsort(-strength, kind="stable")[: min(p - 1, _MOST_INPUTS)]))
    return related
