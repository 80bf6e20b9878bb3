"""Parquet keeps its types and metadata, and converting loses nothing."""

import gzip
import io
import json
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import SAMPLES, filled, fitted, hourly, related, with_holes

from impute_cli.errors import ImputeError
from impute_cli.options import ReadOptions
from impute_cli.tables.parquet_footer import first_data_page
from impute_cli.tables.source import FileSource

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
        pa.array(
            [Decimal("9.99"), Decimal("1.25"), Decimal("5.5"), None] * 10, pa.decimal256(9, 2)
        ),
        pa.array([Decimal("9.99"), Decimal("1.25"), Decimal("5.5"), None] * 10, pa.decimal32(9, 2)),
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


X = [None, *np.sin(np.arange(19))]


def described(data):
    """The types and the cells, as another program reads them."""
    Path("seen.parquet").write_bytes(data)
    types = duckdb.sql("describe from 'seen.parquet'").fetchall()
    return types, duckdb.sql("select columns(* exclude x)::varchar from 'seen.parquet'").fetchall()


@pytest.mark.parametrize(
    "column",
    [
        "interval (i) day",
        "[interval (i) month]",
        "{'a': i}::variant",
        "timetz '10:00:00+02', time '24:00:00'",
        "'POINT(1 2)'::geometry",
        "uuid '6ccd780c-baba-1026-9564-5b8c656024db', '{}'::json, map([i], [i])",
        "(case i when 3 then 'infinity' when 4 then '-infinity' else '2020-01-01' end)::timestamp",
        "(case i when 3 then 'infinity' when 4 then '-infinity' else '2020-01-01' end)::timestamptz",
        "(case i when 3 then 'infinity' when 4 then '-infinity' else '2020-01-01' end)::date",
    ],
)
def test_duckdb_reads_back_its_own_types(column):
    query = f"select nullif(sin(i), 0) as x, {column} from range(40) as t(i)"
    duckdb.sql(f"copy ({query}) to 'in.parquet'")
    source = Path("in.parquet").read_bytes()
    result = filled(source)
    assert result.column("x").filled == 1 and described(result.data) == described(source)


def test_a_cell_that_text_cannot_hold_is_not_converted():
    endless = pa.array([2**63 - 1] * 20, pa.timestamp("us"))
    with pytest.raises(ImputeError, match="Column 'end' holds timestamp"):
        filled(parquet(pa.table({"x": X, "end": endless})), format_name="csv")


@pytest.mark.parametrize(
    "nest", [lambda t: [t], lambda t: {"until": t, "n": 1}, lambda t: [{"all": [t]}]]
)
def test_spark_timestamps_survive_inside_lists_and_structs(nest):
    ends = [nest(datetime(9999, 12, 31)), nest(datetime(1500, 1, 1, 12, 0, 0, 5))] * 10
    table = pa.table({"x": X, "end": ends})
    result = filled(parquet(table, use_deprecated_int96_timestamps=True, store_schema=False)).data
    after = pq.read_table(io.BytesIO(result), coerce_int96_timestamp_unit="us")
    assert after["end"].to_pylist() == ends


def test_a_page_that_fails_its_checksum_is_an_error():
    table = pa.table({"x": X, "y": np.full(20, 1234.5)})
    source = parquet(table, write_page_checksum=True, compression="none", use_dictionary=False)
    for sound in (source, filled(source).data):
        with pytest.raises(ImputeError, match=r"damaged.*checksum"):
            filled(sound.replace(np.float64(1234.5).tobytes(), np.float64(7).tobytes()))


def test_a_zone_named_z_and_bytes_that_are_no_text_pass_through():
    not_text = pa.array([b"caf\xe9", b"tea", None, b"tea"] * 5).view(pa.string())
    table = pa.table(
        {"x": X, "at": pa.array(range(20), pa.timestamp("us", "Z")), "drink": not_text}
    )
    source = parquet(table)
    result = filled(source)
    assert result.column("x").filled == 1
    assert read(result.data).drop_columns("x").equals(read(source).drop_columns("x"))
    with pytest.raises(ImputeError, match="Column 'drink'"):
        filled(source, format_name="csv")


def test_rows_are_inserted_among_views():
    table = hourly(100).with_columns(site=pl.lit("roof"), tags=pl.lit(["a"]), blob=pl.lit(b"x"))
    source = parquet(
        pl.concat([table[:50], table[53:]]).to_arrow(compat_level=pl.CompatLevel.newest())
    )
    assert read(source).schema.field("site").type == pa.string_view()
    after = read(filled(source, model="interpolate", insert_rows=True).data)
    assert (
        after.schema == read(source).schema and after["time"].to_pylist() == table["time"].to_list()
    )


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_codecs_encodings_and_pages_are_kept_column_by_column(version):
    n = 50_000
    table = pa.table({"x": [None, *np.arange(n - 1) % 7 / 2], "row": np.arange(n), "l": [[1]] * n})
    source = parquet(
        table,
        compression={"x": "none", "row": "zstd", "l.list.element": "gzip"},
        use_dictionary=["x"],
        column_encoding={"row": "DELTA_BINARY_PACKED"},
        data_page_version=version,
    )
    result = io.BytesIO(filled(source).data)
    chunks = [pq.read_metadata(result).row_group(0).column(i) for i in range(3)]
    assert [chunk.compression for chunk in chunks] == ["UNCOMPRESSED", "ZSTD", "GZIP"]
    assert "DELTA_BINARY_PACKED" in chunks[1].encodings
    assert first_data_page(result, chunks[0].dictionary_page_offset)[0] == version
    assert len(result.getvalue()) < 1.1 * len(source)


@pytest.mark.parametrize("n_distinct", [1, 1_500])
def test_a_batch_of_large_cells_is_small(n_distinct):
    blobs = [i.to_bytes(2) * 15_000 for i in np.arange(1_500).__mod__(n_distinct).tolist()]
    pq.write_table(pa.table({"x": np.arange(1_500), "blob": blobs}), "in.parquet")
    with FileSource("in.parquet").open(ReadOptions()) as table:
        assert max(batch.table.nbytes for batch in (table.head, *table.batches())) < 16 << 20


def test_sparks_own_schema_gains_the_added_columns():
    key = "org.apache.spark.sql.parquet.row.metadata"
    own = {"name": "x", "type": "double", "nullable": True, "metadata": {"comment": "kept"}}
    source = io.BytesIO()
    with pq.ParquetWriter(source, pa.table({"x": X}).schema, store_schema=False) as writer:
        writer.write_table(pa.table({"x": X}))
        writer.add_key_value_metadata({key: json.dumps({"type": "struct", "fields": [own]})})
    result = filled(source.getvalue(), indicator=True, interval=0.9, draws=1).data
    fields = json.loads(pq.read_metadata(io.BytesIO(result)).metadata[key.encode()])["fields"]
    assert fields[0] == own and [field["name"] for field in fields] == read(result).column_names
    assert [field["type"] for field in fields[1:]] == [
        "boolean",
        "double",
        "double",
        "long",
        "long",
    ]


def test_compressed_parquet_is_read():
    assert filled(gzip.compress(ORDERS)).data == filled(ORDERS).data
