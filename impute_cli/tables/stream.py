"""The bytes of a file or pipe, decompressed."""

import gzip
import io
import os
import select
import stat
import sys
import time
import zlib
from typing import BinaryIO, cast

from impute_cli.errors import ImputeError

PARQUET_MAGIC = b"PAR1"
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}
_UNREAD_FORMATS = {
    b"PK\x03\x04": "a spreadsheet or zip archive. Save the table as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the table as CSV",
    b"%PDF-": "a PDF, not a table",
    b"\xfd7zXZ": "compressed with xz. Pipe it in through xzcat",
    b"BZh91AY": "compressed with bzip2. Pipe it in through bzcat",
    b"ARROW1": "an Arrow file. Save the table as Parquet",
    b"SQLite format": "an SQLite database. Export the table as CSV",
    b'{"': "JSON. Convert it to CSV",
    b'[{"': "JSON. Convert it to CSV",
}
_PATIENCE_SECONDS = 0.4
_TRICKLE_BYTES = 1 << 14


def compressed(file: BinaryIO, compression: str, mode: str) -> BinaryIO:
    if compression == "gzip":  # without a name or a time, equal data gives equal bytes
        return cast(BinaryIO, gzip.GzipFile("", mode, 3, file, mtime=0))
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return cast(BinaryIO, zstd.ZstdFile(file, "r" if "r" in mode else "w"))


class _Replayed(io.RawIOBase):
    """A stream whose first bytes were already taken: a pipe cannot seek back."""

    def __init__(self, first: bytes, rest: BinaryIO) -> None:
        self._first, self._rest = first, rest

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if not self._first:
            return self._rest.read(size)
        taken, self._first = self._first[:size], self._first[size:]
        return taken


class ByteStream:
    def __init__(self, name: str, file: BinaryIO) -> None:
        """`file` is unbuffered, so that a read returns what a pipe holds and waits for no more."""
        self.name, self.file = name, file
        status = os.fstat(file.fileno())
        self.is_seekable = stat.S_ISREG(status.st_mode) and file.tell() == 0
        self._size, self.is_slow = status.st_size, False
        first = b""
        while len(first) < 4 and (more := file.read(16)):
            first += more
        self.is_parquet = first.startswith(PARQUET_MAGIC) and first[4:5] < b" "
        self.compression = next((c for m, c in _COMPRESSIONS.items() if first.startswith(m)), None)
        self.is_live = not self.is_seekable and not self.compression and os.name == "posix"
        for magic, what in _UNREAD_FORMATS.items():
            if first.startswith(magic):
                raise ImputeError(f"{name} is {what}.")
        self._reader = cast(BinaryIO, _Replayed(first, file))
        if self.compression:
            self._reader = compressed(self._reader, self.compression, "rb")

    def read(self, size: int) -> bytes:
        """`size` bytes, or fewer at the end or when a pipe is slow. Nothing means the end."""
        parts = [self._read_some(size)]
        missing = size - len(parts[0])
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while parts[-1] and missing:
            patience = max(0.0, deadline - time.monotonic())
            if self.is_live and not select.select([self.file], [], [], patience)[0]:
                self.is_slow = patience > _PATIENCE_SECONDS / 2 or size - missing < _TRICKLE_BYTES
                break
            parts.append(self._read_some(missing))
            missing -= len(parts[-1])
        else:
            self.is_slow = False
        return b"".join(parts)

    def share_read(self) -> float:
        return self.file.tell() / max(self._size, 1) if self.is_seekable else 0.0

    def _read_some(self, size: int) -> bytes:
        try:
            return self._reader.read(size)
        except Exception as error:
            is_damage = isinstance(error, EOFError | zlib.error | gzip.BadGzipFile)
            if not (is_damage or type(error).__name__ == "ZstdError"):
                raise
            raise ImputeError(
                f"{self.name} is cut off or damaged: its {self.compression} data cannot be read."
            ) from None
