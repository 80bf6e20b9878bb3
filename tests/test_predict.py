"""Predicting a label from rows with holes."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import SAMPLES, cli, imported_by, related, with_holes, without

import impute_cli
from impute_cli.jobs.predict import predict
from impute_cli.options import Options
from impute_cli.python.frames import MemoryOutput, to_source

TRUTH = related(700)
HOLES = with_holes(TRUTH, columns=["u", "v"])
TRAIN, TEST = HOLES[:500], HOLES[500:]


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (None, {}),
        ("forest", {}),
        ("grape", {}),
        ("mean", {"mask": True}),
        ("gaussian", {"draws": 5}),
        ("mdae", {"draws": 3}),
        ("forest", {"learner": "boosting"}),
    ],
)
@pytest.mark.slow
def test_every_strategy_predicts_numbers_and_classes_and_never_reads_the_label(model, settings):
    numbers, classes = (
        impute_cli.fit(TRAIN, target=t, model=model, settings=settings, effort="fast")
        for t in ("w", "kind")
    )
    predicted = numbers.predict(TEST)["w_predicted"]
    assert (predicted - TEST["w"]).abs().mean() < 9
    for other in (TEST.drop("w"), TEST.with_columns(w=pl.col("w").reverse())):
        assert numbers.predict(other)["w_predicted"].equals(predicted)
        assert numbers.impute(other)["u"].equals(numbers.impute(TEST)["u"])
    assert numbers.predict(TEST[7])["w_predicted"][0] == predicted[7]
    result = classes.predict(TEST, proba=True)
    assert (result["kind_predicted"] == TEST["kind"]).mean() > 0.8
    assert np.allclose(result.select("^kind_proba_.*$").sum_horizontal(), 1, atol=1e-3)


@pytest.mark.slow
def test_the_file_comes_back_with_one_more_column():
    homes = SAMPLES / "homes.csv"
    run = cli("predict", homes, "--target", "price", "--json")
    assert (
        run.log["model"] == "stack"
        and run.log["held_out"]["error"] < run.log["held_out"]["baseline"] / 2
    )
    assert [
        line.rpartition(",")[0] for line in run.text.splitlines()
    ] == homes.read_text().splitlines()
    assert not run.frame["price_predicted"].has_nulls()

    cli("fit", homes, "--target", "price", "-o", "price.impute")
    assert not imported_by("predict", homes, "-b", "price.impute", "-o", "out.csv") & {
        "torch",
        "sklearn",
    }
    assert Path("out.csv").read_bytes() == run.data
    assert (
        "already has 'price_predicted'"
        in cli("predict", "out.csv", "-b", "price.impute", status=1).messages
    )
    assert cli("impute", homes, "-b", "price.impute", "--strict").frame["price"].has_nulls()


def test_mia_finds_a_label_that_depends_on_missingness_alone():
    rng = np.random.default_rng(0)
    is_missing = rng.random(800) < 0.3
    table = pl.DataFrame(
        {
            "x": rng.normal(size=800),
            "z": rng.normal(size=800),
            "y": np.where(is_missing, "gone", "here"),
        }
    )
    table = without(table, x=np.flatnonzero(is_missing))
    assert (
        impute_cli.fit(table[:500], target="y")
        .predict(table[500:])["y_predicted"]
        .equals(table["y"][500:])
    )


def test_the_task_is_worked_out_and_can_be_overridden():
    # Without u the grade is in doubt, so a regression must give values between the grades.
    table = TRUTH.with_columns(grade=(pl.col("u") // 3 - 1).clip(1, 3).cast(pl.Int64)).drop("u")
    as_classes = impute_cli.fit(table, target="grade", model="mean").predict(table, proba=True)
    assert as_classes.columns[-3:] == ["grade_proba_1", "grade_proba_2", "grade_proba_3"]
    assert as_classes["grade_predicted"].dtype == pl.Int64
    as_numbers = impute_cli.fit(table, target="grade", task="regression", model="mean")
    assert as_numbers.predict(table)["grade_predicted"].n_unique() > 10
    with pytest.raises(impute_cli.UsageError, match="--proba needs classes"):
        as_numbers.predict(table, proba=True)


def test_rows_without_a_label_still_teach_the_imputer():
    few_labels = without(TRAIN, kind=range(12, 500))
    errors = {
        c["name"]: c["held_out"]
        for c in impute_cli.fit(few_labels, target="kind").describe()["columns"]
    }
    assert errors["u"]["n_cells"] > 30 and errors["u"]["error"] < 0.8


def test_intervals_cover_a_numeric_label():
    table = with_holes(related(3_000), columns=["u", "v"])
    result = impute_cli.fit(table[:2_000], target="w", effort="fast").predict(
        table[2_000:], interval=0.8
    )
    assert 0.74 < result["w"].is_between(result["w_lower"], result["w_upper"]).mean() < 0.87


@pytest.mark.parametrize("model", [None, "mean"])
def test_each_row_gets_its_own_interval(model):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, 3_000)
    table = pl.DataFrame(
        {"x": x, "z": rng.normal(size=3_000), "y": x**2 * rng.normal(1, 0.2, 3_000)}
    ).select(pl.all().round(2))
    result = (
        impute_cli.fit(table[:2_000], target="y", model=model, effort="fast")
        .predict(table[2_000:], interval=0.9)
        .sort("x")
    )
    for fifth in result.iter_slices(200):
        assert 0.83 < fifth["y"].is_between(fifth["y_lower"], fifth["y_upper"]).mean() < 0.99
    widths = result["y_upper"] - result["y_lower"]
    assert widths[-200:].mean() > 5 * widths[:200].mean()


def test_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3_000, 4)).round(2)
    chance = 1 / (1 + np.exp(-x[:, 0] - x[:, 1] * x[:, 2] / 2))
    table = pl.DataFrame(x).with_columns(y=np.where(rng.random(3_000) < chance, "yes", "no"))
    result = impute_cli.fit(table[:2_000], target="y", effort="fast").predict(
        table[2_000:], proba=True
    )
    assert np.abs(result["y_proba_yes"].to_numpy() - chance[2_000:]).mean() < 0.055


def test_predicting_on_the_spot_trains_no_model_that_fills(monkeypatch):
    monkeypatch.setattr("impute_cli.engine.train.hold_out", None)
    outcome = predict(to_source(HOLES), MemoryOutput(), None, Options(target="w"))
    assert outcome.held_out.error < outcome.held_out.baseline / 3


@pytest.mark.parametrize("n_labelled", [7, 20, 70])
@pytest.mark.parametrize("columns", [["u", "v"], ["kind"], ["u", "kind"]])
def test_few_labels_and_any_sort_of_column_give_a_prediction(n_labelled, columns):
    table = HOLES[:200].select(
        *columns,
        "w",
        y=pl.when(pl.col("w") > pl.col("w").head(7).median())
        .then(pl.lit("big"))
        .otherwise(pl.lit("small")),
    )
    for target, other, options in (("w", "y", {"interval": 0.9}), ("y", "w", {"proba": True})):
        few = without(table.drop(other), **{target: range(n_labelled, 200)})
        result = impute_cli.fit(few, target=target, effort="fast").predict(table, **options)
        assert not any(own.has_nulls() for own in result.select(f"^{target}_.*$"))
