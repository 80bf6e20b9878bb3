"""Typed tables. A fill is put into Arrow's own array, so types and metadata stay as they are."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from impute_cli.errors import ImputeError
from impute_cli.options import ReadOptions
from impute_cli.tables.arrow_types import take, to_series
from impute_cli.tables.base import Batch, Fill, Patch, Table, check_width, unique_names

HEAD_ROWS = 1_000
_MOST_BATCH_BYTES = 12 << 20


def rows_per_batch(n_columns: int, options: ReadOptions, row_bytes: float = 1) -> int:
    n_rows = min(max(600_000 // max(n_columns, 1), 500), 100_000)
    if options.batch_bytes:
        n_rows = options.batch_bytes // (8 * n_columns)
    return max(min(n_rows, int(_MOST_BATCH_BYTES / max(row_bytes, 1))), 1)


@dataclass
class ArrowBatch(Batch):
    table: pa.Table
    first_row: int = 1
    _cells: dict[int, pl.Series] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return int(self.table.num_rows)

    def cells(self, column: int) -> pl.Series:
        if column not in self._cells:
            self._cells[column] = to_series(self.table.column(column))
        return self._cells[column]

    def quoted(self, column: int) -> np.ndarray:
        return np.full(self.n_rows, self.cells(column).dtype == pl.String)

    def places(self) -> np.ndarray:
        return self.first_row + np.arange(self.n_rows)

    def take(self, rows: np.ndarray) -> ArrowBatch:
        cells = {
            column: self.cells(column).gather(rows) for column in range(self.table.num_columns)
        }
        return ArrowBatch(self.table.slice(0, len(rows)), self.first_row, cells)

    def split(self, n_rows: int) -> tuple[ArrowBatch, ArrowBatch]:
        rest = ArrowBatch(self.table.slice(n_rows), self.first_row + n_rows)
        return ArrowBatch(self.table.slice(0, n_rows), self.first_row), rest

    def with_rows(self, before: np.ndarray, cells: Mapping[int, pl.Series]) -> ArrowBatch:
        is_new = np.insert(np.zeros(self.n_rows, bool), before, True)
        sources = pa.array(np.insert(np.arange(self.n_rows), before, 0), mask=is_new)
        fills = {column: Fill(np.flatnonzero(is_new), values) for column, values in cells.items()}
        columns = [take(column, sources) for column in self.table.columns]
        spread = ArrowBatch(pa.Table.from_arrays(columns, schema=self.table.schema))
        return ArrowBatch(spread.patched(Patch(fills)), self.first_row)

    def emptied(self, rows: Mapping[int, np.ndarray]) -> ArrowBatch:
        fills = {
            column: Fill(own, self.cells(column).clear(len(own))) for column, own in rows.items()
        }
        return ArrowBatch(self.patched(Patch(fills)), self.first_row)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling a slice would take the whole table's buffers along."""
        with pa.ipc.new_stream(packed := pa.BufferOutputStream(), self.table.schema) as writer:
            writer.write_table(self.table)
        return _unpacked, (packed.getvalue(), self.first_row)

    def patched(self, patch: Patch) -> pa.Table:
        columns, schema = self.table.columns, self.table.schema
        for column, fill in patch.fills.items():
            if pa.types.is_null(schema.field(column).type):
                raise ImputeError(
                    f"Column {schema.names[column]!r} is of the type null, which can hold no fill."
                    " Give it a type, or leave it out with --exclude."
                )
            columns[column] = _replace(columns[column].combine_chunks(), fill)
        for added in patch.added:
            columns.append(added.to_arrow(compat_level=pl.CompatLevel.oldest()))
            schema = schema.append(pa.field(added.name, columns[-1].type))
        return pa.Table.from_arrays(columns, schema=schema)


class ArrowTable(Table):
    """A table that is already in memory. It is its own source."""

    has_header = True
    is_replayable = True

    def __init__(self, table: pa.Table, name: str = "the table") -> None:
        check_width(name, table.num_columns)
        self.name, self.schema, self.table = name, table.schema, table
        self.names = unique_names(table.column_names)
        self.head = ArrowBatch(table.slice(0, HEAD_ROWS))
        self._options = ReadOptions()

    @contextmanager
    def open(
        self, options: ReadOptions, expected_names: Sequence[str] = ()
    ) -> Generator[ArrowTable]:
        self._options = options
        yield self

    @contextmanager
    def replayable(self) -> Generator[ArrowTable]:
        yield self

    def batches(self) -> Iterator[ArrowBatch]:
        size = rows_per_batch(len(self.names), self._options)
        for start in range(0, max(self.table.num_rows, 1), size):
            yield ArrowBatch(self.table.slice(start, size), start + 1)


def _unpacked(packed: pa.Buffer, first_row: int) -> ArrowBatch:
    return ArrowBatch(pa.ipc.open_stream(packed).read_all(), first_row)


def _replace(array: pa.Array, fill: Fill) -> pa.Array:
    kind = array.type
    if pa.types.is_dictionary(kind):
        values = _as_type(fill.values, kind.value_type)
        unseen = values.filter(pc.invert(pc.is_in(values, array.dictionary))).drop_null().unique()
        labels = pa.concat_arrays([array.dictionary, unseen])
        if len(labels) - 1 > np.iinfo(str(kind.index_type)).max:
            raise ImputeError(f"A column of {kind} has no room for the labels of its fills.")
        codes = Fill(fill.rows, pl.Series(pc.index_in(values, labels)))
        return pa.DictionaryArray.from_arrays(
            _replace(array.indices, codes), labels, ordered=kind.ordered
        )
    sources = np.arange(len(array))
    sources[fill.rows] = len(array) + np.arange(len(fill.rows))
    return take(pa.concat_arrays([array, _as_type(fill.values, kind)]), pa.array(sources))


def _as_type(values: pl.Series, kind: pa.DataType) -> pa.Array:
    """Fills in the column's own type, held inside what that type can store."""
    if values.has_nulls():
        places = pa.array(
            values.is_not_null().cum_sum().to_numpy() - 1, mask=values.is_null().to_numpy()
        )
        known = values.drop_nulls()
        return take(_as_type(known, kind), places) if len(known) else pa.nulls(len(values), kind)
    if values.dtype == pl.Float64 and pa.types.is_integer(kind):
        bounds = np.iinfo(str(kind))
        highest = np.nextafter(bounds.max + 1.0, 0)
        return pa.array(values.to_numpy().round().clip(bounds.min, highest).astype(str(kind)))
    if values.dtype == pl.Float64 and pa.types.is_decimal(kind):
        highest = Decimal(10**kind.precision - 1).scaleb(-kind.scale)
        exact = (Decimal(f"{value:.{max(kind.scale, 0)}f}") for value in values)
        return pa.array([min(max(value, -highest), highest) for value in exact], kind)
    return values.to_arrow(compat_level=pl.CompatLevel.oldest()).cast(kind)
