"""Read a delimited text file as batches that, joined, give back every byte of it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from impute_cli.errors import ImputeError, count
from impute_cli.limits import MAX_COLUMNS, MAX_FIELD_BYTES, MAX_ROW_BYTES
from impute_cli.options import ReadOptions
from impute_cli.tables.base import Table
from impute_cli.tables.dialect import (
    find_dialect,
    is_comment,
    is_station_line,
    names_of,
    sniff_delimiter,
)
from impute_cli.tables.encoding import BOM, Transcoder
from impute_cli.tables.footer import Footer
from impute_cli.tables.scan import Records, scan
from impute_cli.tables.stray_quotes import first_swallowing
from impute_cli.tables.stream import ByteStream
from impute_cli.tables.text_batch import TextBatch
from impute_cli.tables.waiting import Waiting

_HEAD_BYTES = 1 << 18
_HEAD_RECORDS = 1_000
_GLANCE_SECONDS = 0.1


class TextTable(Table):
    is_typed = False

    def __init__(
        self, stream: ByteStream, options: ReadOptions, expected_names: Sequence[str]
    ) -> None:
        self.name = stream.name
        self.transcoder = Transcoder(self.name, options.encoding)
        self._stream, self._options = stream, options
        self._pending, self._at_end, self._line = b"", False, 1
        self._waiting: Waiting | None = None
        self.other_lines: Counter[str] = Counter()
        self._first_passed: dict[str, int] = {}

        skipped = self._skip_top()
        self._line = 1 + options.skip_lines
        head, delimiter = self._read_head()
        self.dialect = find_dialect(
            self.name, scan(head, delimiter, True), delimiter, options, expected_names
        )
        self.delimiter = self.dialect.delimiter[0]
        self.names = names_of(self.dialect)
        self.has_header = self.dialect.header is not None
        self.line_end = (re.findall(rb"\r\n?|\n", head[-2:]) or [b"\n"])[-1].decode()

        records = scan(head, self.dialect.delimiter, True)
        first_row, top = self.dialect.first_row, self.dialect.header_records
        rows_start = int(records.offsets[first_row])
        self.top = skipped + head[:rows_start]
        self.header_ends = [len(skipped) + records.end_of(record) for record in top]
        self._names_line = records.raw(top[0]) if top else None
        self._n_titles = options.skip_lines + (top[0] if top else 0)
        above = [records.raw(record) for record in range(first_row)] if top else []
        self._header_lines = {line for line in above if not self._is_blank(line)}
        self._header_lines |= {records.raw(record) for record in top}
        self._has_station_line = any(map(is_station_line, above))
        self._line += int(records.lines[first_row])
        self._n_top_lines = self._line - 1
        self._pending = self._pending[rows_start:]

        rows = scan(head[rows_start:], self.dialect.delimiter, True)
        self._check_quotes(rows)
        self._footer = Footer(rows)
        self.head: TextBatch = self._batch(rows, self._sort_records(rows)[0], len(rows))

    def batches(self) -> Iterator[TextBatch]:
        # Wide files need more bytes for the work on each column to stay worth its overhead.
        size = self._options.batch_bytes or min(max(len(self.names) << 14, 4 << 20), 24 << 20)
        if not self._stream.is_live:
            self._read(size - len(self._pending))
        has_yielded = False
        while self._pending or not self._at_end:
            records = scan(self._pending, self.dialect.delimiter, self._at_end)
            self._check_sizes(records)
            self._check_quotes(records)
            is_row, others = self._sort_records(records)
            n_settled = self._settle(records, is_row, others)
            if n_settled:
                has_yielded = True
                batch = self._batch(records, is_row, n_settled)
                if self._waiting:
                    self._waiting.arrived(batch.lines)
                # A small file is all head, whose cells may have been cut out already.
                yield (
                    self.head
                    if np.array_equal(batch.lines, self.head.lines) and batch.data == self.head.data
                    else batch
                )
                self._pending = self._pending[records.offsets[n_settled] :]
                self._line += int(records.lines[n_settled])
            yield from self._while_quiet()
            self._read(max(size, min(len(self._pending), MAX_ROW_BYTES - len(self._pending))))
        if not has_yielded:  # a header alone is one batch, of no rows
            yield self.head

    def describe(self) -> dict[str, Any]:
        return {
            "format": "csv",
            "compression": self._stream.compression,
            "encoding": self.transcoder.encoding or "ascii",
            "bom": self.top.startswith(BOM),
            "delimiter": self.dialect.delimiter,
            "line_end": self.line_end,
            "header": self.has_header,
            "lines_above_rows": self._n_top_lines,
        }

    def notes(self) -> list[str]:
        notes = []
        if not self.has_header and self._options.header is None:
            notes.append(
                "The first row looks like data, so it is no header; --header makes it one."
            )
        if self._n_top_lines > self.has_header:
            notes.append(f"Rows begin at line {self._n_top_lines + 1}.")
        if self.transcoder.is_a_guess:
            notes.append(f"Read as {self.transcoder.encoding}, a guess; --encoding names another.")
        return notes + self._lines_of_kind("comment", "repeated header", "totals")

    def warnings(self) -> list[str]:
        return self._lines_of_kind("ragged", "footer")  # either may be a row that was cut short

    def share_read(self) -> float:
        return self._stream.share_read()

    def is_slow(self) -> bool:
        return self._stream.is_slow

    def limit_waiting(self, waiting: Waiting) -> None:
        self._waiting = waiting if self._stream.is_live else None

    def overdue_line(self) -> int:
        return self._waiting.overdue_line() if self._waiting and self.is_slow() else -1

    def _while_quiet(self) -> Iterator[TextBatch]:
        """A batch of no rows, whenever more of the earlier ones are overdue."""
        waiting, told = self._waiting, -1
        while waiting and not self._at_end and self._stream.stays_quiet(_GLANCE_SECONDS):
            if (line := waiting.overdue_line()) > told:
                yield self.head.split(self.head.n_rows)[1]
                told = line
            if not waiting.holds_rows and told == waiting.overdue_line():
                return

    def _lines_of_kind(self, *kinds: str) -> list[str]:
        return [
            f"Did not read {count(n, kind + ' line')} as rows, from line {self._first_passed[kind]:,}."
            for kind, n in self.other_lines.items()
            if kind in kinds
        ]

    def _read(self, size: int) -> None:
        if size > 0 and not self._at_end:
            chunk = self._stream.read(size, bool(self._waiting and self._waiting.is_prompt))
            if not (self.transcoder.encoding or chunk[-1:].isascii()):
                chunk += self._stream.read(3)  # the rest of a character that may name the encoding
            self._at_end = not chunk
            try:
                self._pending += self.transcoder.to_utf8(chunk, self._at_end)
            except UnicodeDecodeError as error:
                line = self._line + (self._pending + error.object[: error.start]).count(b"\n")
                raise ImputeError(
                    f"{self.name}, line {line:,}: byte {error.object[error.start]:#04x} is not"
                    f" {self.transcoder.encoding} text. Name the file's encoding with --encoding."
                ) from None

    def _skip_top(self) -> bytes:
        """Take off the byte-order mark and the lines that the user said to skip."""
        self._read(_HEAD_BYTES)
        if sum(self._pending.count(code, 0, 4096) for code in range(1, 9)) > 8:
            raise ImputeError(f"{self.name} is a binary file, neither delimited text nor Parquet.")
        top = re.compile(
            rb"(?:%b)?(?:[^\r\n]*+(?:\r\n|\r|\n)){%d}" % (BOM, self._options.skip_lines)
        )
        while not (found := top.match(self._pending)):
            if self._at_end or len(self._pending) > MAX_ROW_BYTES:
                raise ImputeError(f"{self.name} has nothing left after --skip-lines.")
            self._read(len(self._pending) + 1)
        self._pending = self._pending[found.end() :]
        return found[0]

    def _read_head(self) -> tuple[bytes, str]:
        """The first records, enough to show the layout. A slow pipe is not kept waiting."""
        size = _HEAD_BYTES - len(BOM)
        while True:
            if not self._stream.is_live:
                self._read(size + 1 - len(self._pending))
            data = self._pending[:size]
            is_whole = self._at_end and len(self._pending) <= size
            delimiter = self._options.delimiter or sniff_delimiter(data)
            records = scan(data, delimiter, is_whole)
            head = data[: records.offsets[min(len(records), _HEAD_RECORDS)]]
            n_wanted = 2 if self._stream.is_live and re.search(rb"\d.*\s*$", head[-500:]) else 20
            if is_whole or len(records) >= n_wanted or (size > MAX_ROW_BYTES and len(records)):
                if not len(records):
                    self._check_sizes(records)
                return head, delimiter
            if size > MAX_ROW_BYTES or records.n_fields_left_over > MAX_COLUMNS:
                self._check_sizes(records)
            if len(self._pending) > size:
                size = min(4 * size, MAX_ROW_BYTES + 1)
            self._read(size + 1 - len(self._pending))

    def _check_sizes(self, records: Records) -> None:
        left_over = len(records.data) - int(records.offsets[-1])
        line = self._line + int(records.lines[-1])
        if records.n_fields_left_over > MAX_COLUMNS:
            raise ImputeError(
                f"{self.name}, line {line:,}: too many fields; the limit is {MAX_COLUMNS:,}."
            )
        if left_over and self._at_end and left_over <= MAX_ROW_BYTES:
            raise ImputeError(f"{self.name}, line {line:,}: a quote opens and is never closed.")
        too_long = np.flatnonzero(np.diff(records.offsets) > MAX_FIELD_BYTES)
        if len(too_long) and (records.ends - records.starts).max() > MAX_FIELD_BYTES:
            line, left_over = self._line + int(records.lines[too_long[0]]), MAX_ROW_BYTES + 1
        if left_over > MAX_ROW_BYTES:
            raise ImputeError(
                f"{self.name}, line {line:,}: past the limit of {MAX_FIELD_BYTES >> 20} MiB in a"
                f" field or {MAX_ROW_BYTES >> 20} MiB in a row. A quote may be left open."
            )

    def _check_quotes(self, records: Records) -> None:
        if (record := first_swallowing(records, self.dialect)) is not None:
            first = self._line + int(records.lines[record])
            last = first + len(records.raw(record).splitlines()) - 1
            raise ImputeError(
                f"{self.name}: a quote on line {first:,} is closed on line {last:,}, which makes"
                " one cell of the rows between them. Remove both quotes."
            )

    def _is_blank(self, raw: bytes) -> bool:
        return not raw.strip(b" \t\0\x1a" + self.dialect.delimiter.encode())

    def _sort_records(self, records: Records) -> tuple[np.ndarray, dict[int, str]]:
        """Which records are rows, and what kind of line each of the others is."""
        fits = records.widths == self.dialect.width
        first_bytes = np.frombuffer(records.data, np.uint8)[records.offsets[:-1]]
        lengths = records.ends[records.first_field[1:] - 1] - records.offsets[:-1]
        doubtful = ~fits | (first_bytes == ord("#"))
        for line in self._header_lines:
            for header in (line, BOM + line):
                doubtful |= (lengths == len(header)) & (first_bytes == header[0])
        if self._has_station_line:
            places = [found.start() for found in re.finditer(b"TOA5", records.data)]
            doubtful |= np.diff(np.searchsorted(places, records.offsets)) > 0
        others: dict[int, str] = {}
        for record in np.flatnonzero(doubtful).tolist():
            raw = records.raw(record)
            if self._has_station_line and is_station_line(raw):
                self._check_names_below(records, record)
                others[record] = "repeated header"
            elif raw.removeprefix(BOM) in self._header_lines:
                others[record] = "repeated header"
                # Files that were joined end to end each bring their own titles.
                n_titles = self._n_titles if raw == self._names_line else 0
                for title in range(record - n_titles, record):
                    if others.get(title) == "ragged":
                        others[title] = "repeated header"
            elif is_comment(raw, fits[record]) and (
                self.dialect.starts_with_a_number or not fits[record]
            ):
                others[record] = "comment"
            elif not fits[record]:
                others[record] = "blank" if self._is_blank(raw) else "ragged"
        fits[list(others)] = False
        return fits, others

    def _check_names_below(self, records: Records, station: int) -> None:
        if station + 1 < len(records) and records.fields(station + 1) != self.dialect.header:
            raise ImputeError(
                f"{self.name}, line {self._line + records.lines[station]:,}: a second table starts"
                " here, with other columns. Keep the two in separate files."
            )

    def _settle(self, records: Records, is_row: np.ndarray, others: dict[int, str]) -> int:
        """How many records can go out now: what may prove to be a footer waits for the end."""
        n_settled = self._footer.earliest_start(records, is_row)
        if self._at_end:
            others |= self._footer.kinds(records, others, n_settled)
            is_row[list(others)] = False
            n_settled = len(records)
        for record, kind in others.items():
            if record < n_settled and kind != "blank":
                self._pass_through(kind, self._line + int(records.lines[record]), records, record)
        return n_settled

    def _pass_through(self, kind: str, line: int, records: Records, record: int) -> None:
        if kind == "ragged" and not self._options.keep_ragged:
            n_fields = int(records.first_field[record + 1] - records.first_field[record])
            raise ImputeError(
                f"{self.name}, line {line:,}: {count(n_fields, 'field')} where the table has"
                f" {self.dialect.width:,}. Mend the line, or copy such lines through unfilled"
                " with --keep-ragged."
            )
        self.other_lines[kind] += 1
        self._first_passed.setdefault(kind, line)

    def _batch(self, records: Records, is_row: np.ndarray, n_records: int) -> TextBatch:
        rows = np.flatnonzero(is_row[:n_records])
        width = self.dialect.width
        fields: Any = slice(len(rows) * width)
        if len(rows) < n_records:
            fields = records.first_field[rows, None] + np.arange(width)
        return TextBatch(
            records.data[: records.offsets[n_records]],
            records.starts[fields].reshape(-1, width),
            records.ends[fields].reshape(-1, width),
            self._line + records.lines[rows],
            self.delimiter,
            self.line_end,
        )
