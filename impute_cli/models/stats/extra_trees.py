"""Extremely randomized trees (Geurts, Ernst and Wehenkel), all grown at once, a level at a time.

On most tables scikit-learn takes longer to load than these take to grow.
"""

from typing import NamedTuple

import numpy as np

from impute_cli.models.stats.trees import Nodes

_MOST_FAILURES = 3  # levels at which a node finds no split, before it becomes a leaf


class _Level(NamedTuple):
    """Nodes. Each holds a run of the samples, and its children share that run."""

    first: np.ndarray
    size: np.ndarray
    feature: np.ndarray  # -1 in a leaf
    threshold: np.ndarray


def grow_extra_trees(
    features: np.ndarray,
    inputs: np.ndarray,
    target: np.ndarray,
    n_labels: int,
    drawn: np.ndarray,
    leaf: int,
    n_tries: int,
    rng: np.random.Generator,
) -> list[Nodes]:
    """`features` has no NaN. A split tries some of the columns in `inputs`, and `drawn` (trees, rows) holds the rows of each tree."""
    n_trees, n_drawn = drawn.shape
    rows, cells = drawn.ravel(), features.ravel(order="F")
    firsts, sizes = np.arange(n_trees) * n_drawn, np.full(n_trees, n_drawn)
    failures, levels, ordered = np.zeros(n_trees, int), [], rows.copy()
    while len(sizes):
        starts = sizes.cumsum() - sizes
        # The variance of random scores for the labels is, on average, their Gini impurity.
        y = (rng.standard_normal(n_labels, np.float32)[target.astype(int)] if n_labels else target)[
            rows
        ]
        y -= y[starts].repeat(sizes)
        tried = inputs[rng.integers(len(inputs), size=(n_tries, len(sizes)))]
        offsets = tried * len(features)
        members = rows[starts + (rng.random((2, *tried.shape)) * sizes).astype(int)]
        ends = cells[offsets + members]
        thresholds = ends[0] + rng.random(tried.shape, np.float32) * (ends[1] - ends[0])
        n_left, left_sums = np.zeros((2, *tried.shape), np.float32)
        for i in range(n_tries):
            goes_left = cells.take(offsets[i].repeat(sizes) + rows) <= thresholds[i].repeat(sizes)
            goes_left = goes_left.astype(np.float32)
            n_left[i], left_sums[i] = (
                np.add.reduceat(own, starts) for own in (goes_left, goes_left * y)
            )
        n_right, total = sizes - n_left, np.add.reduceat(y, starts)
        gains = (left_sums * sizes - total * n_left) ** 2 / (n_left * n_right + 1e-9)
        gains[np.minimum(n_left, n_right) < leaf] = -1
        best = gains.argmax(axis=0), np.arange(len(sizes))
        is_pure = np.add.reduceat(np.abs(y), starts) == 0
        splits = (gains[best] >= 0) & ~is_pure
        levels.append(
            _Level(*(own[splits] for own in (firsts, sizes, tried[best], thresholds[best])))
        )

        goes_right = cells.take(offsets[best].repeat(sizes) + rows) > thresholds[best].repeat(sizes)
        goes_right &= splits.repeat(sizes)
        # All left children come first, and then all right ones.
        rows = np.concatenate([rows[~goes_right], rows[goes_right]])
        kept = np.where(splits, n_left[best].astype(int), sizes)
        failures = np.where(splits, 0, failures + np.where(is_pure, _MOST_FAILURES, 1))
        firsts, sizes, failures = (
            np.concatenate([left, right[splits]])
            for left, right in ((firsts, firsts + kept), (kept, sizes - kept), (failures, failures))
        )
        is_leaf = (sizes < 2 * leaf) | (failures >= _MOST_FAILURES)
        ended, is_ended = sizes[is_leaf], is_leaf.repeat(sizes)
        places = (firsts[is_leaf] - ended.cumsum() + ended).repeat(ended) + np.arange(ended.sum())
        ordered[places] = rows[is_ended]
        levels.append(_Level(firsts[is_leaf], ended, ended * 0 - 1, ended * np.float32(0)))
        rows, firsts, sizes, failures = (
            rows[~is_ended],
            *(own[~is_leaf] for own in (firsts, sizes, failures)),
        )
    nodes = _Level(*(np.concatenate(same) for same in zip(*levels, strict=True)))
    return _depth_first(nodes, target[ordered], n_labels, n_drawn)


def _depth_first(nodes: _Level, target: np.ndarray, n_labels: int, n_drawn: int) -> list[Nodes]:
    """`target` is in the order of the leaves."""
    order = np.argsort(nodes.first, kind="stable")  # parents were made before their children
    first, size, feature, threshold = (own[order] for own in nodes)
    is_leaf = feature < 0
    node_at = np.append(np.flatnonzero(np.diff(first, prepend=-1)), [len(first)])
    past = node_at[np.searchsorted(first[is_leaf], first + size)]
    owners = np.flatnonzero(is_leaf).repeat(size[is_leaf])
    if n_labels:
        counts = np.bincount(
            owners * n_labels + target.astype(int), minlength=len(first) * n_labels
        )
        value = np.divide(counts.reshape(-1, n_labels), size[:, None], dtype=np.float32)
    else:
        value = np.bincount(owners, target, len(first)) / size
    roots = np.searchsorted(first, np.arange(0, len(target), n_drawn))
    right = np.roll(past, -1) - roots[first // n_drawn]
    whole = Nodes(feature, threshold, np.ones(len(first), bool), right, is_leaf, value)
    return [Nodes(*own) for own in zip(*(np.split(part, roots[1:]) for part in whole), strict=True)]
