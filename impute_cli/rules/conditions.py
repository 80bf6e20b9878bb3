"""Propose the sorts of row in which a column has hardly a reading."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from impute_cli.columns.column import Role
from impute_cli.columns.kinds.levels import Levels
from impute_cli.rules.contract import Known

STRAYS = 0.01
FEWEST_ROWS = 3
_MOST_SORTS = 20  # a column with more labels names subjects
Test = Literal["among", "below", "above", "given", "hours"]


def conditions_on(
    known: Known, name: str, targets: list[str], is_hole: np.ndarray, rows: np.ndarray
) -> Iterator[tuple[int, Test, tuple[float, ...]]]:
    """For each target, the conditions on one column under which it has hardly a reading."""
    column, values = known.columns[name], known.values[name][rows]
    levels = column.kind_of(Levels)
    n_sorts = (
        len(column.labels.names) if column.labels else len(levels.values) if levels else math.inf
    )
    if n_sorts <= _MOST_SORTS and column.role != Role.FLAG:
        yield from ((j, "among", sorts) for j, sorts in pure_sorts(values, is_hole))
    if column.numbers:
        order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
        yield from ((j, "below", (end,)) for j, end in _pure_ends(values[order], is_hole[order]))
        yield from (
            (j, "above", (end,)) for j, end in _pure_ends(values[order[::-1]], is_hole[order[::-1]])
        )
    # A result and the remark that there is none rule each other out. Two numbers may be a design.
    is_given = ~known.is_hole[name][rows]
    for j in np.flatnonzero((~is_hole[is_given]).sum(axis=0) <= STRAYS * is_given.sum()).tolist():
        if not (column.numbers and known.columns[targets[j]].numbers):
            yield j, "given", ()


def sizes_of_sorts(known: Known, name: str) -> list[int]:
    values = known.values[name]
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1].tolist()
    return [*counts * (1 < len(counts) <= _MOST_SORTS), int((~known.is_hole[name]).sum())]


def pure_sorts(values: np.ndarray, is_hole: np.ndarray) -> Iterator[tuple[int, tuple[float, ...]]]:
    sorts = np.unique(values[~np.isnan(values)])
    members = (values == sorts[:, None]).astype(np.float32)
    n_rows, n_read = members.sum(axis=1, keepdims=True), members @ (~is_hole).astype(np.float32)
    # A rare sort joins in only if chance would seldom have left it without a reading.
    is_pure = (n_read <= STRAYS * n_rows) & (
        is_hole.mean(axis=0) ** n_rows < 0.1 / max(len(sorts), 1)
    )
    for j in np.flatnonzero(is_pure.any(axis=0)).tolist():
        yield j, tuple(sorts[is_pure[:, j]].tolist())


def _pure_ends(values: np.ndarray, is_hole: np.ndarray) -> Iterator[tuple[int, float]]:
    """`values` are sorted. The end is where the holes stop, and do so sharply."""
    lasts = np.flatnonzero(np.diff(values))
    if not len(lasts):
        return
    for j in np.flatnonzero(is_hole[:20].mean(axis=0) >= 0.25).tolist():
        own = is_hole[:, j]
        scores = np.where(own, 1, -0.5 / STRAYS).cumsum()[lasts]
        n_rows = lasts[scores.argmax()] + 1
        beside, beyond = own[n_rows : n_rows + max(n_rows // 4, 10)], own[n_rows:]
        if scores.max() >= FEWEST_ROWS and beside.mean() < (1 + beyond.mean()) / 2:
            yield j, float(values[n_rows - 1])
