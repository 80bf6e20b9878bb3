"""Columns of one quantity are learnt on one scale: a station beside the next, a year beside the next."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from impute_cli.columns.column import Column
from impute_cli.columns.kinds.contract import Evidence
from impute_cli.columns.kinds.period import Period, runs_of_periods
from impute_cli.columns.kinds.positive import Positive
from impute_cli.columns.kinds.skewed import Skewed
from impute_cli.columns.matrix import standardize

_MOST_ROWS = 20_000
_CLOSE = 0.7  # a correlation


def on_one_scale(
    columns: Sequence[Column], plain: Sequence[Column], values: Sequence[np.ndarray]
) -> list[Column]:
    """A channel in logarithms is no straight line of those beside it that are not. `plain` has no kinds."""
    is_skewed = np.array([bool(column.kind_of(Skewed)) for column in columns], bool)
    if not len(skewed := np.flatnonzero(is_skewed)):
        return list(columns)
    z = np.nan_to_num(
        [
            standardize(own[:_MOST_ROWS], column).clip(-9, 9)
            for own, column in zip(values, plain, strict=True)
        ]
    )
    z /= np.linalg.norm(z, axis=1, keepdims=True) + 1e-9
    are_close = z[skewed] @ z.T > _CLOSE
    while (is_outvoted := is_skewed[skewed] & (are_close @ (1 - 2 * is_skewed) > 1)).any():
        is_skewed[skewed[is_outvoted]] = False
    return [
        column
        if stays
        else replace(bare, kinds=tuple(k for k in column.kinds if not isinstance(k, Skewed)))
        for column, bare, stays in zip(columns, plain, is_skewed, strict=True)
    ]


def as_periods(columns: Sequence[Column], values: Sequence[np.ndarray]) -> list[Column]:
    columns, values = list(columns), [own[:_MOST_ROWS] for own in values]
    for run in runs_of_periods([column.name for column in columns], values):
        cells = np.column_stack(values[run])
        segments, first = np.arange(cells.size) // cells.shape[1], columns[run.start]
        assert first.numbers
        evidence = Evidence(
            first.name,
            cells.ravel(),
            first.numbers.precision.unit,
            np.zeros((cells.size, 0)),
            segments,
        )
        known, found = evidence.known, (kind.find(evidence, False) for kind in (Skewed, Positive))
        kinds = (*filter(None, found), Period(first.name, cells.shape[1]))
        for j, column in enumerate(columns[run], run.start):
            assert column.numbers
            low, high = (
                min(column.numbers.low, float(known.min())),
                max(column.numbers.high, float(known.max())),
            )
            numbers = replace(
                column.numbers,
                center=float(known.mean()),
                scale=float(known.std()),
                low=low,
                high=high,
            )
            kept = [kind for kind in column.kinds if not isinstance(kind, Skewed | Positive)]
            columns[j] = replace(column, numbers=numbers, kinds=(*kept, *kinds))
    return columns
