"""Arrow's types: what polars may read of each, and changing the leaves of nested ones."""

from collections.abc import Callable, Iterator

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from impute_cli.tables.base import NOT_TEXT

_DAYS = (-719_162, 2_932_896)  # the years 1 to 9999, counted from 1970
_IN_A_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def to_series(column: pa.ChunkedArray) -> pl.Series:
    """For reading only: a cell that polars cannot hold gets a stand-in, and is written as it was."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return to_series(column.cast(kind.value_type))
    if pa.types.is_float16(kind):
        return to_series(column.cast(pa.float32()))
    if pa.types.is_decimal(kind) and not pa.types.is_decimal128(kind):
        readable = (
            pa.decimal128(kind.precision, kind.scale) if kind.precision <= 38 else pa.float64()
        )
        return to_series(column.cast(readable))
    if pa.types.is_null(kind):
        return pl.Series([None] * len(column), dtype=pl.String)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind):
        return pl.Series(_on_the_calendar(column))
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return pl.Series(column) if is_valid(column) else _with_stand_ins(column)
    if (pa.types.is_primitive(kind) or pa.types.is_decimal(kind)) and not pa.types.is_interval(
        kind
    ):
        return pl.Series(column)
    # Of nested, binary and extension cells only their presence matters.
    return pl.Series(column.is_valid()).replace_strict({True: b"."}, default=None)


def is_valid(column: pa.ChunkedArray) -> bool:
    """A Parquet writer may put any bytes into a column of strings."""
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def with_known_zone(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The same instants. polars takes only the zones that have a name."""
    if pa.types.is_timestamp(column.type) and column.type.tz:
        try:
            pl.Series([], dtype=pl.Datetime("ms")).dt.replace_time_zone(column.type.tz)
        except pl.exceptions.PolarsError:
            return column.cast(pa.timestamp(column.type.unit, "UTC"))
    return column


def _on_the_calendar(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Infinity becomes the calendar's last day, and 24:00 the day's last moment."""
    column = with_known_zone(column)
    kind = column.type
    in_a_day = 1 if pa.types.is_date32(kind) else _IN_A_DAY[getattr(kind, "unit", "ms")]
    low, high = (0, in_a_day - 1) if pa.types.is_time(kind) else (days * in_a_day for days in _DAYS)
    counts = column.cast(pa.int32() if kind.bit_width == 32 else pa.int64())
    ends = pc.min_max(counts).as_py()
    if ends["min"] is None or low <= ends["min"] <= ends["max"] <= high:
        return column
    return pl.Series(counts).clip(low, high).to_arrow().cast(kind)


def _with_stand_ins(column: pa.ChunkedArray) -> pl.Series:
    cells = column.cast(pa.large_binary()).to_pylist()
    texts = [cell if cell is None else cell.decode(errors="replace") for cell in cells]
    return pl.Series(texts, dtype=pl.String).str.replace_all("\ufffd", NOT_TEXT)


def with_leaves(field: pa.Field, change: Callable[[pa.DataType], pa.DataType]) -> pa.Field:
    """The field with each of its leaves' types changed, in the order of Parquet's columns."""
    kind = field.type
    if isinstance(kind, pa.BaseExtensionType):
        stored = with_leaves(field.with_type(kind.storage_type), change)
        return field if stored.type == kind.storage_type else stored
    if not kind.num_fields:
        return field.with_type(change(kind))
    children = [with_leaves(kind.field(i), change) for i in range(kind.num_fields)]
    if all(child == kind.field(i) for i, child in enumerate(children)):
        return field
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(children))
    if pa.types.is_map(kind):
        return field.with_type(pa.map_(*children[0].type, kind.keys_sorted))
    if pa.types.is_fixed_size_list(kind):
        return field.with_type(pa.list_(children[0], kind.list_size))
    return field.with_type((pa.list_ if pa.types.is_list(kind) else pa.large_list)(children[0]))


def leaves_of(array: pa.Array) -> Iterator[pa.Array]:
    if isinstance(array, pa.ExtensionArray):
        yield from leaves_of(array.storage)
    elif isinstance(array, pa.StructArray):
        for child in array.flatten():
            yield from leaves_of(child)
    elif array.type.num_fields:
        yield from leaves_of(array.values)
    else:
        yield array


def take(column: pa.Array | pa.ChunkedArray, rows: pa.Array) -> pa.Array | pa.ChunkedArray:
    """Arrow cannot take from views, so they make a round trip."""
    stand_ins = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    plain = with_leaves(pa.field("", column.type), lambda kind: stand_ins.get(kind, kind)).type
    return (
        column.take(rows)
        if plain == column.type
        else column.cast(plain).take(rows).cast(column.type)
    )
