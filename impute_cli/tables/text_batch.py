"""A run of text rows: its bytes, untouched, and the place of each cell in them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from impute_cli.errors import ImputeError
from impute_cli.tables.base import Batch
from impute_cli.tables.splice import enquote, splice

_LINE_END = re.compile(rb"\r\n?|\n")


@dataclass
class TextBatch(Batch):
    data: bytes  # UTF-8, with any blank and comment lines between the rows
    starts: np.ndarray  # (n_rows, n_columns)
    ends: np.ndarray  # (n_rows, n_columns)
    lines: np.ndarray  # (n_rows,)
    delimiter: str
    line_end: str
    _raw: list[pl.Series] | None = None

    @property
    def n_rows(self) -> int:
        return len(self.starts)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the cells, which can be cut out again."""
        places = self.starts.astype(np.int32), self.ends.astype(np.int32)
        return TextBatch, (self.data, *places, self.lines, self.delimiter, self.line_end)

    @cached_property
    def _has_quotes(self) -> bool:
        return b'"' in self.data

    def raw(self, column: int) -> pl.Series:
        """The cells as written, with their quotes and padding."""
        if self._raw is None:
            self._raw = self._read_raw()
        return self._raw[column]

    def cells(self, column: int) -> pl.Series:
        raw = self.raw(column)
        quoted = self.quoted(column)
        if not quoted.any():
            return raw
        inner = raw.str.strip_chars(" ").str.strip_prefix('"').str.strip_suffix('"')
        inner = inner.str.replace_all('""', '"', literal=True).replace("", None)
        return inner.zip_with(pl.Series(quoted), raw)

    def quoted(self, column: int) -> np.ndarray:
        if not self._has_quotes:
            return np.zeros(self.n_rows, bool)
        return self.raw(column).str.contains(r'(?s)^ *".*" *$').fill_null(False).to_numpy()

    def places(self) -> np.ndarray:
        return self.lines

    def take(self, rows: np.ndarray) -> TextBatch:
        return replace(
            self, starts=self.starts[rows], ends=self.ends[rows], lines=self.lines[rows], _raw=None
        )

    def split(self, n_rows: int) -> tuple[TextBatch, TextBatch]:
        cut = int(self.starts[n_rows, 0]) if n_rows < self.n_rows else len(self.data)
        return self._part(slice(n_rows), 0, cut), self._part(slice(n_rows, None), cut, None)

    def with_rows(self, before: np.ndarray, cells: Mapping[int, pl.Series]) -> TextBatch:
        fields = [
            enquote(cells[column], self.delimiter, bool(self.quoted(column).all())).fill_null("")
            if column in cells
            else pl.Series([""] * len(before))
            for column in range(self.starts.shape[1])
        ]
        text = pl.select(
            pl.concat_str(fields, separator=self.delimiter) + self.line_end
        ).to_series()
        places = self.starts[before, 0]
        widths = np.column_stack([field.str.len_bytes().to_numpy() for field in fields]).astype(int)
        shifts = np.concatenate([[0], np.cumsum(text.str.len_bytes().to_numpy(), dtype=int)])
        new_ends = (places + shifts[:-1])[:, None] + np.cumsum(widths + 1, axis=1) - 1
        moved = shifts[np.searchsorted(before, np.arange(self.n_rows), side="right")][:, None]
        return TextBatch(
            splice(self.data, places, places, text),
            np.insert(self.starts + moved, before, new_ends - widths, axis=0),
            np.insert(self.ends + moved, before, new_ends, axis=0),
            np.insert(self.lines, before, self.lines[before]),
            self.delimiter,
            self.line_end,
        )

    def rows_after(self, n_rows: int, cells: Mapping[int, pl.Series]) -> TextBatch:
        last, owed = (
            self.split(self.n_rows - 1)[1],
            self.line_end.encode() * self.ends_in_mid_line(),
        )
        new = last.with_rows(np.zeros(n_rows, np.int64), cells).split(n_rows)[0]
        return replace(
            new, data=owed + new.data, starts=new.starts + len(owed), ends=new.ends + len(owed)
        )

    def without_footer(self) -> tuple[TextBatch, TextBatch]:
        end = _LINE_END.search(self.data, int(self.ends[-1, -1])) if self.n_rows else None
        cut = end.end() if end else len(self.data) * bool(self.n_rows)
        return self._part(slice(None), 0, cut), self._part(slice(0), cut, None)

    def has_lines(self) -> bool:
        return bool(self.data)

    def emptied(self, rows: Mapping[int, np.ndarray]) -> TextBatch:
        is_emptied = np.zeros(self.starts.shape, bool)
        for column, own in rows.items():
            is_emptied[own, column] = True
        widths = (self.ends - self.starts) * is_emptied
        lost, nothing = (
            widths.cumsum().reshape(widths.shape),
            pl.repeat("", int(is_emptied.sum()), eager=True),
        )
        data = splice(self.data, self.starts[is_emptied], self.ends[is_emptied], nothing)
        return replace(
            self, data=data, starts=self.starts - lost + widths, ends=self.ends - lost, _raw=None
        )

    def ends_in_mid_line(self) -> bool:
        return bool(self.n_rows and self.ends[-1, -1] == len(self.data))

    def rows_only(self) -> TextBatch:
        """The batch without its blank, comment and footer lines, each row with a line end."""
        gap_starts = np.concatenate([[0], self.ends[:, -1]])
        gap_ends = np.append(self.starts[:, 0], [len(self.data)])
        line_ends = pl.Series([""] + [self.line_end] * self.n_rows)
        moved = np.cumsum(line_ends.str.len_bytes().to_numpy() - (gap_ends - gap_starts))[:-1, None]
        data = splice(self.data, gap_starts, gap_ends, line_ends)
        return replace(self, data=data, starts=self.starts + moved, ends=self.ends + moved)

    def _part(self, rows: slice, start: int, end: int | None) -> TextBatch:
        return replace(
            self,
            data=self.data[start:end],
            starts=self.starts[rows] - start,
            ends=self.ends[rows] - start,
            lines=self.lines[rows],
            _raw=self._raw and [cells[rows] for cells in self._raw],
        )

    def _read_raw(self) -> list[pl.Series]:
        """Have polars cut the cells out, at marks that leave it nothing to interpret."""
        n_columns = self.starts.shape[1]
        unused = (code for code in range(31, 0, -1) if code not in b"\t\n\r")
        unused = (code for code in unused if code not in self.data)
        separator, line_end = next(unused, 0), next(unused, 0)
        if not line_end:
            raise ImputeError(f"Line {self.lines[:1].sum():,} starts a run of binary data.")
        codes = np.frombuffer(self.data + b"\n", np.uint8).copy()
        codes[self.ends] = separator
        row_starts, row_ends = self.starts[:, 0], self.ends[:, -1] + 1
        codes[row_ends - 1] = line_end
        if self.n_rows and row_starts[0] == 0 and (row_starts[1:] == row_ends[:-1]).all():
            codes = codes[: row_ends[-1]]
        else:
            edges = np.column_stack([row_starts, row_ends]).ravel()
            lengths = np.diff(edges, prepend=0, append=len(codes))
            codes = codes[np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)]
        # With a header of ours in front, no cell is taken for a compressed file's signature.
        header = chr(separator).join(map(str, range(n_columns))) + chr(line_end)
        return pl.read_csv(
            header.encode() + codes.data,
            separator=chr(separator),
            eol_char=chr(line_end),
            quote_char=None,
            infer_schema=False,
        ).get_columns()
