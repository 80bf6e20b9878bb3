"""Every format that we write, read or merely recognize, by its extension and its first bytes."""

import os
import re
from typing import NamedTuple

from impute_cli.errors import UsageError, suggest

FORMAT_NAMES = ("csv", "tsv", "parquet", "csv.gz", "tsv.gz", "csv.zst", "tsv.zst")
PARQUET_MAGIC = re.compile(rb"PAR1[\0-\x1f]")
_KINDS = {"csv": "csv txt dat epw", "tsv": "tsv rdb", "parquet": "parquet pq parq"}
_KIND_OF = {ending: kind for kind, endings in _KINDS.items() for ending in endings.split()}
_COMPRESSIONS = {"gz": "gzip", "zst": "zstd", "zstd": "zstd"}
_COMPRESSION_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}


class Foreign(NamedTuple):
    """A format that is neither read nor written as a table."""

    name: str
    endings: str
    magic: bytes = rb"(?!)"  # a pattern
    advice: str = "Export the table as CSV or Parquet."


_FOREIGN = (
    Foreign("a bundle", "impute", rb'(?s).{8}\{"__metad', "Give it with -b."),
    Foreign(
        "a spreadsheet or zip archive", "xlsx xlsm xlsb ods numbers zip docx npz", rb"PK\x03\x04"
    ),
    Foreign("an Excel workbook", "xls", rb"\xd0\xcf\x11\xe0"),
    Foreign("JSON", "json jsonl ndjson geojson", rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"'),
    Foreign("XML", "xml kml gpx", rb"(\xef\xbb\xbf)?<\?xml"),
    Foreign("a web page", "html htm", rb"(?i)\s*<(!doctype|html)"),
    Foreign("YAML or TOML", "yaml yml toml"),
    Foreign("an SQL script", "sql"),
    Foreign("an SQLite database", "sqlite sqlite3 gpkg", rb"SQLite format"),
    Foreign("a DuckDB database", "duckdb ddb", rb"(?s).{8}DUCK[^ -~]"),
    Foreign("a database", "db mdb accdb dbf"),
    Foreign("a Stata file", "dta", rb"<stata_dta>"),
    Foreign("an SPSS file", "sav zsav por", rb"\$FL[23]@"),
    Foreign("a SAS file", "sas7bdat xpt", rb"HEADER RECORD\*|\0{12}\xc2\xea\x81\x60"),
    Foreign("an R data file", "rds rda rdata fst", rb"RDX\d\n|X\n\0\0"),
    Foreign("a MATLAB file", "mat", rb"MATLAB \d\.\d MAT-"),
    Foreign("an Arrow file", "arrow arrows feather ipc", rb"ARROW1\0|FEA1\0"),
    Foreign("an ORC file", "orc", rb"ORC[^ -~\t\r\n]"),
    Foreign("an Avro file", "avro", rb"Obj\x01"),
    Foreign("HDF5 or NetCDF", "h5 hdf hdf5 nc nc4", rb"\x89HDF|CDF[\x01\x02\x05]"),
    Foreign("a NumPy array or a pickle", "npy pkl pickle joblib", rb"\x93NUMPY|\x80[\x02-\x05]"),
    Foreign("a shapefile", "shp"),
    Foreign("a PDF", "pdf", rb"%PDF-"),
    Foreign("an image", "png jpg jpeg gif svg tif tiff", rb"\x89PNG|\xff\xd8\xff"),
    Foreign("an archive", "tar tgz 7z rar", rb"7z\xbc\xaf|Rar!\x1a", "Unpack it first."),
    Foreign("compressed with xz", "xz lzma", rb"\xfd7zXZ", "Pipe it in through xzcat."),
    Foreign("compressed with bzip2", "bz2", rb"BZh\d1AY", "Pipe it in through bzcat."),
    Foreign("compressed with LZ4", "lz4", rb"\x04\x22\x4d\x18", "Pipe it in through lz4cat."),
    Foreign("compressed with Snappy or Brotli", "snappy sz br", advice="Unpack it first."),
)
N_MAGIC_BYTES = 32


class Format(NamedTuple):
    kind: str | None  # None keeps the input's; "csv" is any delimited text, in the input's dialect
    compression: str | None

    @classmethod
    def choose(cls, path: str, name: str | None) -> Format:
        if name and name not in FORMAT_NAMES:
            raise UsageError(f"There is no --format {name!r}. {suggest(name, FORMAT_NAMES)}")
        if foreign := foreign_by_name(path):
            raise UsageError(
                f"Cannot write a table as .{_endings(path)[0]}, which means {foreign.name}."
                f" Use one of {', '.join(FORMAT_NAMES)}."
            )
        ending, compression = _endings(f"table.{name}" if name else path)
        kind, kind_of_path = _KIND_OF.get(ending), _KIND_OF.get(_endings(path)[0])
        if kind_of_path and (kind_of_path == "parquet") != (kind == "parquet"):
            raise UsageError(f"--format {name} does not go with the name {path}.")
        if kind == "parquet" and compression:
            raise UsageError("Parquet compresses itself. End the output's name with .parquet.")
        return cls(kind or ("csv" if compression else None), compression)


def foreign_by_name(path: str) -> Foreign | None:
    ending = _endings(path)[0]
    return next((foreign for foreign in _FOREIGN if ending in foreign.endings.split()), None)


def foreign_by_bytes(first: bytes) -> Foreign | None:
    return next((foreign for foreign in _FOREIGN if re.match(foreign.magic, first)), None)


def compression_by_bytes(first: bytes) -> str | None:
    return next(
        (name for magic, name in _COMPRESSION_MAGIC.items() if first.startswith(magic)), None
    )


def with_format(path: str, name: str | None) -> str:
    """The path with the extension of the named format."""
    if not name:
        return path
    stem = os.path.splitext(path)[0]
    return f"{os.path.splitext(stem)[0] if _endings(path)[1] else stem}.{name}"


def is_table_name(path: str) -> bool:
    return _endings(path)[0] in _KIND_OF


def refuse_replacing_data(path: str, what: str, own_ending: str) -> None:
    """A bundle or a report may have any name, but not a table's, or one that holds other data."""
    foreign = foreign_by_name(path)
    if is_table_name(path):
        raise UsageError(f"{path} would be {what}, not a table. End its name in .{own_ending}.")
    if foreign and own_ending not in foreign.endings.split() and os.path.isfile(path):
        with open(path, "rb") as file:
            found = foreign_by_bytes(file.read(N_MAGIC_BYTES)) or foreign
        if own_ending not in found.endings.split():
            raise UsageError(f"{path} is {found.name}. Choose a name that ends in .{own_ending}.")


def _endings(path: str) -> tuple[str, str | None]:
    """The extension that names the format, and the compression that follows it."""
    endings = ["", "", *os.path.basename(path).lower().split(".")[1:]]
    compression = _COMPRESSIONS.get(endings[-1])
    return endings[-2 if compression else -1], compression
