"""Readings to a model's standardized matrix, and a model's numbers back to values."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from impute_cli.columns.column import Column, Numbers, Role
from impute_cli.columns.kinds.skewed import Skewed
from impute_cli.columns.reading import Reading
from impute_cli.columns.scaling import WILD_RANGES
from impute_cli.tables.hole_words import is_code


class Wild(Struct, frozen=True, forbid_unknown_fields=True):
    """Which readings outside the fit's range count as unknown. Distances are in widths of that range."""

    which: Literal["all", "lone", "absurd"]
    far: float = WILD_RANGES
    absurd: float = 1_000


class Matrix(NamedTuple):
    values: np.ndarray  # (rows, inputs) float32: standardized numbers, then codes; NaN if unknown
    is_hole: np.ndarray  # (rows, inputs)
    is_wild: np.ndarray  # (rows, inputs) readings that count as unknown
    has_moved: np.ndarray  # (rows,) whether a reading lies outside the fit's range


def n_codes(column: Column) -> int:
    """A flag has two: set, and not set."""
    assert column.labels
    return 2 if column.role == Role.FLAG else len(column.labels.names)


def standardize(values: np.ndarray, column: Column) -> np.ndarray:
    assert column.numbers
    with np.errstate(over="ignore"):
        if skewed := column.kind_of(Skewed):
            return skewed.standardize(values).clip(-1e6, 1e6)
        return ((values - column.numbers.center) / column.numbers.scale).clip(-1e6, 1e6)


def unstandardize(z: np.ndarray, column: Column) -> np.ndarray:
    assert column.numbers
    if skewed := column.kind_of(Skewed):
        return skewed.unstandardize(z.astype(np.float64))
    return z.astype(np.float64) * column.numbers.scale + column.numbers.center


def to_matrix(
    columns: Sequence[Column], readings: Sequence[Reading], n_rows: int, wild: Wild
) -> Matrix:
    values = np.empty((len(columns), n_rows), np.float32)
    is_hole, is_wild = np.zeros((2, *values.shape), bool)
    n_outside, n_far = np.zeros((2, n_rows), np.int32)
    far: dict[int, np.ndarray] = {}
    for j, (column, reading) in enumerate(zip(columns, readings, strict=True)):
        if column.role == Role.FLAG:
            values[j] = np.where(reading.is_hole, 1, reading.values)
            continue
        is_hole[j] = reading.is_hole
        if not (numbers := column.numbers):
            values[j] = reading.values
            continue
        values[j] = standardize(_with_hints(reading, numbers), column)
        if (reading.values < numbers.low).any() or (reading.values > numbers.high).any():
            outside = _ranges_outside(reading.values, column)
            is_wild[j] = (
                outside > 0 if wild.which == "all" else _is_absurd(reading.values, outside, wild)
            )
            far[j] = outside > wild.far
            n_outside += (outside > 0) & ~is_wild[j]
            n_far += (outside > 1) & ~is_wild[j]
    if (
        wild.which == "lone"
    ):  # one far reading is a glitch; several in a row are data that has moved
        for j, is_far in far.items():
            is_lone = is_far & ~is_wild[j] & (n_far == 1)
            is_wild[j] |= is_lone
            n_outside -= is_lone
    values[is_wild] = np.nan
    return Matrix(np.ascontiguousarray(values.T), is_hole.T, is_wild.T, n_outside > 0)


def _with_hints(reading: Reading, numbers: Numbers) -> np.ndarray:
    """To the model, <0.5 is half of that where nothing is negative, and >100 is 100."""
    if reading.limits is None:
        return reading.values
    low, high = reading.limits.T
    hints = np.fmax(low, np.where((high > 0) & (numbers.low >= 0), high / 2, high))
    hints = hints.clip(2 * numbers.low - numbers.high, 2 * numbers.high - numbers.low)
    return np.where(np.isnan(reading.values) & ~reading.is_hole, hints, reading.values)


def _ranges_outside(values: np.ndarray, column: Column) -> np.ndarray:
    """How far each value lies beyond the fit's range, in widths of that range; 0 inside it."""
    assert column.numbers
    low, high = column.numbers.low, column.numbers.high
    if skewed := column.kind_of(Skewed):
        values, (low, high) = skewed.standardize(values), skewed.standardize(np.array([low, high]))
    with np.errstate(over="ignore"):
        return np.fmax(np.fmax(low - values, values - high), 0) / ((high - low) or np.inf)


def _is_absurd(values: np.ndarray, outside: np.ndarray, wild: Wild) -> np.ndarray:
    """Readings that no drift explains: codes such as 9999, and those too far out to believe."""
    far = set(values[outside > wild.far].tolist())
    codes = [value for value in far if is_code(value)]
    return (outside > wild.absurd) | np.isin(values, codes)
