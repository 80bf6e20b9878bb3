"""From a model's estimate to the fills that are written: of each column's kinds, and true to the rules."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from impute_cli.columns.codec import Codec
from impute_cli.columns.decoding import Moved, in_own_units, rounded, settle, within_limits
from impute_cli.columns.kinds.angle import Angle
from impute_cli.columns.kinds.contract import Use
from impute_cli.columns.names import statements
from impute_cli.columns.rows import Fate, Rows
from impute_cli.engine.estimate import Estimate
from impute_cli.errors import ImputeError, UsageError
from impute_cli.rules.rulebook import Rulebook, known_of
from impute_cli.tables.base import Batch


class ColumnFills(NamedTuple):
    """Numbers in the column's units, or label codes."""

    rows: np.ndarray
    values: np.ndarray
    bounds: tuple[np.ndarray, np.ndarray] | None = None  # of a number, if they were asked for
    probability: np.ndarray | None = None  # of a label, likewise
    cells: pl.Series | None = None  # where they are not null, these are written instead


@dataclass(frozen=True)
class Filled:
    rows: Rows
    fills: dict[int, ColumnFills]  # by the table's columns
    estimate: Estimate

    @property
    def batch(self) -> Batch:
        assert self.rows.batch
        return self.rows.batch


def stated_shifts(codec: Codec, stated: Sequence[str]) -> dict[int, float]:
    """By the table's columns."""
    shifts = {}
    for name, text in statements("--shift", stated, "=", codec.table.names):
        column = codec.columns[position := codec.table.names.index(name)]
        if not (column.numbers and column.is_filled):
            raise UsageError(
                f"--shift: {name!r} has no numbers to draw; its role is {column.role}."
            )
        if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)", text):
            raise UsageError(
                f"--shift takes an amount in the column's units, such as -2.5, not {text!r}."
            )
        shifts[position] = float(text)
    return shifts


def decode(
    codec: Codec,
    rulebook: Rulebook,
    errors: Mapping[str, float],
    rows: Rows,
    found: Estimate,
    use: Use,
    shifts: Mapping[int, float],
) -> Filled:
    """`errors` are those of each column's fills: the worse a fill, the further a rule moves it."""
    to_fill = rows.to_fill
    columns = {
        position: _Guessed(codec, position, np.flatnonzero(to_fill[:, position]), rows, found)
        for position in np.flatnonzero(to_fill.any(axis=0)).tolist()
    }
    for position in columns.keys() & shifts:
        columns[position].values += shifts[position]
    ruled = {own.column.name: own for own in columns.values() if own.column.name in rulebook.names}
    values = {}
    if ruled:
        known = known_of(codec, rows, with_deduced=True)
        guesses = {name: own.by_row(len(rows)) for name, own in ruled.items()}

        def settled(name: str, holes: np.ndarray, values: np.ndarray) -> np.ndarray:
            return ruled[name].settle(values, use, np.searchsorted(ruled[name].holes, holes))

        values = rulebook.reconcile(known, guesses, errors, settled)
        # A condition may have been filled just now.
        is_open = {name: to_fill[:, codec.positions[name]] for name in rulebook.names}
        rows = rulebook.leaving(
            codec, rows, replace(known, values={**known.values, **values}), is_open
        )
    fills = {}
    for position, own in columns.items():
        name = own.column.name
        made = own.fills(values[name][own.holes] if name in values else own.settle(own.values, use))
        fills[position] = (
            _take(made, rows.fates[own.holes, position] == Fate.FILL.value)
            if name in values
            else made
        )
    for position in rows.ruled:
        if len(deduced := np.flatnonzero(rows.fates[:, position] == Fate.DEDUCED.value)):
            fills[position] = _with_deduced(codec, position, rows, deduced, fills.get(position))
    return Filled(rows, fills, found)


class _Guessed:
    """What the model says of one column's holes."""

    def __init__(
        self, codec: Codec, position: int, holes: np.ndarray, rows: Rows, found: Estimate
    ) -> None:
        self.column, self.holes, self._found = codec.columns[position], holes, found
        self._inputs, self._limits = (
            codec.inputs_of.get(position, []),
            rows.readings[position].limits,
        )
        self._n_inputs = len(codec.inputs)
        z = self._own(found.values)
        self._z = np.zeros((len(holes), 1)) if z is None else z  # a constant has its one value
        if not np.isfinite(self._z).all():
            raise ImputeError(
                f"The model gave no finite fill for {self.column.name!r}. Fit it again."
            )
        self.values = in_own_units(self._z, self.column) if self.column.numbers else self._z[:, 0]
        if self.column.numbers:
            self._moved = Moved.of(
                self.column, rows.matrix.has_moved[holes], self._own(found.nearby)
            )

    def by_row(self, n_rows: int) -> np.ndarray:
        values = np.full(n_rows, np.nan)
        values[self.holes] = self.values
        return values

    def settle(
        self, values: np.ndarray, use: Use, cells: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        if not self.column.numbers:
            return values
        values = settle(values, self.column, self._moved.take(cells), use)
        return (
            values
            if self._limits is None
            else within_limits(values, self._limits[self.holes[cells]], self.column)
        )

    def fills(self, values: np.ndarray) -> ColumnFills:
        if not self.column.numbers:
            confidence = self._own(self._found.confidence, self._n_inputs)
            return ColumnFills(
                self.holes, values, probability=None if confidence is None else confidence[:, 0]
            )
        lower, upper = self._own(self._found.lower), self._own(self._found.upper)
        if lower is None or upper is None:
            return ColumnFills(self.holes, values)
        if angle := self.column.kind_of(Angle):
            reach = angle.half_width(self._z, lower, upper)
            return ColumnFills(
                self.holes,
                values,
                (self.settle(values - reach, "bound"), self.settle(values + reach, "bound")),
            )
        low, high = (self.settle(in_own_units(end, self.column), "bound") for end in (lower, upper))
        return ColumnFills(self.holes, values, (np.minimum(low, values), np.maximum(high, values)))

    def _own(self, part: np.ndarray | None, offset: int = 0) -> np.ndarray | None:
        if part is None or not self._inputs:
            return None
        return part[self.holes[:, None], np.array(self._inputs) - offset]


def _with_deduced(
    codec: Codec, position: int, rows: Rows, deduced: np.ndarray, guessed: ColumnFills | None
) -> ColumnFills:
    """A deduced cell is certain, but for the rounding of the cells that it came from."""
    column, ruled = codec.columns[position], rows.ruled[position]
    holes = np.union1d(deduced, guessed.rows) if guessed else deduced
    values, probability = ruled.values[holes], np.ones(len(holes))
    low, high = (values + sign * ruled.slack[holes] for sign in (-1, 1))
    if column.numbers:
        low, high = (
            np.where(ruled.slack[holes] > 0, rounded(end, column), values) for end in (low, high)
        )
    if guessed:
        own = np.searchsorted(holes, guessed.rows)
        values[own], (low[own], high[own]) = guessed.values, guessed.bounds or (guessed.values,) * 2
        probability[own] = 1 if guessed.probability is None else guessed.probability
    return ColumnFills(
        holes,
        values,
        (low, high),
        probability,
        None if ruled.cells is None else ruled.cells.gather(holes),
    )


def _take(fills: ColumnFills, is_kept: np.ndarray) -> ColumnFills:
    rows, values, bounds, probability, _ = fills
    return ColumnFills(
        rows[is_kept],
        values[is_kept],
        bounds and (bounds[0][is_kept], bounds[1][is_kept]),
        None if probability is None else probability[is_kept],
    )
