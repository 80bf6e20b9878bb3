"""Readings to a model's standardized matrix, and a model's numbers back to values."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from impute_cli.columns.column import Column, Numbers, Role
from impute_cli.columns.number_text import round_to
from impute_cli.columns.reading import Reading
from impute_cli.columns.scaling import WILD_RANGES
from impute_cli.tables.hole_words import is_conventional, is_run_of_nines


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


def standardize(values: np.ndarray, numbers: Numbers) -> np.ndarray:
    with np.errstate(over="ignore"):
        return ((values - numbers.center) / numbers.scale).clip(-1e6, 1e6)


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
        values[j] = standardize(reading.values, numbers)
        if (reading.values < numbers.low).any() or (reading.values > numbers.high).any():
            outside = _ranges_outside(reading.values, numbers)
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


def _ranges_outside(values: np.ndarray, numbers: Numbers) -> np.ndarray:
    """How far each value lies beyond the fit's range, in widths of that range; 0 inside it."""
    with np.errstate(over="ignore"):
        beyond = np.fmax(np.fmax(numbers.low - values, values - numbers.high), 0)
        return beyond / ((numbers.high - numbers.low) or np.inf)


def _is_absurd(values: np.ndarray, outside: np.ndarray, wild: Wild) -> np.ndarray:
    """Readings that no drift explains: codes such as 9999, and those too far out to believe."""
    far = set(values[outside > wild.far].tolist())
    codes = [value for value in far if is_run_of_nines(value) or is_conventional(value)]
    return (outside > wild.absurd) | np.isin(values, codes)


def to_values(
    standardized: np.ndarray,
    column: Column,
    has_moved: np.ndarray,
    nearby: np.ndarray | None = None,
) -> np.ndarray:
    """Fills in the column's units, bounded and rounded as its readings are.

    A bound that only the fit's range suggests gives way in rows that show the data to have moved.
    In a series, `nearby` is the standardized level around each cell, and shows that too.
    """
    numbers = column.numbers
    assert numbers
    values = standardized.astype(np.float64) * numbers.scale + numbers.center
    is_signed = has_moved & (not numbers.is_amount)
    if nearby is not None:
        level = nearby.astype(np.float64) * numbers.scale + numbers.center
        slack = 1e-4 * numbers.scale
        has_moved = (level < numbers.low - slack) | (level > numbers.high + slack)
        is_signed = (level < -slack) | (has_moved & (not numbers.is_amount))
    if numbers.is_binary:
        values = np.where(has_moved & (nearby is not None), values.clip(0), values.clip(0, 1))
    elif numbers.low >= 0:
        values = np.where(is_signed, values, values.clip(0))
        if numbers.high in (1, 100):  # a share or a percentage
            values = np.where(has_moved, values, values.clip(None, numbers.high))
    values = round_to(values, numbers.precision)
    for marker in column.holes.markers:  # a fill must not read as a hole
        step = 10.0 ** -min(numbers.precision.decimals, 9) * (1 if numbers.center >= marker else -1)
        values[values == marker] = round_to(np.array(marker + step), numbers.precision)
    return values
