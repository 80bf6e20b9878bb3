"""Output formats, by name or by a path's extension."""

import os
from typing import NamedTuple

from impute_cli.errors import UsageError, suggest

FORMAT_NAMES = ("csv", "tsv", "parquet", "csv.gz", "tsv.gz", "csv.zst", "tsv.zst")
_KINDS = {
    "csv": "csv",
    "txt": "csv",
    "dat": "csv",
    "tsv": "tsv",
    "parquet": "parquet",
    "pq": "parquet",
}
_COMPRESSIONS = {"gz": "gzip", "zst": "zstd", "zstd": "zstd"}
_NOT_WRITTEN = {
    "xlsx",
    "xls",
    "ods",
    "json",
    "jsonl",
    "feather",
    "arrow",
    "zip",
    "bz2",
    "xz",
    "impute",
}


class Format(NamedTuple):
    kind: str | None  # None keeps the input's; "csv" is any delimited text, in the input's dialect
    compression: str | None

    @classmethod
    def choose(cls, path: str, name: str | None) -> "Format":
        if name and name not in FORMAT_NAMES:
            raise UsageError(f"There is no --format {name!r}. {suggest(name, FORMAT_NAMES)}")
        endings = (f".{name}" if name else os.path.basename(path)).lower().split(".")[1:]
        if endings and endings[-1] in _NOT_WRITTEN:
            raise UsageError(
                f"Cannot write a table as .{endings[-1]}. Use one of {', '.join(FORMAT_NAMES)}."
            )
        compression = _COMPRESSIONS.get(endings[-1]) if endings else None
        kind = _KINDS.get("".join(endings[: -1 if compression else None][-1:]))
        if kind == "parquet" and compression:
            raise UsageError("Parquet compresses itself. End the output's name with .parquet.")
        return cls(kind or ("csv" if compression else None), compression)


def with_format(path: str, name: str | None) -> str:
    """The path with the extension of the named format."""
    if not name:
        return path
    stem, ending = os.path.splitext(path)
    return f"{os.path.splitext(stem)[0] if ending[1:].lower() in _COMPRESSIONS else stem}.{name}"


def is_table_name(name: str) -> bool:
    """Whether a file in a folder of data is one of its tables."""
    endings = name.lower().split(".")[1:]
    ending = endings[-2:][0] if endings and endings[-1] in _COMPRESSIONS else "".join(endings[-1:])
    return ending in _KINDS and not name.startswith((".", "_"))
