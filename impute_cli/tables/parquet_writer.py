"""Write Parquet with the types, metadata, codecs and encodings of the file that was read."""

import base64
import io
import json
from contextlib import suppress
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from impute_cli.errors import ImputeError
from impute_cli.tables.arrow import ArrowBatch
from impute_cli.tables.arrow_types import with_leaves
from impute_cli.tables.base import Patch, Writer
from impute_cli.tables.parquet import ParquetTable
from impute_cli.tables.parquet_footer import first_data_page, read_footer, with_logical_types

_ARROW_SCHEMA = b"ARROW:schema"
_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_OTHER_SCHEMAS = (b"parquet.avro.schema", b"avro.schema", b"iceberg.schema")
_SPARK_TYPES = {"bool": "boolean", "int64": "long", "double": "double", "large_string": "string"}
_ROW_GROUP_BYTES, _PAGE_BYTES = 32 << 20, 1 << 20
_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4", "LZO": "SNAPPY", "UNKNOWN": "LZ4"}
_ENCODINGS = (
    "DELTA_BYTE_ARRAY",
    "DELTA_LENGTH_BYTE_ARRAY",
    "DELTA_BINARY_PACKED",
    "BYTE_STREAM_SPLIT",
)


class _Diverted(io.RawIOBase):
    """Lets the end of a file be mended before it goes out."""

    def __init__(self, sink: BinaryIO) -> None:
        self.sink = sink

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        return self.sink.write(data)


class ParquetWriter(Writer):
    """Writes Arrow tables as row groups; with `like`, in the manner of that file."""

    def __init__(
        self, sink: BinaryIO, like: ParquetTable | None = None, adds_nulls: bool = False
    ) -> None:
        self._sink, self._like, self._adds_nulls = sink, like, adds_nulls
        self._diverted = _Diverted(sink)
        self._writer: pq.ParquetWriter | None = None
        self._waiting: list[pa.Table] = []
        if like:  # now, before other threads are reading the file
            self._footer, self._pages = read_footer(like.bytes), _pages_of(like)

    def prepare(self, batch: ArrowBatch, patch: Patch) -> pa.Table:
        table = batch.patched(patch)
        if self._like is None:
            return table
        # Partition keys live in the folder names, not in the file.
        keys = range(len(self._like.schema), len(self._like.names))
        table = table.select([i for i in range(table.num_columns) if i not in keys])
        if not self._adds_nulls:
            return table
        schema = pa.schema([f.with_nullable(True) for f in table.schema], table.schema.metadata)
        return pa.Table.from_arrays(table.columns, schema=schema)

    def write(self, prepared: pa.Table) -> None:
        if sum(table.nbytes for table in self._waiting) > _ROW_GROUP_BYTES:
            self._write_group()
        self._waiting.append(prepared)

    def finish(self) -> None:
        schema = self._waiting[0].schema
        writer = self._write_group()
        if self._like is None:
            writer.close()
            return
        if metadata := _metadata_like(self._like, schema):
            writer.add_key_value_metadata(metadata)
        self._diverted.sink = end = io.BytesIO()
        writer.close()
        written = read_footer(end)
        footer = with_logical_types(written, self._footer)
        before = end.getvalue()[: -8 - len(written)]
        self._sink.write(before + footer + len(footer).to_bytes(4, "little") + b"PAR1")

    def _write_group(self) -> pq.ParquetWriter:
        table = pa.concat_tables(self._waiting)
        self._waiting = []
        try:
            if self._like and any(self._like.is_int96):
                table = _with_int96_alone_as_timestamps(table, self._like.is_int96)
            if self._writer is None:
                manner = _manner_of(self._like, table.schema) | self._pages if self._like else {}
                # A page is measured only after this many rows, however large they are.
                n_rows = min(_PAGE_BYTES * len(table) // max(table.nbytes, 1) + 1, 1_024)
                self._writer = pq.ParquetWriter(
                    self._diverted, table.schema, write_batch_size=n_rows, **manner
                )
            self._writer.write_table(table)
        except (ValueError, pa.ArrowNotImplementedError) as error:  # a null where none is allowed
            raise ImputeError(f"Cannot write the table as Parquet: {error}") from None
        return self._writer


def _with_int96_alone_as_timestamps(table: pa.Table, is_int96: list[bool]) -> pa.Table:
    """Arrow writes all timestamps as INT96 or none. The others go as counts, and get their type back."""
    leaves = iter(is_int96)

    def stored(kind: pa.DataType) -> pa.DataType:
        return pa.int64() if not next(leaves, False) and pa.types.is_timestamp(kind) else kind

    return table.cast(pa.schema([with_leaves(field, stored) for field in table.schema]))


def _manner_of(table: ParquetTable, schema: pa.Schema) -> dict[str, Any]:
    metadata, columns = table.file.metadata, list(table.file.schema)
    manner: dict[str, Any] = {
        "store_schema": False,
        "use_deprecated_int96_timestamps": any(table.is_int96),
        "use_compliant_nested_type": not any(".list.item" in column.path for column in columns),
        "store_decimal_as_integer": any(
            column.logical_type.type == "DECIMAL" and column.physical_type.startswith("INT")
            for column in columns
        ),
    }
    if not metadata.num_row_groups:
        return manner
    # The writer has its own names for a list's levels, which an empty file shows.
    pq.ParquetWriter(empty := io.BytesIO(), schema, **manner).close()
    written = list(pq.read_metadata(empty).schema)
    chunks = [metadata.row_group(0).column(i) for i in range(len(columns))]
    codecs = [_CODECS.get(chunk.compression, chunk.compression) for chunk in chunks]
    codecs += codecs[:1] * (len(written) - len(codecs))
    encodings = {
        column.path: encoding
        for column, chunk in zip(written, chunks, strict=False)
        for encoding in _ENCODINGS[::-1]
        if encoding in chunk.encodings and column.physical_type == chunk.physical_type
    }
    return manner | {
        "compression": {column.path: codec for column, codec in zip(written, codecs, strict=True)},
        "column_encoding": encodings or None,
        "use_dictionary": [column.path for column in written if column.path not in encodings],
    }


def _pages_of(table: ParquetTable) -> dict[str, Any]:
    """Older readers know only the first version of pages."""
    metadata = table.file.metadata
    version, has_checksums = "1.0", False
    if metadata.num_rows and metadata.num_columns and metadata.row_group(0).num_rows:
        chunk = metadata.row_group(0).column(0)
        version, has_checksums = first_data_page(table.bytes, chunk.data_page_offset)
    return {"data_page_version": version, "write_page_checksum": has_checksums}


def _metadata_like(table: ParquetTable, schema: pa.Schema) -> dict[bytes, bytes]:
    """A reader trusts its own copy of the schema over Parquet's, so none may be out of date."""
    stored = dict(table.file.metadata.metadata or {})
    if schema.equals(table.schema):
        return stored
    stored = {key: value for key, value in stored.items() if key not in _OTHER_SCHEMAS}
    if _ARROW_SCHEMA in stored:
        own = {
            key: value for key, value in stored.items() if key not in (_ARROW_SCHEMA, _SPARK_SCHEMA)
        }
        stored[_ARROW_SCHEMA] = base64.b64encode(schema.with_metadata(own).serialize())
    with suppress(LookupError, TypeError, ValueError):  # Spark can do without
        spark = json.loads(stored.pop(_SPARK_SCHEMA))
        spark["fields"] = [field | {"nullable": True} for field in spark["fields"]] + [
            {
                "name": field.name,
                "type": _SPARK_TYPES[str(field.type)],
                "nullable": True,
                "metadata": {},
            }
            for field in list(schema)[len(table.schema) :]
        ]
        stored[_SPARK_SCHEMA] = json.dumps(spark).encode()
    return stored
