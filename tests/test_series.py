"""Readings in time."""

import os
import select
import subprocess
import time
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import PROGRAM, cli, filled, fitted, hourly, related, rmse, with_holes, without

from impute_cli import scratch
from impute_cli.columns.codec import Codec
from impute_cli.errors import ImputeError
from impute_cli.layout import insertion

TRUTH = hourly()
HOLES = without(
    TRUTH, temp=[*range(100, 110), *range(400, 406)], rh=[*range(200, 230), *range(400, 406)]
)
STAMPS = TRUTH["time"].str.to_datetime()


@cache
def bundle_of(model="mdae"):
    return fitted(hourly(2_000, seed=7), model)


def line(table, **options):
    return filled(table, model="interpolate", **options)


def stations(n=600, **options):
    parts = [
        hourly(n, seed, level=level).with_columns(site=pl.lit(name))
        for seed, level, name in ((1, 5, "north"), (2, 30, "south"))
    ]
    return pl.concat(parts)


def test_time_is_used_with_no_option_and_beats_the_straight_line():
    run = cli("impute", stdin=HOLES.write_csv().encode())
    assert (
        "A series in time: 'time', a row every 1h." in run.messages
        and "30 rows of 'rh' from line 202" in run.messages
    )
    for name in ("temp", "rh"):
        assert rmse(run.frame, TRUTH, HOLES, name) < 0.4 * rmse(
            line(HOLES).frame, TRUTH, HOLES, name
        )
    assert filled(HOLES, model="mdae", no_time=True, effort="fast").outcome.series is None


@pytest.mark.parametrize(
    "table",
    [
        related(300).with_columns(day=STAMPS[:300]),
        related(300).sort("u"),
        related(300).sort("kind").with_row_index("n"),
        TRUTH.with_columns(time=pl.Series(np.random.default_rng(0).integers(5, 90, 800))),
    ],
    ids=["a date", "sorted", "sorted and numbered", "a duration named time"],
)
def test_a_table_stays_a_table(table):
    assert fitted(table, "mdae", settings={"steps": 1}).manifest.series is None


@pytest.mark.parametrize(
    "clock",
    [
        [STAMPS.dt.strftime("%Y-%m-%dT%H:%M:%SZ")],
        [STAMPS.dt.strftime("%Y-%m-%dT%H:%M:%S.000+05:30")],
        [STAMPS.dt.epoch("s")],
        [STAMPS.dt.epoch("ns")],
        [STAMPS.dt.strftime("%Y-%m-%dT%H")],
        [STAMPS.dt.strftime("%Y%m%d%H")],
        [STAMPS.dt.strftime("%H:%M")],
        [getattr(STAMPS.dt, part)().alias(part) for part in ("year", "month", "day", "hour")],
        [STAMPS.dt.epoch("ms").alias("stamp")],
        [STAMPS.dt.strftime("%Y%m%d%H%M")],
        [STAMPS.dt.strftime("%m/%d/%y %I:%M:%S %p")],
        [STAMPS.dt.strftime("%-m/%-d/%Y %-H:%M")],
        [STAMPS.dt.strftime("%d.%m.%Y %H:%M")],
        [STAMPS.dt.strftime("%d %b %Y %H:%M")],
        [STAMPS.dt.strftime("%d/%m/%Y").alias("date"), STAMPS.dt.strftime("%H.%M.%S")],
        [STAMPS.dt.strftime("%Y%m%d").alias("date"), STAMPS.dt.hour().alias("hour")],
        [STAMPS.dt.strftime("%Y-%m-%d %H:%M:%S").str.strip_suffix(" 00:00:00")],
    ],
    ids=lambda clock: " ".join(str(column[1]) for column in clock),
)
def test_times_as_loggers_write_them(clock):
    kept = [*range(103), *range(107, 800)]  # a jump, so that row order would give other fills
    table = HOLES.drop("time").with_columns(clock)[kept]
    result = line(table)
    assert result.outcome.series["step"] == "1h"
    assert result.frame["temp"].equals(line(HOLES[kept]).frame["temp"])
    restored = line(table, insert_rows=True).frame
    assert (
        restored[clock[-1].name].cast(pl.String)[103:107].equals(clock[-1].cast(pl.String)[103:107])
    )


@pytest.mark.parametrize("form", ["%Y%m%d%H.0", "%Y-%m-%d %H:%M:%S CET", "%Y-%m-%d %H:%M:%S,250"])
def test_less_tidy_times(form):
    assert line(HOLES.with_columns(time=STAMPS.dt.strftime(form))).outcome.series["step"] == "1h"


def test_months_are_read_as_months_and_days_keep_their_midnight():
    months = pl.DataFrame(
        {"month": [199001 + i // 12 * 100 + i % 12 for i in range(60)], "x": np.arange(60) * 0.5}
    )
    assert line(without(months, x=[11])).frame["x"][11] == 5.5
    days = pl.datetime_range(
        datetime(2024, 10, 1), datetime(2024, 11, 30), "1d", time_zone="Europe/Oslo", eager=True
    )
    table = pl.DataFrame({"day": days, "x": np.arange(61) * 0.5})
    table[[*range(25), *range(29, 61)]].write_parquet("in.parquet")
    assert pl.read_parquet(cli("impute", "in.parquet", "-m", "interpolate", "--insert-rows").data)[
        "day"
    ].equals(days)


def test_parquet_timestamps_are_a_clock():
    table = HOLES.with_columns(
        time=STAMPS.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    )
    table[[*range(50), *range(53, 800)]].write_parquet("in.parquet")
    result = pl.read_parquet(cli("impute", "in.parquet", "-m", "interpolate", "--insert-rows").data)
    assert result["time"].equals(table["time"]) and result["temp"][100:].equals(
        line(HOLES).frame["temp"][100:]
    )


def test_day_or_month_first_is_decided_from_the_whole_column():
    for form in ("%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"):
        clock = fitted(
            TRUTH[:200].with_columns(time=STAMPS[:200].dt.strftime(form)), "interpolate"
        ).manifest.series.clock
        assert clock.formats == (form,)


def test_uneven_steps_are_weighed_by_elapsed_time():
    source = (
        "t,x\n2024-01-01 00:00,0.5\n2024-01-01 00:10,\n2024-01-01 01:40,10.5\n2024-01-01 01:50,\n"
    )
    assert line(source).cells("x") == ["0.5", "1.5", "10.5", "10.5"]
    assert line(source, time="row").cells("x")[1] == "5.5"
    assert filled(source, model="previous").cells("x")[1] == "0.5"


def test_the_hour_that_comes_twice_is_two_hours():
    wall = [datetime(2024, 10, 27) + timedelta(minutes=10 * i - 60 * (i >= 18)) for i in range(60)]
    truth = pl.DataFrame({"time": wall, "x": np.arange(60) * 0.5})
    holes = without(truth, x=[13, 16, 17, 18, 22])
    assert line(holes).frame["x"].equals(truth["x"])
    assert line(holes.reverse()).frame["x"].equals(truth["x"].reverse())


@pytest.mark.parametrize(
    "order",
    [np.arange(800)[::-1], np.random.default_rng(0).permutation(800)],
    ids=["newest first", "shuffled"],
)
def test_rows_in_any_order_get_the_same_fills_and_keep_their_order(order):
    expected = filled(HOLES, bundle_of()).frame[order]
    assert filled(HOLES[order], bundle_of(), batch_bytes=3_000).frame.equals(expected)
    with open("m.impute", "wb") as file:
        bundle_of().write(file)
    assert cli("impute", "-b", "m.impute", stdin=HOLES[order].write_csv().encode()).frame.equals(
        expected
    )


@pytest.mark.parametrize("by", [(), ("site",)])
@pytest.mark.parametrize("is_interleaved", [False, True])
def test_stations_are_kept_apart(by, is_interleaved):
    truth = stations().sort("time", maintain_order=True) if is_interleaved else stations()
    holes = with_holes(truth, 0.1, columns=["temp"])
    result = line(holes, by=by)
    assert (
        result.outcome.series["by"] == ["site"] and rmse(result.frame, truth, holes, "temp") < 0.6
    )


def test_stations_that_cannot_be_told_apart_are_named_and_never_mixed():
    table = with_holes(stations().drop("site"), columns=["temp"])
    result = filled(table, model="mdae", effort="fast")
    assert result.outcome.series is None and "--by" in result.remarks
    with pytest.raises(ImputeError, match="several stations"):
        filled(table, bundle_of())


def test_stations_that_log_seconds_apart_are_not_mixed_either():
    late = pl.duration(seconds=7 * (pl.col("site") == "south").cast(pl.Int64))
    truth = stations().with_columns(pl.col("time").str.to_datetime() + late).sort("time")
    holes = without(truth, temp=[300], site=range(0, 1_200, 70))
    assert abs(line(holes).frame["temp"][300] - truth["temp"][300]) < 1
    with pytest.raises(ImputeError, match="--by"):
        line(holes, exclude="site")
    one_station = fitted(truth.filter(site="north"), "interpolate")
    assert abs(filled(holes, one_station).frame["temp"][300] - truth["temp"][300]) < 1


def test_a_quiet_channel_gets_no_storm_from_the_season_of_the_fit():
    showers = (np.random.default_rng(0).random(1_500) < 0.3) * (
        60 - hourly(1_500)["rh"]
    ).abs().round(1).to_numpy()
    bundle = fitted(hourly(1_500).with_columns(rain=showers), "mdae", effort="fast")
    dry = without(TRUTH.with_columns(rain=0.0), rain=range(300, 330))
    assert filled(dry, bundle).frame["rain"].max() == 0


def test_a_short_or_dead_station_does_not_stop_the_others():
    extra = [
        hourly(2).with_columns(site=pl.lit("new")),
        without(hourly(100), temp=range(100), rh=range(100)).with_columns(site=pl.lit("dead")),
    ]
    result = filled(
        without(pl.concat([stations(), *extra]), temp=[5, 1_200]),
        model="mdae",
        by="site",
        effort="fast",
    )
    assert abs(result.frame["temp"][5] - stations()["temp"][5]) < 1
    assert [(left.holes, left.subjects) for left in result.outcome.holes_left] == [(200, ["dead"])]


def test_one_channel_labels_and_gaps_at_both_ends():
    holes = without(TRUTH.drop("rh"), temp=[0, 1, *range(300, 312), 799])
    assert rmse(filled(holes, model="mdae").frame, TRUTH, holes, "temp") < 1.5
    wind = pl.Series(np.repeat(np.random.default_rng(0).choice(list("NESW"), 40), 20))
    result = filled(
        without(TRUTH.with_columns(wind=wind), wind=range(5, 800, 20)), model="mdae"
    ).frame
    assert (result["wind"] == wind).mean() > 0.995


def test_a_bundle_from_summer_follows_the_frost():
    truth = hourly(seed=3, start=datetime(2025, 1, 1), level=-12)
    holes = without(truth, temp=range(300, 312))
    assert rmse(filled(holes, bundle_of()).frame, truth, holes, "temp") < 1


@pytest.mark.parametrize("batch_bytes", [None, 200])
@pytest.mark.parametrize(
    ("max_gap", "n_left"), [("5", 52), ("6", 40), ("10h", 30), ("590min", 40), ("2d", 0)]
)
def test_max_gap_leaves_whole_outages(max_gap, n_left, batch_bytes):
    for table in (HOLES, HOLES.reverse()):
        assert (
            filled(table, bundle_of(), max_gap=max_gap, batch_bytes=batch_bytes).outcome.left
            == n_left
        )


def test_by_default_an_outage_longer_than_all_readings_stays_and_a_long_one_warns():
    result = line(without(TRUTH, temp=[7, *range(300, 800)], rh=range(100, 250)))
    assert result.column("temp").filled == 1 and result.column("temp").left == {
        "outage too long to vouch for": 500
    }
    assert "filled an outage of 150 rows" in result.remarks


def test_a_dead_channel_and_changed_units_are_named():
    day = hourly(48, seed=9)
    assert not filled(without(day, temp=[5]), bundle_of()).outcome.warnings
    assert "No reading in this file: 'rh'" in filled(day.with_columns(rh=None), bundle_of()).remarks
    for changed in (pl.col("temp") * 1.8 + 32, pl.col("temp") + 273.15, pl.col("temp") / 100):
        assert "change of units: 'temp'" in filled(day.with_columns(changed), bundle_of()).remarks


def test_yesterday_is_context_and_is_not_written():
    holes = without(TRUTH, temp=range(475, 486), rh=range(475, 486))
    today = filled(holes[480:], bundle_of(), context=holes[:480])
    assert today.frame.equals(filled(holes, bundle_of()).frame[480:])
    assert not today.frame.equals(filled(holes[480:], bundle_of()).frame)
    assert filled(holes[480:], bundle_of(), context=holes[:480], max_gap=8).outcome.filled == 0


def test_missing_rows_are_inserted_only_when_asked():
    truth = stations(300)
    kept = np.setdiff1d(np.arange(600), [20, 21, 22, 450])
    assert len(line(truth[kept]).frame) == 596
    result = line(truth[kept], insert_rows=True, batch_bytes=500)
    assert result.outcome.inserted_rows == 4 and result.frame.select("time", "site").equals(
        truth.select("time", "site")
    )
    assert (
        result.frame[kept].equals(truth[kept])
        and (result.frame["temp"] - truth["temp"]).abs().max() < 1.5
    )


@pytest.mark.parametrize("max_gap", [None, 700])
def test_a_long_stream_does_not_depend_on_where_batches_are_cut(max_gap, monkeypatch):
    monkeypatch.setattr(scratch, "_CELLS_IN_MEMORY", 500)  # so that rows wait on disk
    truth = stations(4_000).sort("time", maintain_order=True)
    is_silent = (truth["site"] == "south") & pl.Series(np.arange(8_000) // 3_000 == 1)
    holes = without(with_holes(truth, 0.05, columns=["temp", "rh"]), rh=range(1_000, 2_600)).filter(
        ~is_silent
    )
    bundle = fitted(stations(1_500), "mdae", effort="fast")
    whole = filled(holes, bundle, max_gap=max_gap)
    assert bool(whole.outcome.left) == bool(max_gap)
    for batch_bytes in (1_500, 45_000):
        cut = filled(holes, bundle, max_gap=max_gap, batch_bytes=batch_bytes)
        assert cut.data == whole.data and cut.outcome.longest_gaps == whole.outcome.longest_gaps


def test_rows_on_a_slow_pipe_come_out_once_they_are_settled():
    with open("m.impute", "wb") as file:
        bundle_of().write(file)
    holes = without(hourly(1_200), temp=[50, 1_150])
    n_settled = 1_150
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*PROGRAM, "impute", "-b", "m.impute", "--max-wait", "9999"], **pipes
    ) as process:
        process.stdin.write(holes.write_csv().encode())
        process.stdin.flush()
        early, deadline = b"", time.monotonic() + 30
        while early.count(b"\n") <= n_settled and time.monotonic() < deadline:
            if select.select([process.stdout], [], [], 0.1)[0]:
                early += os.read(process.stdout.fileno(), 1 << 20)
        rest, _ = process.communicate()
    assert n_settled < early.count(b"\n") <= 1_151
    assert pl.read_csv(early + rest)["temp"].equals(filled(holes, bundle_of()).frame["temp"])


def test_a_running_total_never_runs_backwards():
    truth = hourly(1_000).with_columns(total=(pl.col("temp") - 14).clip(0).cum_sum().round(1))
    gaps = [row for start in range(50, 1_000, 100) for row in range(start, start + 20)]
    result = filled(without(truth, total=gaps), model="mdae", effort="fast").frame
    assert not result["total"].has_nulls() and result["total"].is_sorted()


def devices(n_devices, days):
    rng = np.random.default_rng(0)
    levels = rng.normal(size=(len(days), n_devices)).cumsum(axis=0).round(2)
    rows = [
        (f"{day:%F}", f"d{i}", level)
        for day, own in zip(days, levels, strict=True)
        for i, level in enumerate(own)
    ]
    return pl.DataFrame(rows, ["day", "device", "level"], orient="row")


def test_one_day_in_1970_does_not_get_a_device_fifty_years_of_rows():
    table = devices(100, [datetime(2024, 1, 1) + timedelta(days=i) for i in range(250)])
    table[0, "day"] = "1970-01-01"
    result = line(pl.concat([table[:500], table[501:]]), insert_rows=True, by="device")
    assert result.outcome.inserted_rows == 1 and "1 jump" in result.remarks


def test_inserted_rows_go_on_in_pieces_of_bounded_size(monkeypatch):
    sparse = TRUTH.filter(np.arange(len(TRUTH)) % 100 < 3)
    expected = filled(sparse, bundle_of("interpolate"), insert_rows=True)
    sizes, read = [], Codec.encode
    monkeypatch.setattr(insertion, "_CELLS_AT_ONCE", 300)
    monkeypatch.setattr(Codec, "encode", lambda *a: sizes.append(a[1].n_rows) or read(*a))
    assert filled(sparse, bundle_of("interpolate"), insert_rows=True).data == expected.data
    assert expected.outcome.inserted_rows == 7 * 97 and max(sizes) <= 200


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_shuffled_stations_that_wait_on_disk_get_the_fills_of_sorted_ones(form, monkeypatch):
    holes = without(with_holes(stations(1_500), 0.05, columns=["temp"]), rh=range(900, 1_200))
    bundle, order = (
        fitted(stations(600), "mdae", effort="fast"),
        np.random.default_rng(0).permutation(3_000),
    )
    options = {"max_gap": 200, "interval": 0.8, "max_uncertainty": 0.15, "format_name": "csv"}
    expected = filled(holes, bundle, **options).frame[order]
    monkeypatch.setattr(scratch, "_CELLS_IN_MEMORY", 500)
    monkeypatch.setattr("impute_cli.layout.sorting._RUN_BYTES", 30_000)
    monkeypatch.setattr("impute_cli.layout.reordering._CELLS_AT_ONCE", 1_000)
    getattr(holes[order], f"write_{form}")("in")
    assert filled(Path("in").read_bytes(), bundle, batch_bytes=9_000, **options).frame.equals(
        expected
    )


def test_context_may_come_after_an_empty_table_or_overlap_it():
    assert filled(HOLES[:0], bundle_of(), context=HOLES.reverse()).outcome.rows == 0
    today = filled(HOLES[380:], bundle_of(), context=HOLES[:390])
    assert today.outcome.filled == 12 and not today.outcome.warnings
