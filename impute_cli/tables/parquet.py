"""Read a Parquet file as batches, and write one with the same schema, metadata and codecs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from impute_cli.errors import ImputeError
from impute_cli.options import ReadOptions
from impute_cli.tables.arrow import HEAD_ROWS, ArrowBatch, rows_per_batch
from impute_cli.tables.base import Patch, Table, Writer, check_width, unique_names

_ARROW_SCHEMA = b"ARROW:schema"
_ROW_GROUP_BYTES = 32 << 20
_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4", "LZO": "SNAPPY", "UNKNOWN": "LZ4"}


class ParquetTable(Table):
    has_header = True
    delimiter: str | None = None

    def __init__(
        self, name: str, file: BinaryIO, options: ReadOptions, partition: Mapping[str, str | None]
    ) -> None:
        self.name, self._options, self._n_read = name, options, 0
        with self._reading():
            self.file = _open(file, "ns")
            self.has_int96 = any(column.physical_type == "INT96" for column in self.file.schema)
            if self.has_int96 and _overflows_nanoseconds(file):
                self.file = _open(file, "us")
            self.schema = self.file.schema_arrow
            check_width(name, len(self.schema))
            self._partition = {k: v for k, v in partition.items() if k not in self.schema.names}
            self.partition_keys = list(self._partition)
            self.names = unique_names([*self.schema.names, *self._partition])
            self.head = next(self._batches(HEAD_ROWS))

    def batches(self) -> Iterator[ArrowBatch]:
        with self._reading():
            yield from self._batches(rows_per_batch(len(self.names), self._options))

    def describe(self) -> dict[str, Any]:
        return {"format": "parquet", "row_groups": self.file.num_row_groups}

    def share_read(self) -> float:
        return self._n_read / max(self.file.metadata.num_rows, 1)

    def _batches(self, size: int) -> Iterator[ArrowBatch]:
        first_row = 1
        for group in range(self.file.num_row_groups):
            for part in self.file.iter_batches(size, row_groups=[group]):
                yield self._with_partition(pa.Table.from_batches([part], self.schema), first_row)
                first_row += part.num_rows
                self._n_read = first_row - 1
        if first_row == 1:
            yield self._with_partition(self.schema.empty_table(), 1)

    def _with_partition(self, table: pa.Table, first_row: int) -> ArrowBatch:
        for key, value in self._partition.items():
            table = table.append_column(key, pa.repeat(pa.scalar(value, pa.string()), len(table)))
        return ArrowBatch(table, first_row)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            reason = str(error).partition("\n")[0]
            raise ImputeError(f"{self.name} is cut off or damaged Parquet: {reason}") from None


class ParquetWriter(Writer):
    """Writes Arrow tables as row groups; with `like`, in the manner of that file."""

    def __init__(self, sink: BinaryIO, like: ParquetTable | None = None) -> None:
        self._sink, self._like = sink, like
        self._writer: pq.ParquetWriter | None = None
        self._waiting: list[pa.Table] = []

    def prepare(self, batch: ArrowBatch, patch: Patch) -> pa.Table:
        table = batch.patched(patch)
        if self._like is None:
            return table
        # Partition keys live in the folder names, not in the file.
        keys = range(len(self._like.schema), len(self._like.names))
        return table.select([i for i in range(table.num_columns) if i not in keys])

    def write(self, prepared: pa.Table) -> None:
        if sum(table.nbytes for table in self._waiting) > _ROW_GROUP_BYTES:
            self._write_group()
        self._waiting.append(prepared)

    def finish(self) -> None:
        writer = self._write_group()
        if self._like:
            stored = dict(self._like.file.metadata.metadata or {})
            if len(writer.schema) > len(self._like.schema):  # the writer has stored a new one
                stored.pop(_ARROW_SCHEMA, None)
            if stored:
                writer.add_key_value_metadata(stored)
        writer.close()

    def _write_group(self) -> pq.ParquetWriter:
        table = pa.concat_tables(self._waiting)
        self._waiting = []
        if self._writer is None:
            manner = _manner_of(self._like, table.num_columns) if self._like else {}
            self._writer = pq.ParquetWriter(self._sink, table.schema, **manner)
        try:
            self._writer.write_table(table)
        except pa.ArrowInvalid as error:  # such as a null in a column that allows none
            raise ImputeError(f"Cannot write the table as Parquet: {error}") from None
        return self._writer


def _open(file: BinaryIO, int96_unit: str) -> pq.ParquetFile:
    return pq.ParquetFile(
        file, coerce_int96_timestamp_unit=int96_unit, pre_buffer=False, buffer_size=1 << 16
    )


def _overflows_nanoseconds(file: BinaryIO) -> bool:
    """Spark's timestamps reach the year 9999, which read as nanoseconds would wrap around."""
    coarse = _open(file, "ms")
    paths = [column.path for column in coarse.schema if column.physical_type == "INT96"]
    for batch in coarse.iter_batches(columns=paths):
        for column in batch.columns:
            try:
                if pa.types.is_timestamp(column.type):
                    column.cast(pa.timestamp("ns", column.type.tz))
            except pa.ArrowInvalid:
                return True
    return False


def _manner_of(table: ParquetTable, n_columns: int) -> dict[str, Any]:
    metadata, columns = table.file.metadata, list(table.file.schema)
    codec = metadata.row_group(0).column(0).compression if metadata.num_row_groups else "SNAPPY"
    return {
        "compression": _CODECS.get(codec, codec),
        "store_schema": n_columns > len(table.schema)
        and _ARROW_SCHEMA in (metadata.metadata or {}),
        "use_deprecated_int96_timestamps": table.has_int96,
        "use_compliant_nested_type": not any(".list.item" in column.path for column in columns),
        "store_decimal_as_integer": any(
            column.logical_type.type == "DECIMAL" and column.physical_type.startswith("INT")
            for column in columns
        ),
    }
