"""Where a table goes, in which format, and the writer that takes it there."""

import io
import os
import stat
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, Protocol, cast

from impute_cli.atomic import is_stream, write_whole
from impute_cli.columns.codec import Codec
from impute_cli.errors import ImputeError, UsageError, listing
from impute_cli.tables.base import Writer
from impute_cli.tables.folders import refuse_replacing_a_part
from impute_cli.tables.formats import Format, refuse_replacing_data
from impute_cli.tables.stream import compressed
from impute_cli.tables.text import TextTable
from impute_cli.tables.text_writer import TextWriter


class Output(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def is_stream(self) -> bool: ...

    @property
    def is_in_place(self) -> bool: ...

    def writer(self, codec: Codec, added_names: Sequence[str], adds_nulls: bool) -> Writer: ...


class _Fuse(io.RawIOBase):
    """Drops what is written after a failure: a gzip or Parquet ending would pass for a whole file."""

    def __init__(self, file: BinaryIO, flushes: bool) -> None:
        self._file, self._flushes, self._is_blown = file, flushes, False

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if not self._is_blown:
            self._file.write(data)
            if self._flushes:
                self._file.flush()
        return len(data)

    def blow_on_error(self, kind: type[BaseException] | None, *_: object) -> None:
        self._is_blown = kind is not None


@dataclass
class FileOutput:
    name: str
    is_stream: bool
    is_in_place: bool
    _file: BinaryIO
    _format: Format
    _stack: ExitStack

    def writer(self, codec: Codec, added_names: Sequence[str], adds_nulls: bool) -> Writer:
        table = codec.table.stored
        check_names_are_free(codec, added_names)
        kind = self._format.kind or ("csv" if isinstance(table, TextTable) else "parquet")
        if (kind == "parquet" or self._format.compression) and self._file.isatty():
            raise UsageError(
                "The output is binary. Send it to a file with -o, or use --format csv."
            )
        fuse = _Fuse(self._file, self.is_stream)
        sink = cast(BinaryIO, fuse)
        if self._format.compression:
            sink = self._stack.enter_context(compressed(sink, self._format.compression, "wb"))
        self._stack.push(fuse.blow_on_error)
        if isinstance(table, TextTable) and (
            kind == "csv" or (kind, table.delimiter) == ("tsv", "\t")
        ):
            return TextWriter(table, sink, added_names)
        from impute_cli.engine import convert

        return convert.writer(codec, sink, kind, self._stack, adds_nulls)


def check_names_are_free(codec: Codec, added_names: Sequence[str]) -> None:
    if taken := [name for name in added_names if name in codec.table.names]:
        raise ImputeError(
            f"{codec.table.name} already has {listing(taken)}, which this run would add."
        )


@contextmanager
def open_output(path: str, format_name: str | None, source_path: str) -> Generator[FileOutput]:
    """Open the target now, so that a bad path fails before any training."""
    chosen = Format.choose(path, format_name)
    is_in_place = not is_stream(path) and _is_same_file(
        path, 0 if source_path == "-" else source_path
    )
    refuse_replacing_a_part(path)
    with write_whole(path, is_in_place) as file, ExitStack() as stack:
        name = "standard output" if path == "-" else path
        yield FileOutput(name, is_stream(path), is_in_place, file, chosen, stack)


def open_beside(
    option: str, path: str, precious: Sequence[str]
) -> AbstractContextManager[BinaryIO]:
    """A report or an audit, which must not take the place of anything else."""
    if os.path.realpath(path) in map(os.path.realpath, precious) or (
        "-" in precious and _is_same_file(path, 0)
    ):
        raise UsageError(f"{option} {path} is a file that this run also reads or writes.")
    if option == "--report":
        refuse_replacing_data(path, "a report", "html")
    return write_whole(path)


def refuse_overwriting(target: str, precious: Sequence[str], what: str) -> None:
    """`target` may be `-`, to catch a shell's `>>` onto a file that is being read."""
    for path in precious:
        if _is_same_file(1 if target == "-" else target, 0 if path == "-" else path):
            name = "standard input" if path == "-" else path
            raise UsageError(f"The output is {name}, which is {what}. Choose another path with -o.")


def _is_same_file(one: str | int, other: str | int) -> bool:
    """Of paths or descriptors."""
    try:
        return stat.S_ISREG(os.stat(one).st_mode) and os.path.samestat(os.stat(one), os.stat(other))
    except OSError:
        return False
