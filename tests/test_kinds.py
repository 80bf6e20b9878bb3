"""Fills that their column could hold."""

from datetime import date, timedelta

import msgspec
import numpy as np
import polars as pl
import pytest
from support import filled, fitted, hourly, related, with_holes, without

from impute_cli.columns.kinds.contract import Evidence, Scored
from impute_cli.columns.kinds.registry import KINDS, AnyKind
from impute_cli.errors import ImputeError, UsageError

N = 600
HOLES = np.arange(3, N, 10)


def beside_its_cause(values_of, seed=0):
    """`y` with holes, beside a noisy reading of what it follows; and its true values there."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=N)
    truth = pl.DataFrame({"x": (z + rng.normal(0, 0.1, N)).round(3), "y": values_of(z, rng)})
    return without(truth, y=HOLES), truth["y"].to_numpy()[HOLES]


def fills(result, name="y"):
    return result.frame[name].to_numpy()[HOLES]


def around(first, second):
    return np.abs((first - second + 180) % 360 - 180)


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_can_be_stated_stored_and_settles_for_good(name):
    rng = np.random.default_rng(0)
    values = rng.integers(1, 300, 200).astype(float)
    kind = KINDS[name][0].find(Evidence("y", values, 1, rng.normal(size=(200, 2))), True)
    guesses, still = rng.normal(150, 200, 200), np.zeros(200, bool)
    kind = kind.tuned(Scored(values, guesses, guesses, np.ones(200)))
    assert msgspec.json.decode(msgspec.json.encode(kind), type=AnyKind) == kind and kind.describe()
    settled = kind.settle(guesses, still, "fill")
    assert np.isfinite(settled).all()
    np.testing.assert_allclose(kind.settle(settled, still, "fill"), settled)


def test_small_amounts_are_as_right_as_large_ones():
    table, truth = beside_its_cause(lambda z, rng: np.exp(8 + 2 * z).round() + 1)
    ratios = fills(filled(table)) / truth
    assert (
        np.abs(np.log(ratios[truth < np.median(truth)])).mean() < 0.25
        and np.abs(np.log(ratios)).mean() < 0.25
    )


def test_an_uneven_scale_gets_only_its_own_values_in_fills_and_draws():
    menu = np.array([2.5, 4.99, 12.0, 19.9])
    table, _ = beside_its_cause(
        lambda z, rng: menu[np.digitize(z + rng.normal(0, 0.4, N), [-1, 0, 1])]
    )
    assert set(filled(table).frame["y"]) == set(filled(table, draws=2).frame["y"]) == set(menu)


def test_unordered_codes_are_learnt_as_labels():
    codes = np.array([404, 200, 500, 301])
    table, truth = beside_its_cause(lambda z, rng: codes[np.digitize(z, [-0.7, 0, 0.7])])
    result = filled(table, model="forest")
    assert result.column("y").role == "category" and (fills(result) == truth).mean() > 0.8


def test_a_cap_is_the_fill_where_it_is_likely_and_is_never_passed():
    table, truth = beside_its_cause(lambda z, rng: (10 + 3 * z).clip(0.1, 10).round(1))
    result = filled(table, interval=0.9)
    assert (
        result.frame["y_upper"].max() == 10
        and ((fills(result) == 10) == (truth == 10)).mean() > 0.85
    )


def test_dry_rows_get_zero_and_draws_keep_the_total():
    rng = np.random.default_rng(1)
    rain = np.where(rng.random(4_000) < 0.15, rng.exponential(4, 4_000).round(1) + 0.1, 0).round(1)
    table = without(
        pl.DataFrame({"x": rng.normal(size=4_000), "rain": rain}), rain=range(0, 4_000, 4)
    )
    assert set(filled(table).frame["rain"][::4]) == {0}
    drawn = filled(table, draws=16).frame["rain"].to_numpy()[::4]
    assert abs((drawn == 0).mean() - 0.85) < 0.04 and abs(drawn.mean() / rain.mean() - 1) < 0.25


def test_an_angle_wraps_round_in_fills_intervals_and_errors():
    frame = hourly(N).with_columns(
        y=(
            pl.Series(np.random.default_rng(0).normal(0, 9, N).cumsum() + 2 * np.arange(N)) % 360
        ).round()
    )
    truth = frame["y"].to_numpy()[HOLES]
    result = filled(without(frame, y=HOLES), model="mdae", effort="fast", interval=0.9)
    assert around(fills(result), truth).max() < 40 and result.column("y").held_out.error < 25
    assert 0 <= result.frame["y_lower"].min() <= result.frame["y_upper"].max() <= 360
    assert around(fills(result, "y_lower"), fills(result, "y_upper")).mean() < 90


def test_a_plain_number_below_360_is_no_angle():
    table, _ = beside_its_cause(lambda z, rng: (180 + 170 * np.tanh(z)).round())
    assert "angle" not in str(filled(table).column("y").kinds)


@pytest.mark.parametrize("codes", [(97, 98, 99), (-7, -8, -9)])
def test_codes_off_the_scale_stay_and_are_named(codes):
    def answers(z, rng):
        return np.where(
            rng.random(N) < 0.1, rng.choice(codes, N), np.digitize(z, [-1, -0.3, 0.3, 1]) + 1
        )

    table, _ = beside_its_cause(answers)
    result = filled(table)
    assert set(fills(result)) <= {1, 2, 3, 4, 5} and "off its scale" in result.remarks
    assert result.frame["y"].is_in(codes).sum() == table["y"].is_in(codes).sum()
    assert codes[0] not in filled(table, na=(f"y={codes[0]}",)).frame["y"]


def test_a_common_value_after_a_gap_is_no_code_unless_it_is_stated():
    table, _ = beside_its_cause(
        lambda z, rng: np.array([1, 2, 3, 7])[np.digitize(z, [-1, -0.4, 0.3])]
    )
    assert 7 in fills(filled(table)) and 7 not in fills(filled(table, keep=("y=7",)))


def test_a_censored_result_stays_and_says_that_it_is_low():
    frame = related(300).with_columns(pl.col("u") - 5)
    is_low = frame["u"] < 3
    table = frame.with_columns(
        u=pl.when(is_low).then(pl.lit("<3")).otherwise(pl.col("u").round(2).cast(pl.String))
    )
    table = without(table.select("u", "v"), v=np.flatnonzero(is_low)[::2])
    result = filled(table)
    assert result.cells("u") == table["u"].to_list() and "beyond a limit" in result.remarks
    assert result.frame["v"].filter(table["v"].is_null()).min() > 54
    result = filled(table.drop_nulls(), na=("<3",)).frame
    assert result["u"].filter(table.drop_nulls()["u"] == "<3").is_between(0, 3, "left").all()


def test_a_date_tells_the_season_and_the_weekday_and_is_never_filled():
    rng = np.random.default_rng(0)
    days = [date(2021, 1, 1) + timedelta(int(day)) for day in rng.integers(900, size=N)]
    price = np.array(
        [100 + 40 * np.sin(d.toordinal() / 58.13) + 25 * (d.weekday() == 5) for d in days]
    ).round(1)
    table = without(
        pl.DataFrame({"Tag": days, "n": rng.integers(1, 4, N), "y": price}), y=HOLES, Tag=[0]
    )
    result = filled(table, no_time=True)
    assert np.abs(fills(result) - price[HOLES]).max() < 8 and result.cells("Tag")[0] == ""


def test_a_repeating_identifier_informs_the_other_cells():
    rng = np.random.default_rng(0)
    place, level = rng.integers(25, size=N), rng.normal(500, 100, 25)
    price = (level[place] + rng.normal(0, 5, N)).round()
    table = pl.DataFrame(
        {"zip": [f"0{2100 + 7 * p}" for p in place], "x": rng.normal(size=N), "y": price}
    )
    result = filled(without(table, y=HOLES))
    assert (
        result.column("zip").role == "identifier"
        and np.abs(fills(result) - price[HOLES]).mean() < 20
    )


def test_levels_give_way_where_the_row_has_moved():
    table, _ = beside_its_cause(lambda z, rng: (3 + z + rng.normal(0, 0.3, N)).round().clip(1, 5))
    assert filled("x,y\n9,\n", fitted(table)).frame["y"][0] > 8


def test_stated_bounds_hold_fills_draws_and_intervals_and_go_into_the_bundle():
    table = with_holes(related())
    bundle, is_hole = fitted(table, bounds=("v=48..52.5",)), table["v"].is_null()
    for options in ({"interval": 0.9}, {"draws": 1}):
        written = filled(table, bundle, **options).frame.filter(is_hole).select("^v.*$").to_numpy()
        assert (written.min(), written.max()) == (48, 52.5)


def test_a_stated_kind_overrules_the_finding():
    table, _ = beside_its_cause(lambda z, rng: 10 * np.digitize(z, [-1, 0, 1]))
    assert set(fills(filled(table, kind=("y=number",)))) - {0, 10, 20, 30}
    assert filled(table, kind=("y=labels",)).column("y").role == "category"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": ("v=9..1",)}, "no value of 'v'"),
        ({"bounds": ("v=..1", "v=2..")}, "other bounds"),
        ({"bounds": ("v=high",)}, "LOW..HIGH"),
        ({"bounds": ("kind=0..1",)}, "holds no numbers"),
        ({"kind": ("v=angel",)}, "angle"),
        ({"kind": ("kind=pile",)}, "cannot be of the kind"),
    ],
)
def test_a_bad_statement_is_a_clear_error(options, message):
    with pytest.raises((UsageError, ImputeError), match=message):
        filled(with_holes(related()), **options)


def test_levels_follow_neighbours_that_lie_just_beyond_them():
    frame = hourly().select("time", pressure=(pl.col("temp") + 985).round())
    top = frame["pressure"].max()
    later = without(frame.head(50).with_columns(pressure=top + 2), pressure=[20])
    assert filled(later, fitted(frame, "mdae", effort="fast")).frame["pressure"][20] > top


def test_a_heap_of_one_negative_code_is_never_a_fill():
    table, _ = beside_its_cause(lambda z, rng: np.where(z < -0.6, -0.99, (2 + z).round(2)))
    assert fills(filled(table)).min() >= 0


def test_codes_that_nothing_predicts_get_the_commonest():
    table, _ = beside_its_cause(lambda z, rng: rng.choice([200, 200, 200, 200, 301, 404, 500], N))
    assert set(fills(filled(table))) == {200}


def test_an_amount_that_happens_to_reach_360_is_no_angle():
    table, _ = beside_its_cause(
        lambda z, rng: np.append(359.9, (z[1:] + rng.normal(0, 2, N - 1)).clip(0, 8) * 40).round(1)
    )
    assert "angle" not in str(filled(table).column("y").kinds)
