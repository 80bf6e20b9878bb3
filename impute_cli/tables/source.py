"""Open a path or standard input as a table, by what its bytes are and not by its name."""

import io
import os
import shutil
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import BinaryIO, Protocol, cast

from impute_cli.errors import ImputeError
from impute_cli.options import ReadOptions
from impute_cli.scratch import scratch_file
from impute_cli.tables.base import Table
from impute_cli.tables.formats import foreign_by_name
from impute_cli.tables.stream import ByteStream
from impute_cli.tables.text import TextTable

STANDARD = "-"


class Source(Protocol):
    @property
    def is_replayable(self) -> bool: ...

    def open(
        self, options: ReadOptions, expected_names: Sequence[str] = ()
    ) -> AbstractContextManager[Table]: ...

    def replayable(self) -> AbstractContextManager[Source]:
        """The same data as a source that can be opened any number of times."""


@dataclass(frozen=True)
class FileSource:
    path: str
    partition: Mapping[str, str | None] = field(default_factory=dict)  # from key=value folders
    spool: BinaryIO | None = None

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD else self.path

    @property
    def is_replayable(self) -> bool:
        is_descriptor = self.path == STANDARD or self.path.startswith(("/dev/fd/", "/dev/stdin"))
        return bool(self.spool) or (not is_descriptor and os.path.isfile(self.path))

    @contextmanager
    def open(self, options: ReadOptions, expected_names: Sequence[str] = ()) -> Generator[Table]:
        with ExitStack() as stack:
            file = stack.enter_context(self._open_bytes())
            stream = ByteStream(self.name, file)
            if not stream.is_parquet:
                yield self._as_text(partial(TextTable, stream, options, expected_names))
                return
            from impute_cli.tables.parquet import ParquetTable

            if stream.compression or not stream.is_seekable:  # Parquet keeps its index at the end
                file = stack.enter_context(_spooled(cast(BinaryIO, stream)))
            yield ParquetTable(self.name, file, options, self.partition)

    @contextmanager
    def replayable(self) -> Generator[FileSource]:
        if self.is_replayable:
            yield self
            return
        with self._open_bytes() as file, _spooled(file) as spool:
            yield replace(self, spool=spool)

    def _as_text(self, read: Callable[[], TextTable]) -> TextTable:
        """A name such as .xls may hide delimited text. Where it does not, the name is the cause."""
        if not (foreign := foreign_by_name(self.path)):
            return read()
        with suppress(ImputeError):
            table = read()
            if len(table.names) > 1:
                return table
        raise ImputeError(f"{self.name} is {foreign.name}, by its name. {foreign.advice}")

    def _open_bytes(self) -> BinaryIO:
        if self.spool:
            return cast(BinaryIO, _OwnCursor(self.spool.fileno()))
        if self.path == STANDARD:
            return open(0, "rb", buffering=0, closefd=False)
        return open(self.path, "rb", buffering=0)


class _OwnCursor(io.RawIOBase):
    """Reads a shared descriptor from a place of its own, so that two passes can be open at once."""

    _turn = threading.Lock()

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._place = descriptor, 0

    def fileno(self) -> int:
        return self._descriptor

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._place = offset + (0, self._place, os.fstat(self._descriptor).st_size)[whence]
        return self._place

    def read(self, size: int = -1) -> bytes:
        with self._turn:
            os.lseek(self._descriptor, self._place, os.SEEK_SET)
            data = os.read(self._descriptor, size)
        self._place += len(data)
        return data


@contextmanager
def _spooled(file: BinaryIO) -> Generator[BinaryIO]:
    with scratch_file() as spool:
        shutil.copyfileobj(file, spool, 1 << 20)
        spool.flush()
        spool.seek(0)
        yield spool
