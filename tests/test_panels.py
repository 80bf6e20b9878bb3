"""Subjects with a few rows each, with a clock or without."""

import io

import numpy as np
import polars as pl
import pytest
from support import cli, filled, fitted, related, rmse, with_holes, without

import impute_cli
from impute_cli.engine import sampling
from impute_cli.engine.prepare import prepare
from impute_cli.models.contract import no_progress
from impute_cli.options import Options
from impute_cli.python.frames import to_source

QUICK = {"model": "mdae", "effort": "fast"}


def visits(n=80, n_visits=4, seed=0, first=0):
    rng = np.random.default_rng(seed)
    who, visit = np.repeat(np.arange(n), n_visits), np.tile(np.arange(1, n_visits + 1), n)
    level = rng.normal(50, 12, n)[who]
    return pl.DataFrame(
        {
            "who": [f"P{first + i:04}" for i in who],
            "k": visit,
            "sex": rng.choice(["F", "M"], n)[who],
            "height": rng.normal(170, 9, n).round(1)[who],
            "age": rng.integers(20, 70, n)[who] + 2 * visit,
            "score": (level + 1.5 * visit + rng.normal(0, 1, len(who))).round(1),
            "dose": rng.normal(10, 2, len(who)).round(2),
        }
    )


def layout_of(table, **options):
    series = prepare([to_source(table)], Options(**options), no_progress).series
    return series and (series.by, series.clock.columns)


def shuffled(table):
    return table[np.random.default_rng(0).permutation(len(table))]


NUMBER = pl.col("who").str.slice(1).cast(int)
QUARTER = "2024-Q" + pl.col("k").cast(pl.String)


@pytest.mark.parametrize("order", [pl.DataFrame.clone, shuffled])
@pytest.mark.parametrize(
    ("columns", "dropped", "expected"),
    [
        ({}, [], (("who",), ("k",))),
        ({"who": NUMBER * 37 % 101}, [], (("who",), ("k",))),
        ({"a": NUMBER // 8, "b": NUMBER % 8}, ["who"], (("a", "b"), ("k",))),
        ({"k": QUARTER}, [], (("who",), ("k",))),
        (
            {"year": 2023 + pl.col("k") // 3, "month": (9 + pl.col("k")) % 12 + 1},
            ["k"],
            (("who",), ("year", "month")),
        ),
        ({"days": 90 * pl.col("k") + NUMBER % 17}, ["k"], (("who",), ("days",))),
        ({}, ["k", "age"], (("who",), ())),
    ],
)
def test_subjects_and_their_clock_are_found_by_evidence(order, columns, dropped, expected):
    assert layout_of(order(visits().with_columns(**columns).drop(dropped))) == expected


def test_a_handful_of_subjects_needs_a_clock_or_the_option():
    table = visits(6, 10).select("who", "k", "score")
    assert layout_of(table) == (("who",), ("k",))
    assert layout_of(table.drop("k")) is None
    assert (
        layout_of(table.drop("k"), by="who")
        == layout_of(table, by="who", no_time=True)
        == (("who",), ())
    )


@pytest.mark.parametrize("seed", range(5))
def test_amounts_labels_and_row_numbers_are_no_subjects(seed):
    rng, table = np.random.default_rng(seed), related(1_500, seed).with_row_index("n")
    hours = (pl.col("w") - 190).clip(0)
    table = table.with_columns(
        hours=hours,
        pay=(hours**2 / 50 + pl.lit(pl.Series(rng.normal(0, 1, 1_500))) * (hours > 0)).round(2),
        town=pl.Series(rng.integers(90, size=1_500)).cast(pl.String) + "x",
    )
    assert layout_of(table) is None and layout_of(table.sort("kind", "w").drop("n")) is None


def test_the_only_column_of_numbers_is_never_the_subject():
    table = pl.DataFrame(
        {
            "date": pl.date_range(pl.date(2024, 1, 1), pl.date(2024, 4, 9), eager=True)
            .repeat_by(3)
            .explode()
        }
    )
    table = table.with_columns(n=pl.Series(np.arange(300) % 3), word=pl.Series(list("abc") * 100))
    assert "n" not in (layout_of(table) or [()])[0]


def test_constants_are_copied_and_an_age_is_worked_out():
    truth = shuffled(visits())
    holes = truth.with_columns(pl.when(pl.col("k") != 2).then(pl.col("sex", "height", "age")))
    result = filled(holes, **QUICK)
    assert result.frame.equals(truth) and result.outcome.deduced == result.outcome.filled == 240


def test_a_subject_that_the_fit_never_saw_is_filled_from_its_own_rows_and_no_one_is_stored():
    bundle, truth = (
        fitted(with_holes(visits(150), columns=["score"]), **QUICK),
        visits(seed=1, first=500),
    )
    holes = truth.with_columns(pl.when(pl.col("k") != 2).then(pl.col("score", "height")))
    result = filled(holes, bundle)
    assert rmse(result.frame, truth, holes, "score") < 1.8 and not result.outcome.warnings
    assert result.frame["height"].equals(truth["height"])
    assert filled(shuffled(holes), bundle, batch_bytes=300).frame.equals(shuffled(result.frame))
    bundle.write(saved := io.BytesIO())
    assert b"P00" not in saved.getvalue()


def test_a_constant_that_no_row_gives_is_guessed_once_and_drawn_once(monkeypatch):
    monkeypatch.setattr("impute_cli.layout.reordering._CELLS_AT_ONCE", 100)
    unknown = pl.when(NUMBER % 4 > 0).then(pl.col("sex", "height", "age"))
    holes = shuffled(visits().with_columns(unknown))
    bundle, own = (
        fitted(holes, **QUICK),
        [pl.col("sex"), pl.col("height"), pl.col("age") - 2 * pl.col("k")],
    )
    assert filled(holes, bundle).frame.select("who", *own).n_unique() == 80
    draws = filled(holes, bundle, draws=4).frame
    assert draws.select(".imp", "who", *own).n_unique() == 4 * 80
    assert draws.select("who", "height").n_unique() > 60 + 3 * 20
    assert draws["height"].is_between(130, 210).all()


def test_each_subject_has_its_own_scale():
    sizes = 10 ** np.linspace(3, 8, 20)[:, None] * (
        1.01 + np.arange(20)[:, None] % 4 / 100
    ) ** np.arange(12)
    truth = pl.DataFrame(
        {
            "land": np.repeat(list("abcdefghijklmnopqrst"), 12),
            "y": np.tile(np.arange(2000, 2012), 20),
            "n": sizes.ravel().round(),
        }
    )
    result = filled(without(truth, n=range(5, 240, 13)), **QUICK).frame
    assert (result["n"] / truth["n"] - 1).abs().max() < 0.02


def test_with_no_clock_a_fill_is_near_its_subjects_level_and_a_stranger_gets_the_tables():
    truth = shuffled(
        visits(100, 8).select("who", "dose", score=pl.col("score") - 1.5 * pl.col("k"))
    )
    holes = without(truth, score=range(0, 800, 10), who=[0, 10])
    result = filled(holes, **QUICK).frame
    assert (
        rmse(result[20:], truth[20:], holes[20:], "score") < 1.6
        and result["score"][[0, 10]].is_between(30, 70).all()
    )


def test_what_is_only_asked_at_the_first_visit_stays_empty_at_the_others():
    holes = visits().with_columns(pl.when(pl.col("k") == 1).then("dose"))
    assert (
        filled(without(holes, dose=[0, 4]), **QUICK)
        .frame["dose"]
        .is_null()
        .equals(holes["dose"].is_null())
    )


@pytest.mark.parametrize(
    "clock", [pl.col("k"), QUARTER, pl.date(2024, pl.col("k"), 1).dt.month_end()]
)
def test_a_missed_visit_is_inserted_with_its_subjects_constants(clock):
    truth = visits().with_columns(k=clock).drop("age")
    result = filled(truth.filter(pl.int_range(320) % 12 != 1), insert_rows=True, **QUICK).frame
    expected = pl.read_csv(truth.write_csv().encode())
    assert (
        result[:, :4].equals(expected[:, :4]) and (result["score"] - truth["score"]).abs().max() < 6
    )


def test_a_large_panel_is_sampled_by_whole_subjects(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_ROWS", 1_500)
    prepared = prepare([to_source(visits(1_500).sort("k"))], Options(), no_progress)
    counts = prepared.sample.profile("who").text.value_counts()["count"]
    assert set(counts) == {4} and 370 < len(counts) < 380


def test_a_column_a_year_is_read_as_a_line_in_time():
    rng, years = np.random.default_rng(0), [str(year) for year in range(1990, 2020)]
    growth = rng.normal(0.02, 0.01, (40, 1)) + rng.normal(0, 0.004, (40, 30)).cumsum(axis=1)
    truth = pl.DataFrame(
        (10 ** rng.uniform(3, 7, (40, 1)) * np.exp(growth.cumsum(axis=1))).round(), years
    )
    holes = with_holes(truth, 0.1, columns=years[1:-1])
    misses = (filled(holes, **QUICK).frame / truth - 1).to_numpy()[
        holes.select(pl.all().is_null()).to_numpy()
    ]
    assert np.abs(misses).mean() < 0.004 and np.abs(misses).max() < 0.02


def test_the_python_api_and_evaluate_know_subjects():
    truth = visits()
    holes = with_holes(truth, columns=["score", "sex"])
    result = impute_cli.fit(holes.to_pandas(), effort="fast").impute(
        holes.to_pandas(), interval=0.9
    )
    assert (
        result.score_lower.le(truth["score"].to_numpy())
        & result.score_upper.ge(truth["score"].to_numpy())
    )[holes["score"].is_null().to_numpy()].mean() > 0.8
    truth.write_csv("visits.csv")
    figures = cli("evaluate", "visits.csv", "--effort", "fast", "--repeats", 1, "--json").json
    assert figures["series"] and figures["winner"] == "mdae"


def test_a_constant_is_copied_from_the_context():
    truth, bundle = visits(seed=1, first=500), fitted(visits(), **QUICK)
    today = truth.filter(k=4)
    holes = today.with_columns(pl.when(NUMBER == 500).then(pl.col("sex", "height", "age")))
    assert filled(holes, bundle, context=truth.filter(pl.col("k") < 4)).frame.equals(today)
