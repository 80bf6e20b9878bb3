"""A model's numbers back to values that their column can hold."""

from typing import NamedTuple

import numpy as np

from impute_cli.columns.column import Column
from impute_cli.columns.kinds.angle import Angle
from impute_cli.columns.kinds.contract import Use
from impute_cli.columns.kinds.skewed import Skewed
from impute_cli.columns.matrix import unstandardize
from impute_cli.columns.number_text import round_to
from impute_cli.columns.stated import numbers_among

_FAR_BEYOND = 0.25  # of the range


class Moved(NamedTuple):
    """For some cells, whether the data around them has left the fit's range, and has gone below zero."""

    at_all: np.ndarray
    below_zero: np.ndarray
    by_neighbours: bool = False

    @classmethod
    def of(cls, column: Column, in_the_row: np.ndarray, nearby: np.ndarray | None = None) -> Moved:
        """In a series, `nearby` is the standardized level around each cell."""
        numbers = column.numbers
        assert numbers
        if nearby is None or column.kind_of(Angle):
            return cls(in_the_row, in_the_row & (not numbers.is_amount))
        level, slack = unstandardize(nearby[:, 0], column), 1e-4 * numbers.scale
        has_moved = (level < numbers.low - slack) | (level > numbers.high + slack)
        return cls(has_moved, (level < -slack) | (has_moved & (not numbers.is_amount)), True)

    def take(self, cells: np.ndarray | slice) -> Moved:
        return Moved(self.at_all[cells], self.below_zero[cells], self.by_neighbours)


def in_own_units(z: np.ndarray, column: Column) -> np.ndarray:
    """`z` is (cells, the column's inputs)."""
    angle = column.kind_of(Angle)
    return angle.decode(z) if angle else unstandardize(z[:, 0], column)


def settle(values: np.ndarray, column: Column, moved: Moved, use: Use = "fill") -> np.ndarray:
    """Bounded and rounded as the column's readings are. A bound gives way where the data has moved."""
    numbers = column.numbers
    assert numbers
    if numbers.is_binary:
        values = np.where(moved.at_all & moved.by_neighbours, values.clip(0), values.clip(0, 1))
    elif numbers.low >= 0 and not column.kind_of(Angle):
        values = np.where(moved.below_zero, values, values.clip(0))
        if numbers.high in (1, 100):  # a share or a percentage
            values = np.where(moved.at_all, values, values.clip(None, numbers.high))
    # Neighbours show a cell's own level. The rest of a row has to take its fill well past the limit.
    margin = _FAR_BEYOND * (numbers.high - numbers.low)
    gives_way = moved.at_all & (
        moved.by_neighbours | (values < numbers.low - margin) | (values > numbers.high + margin)
    )
    for kind in column.kinds:
        # Beside its own neighbours a growing amount may pass the largest so far.
        values = kind.settle(
            values, gives_way | (moved.by_neighbours and isinstance(kind, Skewed)), use
        )
    return rounded(values, column)


def rounded(values: np.ndarray, column: Column) -> np.ndarray:
    numbers = column.numbers
    assert numbers
    values = round_to(values, numbers.precision)
    for marker in (
        *column.holes.markers,
        *numbers_among(column.holes.kept),
    ):  # a fill must not read as one
        step = 10.0 ** -min(numbers.precision.decimals, 9) * (1 if numbers.center >= marker else -1)
        values[values == marker] = round_to(np.array(marker + step), numbers.precision)
    return values


def within_limits(values: np.ndarray, limits: np.ndarray, column: Column) -> np.ndarray:
    """A hole that was written <0.5 gets less than that. `limits` is (cells, 2), with NaN for none."""
    assert column.numbers
    (low, high), unit = limits.T, max(column.numbers.precision.unit, 1e-9)
    inside = np.where((high > 0) & (column.numbers.low >= 0), high / 2, high - unit)
    below = np.minimum(
        round_to(inside, column.numbers.precision), (np.ceil(high / unit - 1e-6) - 1) * unit
    )
    values = np.where(values >= high, below, values)
    return round_to(
        np.where(values <= low, (np.floor(low / unit + 1e-6) + 1) * unit, values),
        column.numbers.precision,
    )


def difference(fills: np.ndarray, truth: np.ndarray, column: Column) -> np.ndarray:
    angle = column.kind_of(Angle)
    return angle.difference(fills, truth) if angle else fills - truth
