"""Public logger exports and Parquet test files, with no options."""

import pyarrow.parquet as pq
import pytest
from support import SHARED, cli, needs_shared

pytestmark = [needs_shared, pytest.mark.slow]


def run(name, delimiter):
    """The log's columns by name, and the pairs of cells that differ."""
    path = SHARED / "exports" / name
    done = cli("impute", path, "--json")
    assert done.log["series"]
    lines = zip(path.read_bytes().split(b"\n"), done.data.split(b"\n"), strict=True)
    changes = [
        pair
        for old, new in lines
        for pair in zip(old.split(delimiter), new.split(delimiter), strict=True)
        if pair[0] != pair[1]
    ]
    assert len(changes) == done.log["filled"]
    return {column["name"]: column for column in done.log["columns"]}, changes


def test_air_quality():
    columns, changes = run("air_quality.csv", b";")
    assert {old for old, _ in changes} == {b"-200", b"-200,0"}
    assert not any(b"." in new for _, new in changes) and any(b"," in new for _, new in changes)
    assert columns["NOx(GT)"]["filled"] == 1_639 and columns["T"]["left"] == {"empty row": 114}
    assert columns["NMHC(GT)"]["left"]["outage too long to vouch for"] == 8_126
    assert columns["column_16"]["role"] == columns["column_17"]["role"] == "empty"


def test_noaa_daily():
    columns, changes = run("noaa_daily.csv", b",")
    assert {old for old, _ in changes} == {b"-9999"} and len(changes) == 51
    assert {columns[name]["role"] for name in columns if name.startswith("WT")} == {"flag"}
    assert (columns["DATE"]["role"], columns["FMTM"]["role"]) == ("time", "sparse")


def test_campbell_toa5():
    columns, changes = run("campbell_toa5.dat", b",")
    assert {old for old, _ in changes} == {b'"NAN"'} and not any(b'"' in new for _, new in changes)
    assert (columns["RECORD"]["role"], columns["IceTemp1m"]["role"]) == ("identifier", "empty")


def test_hobo_humidity():
    columns, changes = run("hobo_humidity.csv", b",")
    assert len(changes) == 12
    assert [column["role"] for column in columns.values()] == [
        "identifier",
        "time",
        "number",
        "number",
        *["flag"] * 4,
    ]


@pytest.mark.parametrize("path", sorted(SHARED.glob("parquet/*")), ids=lambda path: path.name)
def test_parquet_comes_back_alike(path):
    log = cli("impute", path, "-o", "out.parquet", "--json").log
    before, after = pq.read_table(path), pq.read_table("out.parquet")
    assert after.schema.equals(before.schema, check_metadata=True)
    assert pq.read_metadata("out.parquet").metadata == pq.read_metadata(path).metadata
    for column, old, new in zip(log["columns"], before.columns, after.columns, strict=True):
        if column["filled"]:
            old, new = old.drop_null(), new.filter(old.is_valid())
        assert repr(new.to_pylist()) == repr(old.to_pylist())


def test_ames_keeps_na_where_it_means_none():
    path = SHARED / "exports" / "ames.csv"
    done = cli("impute", path, "-m", "mean")
    assert done.data.count(b",NA") == path.read_bytes().count(b",NA")
    assert not done.frame["Lot Frontage"].has_nulls()
