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
    nodes = Nodes(*(np.concatenate(same) for same in zip(*trees, strict=True)))
    exact = nodes.threshold.clip(-_LARGEST, _LARGEST)
    rounded = exact.astype(np.float32)
    rounded = np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded)
    reads = np.where(
        nodes.is_leaf, 2 * n_features, nodes.feature + n_features * (nodes.holes_go_left == 0)
    )
    is_labels = nodes.value.ndim == 2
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
        shares = nodes.value[nodes.is_leaf]
        commonest = np.argsort(-shares, axis=1, kind="stable")[:, :_LABELS_IN_A_LEAF]
        weights["labels"] = commonest.astype(np.min_scalar_type(shares.shape[1]))
        weights["shares"] = np.take_along_axis(shares, commonest, axis=1).astype(np.float16)
    return weights


def leaf_values(weights: Weights, features: np.ndarray) -> np.ndarray:
    """(rows, trees) what each tree's leaf holds for each row."""
    roots, reads, thresholds, skips = (
        weights[k] for k in ("roots", "reads", "thresholds", "skips")
    )
    found = []
    for block in np.array_split(features, len(features) * len(roots) // _PATHS_AT_ONCE + 1):
        is_hole = np.isnan(block)
        copies = [np.where(is_hole, end, block) for end in (-np.inf, np.inf)]
        table = np.column_stack([*copies, np.full(len(block), np.inf, np.float32)])
        ends = np.repeat(roots.astype(np.intp), len(block))
        paths, nodes = np.arange(len(ends)), ends.copy()
        starts = np.tile(np.arange(len(block)) * table.shape[1], len(roots))
        while len(paths):
            for _ in range(4):
                goes_left = table.take(starts + reads.take(nodes)) <= thresholds.take(nodes)
                nodes += np.where(goes_left, 1, skips.take(nodes))
            ends[paths] = nodes
            going = np.flatnonzero(skips.take(nodes))
            paths, nodes, starts = paths[going], nodes[going], starts[going]
        found.append(thresholds.take(ends).reshape(len(roots), len(block)).T)
    return np.ascontiguousarray(np.concatenate(found))


def forest_average(weights: Weights, features: np.ndarray, n_labels: int) -> np.ndarray:
    """(rows, 1) numbers, or (rows, n_labels) probabilities."""
    values = leaf_values(weights, features)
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
