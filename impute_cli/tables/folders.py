"""The tables in a list of files and folders."""

import os
from collections.abc import Sequence
from urllib.parse import unquote

from impute_cli.errors import ImputeError
from impute_cli.formats import is_table_name
from impute_cli.tables.source import FileSource

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def find_tables(paths: Sequence[str], ignored_folder: str | None = None) -> list[FileSource]:
    """A folder gives the tables below it, with a column for each `key=value` folder on the way."""
    ignored = ignored_folder and os.path.realpath(ignored_folder)
    sources = []
    for path in paths:
        if not os.path.isdir(path):
            sources.append(FileSource(path))
            continue
        n_before = len(sources)
        for folder, folders, names in os.walk(path):
            folders[:] = sorted(
                name for name in folders
                if name[0] not in "._" and os.path.realpath(os.path.join(folder, name)) != ignored
            )  # fmt: skip
            pairs = (
                part.split("=", 1)
                for part in os.path.relpath(folder, path).split(os.sep)
                if "=" in part
            )
            keys = {
                unquote(key): None if value == _HIVE_NULL else unquote(value)
                for key, value in pairs
            }
            sources += [
                FileSource(os.path.join(folder, n), keys) for n in sorted(names) if is_table_name(n)
            ]
        if len(sources) == n_before:
            raise ImputeError(f"{path} holds no CSV or Parquet files.")
    return sources
