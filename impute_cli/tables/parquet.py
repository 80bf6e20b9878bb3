"""Read a Parquet file as batches."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from impute_cli.errors import ImputeError
from impute_cli.options import ReadOptions
from impute_cli.tables.arrow import HEAD_ROWS, ArrowBatch, rows_per_batch
from impute_cli.tables.arrow_types import leaves_of
from impute_cli.tables.base import Table, check_width, unique_names

_MILLISECONDS_IN_RANGE = 2**63 // 10**6  # of a count of nanoseconds
_ROWS_TO_WEIGH = 16


class ParquetTable(Table):
    has_header = True

    def __init__(
        self, name: str, file: BinaryIO, options: ReadOptions, partition: Mapping[str, str | None]
    ) -> None:
        self.name, self.bytes, self._options, self._n_read = name, file, options, 0
        with self._reading():
            self.file = _open(file, "ns")
            self.is_int96 = [column.physical_type == "INT96" for column in self.file.schema]
            if any(self.is_int96) and self._overflows_nanoseconds():
                self.file = _open(file, "us")
            self.schema = self.file.schema_arrow
            check_width(name, len(self.schema))
            self._partition = {k: v for k, v in partition.items() if k not in self.schema.names}
            self.partition_keys = list(self._partition)
            self.names = unique_names([*self.schema.names, *self._partition])
            self.head = next(self._batches(ReadOptions(), HEAD_ROWS))

    def batches(self) -> Iterator[ArrowBatch]:
        with self._reading():
            yield from self._batches(self._options)

    def describe(self) -> dict[str, Any]:
        return {"format": "parquet", "row_groups": self.file.num_row_groups}

    def share_read(self) -> float:
        return self._n_read / max(self.file.metadata.num_rows, 1)

    def _batches(self, options: ReadOptions, most_rows: int = 2**31) -> Iterator[ArrowBatch]:
        first_row = 1
        for group in range(self.file.num_row_groups):
            size = min(rows_per_batch(len(self.names), options, self._row_bytes(group)), most_rows)
            for part in self.file.iter_batches(size, row_groups=[group]):
                yield self._with_partition(pa.Table.from_batches([part], self.schema), first_row)
                first_row += part.num_rows
                self._n_read = first_row - 1
        if first_row == 1:
            yield self._with_partition(self.schema.empty_table(), 1)

    def _row_bytes(self, group: int) -> float:
        """In a dictionary a long value is stored once, so some rows are weighed as well."""
        stored = self.file.metadata.row_group(group)
        row_bytes = stored.total_byte_size / max(stored.num_rows, 1)
        of_any_length = [c.path for c in self.file.schema if c.physical_type == "BYTE_ARRAY"]
        if of_any_length and stored.num_rows > _ROWS_TO_WEIGH**2:
            for some in self.file.iter_batches(_ROWS_TO_WEIGH, [group], of_any_length):
                plain = [
                    column for column in some.columns if not pa.types.is_dictionary(column.type)
                ]
                return max(row_bytes, sum(column.nbytes for column in plain) / max(len(some), 1))
        return row_bytes

    def _overflows_nanoseconds(self) -> bool:
        """Spark's timestamps reach the year 9999, which read as nanoseconds would wrap around."""
        paths = [column.path for column in self.file.schema if column.physical_type == "INT96"]
        overflows, has_nanoseconds = False, None
        readers = (_open(self.bytes, unit).iter_batches(columns=paths) for unit in ("ms", "ns"))
        for coarse, fine in zip(*readers, strict=True):
            for name, *columns in zip(coarse.column_names, coarse, fine, strict=True):
                for pair in zip(*map(leaves_of, columns), strict=True):
                    if not pa.types.is_timestamp(pair[0].type):
                        continue
                    milli, nano = (leaf.cast(pa.int64()).fill_null(0).to_numpy() for leaf in pair)
                    is_in_range = abs(milli) < _MILLISECONDS_IN_RANGE
                    overflows |= not is_in_range.all()
                    has_nanoseconds = name if (nano[is_in_range] % 1_000).any() else has_nanoseconds
        if overflows and has_nanoseconds:
            raise ImputeError(
                f"{self.name}: column {has_nanoseconds!r} has nanoseconds, and some timestamps lie"
                " outside the years 1678 to 2261. Both cannot be kept; round it to microseconds."
            )
        return overflows

    def _with_partition(self, table: pa.Table, first_row: int) -> ArrowBatch:
        for key, value in self._partition.items():
            table = table.append_column(key, pa.repeat(pa.scalar(value, pa.string()), len(table)))
        return ArrowBatch(table, first_row)

    @contextmanager
    def _reading(self) -> Generator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            reason = str(error).partition("\n")[0]
            raise ImputeError(f"{self.name} is cut off or damaged Parquet: {reason}") from None


def _open(file: BinaryIO, int96_unit: str) -> pq.ParquetFile:
    return pq.ParquetFile(
        file,
        coerce_int96_timestamp_unit=int96_unit,
        pre_buffer=False,
        buffer_size=1 << 16,
        page_checksum_verification=True,
    )
