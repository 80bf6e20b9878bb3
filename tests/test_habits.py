"""States hold their level, and counters rise."""

import numpy as np
import polars as pl
import pytest
from support import filled, fitted, hourly, without

QUICK = {"model": "mdae", "effort": "fast"}
N = 1_500


def usage(seed=0):
    """By the hour: much in the day, and little at night."""
    hours = np.arange(N) % 24
    return np.where((hours >= 8) & (hours < 18), 9.0, 1.0) * np.random.default_rng(seed).uniform(
        0.9, 1.1, N
    )


def fills_of(values, holes, **options):
    table = without(hourly(N).with_columns(x=pl.Series(values)), x=holes)
    return filled(table, **QUICK | options)


def test_a_setpoint_holds_and_never_gets_a_value_between_two():
    points = np.random.default_rng(0).uniform(15, 25, 50).round(2).repeat(30)
    result = fills_of(points, [*range(35, 55), *range(85, 95), *range(N - 4, N)], interval=0.9)
    x = result.frame["x"].to_numpy()
    assert "is a state" in result.column("x").kinds[0]
    assert (
        (x == points)[:85].all()
        and (x == points)[95:].all()
        and set(x[85:95]) <= set(points[[84, 95]])
    )
    assert (result.frame["x_lower"] == result.frame["x_upper"])[35:55].all()


def test_a_valve_that_turns_every_day_is_not_held_through_a_long_outage():
    valve = (np.arange(N) % 24 >= 12).astype(int) * 100
    assert (fills_of(valve, range(243, 293)).frame["x"].to_numpy() == valve)[243:293].mean() > 0.9


@pytest.mark.parametrize("levels", [[18.5, 21.0, 16.0], ["heat", "cool", "idle"]])
def test_a_value_that_is_logged_on_change_is_carried_on(levels):
    rng = np.random.default_rng(0)
    changes = np.isin(np.arange(N), [0, *rng.integers(N, size=40)])
    truth = np.array(levels)[rng.integers(1, 3, N).cumsum()[changes.cumsum()] % 3]
    assert (
        fills_of(truth, np.flatnonzero(~changes), batch_bytes=2_000).frame["x"].to_list()
        == truth.tolist()
    )


def test_a_quantity_that_is_seldom_read_is_no_state():
    result = fills_of(hourly(N)["temp"] * 2, np.flatnonzero(np.arange(N) % 6))
    assert not any("state" in kind for kind in result.column("x").kinds)


def test_a_counter_rises_by_its_usual_profile_in_draws_too():
    total, holes = (50_000 + usage().cumsum()).round(1), range(500, 540)
    table = without(hourly(N).with_columns(x=total), x=[*holes, *range(N - 10, N)])
    bundle = fitted(table, **QUICK)
    result = filled(table, bundle, interval=0.9).frame
    assert np.abs(result["x"].to_numpy() - total).max() < 4
    assert (
        result["x_lower"][holes].min() >= total[499]
        and result["x_upper"][holes].max() <= total[540]
    )
    draws = filled(table, bundle, draws=8).frame["x"].to_numpy().reshape(8, N)
    assert (np.diff(draws) >= 0).all() and draws[:, 520].std() > 0.3


def test_a_daily_total_starts_again_at_its_usual_hour():
    total = np.roll(np.resize(usage(), (63, 24)).cumsum(axis=1).ravel(), 6)[:N].round(1)
    result = fills_of(total, [*range(500, 560), *range(700, 705)])
    assert (
        np.abs(result.frame["x"].to_numpy() - total).max() < 5
        and "starts again" in result.column("x").kinds[0]
    )


@pytest.mark.parametrize("new_reading", [0, 7_000, 9_000_000])
def test_no_fill_lies_between_an_old_meter_and_a_new_one(new_reading):
    total = 50_000 + usage().cumsum()
    total[800:] += new_reading - total[800]
    x = fills_of(total.round(1), range(780, 830)).frame["x"].to_numpy()[780:830]
    assert (np.minimum(np.abs(x - total[779]), np.abs(x - total[830])) < 250).all() and x.min() >= 0


def test_a_stations_height_is_copied_or_left():
    sites = [
        hourly(300, seed).with_columns(site=pl.lit(f"s{seed}"), height=h)
        for seed, h in enumerate([12.345678, 480.0, 77.7, 5.0])
    ]
    truth = pl.concat(sites)
    result = filled(without(truth, height=[*range(10, 290), *range(900, 1_200)]), **QUICK).frame
    assert (
        result["height"][:900].equals(truth["height"][:900]) and result["height"][900:].count() == 0
    )
