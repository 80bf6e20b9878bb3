"""A second opinion on the network's fills, from rows that are much alike.

A network smooths over what a handful of rows share. Extra trees for each column, grown on the rows
as the network completed them, keep the mean of such rows in a leaf, and so need no row itself.
"""

from collections.abc import Callable, Iterator

import numpy as np

from impute_cli.models.contract import Shape, Task, Weights, under_prefix, with_prefix
from impute_cli.models.stats.extra_trees import grow_extra_trees
from impute_cli.models.stats.trees import Nodes, average_of_leaves, descend, flatten, most_related
from impute_cli.threads import ordered_map

Network = Callable[[np.ndarray], Iterator[np.ndarray]]  # Z of some rows, in blocks
_MOST_COLUMNS, _MOST_LABELS = 100, 48
_MOST_SAMPLES = 2_000_000  # rows times trees times columns: some two seconds, and 10 MB
_FEWEST_TREES, _ENOUGH_TREES = 4, 8  # more than enough gain ever less
_N_TRIES = 6
_LEAF = 2
_LEAST_ACCORD = (
    0.07  # of the first quarter of the trees with the network's errors: 0.5% of the squares
)


def with_leaves(weights: Weights, shape: Shape, values: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The network's Z, with the trees' own at the holes of each column that has them."""
    completed, z, n = (
        np.where(np.isnan(values), shape.likeliest(z), values),
        z.copy(),
        shape.n_numbers,
    )
    if forest := under_prefix("numbers", weights):
        rows, columns, found = _at_the_holes(forest, values, completed)
        z[rows, columns] = average_of_leaves(forest, found, 0)[:, 0]
    if forest := under_prefix("labels", weights):
        rows, columns, found = _at_the_holes(forest, values, completed)
        for column in forest["columns"]:
            own = columns == column
            z[rows[own], shape.label_spans[column - n]] = average_of_leaves(
                forest, found[own], shape.n_labels[column - n]
            )
    return z


def _at_the_holes(
    forest: Weights, values: np.ndarray, completed: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, own = np.nonzero(np.isnan(values[:, forest["columns"]]))
    roots = forest["roots"].reshape(len(forest["columns"]), -1)[own].T
    return rows, forest["columns"][own], descend(forest, completed, rows, roots)


def grow_leaves(
    task: Task, shape: Shape, network: Network, most_trees: int, earlier: Weights | None = None
) -> Weights:
    """Numbers and labels each get trees if held-out cells gain by them, or if they had them `earlier`."""
    if not most_trees or not 1 < shape.n_columns <= _MOST_COLUMNS:
        return {}
    most_trees = int(most_trees * task.run.budget**0.5) or 1
    garden, n, weights = _Garden(task, shape, network), shape.n_numbers, Weights()
    affordable = garden.room / len(task.values)
    n_trees = min(affordable, (_ENOUGH_TREES * affordable) ** 0.5)
    n_trees = int(np.clip(n_trees, min(_FEWEST_TREES, most_trees), most_trees))
    is_usable = (garden.n_known >= 4 * _LEAF) & (np.array(garden.n_labels) <= _MOST_LABELS)
    for kind, columns in (("numbers", np.arange(n)), ("labels", np.arange(n, shape.n_columns))):
        columns = columns[is_usable[columns]].tolist()
        if not columns or (earlier is not None and not under_prefix(kind, earlier)):
            continue
        n_first = n_trees if earlier else -(-n_trees // 4)
        trees = garden.grow(columns, range(n_first))
        if not earlier and not _gains(
            task, shape, network, with_prefix(kind, garden.flat(columns, trees))
        ):
            continue
        if n_first < n_trees:
            more = garden.grow(columns, range(n_first, n_trees))
            trees = [a + b for a, b in zip(trees, more, strict=True)]
        weights |= with_prefix(kind, garden.flat(columns, trees))
    return weights


def _gains(task: Task, shape: Shape, network: Network, weights: Weights) -> bool:
    """Unless the held-out cells show that a blend with the trees would not. No one cell decides."""
    rows = task.held_out_rows
    z = np.concatenate(list(network(task.values[rows])))
    errors = shape.spread_out(task.held_out[rows]) - z
    changes = with_leaves(weights, shape, task.values[rows], z) - z
    is_scored = ~np.isnan(errors) & (changes != 0)
    errors, changes = errors[is_scored].astype(float), changes[is_scored].astype(float)
    sizes = np.sqrt(errors**2 + changes**2 + errors @ errors / (len(errors) + 1))
    errors, changes = errors / sizes, changes / sizes
    least = _LEAST_ACCORD - 1.5 / (len(errors) + 1) ** 0.5
    return errors @ changes > least * np.sqrt((errors @ errors) * (changes @ changes))


class _Garden:
    def __init__(self, task: Task, shape: Shape, network: Network) -> None:
        self._task, self._related = task, most_related(task.values)
        self._completed, rows = np.array(task.values, order="F"), np.isnan(task.values).any(axis=1)
        fills = np.concatenate([shape.likeliest(z) for z in network(task.values[rows])])
        self._completed[rows] = np.where(np.isnan(task.values[rows]), fills, task.values[rows])
        self.n_labels = [0] * shape.n_numbers + list(shape.n_labels)
        self.n_known = (~np.isnan(task.values)).sum(axis=0)
        self.room = (
            _MOST_SAMPLES * task.run.budget / self.n_known.sum() * len(task.values)
        )  # of a column

    def grow(self, columns: list[int], numbers: range) -> list[list[Nodes]]:
        def of_column(column: int) -> list[Nodes]:
            rng, target = (
                self._task.run.rng(f"leaves {column} {numbers}"),
                self._completed[:, column],
            )
            rows = np.flatnonzero(~np.isnan(self._task.values[:, column]))
            n_drawn = int(len(rows) * min(1, self.room / len(target) / _FEWEST_TREES)) or 1
            drawn = np.sort([rng.choice(rows, n_drawn, replace=False) for _ in numbers])
            n_labels = self.n_labels[column]
            return grow_extra_trees(
                self._completed,
                self._related[column],
                target,
                n_labels,
                drawn,
                _LEAF,
                _N_TRIES,
                rng,
            )

        return list(ordered_map(of_column, columns, self._task.run.threads))

    def flat(self, columns: list[int], trees: list[list[Nodes]]) -> Weights:
        every = [tree for own in trees for tree in own]
        return flatten(every, len(self.n_labels)) | {"columns": np.array(columns)}
