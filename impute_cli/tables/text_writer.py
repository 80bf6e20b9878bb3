"""Write a text table back with its fills, each quoted and padded as its column is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import polars as pl

from impute_cli.options import SPACES
from impute_cli.tables.aligned import NOTHING, Alignment
from impute_cli.tables.base import Patch, Writer
from impute_cli.tables.hole_words import NUMBER_HOLES
from impute_cli.tables.splice import enquote, splice
from impute_cli.tables.text import TextTable
from impute_cli.tables.text_batch import TextBatch


@dataclass(frozen=True)
class _Look:
    is_quoted: bool = False
    indent: str = ""
    width: int = 0  # of a column padded to one width; negative if it is aligned left
    trail: str = ""

    def apply(self, texts: pl.Series, delimiter: str) -> pl.Series:
        texts = enquote(texts, delimiter, self.is_quoted)
        if self.indent or self.trail:
            texts = self.indent + texts + self.trail
        if self.width:
            return (
                texts.str.pad_start(self.width)
                if self.width > 0
                else texts.str.pad_end(-self.width)
            )
        return texts


class TextWriter(Writer):
    def __init__(self, table: TextTable, sink: BinaryIO, added_names: Sequence[str]) -> None:
        self._table, self._sink = table, sink
        self._delimiter = table.delimiter
        self._alignment = Alignment(table.head) if table.dialect.delimiter == SPACES else None
        self._looks: dict[int, _Look] = {}
        self._top = self._top_with(added_names)

    def prepare(self, batch: TextBatch, patch: Patch) -> bytes:
        starts, ends, texts = [], [], []
        for column, fill in patch.fills.items():
            if column not in self._looks:
                look = _look_of(self._table.head, column)
                self._looks[column] = _Look(look.is_quoted) if self._alignment else look
            starts.append(batch.starts[fill.rows, column])
            ends.append(batch.ends[fill.rows, column])
            texts.append(self._looks[column].apply(fill.values, self._delimiter))
        if self._alignment:
            cells = [[own.rows, own.rows * 0 + column] for column, own in patch.fills.items()]
            rows, columns = np.hstack([np.zeros((2, 0), int), *cells])
            every = pl.concat([pl.Series(dtype=pl.String), *texts])
            firsts, lasts, padded = self._alignment.place(batch, rows, columns, every)
            starts, ends, texts = [firsts], [lasts], [padded]
        if patch.added:
            starts.append(batch.ends[:, -1])
            ends.append(batch.ends[:, -1])
            texts.append(self._appended(patch.added))
        if not texts:
            return batch.data
        all_starts, all_ends = np.concatenate(starts), np.concatenate(ends)
        order = np.argsort(all_starts, kind="stable")
        return splice(
            batch.data,
            all_starts[order],
            all_ends[order],
            pl.concat(texts).fill_null("").gather(order),
        )

    def write(self, prepared: bytes) -> None:
        # The header waits for the first rows, so that an early error leaves no output at all.
        top, self._top = self._top, b""
        self._sink.write(self._table.transcoder.from_utf8(top + prepared))

    def finish(self) -> None:
        self.write(b"")

    def _appended(self, columns: Sequence[pl.Series], always_quote: bool = False) -> pl.Series:
        cells, delimiter = [column.cast(pl.String) for column in columns], self._delimiter

        def joined(cells: list[pl.Series]) -> pl.Series:
            table = pl.DataFrame({str(i): own for i, own in enumerate(cells)})
            every = pl.all().fill_null(NOTHING if self._alignment else "")
            return table.select(delimiter + pl.concat_str(every, separator=delimiter)).to_series()

        # Few need quotes, and one look at the whole is far quicker than one at each column.
        text = joined(cells)
        whole = text.str.join().item()
        is_plain = whole.count(delimiter) == len(cells) * len(text) and not any(
            map(whole.__contains__, '"\r\n')
        )
        return (
            text
            if is_plain and not always_quote
            else joined([enquote(own, delimiter, always_quote) for own in cells])
        )

    def _top_with(self, added_names: Sequence[str]) -> bytes:
        top, ends = self._table.top, np.array(self._table.header_ends)
        if not (added_names and len(ends)):
            return top
        is_quoted = top[: ends[0]].endswith(b'"') and top.count(b'"') >= 2 * len(self._table.names)
        lines = [pl.Series([name] + [None] * (len(ends) - 1)) for name in added_names]
        return splice(top, ends, ends, self._appended(lines, is_quoted))


def _look_of(head: TextBatch, column: int) -> _Look:
    if b'"' not in head.data and b" " not in head.data:
        return _Look()
    raw = head.raw(column).drop_nulls()
    # A logger may quote its "NAN" and not its numbers: go by the numbers.
    values = raw.filter(raw.str.contains(r"\d"))
    if values.is_empty():
        values = raw.filter(~raw.str.contains(rf'(?i)^[\s"]*({NUMBER_HOLES.pattern})?[\s"]*$'))
    if values.is_empty():
        return _Look(is_quoted=bool(len(raw)) and (raw == '""').all())

    def mostly(pattern: str) -> bool:
        return values.str.contains(pattern).sum() * 2 > len(values)

    is_quoted, indent = mostly('^ *"'), " " if mostly("^ ") else ""
    lengths = values.str.len_chars()
    if lengths.n_unique() == 1 and values.str.ends_with(" ").any():
        return _Look(is_quoted, indent, -lengths[0])
    if lengths.n_unique() == 1 and values.str.starts_with(" ").any():
        is_indented = values.str.starts_with(" ").all()
        return _Look(is_quoted, " " if is_indented else "", lengths[0])
    return _Look(is_quoted, indent, trail=" " * mostly(r"\S $"))
