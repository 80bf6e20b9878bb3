"""The Python API."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import SAMPLES, cli, hourly, related, with_holes, without

import impute_cli

HOLES = with_holes(related(200))


def test_importing_is_light_and_pandas_is_optional():
    code = """
import sys, impute_cli
assert not {"numpy", "polars", "torch", "sklearn"} & set(sys.modules)
class WithoutPandas:
    def find_spec(self, name, path, target=None):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, WithoutPandas())
import numpy
assert impute_cli.Imputer("mean").fit_transform(numpy.array([[1.5, 2], [numpy.nan, 4], [2.5, 1]]))[1, 0] == 2
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_python_and_the_command_share_bundles_and_fills(homes_bundle):
    homes = SAMPLES / "homes.csv"
    impute_cli.fit(homes).save("python.impute")
    expected = cli("impute", homes, "-b", "python.impute").frame
    assert impute_cli.load(homes_bundle).impute(pl.read_csv(homes)).equals(expected)


def test_each_kind_of_table_comes_back_as_it_came():
    arrow = pq.read_table(SAMPLES / "orders.parquet")
    fitted = impute_cli.fit(arrow, model="gaussian")
    result = fitted.impute(arrow)
    assert result.schema.equals(arrow.schema, check_metadata=True) and fitted.outcome.filled > 100

    frame = pl.DataFrame(arrow).with_columns(
        pl.col("carrier").cast(pl.Enum(["post", "freight", "courier"]))
    )
    assert (
        fitted.impute(frame).equals(pl.DataFrame(result).cast(frame.schema))
        and fitted.impute(frame).schema == frame.schema
    )

    pandas = (
        arrow.to_pandas()
        .astype({"items": "Int16", "express": "boolean"})
        .set_axis([f"r{i // 2}" for i in range(600)])
    )
    before, after = pandas.copy(), fitted.impute(pandas)
    assert (
        after.dtypes.equals(pandas.dtypes)
        and after.index.equals(pandas.index)
        and not after.isna().any(axis=None)
    )
    assert after["items"].tolist() == result["items"].to_pylist() and pandas.equals(before)

    array = HOLES.drop("kind").to_numpy().astype(np.float32)
    done = impute_cli.fit(array, model="gaussian").impute(array)
    assert done.dtype == np.float32 and np.array_equal(
        np.where(np.isnan(array), np.nan, done), array, equal_nan=True
    )
    assert np.isnan(done).sum() == 3 * np.isnan(array).all(axis=1).sum()


def test_less_usual_inputs():
    frame = HOLES.to_pandas()
    frame = frame.assign(band=pd.cut(frame["u"], 3), unused=pd.Categorical([None] * 200, ["a"]))
    result = impute_cli.Imputer("gaussian", random_state=np.random.RandomState(0)).fit_transform(
        frame
    )
    assert result["band"].dtype == frame["band"].dtype and not result.isna().any(axis=None)
    arrow = impute_cli.Imputer("mean").fit_transform(HOLES.to_arrow())
    assert arrow.schema == HOLES.to_arrow().schema and not any(
        column.null_count for column in arrow.columns
    )
    with pytest.warns(UserWarning, match="feature names"):
        assert impute_cli.Imputer("mean").fit(frame[["u", "v"]].to_numpy()).transform(
            frame[["u", "v"]]
        ).shape == (200, 2)


def test_a_datetime_index_is_a_clock():
    frame = (
        without(hourly(), temp=[10])
        .with_columns(pl.col("time").str.to_datetime())
        .to_pandas()
        .set_index("time")
    )
    fitted = impute_cli.fit(frame, model="interpolate")
    assert fitted.impute(frame)["temp"].iloc[10] == pytest.approx(
        frame["temp"].iloc[[9, 11]].mean(), abs=0.006
    )
    assert fitted.impute(frame.drop(frame.index[50]), insert_rows=True).index.equals(frame.index)


def test_options_errors_and_warnings_are_those_of_the_command():
    fitted = impute_cli.fit(HOLES, model="mean")
    assert fitted.impute(HOLES.to_pandas(), draws=2, indicator=True).shape == (400, 10)
    with pytest.raises(impute_cli.ImputeError, match="lacks 'u'"):
        fitted.impute(HOLES.drop("u"))
    with pytest.warns(impute_cli.ImputeWarning, match="never saw"):
        fitted.impute(HOLES.with_columns(kind=pl.lit("new")))


@pytest.mark.filterwarnings("ignore::impute_cli.ImputeWarning")
def test_the_imputer_leaves_no_hole_for_the_next_step():
    frame = HOLES.to_pandas().assign(
        tick=[1.0, None] * 100, nothing=np.nan, note=[None, *map("note {}".format, range(199))]
    )
    frame.iloc[3] = None
    assert not impute_cli.Imputer("gaussian").fit_transform(frame).isna().any(axis=None)
    assert not any(
        column.has_nulls()
        for column in impute_cli.Imputer("gaussian").fit_transform(pl.DataFrame(frame))
    )

    numbers, y = frame[["u", "v", "tick", "nothing"]], related(200)["w"].to_numpy()
    pipeline = make_pipeline(impute_cli.Imputer(effort="fast"), LinearRegression()).set_output(
        transform="polars"
    )
    assert pipeline.fit(numbers, y).score(numbers, y) > 0.85
    assert pipeline[0].transform(numbers).columns == list(numbers)


@pytest.mark.filterwarnings("ignore::impute_cli.ImputeWarning")
@parametrize_with_checks([impute_cli.Imputer(settings={"steps": 3})])
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)
