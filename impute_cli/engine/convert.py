"""Write a table in another format than it came in, losing nothing on the way."""

import json
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO

import numpy as np
import polars as pl
import pyarrow as pa

from impute_cli.columns.codec import Codec
from impute_cli.columns.column import Column, Role
from impute_cli.columns.number_text import NumberStyle, to_plain
from impute_cli.errors import ImputeError, count
from impute_cli.options import SPACES
from impute_cli.scratch import scratch_file
from impute_cli.tables.arrow import ArrowBatch
from impute_cli.tables.arrow_types import is_valid, with_known_zone
from impute_cli.tables.base import Batch, Patch, Writer
from impute_cli.tables.parquet import ParquetTable
from impute_cli.tables.parquet_writer import ParquetWriter
from impute_cli.tables.text import TextTable

_TYPES: list[pl.DataType] = [pl.Int64(), pl.Float64(), pl.Boolean(), pl.String()]


def writer(codec: Codec, sink: BinaryIO, kind: str, stack: ExitStack, adds_nulls: bool) -> Writer:
    if kind != "parquet":
        return _ToText(codec, sink, "\t" if kind == "tsv" else ",")
    if isinstance(table := codec.table.stored, ParquetTable):
        return ParquetWriter(sink, table, adds_nulls)
    return _TextToParquet(codec, sink, stack.enter_context(scratch_file()))


def _as_text(codec: Codec, batch: Batch, patch: Patch) -> pl.DataFrame:
    """The patched batch with every cell as a string."""
    names = [*codec.table.names, *(column.name for column in patch.added)]
    if isinstance(batch, ArrowBatch):
        columns = list(map(_written_out, names, batch.patched(patch).columns, strict=True))
    else:
        columns = [batch.cells(position).clone() for position in range(len(codec.columns))]
        if isinstance(table := codec.table.stored, TextTable) and table.dialect.delimiter == SPACES:
            columns = [own.str.strip_chars(" ") for own in columns]  # the gaps were its delimiter
        for position, fill in patch.fills.items():
            columns[position].scatter(fill.rows, fill.values)
        columns += [column.cast(pl.String) for column in patch.added]
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def _written_out(name: str, column: pa.ChunkedArray) -> pl.Series:
    with suppress(pa.ArrowException, ValueError, OverflowError, LookupError):
        if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
            cells = column.to_pylist()
            texts = [None if cell is None else json.dumps(cell, default=str) for cell in cells]
            return pl.Series(texts, dtype=pl.String)
        is_utc = getattr(column.type, "tz", None) == "Z"
        text = (with_known_zone(column) if is_utc else column).cast(pa.large_string())
        is_time = pa.types.is_temporal(column.type)
        if is_valid(text) and not (is_time and pl.Series(text).str.contains("out of range").any()):
            return pl.Series(text)
    raise ImputeError(f"Column {name!r} holds {column.type} that is not text. Write Parquet.")


class _Conversion(Writer):
    _codec: Codec

    def warnings(self) -> list[str]:
        table = self._codec.table.stored
        n_lines = table.other_lines.total() if isinstance(table, TextTable) else 0
        return [
            f"A conversion carries rows only, so {count(n_lines, 'other line')} did not go out."
        ] * bool(n_lines)

    def _refuse_a_loss(self) -> None:
        table = self._codec.table.stored
        if not isinstance(table, TextTable):
            return
        table.transcoder.refuse_a_guess()
        if table.other_lines["ragged"]:
            raise ImputeError(f"{table.name} has ragged rows, which only its own format can keep.")


class _ToText(_Conversion):
    def __init__(self, codec: Codec, sink: BinaryIO, delimiter: str) -> None:
        self._codec, self._sink, self._delimiter = codec, sink, delimiter
        self._has_begun = False

    def prepare(self, batch: Batch, patch: Patch) -> pl.DataFrame:
        return _as_text(self._codec, batch, patch)

    def write(self, prepared: pl.DataFrame) -> None:
        self._refuse_a_loss()
        has_header = self._codec.table.has_header and not self._has_begun
        self._sink.write(
            prepared.write_csv(separator=self._delimiter, include_header=has_header).encode()
        )
        self._has_begun = True

    def finish(self) -> None:
        self._refuse_a_loss()


class _TextToParquet(_Conversion):
    """A column gets the first type that holds all its cells, so the rows wait on disk till the end."""

    def __init__(self, codec: Codec, sink: BinaryIO, spool: BinaryIO) -> None:
        self._codec, self._sink, self._spool = codec, sink, spool
        self._sizes: list[int] = []
        self._fits: Any = True  # (columns, types) once there is a batch

    def prepare(self, batch: Batch, patch: Patch) -> tuple[bytes, np.ndarray]:
        frame = _as_text(self._codec, batch, patch)
        fits = [
            # A wrong type mostly fails within the first cells.
            [
                all(self._typed(i, part, kind) is not None for part in (cells.head(20), cells))
                for kind in _TYPES
            ]
            for i, cells in enumerate(frame)
        ]
        return frame.write_ipc(None, compression="lz4").getvalue(), np.array(fits)

    def write(self, prepared: tuple[bytes, np.ndarray]) -> None:
        self._refuse_a_loss()
        self._sizes.append(self._spool.write(prepared[0]))
        self._fits = self._fits & prepared[1]

    def finish(self) -> None:
        self._refuse_a_loss()
        kinds = [_TYPES[first] for first in self._fits.argmax(axis=1)]
        writer = ParquetWriter(self._sink)
        self._spool.seek(0)
        for size in self._sizes:
            frame = pl.read_ipc(self._spool.read(size))
            typed = {cells.name: self._typed(i, cells, kinds[i]) for i, cells in enumerate(frame)}
            writer.write(pl.DataFrame(typed).to_arrow(compat_level=pl.CompatLevel.oldest()))
        writer.finish()

    def _typed(self, position: int, cells: pl.Series, kind: pl.DataType) -> pl.Series | None:
        """The cells in this type, or None if that would lose something."""
        if kind == pl.String:
            return cells
        is_added = position >= len(self._codec.columns)
        column = Column("", Role.TEXT, "") if is_added else self._codec.columns[position]
        if column.labels and column.labels.match == "text":
            return None
        if column.numbers and column.numbers.precision.min_decimals and kind == pl.Int64:
            return None
        if column.numbers and kind == pl.Float64 and self._codec.styles[position] == NumberStyle():
            quick = cells.cast(kind, strict=False).fill_nan(None)
            if quick.null_count() == cells.null_count() and not (quick.abs() >= 1e15).any():
                return quick
        text = cells.str.strip_chars()
        is_hole = (text == "") | text.is_in(column.holes.spellings) & ~text.str.contains("[0-9]")
        if column.holes.guess and column.role != Role.EXCLUDED:
            is_hole |= text.str.contains(f"(?i)^({column.hole_words.pattern})$")
        text = text.set(is_hole.fill_null(False), None)
        if kind == pl.Boolean:
            typed = text.str.to_lowercase().replace_strict(
                {"true": True, "false": False}, default=None
            )
        else:
            style = NumberStyle(self._codec.decimal) if is_added else self._codec.styles[position]
            plain = text if style == NumberStyle() else to_plain(text, NumberStyle(style.decimal))
            typed = plain.cast(kind, strict=False)
            if _changes(column, text, plain, typed):
                return None
        return typed if typed.null_count() == text.null_count() else None


def _changes(column: Column, text: pl.Series, plain: pl.Series, numbers: pl.Series) -> bool:
    """Whether making numbers of the cells would drop a digit, or anything of a code's spelling."""
    if column.role == Role.IDENTIFIER:
        return bool((numbers.cast(pl.String) != text).any())
    is_too_long = numbers.dtype == pl.Float64 and plain.str.contains(r"^[-+]?\d{16,}$").any()
    return is_too_long or (not column.numbers and plain.str.contains(r"^(\+|-?0)\d+$").any())
