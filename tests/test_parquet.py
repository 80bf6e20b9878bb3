"""Parquet keeps its types and metadata, and converting loses nothing."""

import io
from datetime import datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import SAMPLES, filled, fitted, related, with_holes

from impute_cli.errors import ImputeError

ORDERS = (SAMPLES / "orders.parquet").read_bytes()


def parquet(table, **manner):
    out = io.BytesIO()
    pq.write_table(table, out, **manner)
    return out.getvalue()


def read(data):
    return pq.read_table(io.BytesIO(data))


def test_schema_metadata_and_observed_cells_are_kept():
    before, after = read(ORDERS), read(filled(ORDERS, batch_bytes=5_000).data)
    assert after.schema.equals(before.schema, check_metadata=True)
    for old, new in zip(before.columns, after.columns, strict=True):
        assert new.null_count == 0
        assert new.filter(old.is_valid()).to_pylist() == old.drop_null().to_pylist()


@pytest.mark.parametrize(
    "column",
    [
        pa.array([250, 255, 254, None] * 10, pa.uint8()),
        pa.array([-(2**40), 2**40, 5, None] * 10, pa.int64()),
        pa.array(np.float16([1.5, 2.5, 4, np.nan] * 10)),
        pa.array([1.5, -9999.9, 2.5, 3.5, 1.25, 2.75, 3.1, None] * 5, pa.float32()),
        pa.array(
            [Decimal("9.99"), Decimal("1.25"), Decimal("5.50"), None] * 10, pa.decimal128(3, 2)
        ),
        pa.array(
            [Decimal("9.99"), Decimal("1.25"), Decimal("5.50"), None] * 10, pa.decimal256(50, 2)
        ),
        pa.array(["a", "b", "", None] * 10, pa.large_string()),
        pa.array(["a", "b", "b", None] * 10, pa.string_view()),
        pa.DictionaryArray.from_arrays(
            pa.array([2, 0, 0, None] * 10, pa.int8()), ["z", "unused", "a"], ordered=True
        ),
        pa.array([True, False, True, None] * 10),
    ],
    ids=lambda column: str(column.type),
)
def test_every_fillable_type_is_filled_in_its_own_type(column):
    source = parquet(pa.table({"x": column, "other": np.sin(np.arange(40))}))
    result = filled(source)
    assert read(result.data).schema.equals(read(source).schema)
    assert result.column("x").filled == result.column("x").holes >= 10
    assert filled(result.data).column("x").holes == 0


def test_odd_columns_pass_through():
    n = 30
    table = pa.table(
        {
            "x": [None, *np.sin(np.arange(n - 1))],
            "map": pa.array([[("k", 1)], None] * 15, pa.map_(pa.string(), pa.int32())),
            "zoned": pa.array([1, None] * 15, pa.timestamp("ns", "Europe/Oslo")),
            "offset": pa.array([1, None] * 15, pa.timestamp("us", "+05:30")),
            "blob": [b"\xff", None] * 15,
            "nothing": pa.nulls(n),
            "span": pa.array([5, None] * 15, pa.duration("s")),
            "uuid": pa.array([bytes(16), None] * 15, pa.uuid()),
        }
    )
    source = parquet(table, compression="zstd")
    result = filled(source).data
    assert read(result).drop_columns("x").equals(read(source).drop_columns("x"))
    assert pq.ParquetFile(io.BytesIO(result)).metadata.row_group(0).column(0).compression == "ZSTD"


def test_spark_timestamps_beyond_nanoseconds_survive():
    ends = [datetime(9999, 12, 31), datetime(2020, 1, 1)] * 10
    table = pa.table({"x": [None, *np.sin(np.arange(19))], "end": ends})
    result = filled(parquet(table, use_deprecated_int96_timestamps=True, store_schema=False)).data
    assert (
        pq.read_table(io.BytesIO(result), coerce_int96_timestamp_unit="us")["end"].to_pylist()
        == ends
    )


def test_csv_becomes_typed_parquet_without_loss():
    rows = [
        f"{i:03d};{2**62 + i * i};{i % 7},5;{i % 5};{'ERR' if i == 30 else i % 3};{i % 2 == 0}\n"
        for i in range(40)
    ]
    source = "zip;big;x;n;dirty;ok\n" + "".join(rows) + "041;7;;NA;1;\n"
    frame = pl.read_parquet(filled(source, format_name="parquet", batch_bytes=100).data)
    assert frame.dtypes == [pl.String, pl.Int64, pl.Float64, pl.Int64, pl.String, pl.Boolean]
    assert frame.row(30) == ("030", 2**62 + 900, 2.5, 0, "ERR", True)
    assert None not in frame.row(-1)


def test_what_only_looks_like_a_number_stays_text():
    rows = "".join(
        f"+49123{i * i},{10**22 if i == 3 else i % 4},1.1{'0' * (i % 2)},{'None' if i == 2 else i % 3}\n"
        for i in range(30)
    )
    frame = pl.read_parquet(
        filled(
            "phone,big,version,kept\n" + rows,
            format_name="parquet",
            na="no-guess",
            categorical="version",
        ).data
    )
    assert frame.row(3)[:2] == ("+491239", str(10**22)) and frame["kept"][2] == "None"


def test_parquet_becomes_csv_with_nested_cells_as_json():
    frame = filled(ORDERS, format_name="csv").frame
    assert (
        set(frame["tags"]) == {"[]", '["gift"]'} and frame["order_id"][0] == 9_007_199_254_741_001
    )
    assert not any(column.has_nulls() for column in frame)


def test_the_format_does_not_change_the_fills():
    holes = with_holes(related(100)).with_columns(big=pl.col("u") > 10)
    bundle = fitted(holes)
    assert pl.read_parquet(filled(parquet(holes.to_arrow()), bundle).data).equals(
        filled(holes, bundle).frame
    )
    assert filled(holes, bundle, "tsv").data == filled(holes, bundle).data.replace(b",", b"\t")


def test_a_column_of_another_kind_is_named():
    wrong = related(10).with_columns(kind=pl.lit(3))
    with pytest.raises(ImputeError, match="column 'kind' is of type Int32"):
        filled(parquet(wrong.to_arrow()), fitted(related(50)))
