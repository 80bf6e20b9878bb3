"""Stations that inform each other: a row a station, a column a station, or a row a reading."""

import subprocess
import time
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from networks import HOUR, as_tags, down, from_tags, network
from support import PROGRAM, cli, filled, fitted, rmse

import impute_cli
from impute_cli.engine import sampling, series
from impute_cli.engine.prepare import prepare
from impute_cli.errors import ImputeError
from impute_cli.models.contract import no_progress
from impute_cli.options import Options
from impute_cli.python.fitted import Fitted
from impute_cli.python.frames import to_source

QUICK = {"model": "mdae", "effort": "fast"}


def shuffled(table):
    return table[np.random.default_rng(0).permutation(len(table))]


@cache
def bundle_of(is_long=False):
    return fitted(as_tags(network()) if is_long else network(), **QUICK)


@pytest.mark.parametrize("layout", ["by station", "wide", "long"])
def test_a_station_follows_its_neighbours_for_weeks_though_one_is_down_too(layout):
    truth = network(1_200)
    holes = down(down(truth, "s1", 400, 740), "s2", 500, 600)
    if layout == "wide":
        truth, holes = (
            own.pivot("site", index="time").rename({"temp_s1": "temp"}) for own in (truth, holes)
        )
    result = filled(as_tags(holes) if layout == "long" else holes, **QUICK).frame
    assert rmse(from_tags(result) if layout == "long" else result, truth, holes, "temp") < 0.25


def test_a_bundle_uses_the_neighbours_that_are_there():
    truth = network(seed=1)
    holes = down(truth, "s1", 300, 340)
    alone = [own.filter(pl.col("site") == "s1") for own in (truth, holes)]
    assert rmse(filled(holes, bundle_of()).frame, truth, holes, "temp") < 0.25
    line = alone[1].with_columns(pl.col("temp").interpolate())
    assert (
        0.5
        < rmse(filled(alone[1], bundle_of()).frame, *alone, "temp")
        < 1.5 * rmse(line, *alone, "temp")
    )


def test_a_new_station_follows_what_all_share():
    truth = network(seed=1, n_stations=5)
    holes = down(truth, "s4", 300, 330)
    line = holes.with_columns(pl.col("temp").interpolate().over("site"))
    assert rmse(filled(holes, bundle_of()).frame, truth, holes, "temp") < 0.6 * rmse(
        line, truth, holes, "temp"
    )


def test_among_many_each_station_finds_its_few():
    truth = network(160, n_stations=120, n_weathers=40)
    holes = truth.with_columns(
        pl.when((pl.col("site").str.slice(1).cast(int) > 20) | ~HOUR.is_between(70, 90)).then(
            "temp"
        )
    )
    assert rmse(filled(holes, **QUICK).frame, truth, holes, "temp") < 0.5


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize(
    "order",
    [
        pl.DataFrame.clone,
        lambda t: t.sort("site", maintain_order=True),
        pl.DataFrame.reverse,
        shuffled,
    ],
)
def test_fills_depend_on_neither_order_nor_batches(order, is_long, monkeypatch):
    holes = down(down(network(1_500, 5, seed=1), "s1", 300, 420), "s4", 410, 900, ["pa"])
    holes = down(holes, "s0", 1_490, 1_500).filter(
        (pl.col("site") != "s2") | ~HOUR.is_between(350, 1_000)
    )
    holes = (as_tags(holes) if is_long else holes).with_row_index("n")
    expected = filled(holes.drop("n"), bundle_of(is_long), interval=0.9)
    monkeypatch.setattr("impute_cli.layout.reordering._CELLS_AT_ONCE", 3_000)
    monkeypatch.setattr("impute_cli.layout.pivot._ROWS_IN_A_SHELF", 2_000)
    monkeypatch.setattr("impute_cli.layout.pivot._CELLS_AT_ONCE", 1_500)
    monkeypatch.setattr("impute_cli.scratch._CELLS_IN_MEMORY", 500)
    result = filled(order(holes).drop("n"), bundle_of(is_long), interval=0.9, batch_bytes=7_000)
    assert (
        result.frame.equals(expected.frame[order(holes)["n"]])
        and result.outcome.filled == expected.outcome.filled > 700
    )


@pytest.mark.slow
@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("by", ["time", "site", "last"])
def test_a_pipe_gets_the_fills_of_the_file(by, is_long):
    holes = down(network(1_200, seed=1), "s1", 300, 420)
    holes = as_tags(holes) if is_long else holes
    holes = holes.sort(holes.columns[2] if by == "last" else by, maintain_order=True)
    Fitted(bundle_of(is_long)).save("b.impute")
    piped = cli(
        "impute", "-b", "b.impute", "--batch-bytes", 9_000, stdin=holes.write_csv().encode()
    )
    assert piped.data == filled(holes, bundle_of(is_long)).data


@pytest.mark.slow
def test_tags_on_a_live_pipe_come_out_while_it_is_open():
    Fitted(bundle_of(True)).save("b.impute")
    with (
        open("out.csv", "wb") as out,
        subprocess.Popen(
            [*PROGRAM, "impute", "-b", "b.impute", "-q"], stdin=subprocess.PIPE, stdout=out
        ) as run,
    ):
        for part in (
            as_tags(down(network(seed=1), "s1", 20, 30))
            .write_csv()
            .encode()
            .splitlines(keepends=True)
        ):
            run.stdin.write(part)
            if b"03:00:00,s0,pa" in part:
                run.stdin.flush()
                time.sleep(0.15)
        run.stdin.flush()
        deadline = time.monotonic() + 30
        while (
            len(lines := Path("out.csv").read_bytes().splitlines()) < 800
            and time.monotonic() < deadline
        ):
            time.sleep(0.1)
    assert len(lines) >= 800 and not any(line.endswith(b",") for line in lines[:800])


def test_too_many_subjects_for_memory_wait_on_disk_and_get_the_same_fills(monkeypatch):
    holes = down(network(seed=1, n_stations=6), "s5", 300, 340)
    expected = filled(holes, bundle_of()).data
    monkeypatch.setattr(series, "_MOST_CELLS_IN_SIGHT", 0)
    assert filled(holes, bundle_of()).data == expected


def test_a_large_network_is_sampled_in_runs_of_all_its_stations(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_ROWS", 9_000)
    prepared = prepare([to_source(network(1_000, 60))], Options(), no_progress)
    assert prepared.series.n_groups == 60 and len(prepared.rows) == 18_000
    assert (prepared.timeline.steps() == 3_600_000).mean() > 0.99


@pytest.mark.parametrize("arrange", [pl.DataFrame.clone, shuffled, as_tags])
def test_inspect_counts_gaps_within_a_station(arrange):
    arrange(down(network(200), "s1", 50, 122, ["temp"])).write_csv("in.csv")
    facts = cli("inspect", "in.csv", "--json", "--batch-bytes", 3_000).json
    assert {c["name"]: c["longest_gap"] for c in facts["columns"]} == {
        "time": 0,
        "site": 0,
        "temp": 72,
        "pa": 0,
    }


def test_each_variable_has_its_own_kind_markers_and_decimals():
    truth = network().with_columns(
        pump=pl.when(HOUR % 24 < 12).then(pl.lit("ON")).otherwise(pl.lit("OFF"))
    )
    holes = down(truth, "s1", 100, 104, ["pump", "pa"]).with_columns(
        pl.when(HOUR % 50 == 7).then(-999).otherwise("temp").alias("temp")
    )
    tags = as_tags(holes).with_columns(note=pl.lit(None, pl.String))
    result = filled(tags, interval=0.9, indicator=True, **QUICK)
    made = result.frame.filter("y_imputed")
    assert result.frame.filter(~pl.col("y_imputed"))[:, :5].equals(
        tags.filter(~result.frame["y_imputed"])
    )
    for name, pattern in (("pump", "^ON$"), ("pa", r"^\d{5,6}$"), ("temp", r"^-?\d\d?\.\d$")):
        assert made.filter(x=name)["y"].str.contains(pattern).all() and result.column(name).held_out
    assert made["y_probability"].count() == 4 and made["y_lower"].count() == 4 + 56
    assert (result.outcome.rows, result.outcome.filled, result.outcome.left) == (len(tags), 64, 0)


def test_tags_may_have_their_own_steps_and_jitter():
    truth = as_tags(network()).filter((pl.col("x") == "temp") | (HOUR % 6 == 0))
    is_down = truth.select((pl.col("site") == "s1") & HOUR.is_between(200, 260)).to_series()
    jitter = pl.duration(
        seconds=pl.Series(np.random.default_rng(0).integers(-200, 200, len(truth)))
    )
    truth = truth.with_columns(
        pl.col("time").str.to_datetime() + jitter, pl.col("y").cast(pl.Float64)
    )
    holes = truth.with_columns(pl.when(~is_down).then("y"))
    result = filled(holes, **QUICK)
    misses = (result.frame["y"] - truth["y"]).abs()
    assert misses.filter(truth["x"] == "temp").max() < 0.7 and misses.max() < 90
    assert result.outcome.filled == is_down.sum() == 71 and not result.outcome.left
    assert filled(holes, max_gap="2d", **QUICK).outcome.filled == 0


def test_a_variable_that_the_fit_never_saw_stays_and_is_named():
    tags = as_tags(down(network(100, seed=1).with_columns(co2=400), "s1", 40, 43, ["co2", "temp"]))
    result = filled(tags, bundle_of(True))
    assert (result.outcome.filled, result.outcome.left) == (3, 3) and "'co2'" in result.remarks


def test_skipped_tags_are_inserted_and_yesterday_is_context():
    truth = as_tags(network(200, seed=1))
    today = truth[800:].filter((pl.col("site") != "s1") | (pl.col("x") == "pa") | (HOUR > 9))
    result = filled(today, bundle_of(True), context=truth[:800], insert_rows=True)
    both = result.frame.join(truth, ["time", "site", "x"])
    assert result.outcome.inserted_rows == 10 and len(both) == 800
    assert (both["y"] - both["y_right"].cast(pl.Float64)).abs().max() < 0.7


def test_draws_of_tags_repeat_the_file():
    tags = as_tags(down(network(100, seed=1), "s1", 40, 50))
    draws = filled(tags, bundle_of(True), draws=3, with_original=True).frame
    assert draws[".id"].to_list() == list(range(1, 801)) * 4 and draws["y"].null_count() == 20
    assert draws.group_by(".id").agg(pl.col("y").n_unique() > 2)["y"].sum() >= 15


def test_a_typed_long_table_keeps_its_types_and_takes_options_by_variable():
    truth = as_tags(network()).with_columns(
        pl.col("time").str.to_datetime(), pl.col("y").cast(pl.Float32)
    )
    holes = truth.with_columns(pl.when(pl.int_range(pl.len()) % 37 > 0).then("y"))
    result = impute_cli.fit(holes, effort="fast", bounds="pa=101000..").impute(
        holes, exclude="temp"
    )
    assert result.schema == holes.schema and result.filter(x="temp").equals(holes.filter(x="temp"))
    assert result.filter(holes["y"].is_null(), x="pa")["y"].min() == 101_000


def test_answers_a_row_need_no_clock_and_suit_any_model():
    rng = np.random.default_rng(0)
    mood = rng.normal(size=300)
    wide = pl.DataFrame(
        {
            "who": np.arange(300) * 7,
            **{f"q{k}": (10**k * (5 + mood + rng.normal(0, 0.1, 300))).round(1) for k in range(3)},
        }
    )
    truth = shuffled(wide.unpivot(index="who", variable_name="item", value_name="z"))
    holes = truth.with_columns(
        pl.when((pl.col("who") % 5 > 0) | (pl.col("item") != "q1")).then("z")
    )
    assert rmse(filled(holes, variable="item").frame, truth, holes, "z") < 1.6
    with pytest.raises(ImputeError, match="--variable: no column of values"):
        filled(holes.select("item"), variable="item")


def test_tags_that_name_no_station_are_still_filled_in_their_own_terms():
    truth = as_tags(
        network(200)
        .with_columns(pump=pl.lit("ON"))
        .with_columns(pump=pl.when(HOUR % 9 > 0).then("pump").otherwise(pl.lit("OFF")))
    )
    holes = truth.drop("site").with_columns(pl.when(pl.int_range(pl.len()) % 41 > 0).then("y"))
    result = filled(holes, **QUICK)
    assert result.frame["y"].str.contains(r"^O").equals(truth["x"] == "pump")
    assert result.frame["y"].str.contains(r"^\d{5,6}$").equals(truth["x"] == "pa")
    assert result.outcome.filled == holes["y"].null_count() and "--by" in result.remarks


def test_evaluate_scores_each_variable():
    as_tags(network()).write_csv("true.csv")
    as_tags(down(network(), "s1", 100, 140)).write_csv("in.csv")
    figures = cli(
        "evaluate", "in.csv", "--truth", "true.csv", "--effort", "fast", "--repeats", 1, "--json"
    ).json
    assert figures["winner"] == "mdae" and "temp" in str(figures["results"][0])


@pytest.mark.parametrize("plant", [{"plant": pl.lit("Esk")}, {}])
def test_stations_are_known_again_beside_a_key_that_had_one_value(plant):
    bundle = fitted(network().with_columns(plant=pl.lit("Esk")), **QUICK)
    truth = network(seed=1).with_columns(**plant)
    holes = down(down(truth, "s1", 0, 700), "s2", 0, 1)
    assert rmse(filled(holes, bundle).frame, truth, holes, "temp") < 0.5


def test_a_last_line_that_is_still_being_written_is_left_in_place():
    text = as_tags(down(network(100, seed=1), "s3", 98, 100)).write_csv().rstrip("\n")
    Path("in.csv").write_text(text)
    Fitted(bundle_of(True)).save("b.impute")
    log = cli("impute", "in.csv", "-o", "in.csv", "-b", "b.impute", "--json").log
    assert (log["filled"], log["left"]) == (3, 1) and Path("in.csv").read_text().endswith(",pa,")
