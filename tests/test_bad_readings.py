"""Readings that become holes when asked, and holes that stay when asked."""

import numpy as np
import polars as pl
import pytest
from networks import HOUR, as_tags, down, nightly_bundle, nights
from support import cli, filled, fitted, hourly, without

import impute_cli
from impute_cli.errors import UsageError

HISTORY, YESTERDAY, TODAY, *_ = nights()
HERE, TEMP = pl.col("site") == "s2", pl.col("temp")
BAD = pl.int_range(pl.len()).is_in([50, 51, 300])


def flagged():
    return hourly().with_columns(temp=pl.when(BAD).then(77.7).otherwise(TEMP), temp_qc=BAD * 3)


@pytest.mark.parametrize("condition", ["temp: temp_qc != 0", "temp: temp > 70"])
def test_a_condition_turns_readings_into_holes(condition):
    result = filled(flagged(), model="interpolate", na_where=condition)
    assert (result.frame["temp"] - hourly()["temp"]).abs().max() < 2
    assert result.frame.filter(~BAD).equals(flagged().filter(~BAD))
    assert result.frame["temp_qc"].equals(flagged()["temp_qc"])
    assert result.outcome.rejected == {"temp": 3}


def test_the_summary_counts_them_and_a_fit_does_not_learn_from_them():
    flagged().write_csv("in.csv")
    options = "-m", "interpolate", "--na-where", "temp: temp_qc != 0"
    assert (
        "Turned 3 readings into holes: 3 of 'temp'." in cli("impute", "in.csv", *options).messages
    )
    bundle = fitted(flagged(), model="interpolate", na_where=options[-1])
    assert bundle.manifest.schema.columns[1].numbers.high < 30


def test_a_condition_works_on_frames_and_parquet():
    flagged().write_parquet("in.parquet")
    cli(
        "impute",
        "in.parquet",
        "-m",
        "interpolate",
        "--na-where",
        "temp: temp > 70",
        "-o",
        "out.parquet",
    )
    frame = impute_cli.fit(hourly(), model="interpolate").impute(
        flagged(), na_where="temp: temp > 70"
    )
    assert pl.read_parquet("out.parquet")["temp"].max() < 30 and frame["temp"].max() < 30


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("tempp: rh > 1", "Did you mean 'temp'"),
        ("temp: rh + 1", "true or false"),
        ("temp: hr > 1", "'hr'"),
    ],
)
def test_a_wrong_condition_says_why(condition, message):
    with pytest.raises(UsageError, match=message):
        filled(hourly(), model="interpolate", na_where=condition)


@pytest.mark.parametrize("shape", [lambda table: table, as_tags], ids=["by station", "tags"])
def test_flat_lines_and_spikes_are_filled_only_when_asked(shape):
    stuck = pl.when(HERE & (HOUR > 5)).then(TEMP.filter(HERE).gather(5).first()).otherwise(TEMP)
    today = TODAY.with_columns(
        temp=(stuck + 25 * ((pl.col("site") == "s0") & (HOUR == 3))).round(1)
    )
    bundle, name = (
        fitted(shape(HISTORY), model="mdae", effort="fast"),
        "y" if shape is as_tags else "temp",
    )
    assert filled(shape(today), bundle).data == shape(today).write_csv().encode()
    result = filled(shape(today), bundle, na_faults=True)
    assert sum(result.outcome.rejected.values()) == 19
    assert (result.frame[name] - shape(TODAY)[name].cast(float)).abs().max() < 0.8


@pytest.mark.parametrize("name", ["temp_qc", "x7"])
def test_a_quality_flag_is_never_filled(name):
    holes = [i for i in range(800) if i % 40 in (7, 8, 9)]
    words = np.where(np.random.default_rng(0).random(800) < 0.9, "GOOD", "SUSPECT")
    table = without(hourly().with_columns(pl.Series(name, words)), temp=holes, **{name: holes})
    result = filled(table, model="interpolate")
    assert result.frame[name].equals(table[name]) and not result.frame["temp"].has_nulls()
    assert result.outcome.left == 0
    assert (
        not filled(table, model="interpolate", fill_where=f"{name}: true").frame[name].has_nulls()
    )


def test_max_gap_can_be_given_for_one_column():
    table = without(hourly(), temp=range(100, 105), rh=range(200, 205))
    for limits, n_left in ((["rh=3"], (0, 5)), (["rh=6h", "2"], (5, 0))):
        result = filled(table, model="interpolate", max_gap=limits).frame
        assert result.select("temp", "rh").null_count().row(0) == n_left


def test_only_inside_leaves_each_station_s_ends():
    holes = down(down(down(TODAY, "s1", 0, 3), "s1", 10, 12), "s2", 20, 24, ["temp"])
    result = filled(holes, nightly_bundle(), only_inside=True)
    assert result.frame.select("temp", "pa").null_count().row(0) == (7, 3)
    assert result.outcome.left == 0
    assert (
        filled(holes, nightly_bundle(), context=YESTERDAY, only_inside=True)
        .frame["pa"]
        .null_count()
        == 0
    )
