"""Faults in a network are named with their station, channel and times. Weather is not."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from networks import HOUR, as_tags, down, network, nightly_bundle, nights
from support import cli, filled, fitted, hourly, rmse, without

HISTORY, YESTERDAY, TODAY, *LATER = nights()
HERE, TEMP = pl.col("site") == "s2", pl.col("temp")


def changed(where, value, table=TODAY):
    return table.with_columns(temp=pl.when(where).then(value).otherwise(TEMP).round(1))


FAULTS = {
    "no readings": (down(TODAY, "s2", 0, 24, ["temp"]), "temp", "00:00"),
    "silent": (down(TODAY, "s2", 12, 24, ["temp"]), "temp", "12:00"),
    "absent": (TODAY.filter(~HERE), None, "00:00"),
    "no rows": (TODAY.filter(~HERE | (HOUR < 12)), None, "12:00"),
    "skipped": (TODAY.filter(~(HERE & HOUR.is_between(7, 9))), None, "07:00"),
    "flat": (changed(HERE & (HOUR > 5), TEMP.filter(HERE).gather(5).first()), "temp", "06:00"),
    "shift": (changed(HERE, TEMP * 1.8 + 32), "temp", "00:00"),
    "spike": (changed(HERE & (HOUR == 15), TEMP + 25), "temp", "15:00"),
}


@pytest.mark.parametrize("context", [None, YESTERDAY], ids=["alone", "with context"])
@pytest.mark.parametrize("sign", FAULTS)
def test_each_fault_is_named_once_with_its_station_channel_and_time(sign, context):
    table, column, time = FAULTS[sign]
    outcome = filled(table, nightly_bundle(), context=context).outcome
    (fault,), (warning,) = outcome.faults, outcome.warnings
    assert (fault.fault, fault.subject, fault.column) == (sign, "s2", column)
    assert fault.first == f"2024-02-01 {time}" and fault.first in warning and "'s2'" in warning


@pytest.mark.parametrize("sign", ["no readings", "flat", "shift", "spike"])
def test_a_row_for_each_reading_has_the_same_faults(sign):
    bundle = fitted(as_tags(HISTORY), model="interpolate")
    (fault,) = filled(as_tags(FAULTS[sign][0]), bundle).outcome.faults
    assert (fault.fault, fault.subject, fault.column) == (sign, "s2", "temp")


def test_ordinary_days_are_silent():
    for before, day in zip([TODAY, *LATER], LATER, strict=False):
        holes = down(day, "s1", 3, 6)
        for context in (None, before):
            outcome = filled(holes, nightly_bundle(), context=context).outcome
            assert (outcome.warnings, outcome.left) == ([], 0)


def test_a_change_of_season_is_silent_and_a_change_of_units_is_not():
    bundle = fitted(hourly(2_000, level=22, start=datetime(2024, 6, 1)), model="interpolate")
    winter, soon = (
        hourly(48, 1, datetime(2024, month, 25), level) for month, level in ((12, 0), (8, 22))
    )
    assert not filled(winter, bundle).outcome.warnings + filled(soon, bundle).outcome.warnings
    (fault,) = filled(soon.with_columns(TEMP * 1.8 + 32), bundle).outcome.faults
    assert (fault.fault, fault.column) == ("shift", "temp")


def test_a_small_shift_shows_against_the_neighbours():
    (fault,) = filled(changed(HERE, TEMP + 4), nightly_bundle()).outcome.faults
    assert (fault.fault, fault.subject) == ("shift", "s2")


def test_a_new_station_is_named():
    new = TODAY.filter(HERE).with_columns(site=pl.lit("s9"))
    (fault,) = filled(pl.concat([TODAY, new]).sort("time"), nightly_bundle()).outcome.faults
    assert (fault.fault, fault.subject) == ("new", "s9")


def test_a_file_with_no_rows_is_no_good_night():
    assert "has no rows" in filled(TODAY.clear(), nightly_bundle()).remarks


def test_a_broken_rule_is_named_with_its_station():
    def with_total(table):
        return table.with_columns(total=(TEMP + pl.col("pa")).round(1))

    today = with_total(TODAY).with_columns(pl.col("total") + 40 * (HERE & (HOUR == 9)))
    faults = filled(today, fitted(with_total(HISTORY), model="mdae", effort="fast")).outcome.faults
    assert ("broken rule", "s2", "2024-02-01 09:00") in [
        (f.fault, f.subject, f.first) for f in faults
    ]


def test_nights_without_sun_and_weekends_without_rows_are_no_faults():
    table = hourly(24 * 49).with_columns(when=pl.col("time").str.to_datetime())
    sun = ((pl.col("when").dt.hour() - 6) / 12 * np.pi).sin().clip(0) * (pl.col("rh") * 9)
    table = table.with_columns(sun=sun.round()).filter(pl.col("when").dt.weekday() < 6).drop("when")
    assert not filled(table[600:], fitted(table[:600], model="interpolate")).outcome.warnings


def test_many_like_faults_are_one_line():
    history, _, today, *_ = nights(30)
    dead = today.with_columns(
        pl.when(pl.col("site") > "s15").then(None).otherwise(TEMP).alias("temp")
    )
    outcome = filled(dead, fitted(history, model="interpolate")).outcome
    (warning,) = outcome.warnings
    assert len(outcome.faults) == 22 and "14 more stations" in warning


def test_where_batches_are_cut_changes_no_fault():
    table = changed(HERE & ((HOUR == 100) | (HOUR == 250)), TEMP + 25, pl.concat(LATER))
    table = changed(HERE & HOUR.is_between(150, 180), 11.1, table)
    whole, cut = (
        filled(table, nightly_bundle(), batch_bytes=n).outcome.faults for n in (None, 900)
    )
    assert whole == cut and {"flat", "spike"} <= {fault.fault for fault in whole}


def test_a_dead_station_is_filled_from_its_neighbours_and_says_how_well():
    truth = pl.concat(LATER)
    holes = down(truth, "s2", 0, 999)
    result = filled(holes, nightly_bundle())
    error, expected = rmse(result.frame, truth, holes, "temp"), result.column("temp").expected
    assert error < 0.3 and 0.6 < expected.error / error < 1.7 and expected.line > 5 * error


def test_the_expected_error_is_that_of_the_file_s_own_gaps():
    table = hourly(2_000)
    bundle, later = fitted(table[:1_500], model="mdae", effort="fast"), table[1_500:]
    expected = []
    for rows in (range(5, 480, 5), [i for i in range(5, 480) if i % 80 > 40]):
        holes = without(later, temp=rows, rh=rows)
        result, line = filled(holes, bundle), holes.with_columns(TEMP.interpolate())
        expected.append(result.column("temp").expected)
        assert 0.5 < expected[-1].error / rmse(result.frame, later, holes, "temp") < 2
        assert 0.5 < expected[-1].line / rmse(line.fill_null(15), later, holes, "temp") < 2
    assert expected[1].error > 2 * expected[0].error


def test_a_channel_that_nothing_tracks_stays_empty_and_the_mail_says_so(nightly):
    TODAY.with_columns(pa=None).write_csv("today.csv")
    run = cli(*nightly, "today.csv", "--strict", status=3)
    assert run.frame["pa"].null_count() == len(TODAY)
    assert (
        "96 in 'pa' of 's0', 's1', 's2', 's3' from 2024-02-01 00:00 to 2024-02-01 23:00"
        in run.messages
    )
    YESTERDAY.write_csv("yesterday.csv")
    assert not cli(*nightly, "today.csv", "--context", "yesterday.csv").frame["pa"].has_nulls()


def test_an_hour_in_which_all_stations_are_down_gets_no_spike():
    table = network(1_000, 3)
    bundle, later = fitted(table[:2_400], model="mdae", effort="fast"), table[2_400:]
    is_down = HOUR % 20 == 10
    holes = later.with_columns(pl.when(~is_down).then("pa")).filter(
        ~(is_down & (pl.col("site") == "s0"))
    )
    line = holes.select(pl.col("pa").interpolate().over("site"))["pa"]
    assert (filled(holes, bundle).frame["pa"] - line).abs().max() < 120  # a step is about 80
