"""The Python API."""

import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import SAMPLES, cli, hourly, related, with_holes, without
from threadpoolctl import threadpool_info, threadpool_limits

import impute_cli
from impute_cli.models.nn import devices
from impute_cli.models.registry import MODELS, model_class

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


def test_an_option_that_does_not_apply_is_refused():
    fitted = impute_cli.fit(HOLES, model="mean", max_gap=None)
    for call, message in (
        (lambda: impute_cli.fit(HOLES, max_gap=3), "no use for max_gap=. Give it to impute"),
        (lambda: impute_cli.fit(HOLES, delimiter=";"), "in memory"),
        (lambda: fitted.impute(HOLES, proba=True), "Give it to predict"),
        (lambda: fitted.predict(HOLES, draws=2), "Give it to impute"),
    ):
        with pytest.raises(impute_cli.UsageError, match=message):
            call()


@pytest.mark.parametrize("model", ["mdae", "grape", "paper-mdae", "series"])
def test_the_state_of_torch_neither_matters_nor_changes(model):
    import torch

    table = with_holes(hourly(200), columns=["temp"]) if model == "series" else HOLES
    options = {"model": model.replace("series", "mdae"), "settings": {"steps": 8}, "threads": 1}
    expected = impute_cli.fit(table, **options).impute(table)
    threads = torch.get_num_threads()
    try:
        torch.set_default_dtype(torch.float64)
        torch.set_num_threads(3)
        with torch.inference_mode(), torch.no_grad(), torch.autocast("cpu"):
            assert impute_cli.fit(table, **options).impute(table).equals(expected)
        assert (torch.get_default_dtype(), torch.get_num_threads()) == (torch.float64, 3)
    finally:
        torch.set_default_dtype(torch.float32)
        torch.set_num_threads(threads)


def test_calls_from_several_threads_leave_blas_as_it_was():
    fitted = impute_cli.fit(HOLES, model="gaussian")
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        list(pool.map(fitted.impute, [HOLES] * 24))
        assert threadpool_info() == before


@pytest.fixture
def a_card(monkeypatch):
    """torch says that there is one, and any job is worth it. Using it fails, as on a wrong build."""
    import torch

    if torch.cuda.is_available():
        pytest.skip("this card works")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_WORTH_A_GPU", 0)


def test_a_card_that_does_not_work_is_passed_by_or_named(a_card):
    on_the_cpu = impute_cli.fit(HOLES, effort="fast", device="cpu").impute(HOLES)
    assert impute_cli.fit(HOLES, effort="fast").impute(HOLES).equals(on_the_cpu)
    with pytest.raises(impute_cli.ImputeError, match=r"^--device cuda: [^.\n]*\. Use --device cpu"):
        impute_cli.fit(HOLES, device="cuda")


def test_a_card_that_fills_up_in_training_is_left_or_named(a_card, monkeypatch):
    import torch

    def dice(run, purpose, device):
        if device == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 MiB.")
        return Dice(run, purpose, device)

    from impute_cli.models.nn.training import Dice

    monkeypatch.setattr(devices, "_cuda_fault", lambda: None)
    monkeypatch.setattr("impute_cli.models.mdae.learning.Dice", dice)
    assert not impute_cli.fit(HOLES, effort="fast").impute(HOLES)["u"].has_nulls()
    with pytest.raises(impute_cli.ImputeError, match=r"cuda: CUDA out of memory\. Use"):
        impute_cli.fit(HOLES, device="cuda")


@pytest.mark.parametrize("model", [name for name, entry in MODELS.items() if entry.table])
def test_no_setting_takes_a_number_without_end(model):
    for name, field in ((f.name, f) for f in msgspec.structs.fields(model_class(model).Settings)):
        for value in (
            ("inf", "nan", "1e300", "9" * 30) if not isinstance(field.default, str) else ()
        ):
            with pytest.raises(impute_cli.UsageError, match=f"--set {name}="):
                impute_cli.fit(HOLES, model=model, settings={name: value})


def test_each_call_spells_out_its_keywords_and_they_are_all_options():
    calls = [
        impute_cli.fit,
        impute_cli.evaluate,
        impute_cli.inspect,
        impute_cli.Fitted.impute,
        impute_cli.Fitted.predict,
    ]
    parameters = [own for call in calls for own in inspect.signature(call).parameters.values()]
    assert not any(own.kind is own.VAR_KEYWORD for own in parameters)
    assert vars(impute_cli.Options()).keys() - {own.name for own in parameters} == {"max_wait"}
    assert inspect.signature(impute_cli.fit).parameters["effort"].default == "normal"
    with pytest.raises(TypeError, match=r"'efort'.*effort"):
        impute_cli.fit(HOLES, efort="fast")


def test_evaluate_and_inspect_give_what_the_commands_print():
    HOLES.write_csv("holes.csv")
    printed = cli("evaluate", "holes.csv", "-m", "gaussian", "--repeats", 2, "--json").json
    for table in ("holes.csv", HOLES.to_pandas()):
        figures = impute_cli.evaluate(table, "gaussian", repeats=2)
        assert figures["winner"] == "gaussian"
        assert figures["results"][0]["nrmse"] == pytest.approx(printed["results"][0]["nrmse"], 0.02)
    assert impute_cli.inspect("holes.csv") == cli("inspect", "holes.csv", "--json").json
    assert [own["holes"] for own in impute_cli.inspect(HOLES)["columns"]] == list(
        HOLES.null_count().row(0)
    )
    assert (
        impute_cli.evaluate(HOLES, fitted=impute_cli.fit(HOLES, model="gaussian"), repeats=1)[
            "winner"
        ]
        == "bundle"
    )
    with pytest.raises(impute_cli.UsageError, match="--pattern"):
        impute_cli.evaluate(HOLES, pattern="mcar")


@pytest.mark.parametrize("convert", ["clone", "to_pandas", "to_arrow", "to_numpy"])
def test_the_imputer_adds_indicators_as_scikit_learn_does(convert):
    from sklearn.impute import SimpleImputer

    table = getattr(HOLES.select("u", pl.col("v").fill_null(50), "w"), convert)()
    ours, theirs = (
        impute_cli.Imputer("gaussian", add_indicator=True),
        SimpleImputer(add_indicator=True),
    )
    result = ours.fit_transform(table)
    assert type(result) is type(table)
    assert np.array_equal(np.asarray(result)[:, 3:], theirs.fit_transform(table)[:, 3:])
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())
