"""Typed tables. A fill is put into Arrow's own array, so types and metadata stay as they are."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from impute_cli.options import ReadOptions
from impute_cli.tables.base import Fill, Patch, Table, check_width, unique_names

HEAD_ROWS = 1_000


def rows_per_batch(n_columns: int, options: ReadOptions) -> int:
    if options.batch_bytes:
        return max(1, options.batch_bytes // (8 * n_columns))
    return min(max(600_000 // max(n_columns, 1), 500), 100_000)


@dataclass
class ArrowBatch:
    table: pa.Table
    first_row: int = 1
    _cells: dict[int, pl.Series] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return int(self.table.num_rows)

    def cells(self, column: int) -> pl.Series:
        if column not in self._cells:
            self._cells[column] = _to_series(self.table.column(column))
        return self._cells[column]

    def quoted(self, column: int) -> np.ndarray:
        return np.full(self.n_rows, self.cells(column).dtype == pl.String)

    def places(self) -> np.ndarray:
        return self.first_row + np.arange(self.n_rows)

    def take(self, rows: np.ndarray) -> "ArrowBatch":
        cells = {
            column: self.cells(column).gather(rows) for column in range(self.table.num_columns)
        }
        return ArrowBatch(self.table.slice(0, len(rows)), self.first_row, cells)

    def split(self, n_rows: int) -> "tuple[ArrowBatch, ArrowBatch]":
        rest = ArrowBatch(self.table.slice(n_rows), self.first_row + n_rows)
        return ArrowBatch(self.table.slice(0, n_rows), self.first_row), rest

    def with_rows(self, before: np.ndarray, cells: Mapping[int, pl.Series]) -> "ArrowBatch":
        is_new = np.insert(np.zeros(self.n_rows, bool), before, True)
        sources = pa.array(np.insert(np.arange(self.n_rows), before, 0), mask=is_new)
        fills = {column: Fill(np.flatnonzero(is_new), values) for column, values in cells.items()}
        spread = ArrowBatch(self.table.take(sources))
        return ArrowBatch(spread.patched(Patch(fills)), self.first_row)

    def rows_only(self) -> "ArrowBatch":
        return self

    def patched(self, patch: Patch) -> pa.Table:
        columns, schema = self.table.columns, self.table.schema
        for column, fill in patch.fills.items():
            columns[column] = _replace(columns[column].combine_chunks(), fill)
        for added in patch.added:
            columns.append(added.to_arrow(compat_level=pl.CompatLevel.oldest()))
            schema = schema.append(pa.field(added.name, columns[-1].type))
        return pa.Table.from_arrays(columns, schema=schema)


class ArrowTable(Table):
    """A table that is already in memory. It is its own source."""

    has_header = True
    is_replayable = True
    delimiter: str | None = None

    def __init__(self, table: pa.Table, name: str = "the table") -> None:
        check_width(name, table.num_columns)
        self.name, self.schema, self.table = name, table.schema, table
        self.names = unique_names(table.column_names)
        self.head = ArrowBatch(table.slice(0, HEAD_ROWS))
        self._options = ReadOptions()

    @contextmanager
    def open(self, options: ReadOptions) -> Iterator["ArrowTable"]:
        self._options = options
        yield self

    @contextmanager
    def replayable(self) -> Iterator["ArrowTable"]:
        yield self

    def batches(self) -> Iterator[ArrowBatch]:
        size = rows_per_batch(len(self.names), self._options)
        for start in range(0, max(self.table.num_rows, 1), size):
            yield ArrowBatch(self.table.slice(start, size), start + 1)

    def describe(self) -> dict[str, Any]:
        return {"format": "arrow"}


def _to_series(column: pa.ChunkedArray) -> pl.Series:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _to_series(column.cast(kind.value_type))
    if pa.types.is_float16(kind):
        return _to_series(column.cast(pa.float32()))
    if pa.types.is_decimal(kind) and kind.precision > 38:
        return _to_series(column.cast(pa.float64()))
    if pa.types.is_null(kind):
        return pl.Series([None] * len(column), dtype=pl.String)
    if pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
        return _to_series(
            column.cast(pa.timestamp(kind.unit, "UTC"))
        )  # polars takes only named zones
    simple = (pa.types.is_primitive, pa.types.is_decimal, _is_string)
    if any(is_kind(kind) for is_kind in simple) and not pa.types.is_interval(kind):
        return pl.Series(column)
    # Of nested, binary and extension cells only their presence matters.
    return pl.Series(column.is_valid()).replace_strict({True: b"."}, default=None)


def _is_string(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _replace(array: pa.Array, fill: Fill) -> pa.Array:
    kind = array.type
    if pa.types.is_string_view(kind):  # Arrow cannot take from views
        return _replace(array.cast(pa.large_string()), fill).cast(kind)
    if pa.types.is_dictionary(kind):
        values = _as_type(fill.values, kind.value_type).to_pylist()
        labels = list(dict.fromkeys(array.dictionary.to_pylist() + values))
        code_of = {label: code for code, label in enumerate(labels)}
        codes = Fill(fill.rows, pl.Series([code_of[value] for value in values]))
        return pa.DictionaryArray.from_arrays(
            _replace(array.indices, codes), pa.array(labels, kind.value_type), ordered=kind.ordered
        )
    sources = np.arange(len(array))
    sources[fill.rows] = len(array) + np.arange(len(fill.rows))
    return pa.concat_arrays([array, _as_type(fill.values, kind)]).take(sources)


def _as_type(values: pl.Series, kind: pa.DataType) -> pa.Array:
    """Fills in the column's own type, held inside what that type can store."""
    if values.dtype == pl.Float64 and pa.types.is_integer(kind):
        bounds = np.iinfo(str(kind))
        highest = np.nextafter(bounds.max + 1.0, 0)
        return pa.array(values.to_numpy().round().clip(bounds.min, highest).astype(str(kind)))
    if values.dtype == pl.Float64 and pa.types.is_decimal(kind):
        highest = Decimal(10**kind.precision - 1).scaleb(-kind.scale)
        exact = (Decimal(f"{value:.{max(kind.scale, 0)}f}") for value in values)
        return pa.array([min(max(value, -highest), highest) for value in exact], kind)
    return values.to_arrow(compat_level=pl.CompatLevel.oldest()).cast(kind)
