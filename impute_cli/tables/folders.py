"""The tables in a list of files and folders."""

import glob
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from impute_cli.errors import ImputeError, count, explain, listing
from impute_cli.tables.formats import N_MAGIC_BYTES, PARQUET_MAGIC, is_table_name
from impute_cli.tables.source import FileSource

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# Tables whose log says which of their files, and which rows in those, still count.
_LOGS = {
    "_delta_log": ("a Delta Lake table", "delta"),
    ".hoodie": ("a Hudi table", "hudi"),
    "metadata/*.metadata.json*": ("an Iceberg table", "iceberg"),
    "_spark_metadata": ("the output of a Spark stream", "parquet"),
}


@dataclass
class Found:
    sources: list[FileSource] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)  # folders and links, with their errors
    passed_over: list[str] = field(default_factory=list)

    def warnings(self) -> list[str]:
        if not self.passed_over:
            return []
        files = count(len(self.passed_over), "file")
        return [
            f"Passed over {files}, neither CSV nor Parquet by name: {listing(self.passed_over, 3)}."
        ]

    def distinct(self) -> list[FileSource]:
        """Once each, however many links lead to a file."""
        return list({os.path.realpath(source.path): source for source in self.sources}.values())

    def all_readable(self) -> list[FileSource]:
        for error in self.unreadable.values():
            raise ImputeError(error)
        return self.distinct()


def find_tables(paths: Sequence[str], ignored_folder: str | None = None) -> Found:
    """A folder gives the tables below it, with a column for each `key=value` folder on the way."""
    found = Found()
    for path in paths:
        if not os.path.isdir(path):
            found.sources.append(FileSource(path))
            if len(paths) > 1 and _is_parquet(path):
                refuse_a_managed_table(os.path.dirname(path))
            continue
        refuse_a_managed_table(path)
        n_before = len(found.sources) + len(found.unreadable)
        _walk(path, {}, {os.path.realpath(ignored_folder or path)}, found)
        if len(found.sources) + len(found.unreadable) == n_before:
            raise ImputeError(f"{path} holds no CSV or Parquet files.")
    # A file that lies above a level of partitions has a hole in that key.
    no_keys = dict.fromkeys(key for source in found.sources for key in source.partition)
    found.sources = [FileSource(s.path, no_keys | dict(s.partition)) for s in found.sources]
    return found


def find_context(paths: Sequence[str], written: Sequence[str]) -> tuple[list[str], list[str]]:
    """The files that paths, folders and patterns name, and a note for each that names none.

    On a first night there is none yet, but a folder that is missing is a mistake.
    """
    files, notes = [], []
    for path in paths:
        found, folder = Found(), os.path.dirname(path)
        if os.path.isdir(path):
            _walk(path, {}, set(), found)
            matches = [source.path for source in found.all_readable()]
        elif path == "-" or os.path.lexists(path):
            matches = [path]
        elif glob.escape(folder) != folder or os.path.isdir(folder or os.curdir):
            matches = sorted(filter(os.path.isfile, glob.glob(path)))
        else:
            raise ImputeError(f"--context {path}: there is no folder {folder}.")
        if matches != [path]:
            matches = [
                own
                for own in matches
                if os.path.realpath(own) not in map(os.path.realpath, written)
            ]
        files += (
            matches := [own for own in matches if not os.path.isfile(own) or os.path.getsize(own)]
        )
        notes += [f"--context {path} has no rows yet, so the fills did without."] * (not matches)
    return files, notes


def refuse_a_managed_table(folder: str) -> None:
    """Also where the folder is only a part of one."""
    real = Path(os.path.realpath(folder))
    for own in (real, *real.parents):
        _refuse_a_log(own)


def refuse_replacing_a_part(path: str) -> None:
    """Whatever lists this file's size and layout would no longer fit it."""
    if not _is_parquet(path):
        return
    real = Path(os.path.realpath(path))
    refuse_a_managed_table(str(real.parent))
    for folder in real.parents:
        if _is_parquet(str(index := folder / "_metadata")):
            raise ImputeError(
                f"{index} is an index of {path}, and would no longer fit it. Write to another"
                " folder, or delete the index, which readers can do without."
            )


def _refuse_a_log(folder: Path) -> None:
    for pattern, (kind, spark_format) in _LOGS.items():
        with suppress(OSError):
            if any(folder.glob(pattern)):
                raise ImputeError(
                    f"{folder} is {kind}: only its log knows which rows it holds. Export it first,"
                    f' as with spark.read.format("{spark_format}").load(TABLE).write.parquet(FOLDER).'
                )


def _walk(folder: str, keys: dict[str, str | None], closed: set[str], found: Found) -> None:
    """`closed` holds the folders that are not entered: the output, and those that lead here."""
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        found.unreadable[folder] = explain(error)
        return
    _refuse_a_log(Path(folder))
    closed = closed | {os.path.realpath(folder)}
    shown = [name for name in names if name[0] not in "._" or "=" in name]
    for name in sorted(shown, key=lambda name: os.path.isdir(os.path.join(folder, name))):
        path = os.path.join(folder, name)
        if os.path.isdir(path):
            key, is_key, value = name.partition("=")
            own = {unquote(key): None if value == _HIVE_NULL else unquote(value)} if is_key else {}
            if os.path.realpath(path) not in closed:
                _walk(path, keys | own, closed, found)
        elif name[0] in "._" or name.upper().startswith("README") or name.endswith(".impute"):
            continue
        elif not os.access(path, os.R_OK):
            cause = (
                "Permission denied"
                if os.path.lexists(path) == os.path.exists(path)
                else "its link is broken"
            )
            found.unreadable[path] = f"{path}: {cause}."
        elif os.path.isfile(path) and (is_table_name(name) or _is_parquet(path)):
            found.sources.append(FileSource(path, keys))
        else:
            found.passed_over.append(path)


def _is_parquet(path: str) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return bool(PARQUET_MAGIC.match(file.read(N_MAGIC_BYTES)))
