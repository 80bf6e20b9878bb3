"""The bytes of a file or pipe, decompressed."""

import gzip
import io
import os
import select
import stat
import time
import zlib
from compression import zstd
from typing import BinaryIO, cast

from impute_cli.errors import ImputeError
from impute_cli.tables.formats import (
    N_MAGIC_BYTES,
    PARQUET_MAGIC,
    compression_by_bytes,
    foreign_by_bytes,
)

_WIDEST_ZSTD_WINDOW = 31  # as `zstd --long=31` writes
_PATIENCE_SECONDS, _PROMPT_SECONDS = 0.4, 0.01
_TRICKLE_BYTES = 1 << 14


def compressed(file: BinaryIO, compression: str, mode: str) -> BinaryIO:
    if compression == "gzip":  # without a name or a time, equal data gives equal bytes
        return cast(BinaryIO, gzip.GzipFile("", mode, 3, file, mtime=0))
    if "w" in mode:
        return cast(BinaryIO, zstd.ZstdFile(file, "w"))
    options = {int(zstd.DecompressionParameter.window_log_max): _WIDEST_ZSTD_WINDOW}
    return cast(BinaryIO, zstd.ZstdFile(file, options=options))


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
        self._reader, self.compression = file, cast(str | None, None)
        first = self._peek()
        self.compression = compression_by_bytes(first)
        if self.compression:
            self._reader = compressed(self._reader, self.compression, "rb")
            first = self._peek()
        self.is_parquet = bool(PARQUET_MAGIC.match(first))
        self.is_live = not self.is_seekable and not self.compression and os.name == "posix"
        if foreign := foreign_by_bytes(first):
            raise ImputeError(f"{name} is {foreign.name}. {foreign.advice}")

    def stays_quiet(self, seconds: float) -> bool:
        """Whether a pipe has nothing to read for so long."""
        if is_quiet := self.is_live and not select.select([self.file], [], [], seconds)[0]:
            self.is_slow = True
        return is_quiet

    def read(self, size: int, is_prompt: bool = False) -> bytes:
        """`size` bytes, or fewer at the end or when a pipe is slow. Nothing means the end."""
        parts = [self._read_some(size)]
        missing = size - len(parts[0])
        started = time.monotonic()
        while parts[-1] and missing:
            # A program that copies a file writes whole blocks, and a logger a few whole lines.
            is_logged = size - missing < _TRICKLE_BYTES and parts[-1].endswith(
                (b"\n", b"\r", b"\0")
            )
            allowed = _PROMPT_SECONDS if is_prompt and is_logged else _PATIENCE_SECONDS
            patience = max(0.0, started + allowed - time.monotonic())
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

    def _peek(self) -> bytes:
        first = b""
        while len(first) < 5 and (more := self._read_some(N_MAGIC_BYTES)):
            first += more
        self._reader = cast(BinaryIO, _Replayed(first, self._reader))
        return first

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
