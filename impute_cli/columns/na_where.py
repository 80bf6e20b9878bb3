"""`--na-where`: readings that a condition on their row turns into holes."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl

from impute_cli.columns.cells import as_numbers, as_text
from impute_cli.columns.names import statements
from impute_cli.columns.number_style import find_styles
from impute_cli.columns.sql import blaming, check_is_of_one_row, check_names, inputs_of
from impute_cli.errors import UsageError
from impute_cli.options import Options
from impute_cli.tables.base import Batch, Table
from impute_cli.tables.hole_words import USUAL_HOLES
from impute_cli.tables.screened import Screen, ScreenedSource
from impute_cli.tables.source import Source


def with_na_where(source: Source, options: Options) -> Source:
    return ScreenedSource(source, partial(_screen, options)) if options.na_where else source


def _screen(options: Options, table: Table) -> Screen:
    conditions = []
    for name, sql in statements("--na-where", options.na_where, ":", table.names):
        with blaming(f"--na-where {name}: {sql}"):
            conditions.append((table.names.index(name), _Condition(sql, table, options)))

    def screen(batch: Batch, _: int) -> dict[int, np.ndarray]:
        is_bad: dict[int, np.ndarray] = {}
        for position, condition in conditions:
            is_bad[position] = condition.holds(batch) | is_bad.get(position, False)
        return {p: np.flatnonzero(own & _is_given(batch.cells(p))) for p, own in is_bad.items()}

    return screen


class _Condition:
    """No role has been found yet, so a column is a number or text as the condition uses it."""

    def __init__(self, sql: str, table: Table, options: Options) -> None:
        check_names(sql, table.names)
        self._expression, self._table = pl.sql_expr(sql), table
        self._positions = {name: table.names.index(name) for name in inputs_of(self._expression)}
        self._styles = find_styles(table, options.decimal)
        choices = list(self._readings())
        for self._numbers in [*choices, choices[0]]:
            with suppress(pl.exceptions.PolarsError):
                self._evaluate(table.head, 0)
                break
        check_is_of_one_row(self._expression, self._frame(table.head, 0).head(1))
        if self._evaluate(table.head, 0).dtype != pl.Boolean:
            raise UsageError("the condition must be true or false")

    def holds(self, batch: Batch) -> np.ndarray:
        """A word among numbers, such as a flag of E, differs from each and is neither above nor below."""
        low, high = (self._evaluate(batch, word).fill_null(False) for word in (-np.inf, np.inf))
        return np.broadcast_to((low & high).to_numpy(), batch.n_rows)

    def _readings(self) -> Iterator[set[str]]:
        """Which columns to take for numbers, the likeliest choice first."""
        head, names = self._table.head, list(self._positions)
        likely = {
            name
            for name, position in self._positions.items()
            if 2 * np.isfinite(self._as_numbers(head, position)).sum()
            >= _is_given(head.cells(position)).sum()
        }
        for n_others in range(min(len(names), 3) + 1):
            yield from (likely ^ set(others) for others in combinations(names, n_others))

    def _as_numbers(self, batch: Batch, position: int) -> np.ndarray:
        return as_numbers(batch.cells(position), self._styles[position], self._table.delimiter)

    def _frame(self, batch: Batch, word: float) -> pl.DataFrame:
        columns = {}
        for name, position in self._positions.items():
            cells = columns[name] = batch.cells(position)
            if name in self._numbers and (cells.dtype == pl.String or cells.dtype.is_numeric()):
                numbers = self._as_numbers(batch, position)
                numbers[np.isnan(numbers) & _is_given(cells)] = word
                columns[name] = pl.Series(numbers).fill_nan(None)
            elif cells.dtype == pl.String or cells.dtype.is_numeric():
                columns[name] = as_text(cells)
        return pl.DataFrame(columns)

    def _evaluate(self, batch: Batch, word: float) -> pl.Series:
        return self._frame(batch, word).select(self._expression).to_series()


def _is_given(cells: pl.Series) -> np.ndarray:
    text = as_text(cells)
    is_hole = text.str.contains(f"(?i)^(?:{USUAL_HOLES.pattern})$")
    return (~is_hole).fill_null(False).to_numpy()
