"""The contract that every registered model keeps, and what is particular to some."""

from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from support import filled, fitted, hourly, imported_by, related, rmse, with_holes, without

from impute_cli.layout.timeline import Frequency, Timeline
from impute_cli.models.contract import Inputs, Run, Shape, Task
from impute_cli.models.nn.optimizer import Optimizer
from impute_cli.models.nn.training import MaskedLoss
from impute_cli.models.registry import MODELS, model_class
from impute_cli.models.stacker import HeldOut, fit_stack
from impute_cli.models.stats import trees

FORMS = [(name, False) for name in MODELS if MODELS[name].table] + [
    (n, True) for n in MODELS if MODELS[n].series
]
every_form = pytest.mark.parametrize(("name", "is_series"), FORMS)
NETWORKS = [("mdae", False), ("mdae", True), ("grape", False), ("paper-mdae", False)]
ABLATIONS = {"paper-ae", "paper-dae", "paper-mae"}  # each lacks a part of what makes mDAE learn


@cache
def problem(is_series):
    """Numbers and labels, with a hole in every row."""
    truth = related(400)
    if is_series:
        truth = hourly(600).with_columns(
            kind=pl.when(pl.col("temp") > 15).then(pl.lit("warm")).otherwise(pl.lit("cold"))
        )
    names = [name for name in truth.columns if name != "time"]
    which = np.random.default_rng(3).integers(len(names), size=len(truth))
    return truth, without(
        truth, **{name: np.flatnonzero(which == j) for j, name in enumerate(names)}
    )


@cache
def bundle_of(name, is_series):
    return fitted(problem(is_series)[1], name, effort="fast")


def task_of(shape, n_rows, is_series, **run):
    rng = np.random.default_rng(0)
    codes = [rng.integers(n, size=n_rows) for n in shape.n_labels]
    values = np.column_stack([rng.normal(size=(n_rows, shape.n_numbers)), *codes]).astype(
        np.float32
    )
    values[1:][rng.random(values[1:].shape) < 0.2] = np.nan
    times = np.arange(n_rows) * 3_600_000
    timeline = Timeline.of_one_series(times) if is_series else None
    return Task(values, np.full_like(values, np.nan), Run("fast", **run), timeline)


def reconstruct_all(model, inputs):
    """Every candidate side by side."""
    offered = model.all_candidates(inputs)
    return np.hstack([*offered.numbers, *offered.labels])


def new_model(name, is_series, shape):
    kind = model_class(name, is_series)
    settings = {"steps": 5} if "steps" in kind.Settings.__struct_fields__ else {}
    return kind(
        shape,
        kind.Settings(**settings),
        Frequency.of(3_600_000, 200 * 3_600_000, (86_400_000, 604_800_000), True),
    )


@every_form
def test_it_learns_without_a_complete_row(name, is_series):
    truth, holes = problem(is_series)
    bundle = bundle_of(name, is_series)
    result, number = filled(holes, bundle).frame, truth.columns[1]
    assert bool(bundle.manifest.series) == is_series
    assert not any(column.has_nulls() for column in result) and set(result["kind"]) <= set(
        truth["kind"]
    )
    of_the_mean = rmse(
        truth.with_columns(pl.lit(holes[number].mean()).alias(number)), truth, holes, number
    )
    share = rmse(result, truth, holes, number) / of_the_mean
    if name in ("mean", "paper-ae"):  # the plain autoencoder is taught that a hole is the mean
        assert share == pytest.approx(1, abs=0.05)
    else:
        assert share < (0.97 if name in ABLATIONS else 0.65)
    if name not in {"mean", *ABLATIONS}:
        assert (result["kind"] == truth["kind"]).filter(holes["kind"].is_null()).mean() > 0.55


@every_form
@pytest.mark.slow
def test_its_bundle_is_repeatable_and_applies_without_torch_or_sklearn(name, is_series):
    holes = problem(is_series)[1]
    holes.write_csv("holes.csv")
    for path, bundle in (
        ("a.impute", bundle_of(name, is_series)),
        ("b.impute", fitted(holes, name, effort="fast")),
    ):
        with open(path, "wb") as file:
            bundle.write(file)
    assert Path("a.impute").read_bytes() == Path("b.impute").read_bytes()
    assert not imported_by(
        "impute", "holes.csv", "-b", "a.impute", "-o", "out.csv", "--interval", 0.8
    ) & {"torch", "sklearn", "pyarrow"}
    assert (
        Path("out.csv").read_bytes() == filled(holes, bundle_of(name, is_series), interval=0.8).data
    )


@every_form
def test_batches_do_not_change_its_fills_or_draws(name, is_series):
    bundle, holes = bundle_of(name, is_series), problem(is_series)[1]
    for options in ({}, {"draws": 2}):
        assert (
            filled(holes, bundle, batch_bytes=700, **options).data
            == filled(holes, bundle, **options).data
        )


@pytest.mark.parametrize("name", [name for name, is_series in FORMS if not is_series])
def test_a_row_is_independent_of_the_others_to_the_last_bit(name):
    model = bundle_of(name, False).calibration().model
    values = Inputs(task_of(model.shape, 900, False).values)
    order = np.random.default_rng(0).permutation(900)
    z = reconstruct_all(model, values)
    assert np.array_equal(reconstruct_all(model, values[order]), z[order])
    assert np.array_equal(reconstruct_all(model, values[5:6]), z[5:6])


@every_form
@pytest.mark.parametrize(
    ("shape", "n_rows"),
    [
        (Shape(1), 30),
        (Shape(0, (2, 3)), 30),
        (Shape(0, (2,)), 30),
        (Shape(2, (2,)), 2),
        (Shape(90, (40,)), 12),
        (Shape(0, (300, 250)), 30),
    ],
)
@pytest.mark.slow
def test_it_takes_any_shape_of_table(name, is_series, shape, n_rows):
    model, task = new_model(name, is_series, shape), task_of(shape, n_rows, is_series)
    model.fit(task)
    held_out = HeldOut.of(model, task, np.zeros_like(task.values))
    inputs = model.inputs(task.values, task.timeline, np.arange(n_rows))
    z = np.concatenate(list(fit_stack(model, held_out)[0].blocks(inputs)))
    assert z.shape == (n_rows, shape.width) and z.dtype == np.float32 and np.isfinite(z).all()
    assert all(np.allclose(z[:, span].sum(axis=1), 1, atol=1e-3) for span in shape.label_spans)


@pytest.mark.parametrize(("name", "is_series"), NETWORKS)
def test_a_training_step_never_reads_from_the_device(name, is_series):
    """Meta tensors have no values, so any read fails, as does any tensor left on the CPU."""
    shape = Shape(3, (2, 300, 4))
    model = new_model(name, is_series, shape)
    model.fit(task_of(shape, 300, is_series, device="meta"))
    assert model.weights


@pytest.mark.parametrize(("name", "is_series"), NETWORKS)
@pytest.mark.parametrize(
    "device",
    [
        "cpu:0",
        pytest.param(
            "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
        ),
    ],
)
def test_torch_and_numpy_apply_a_bundle_alike(name, is_series, device):
    bundle = bundle_of(name, is_series)
    models = bundle.calibration().model, bundle.calibration(device).model
    task = task_of(models[0].shape, 200, is_series)
    inputs = models[0].inputs(task.values, task.timeline, np.arange(200))
    assert np.allclose(*(reconstruct_all(model, inputs) for model in models), atol=2e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize(("name", "is_series"), NETWORKS)
def test_a_network_trained_on_cuda_fills_on_the_cpu(name, is_series):
    truth, holes = problem(is_series)
    result, number = filled(holes, fitted(holes, name, device="cuda")).frame, truth.columns[1]
    assert rmse(result, truth, holes, number) < 0.6 * truth[number].std()


@pytest.mark.parametrize("settings", [{"mu": "0.1"}, {"iterations": "3"}])
def test_the_open_ends_of_the_paper_are_settings(settings):
    truth, holes = problem(False)
    result = filled(holes, model="mdae", effort="fast", settings=settings).frame
    assert rmse(result, truth, holes, "u") < 0.6
    assert not result.equals(filled(holes, bundle_of("mdae", False)).frame)


def test_mu_auto_keeps_the_network_of_the_mu_that_it_chose():
    holes = problem(False)[1]
    chosen = fitted(holes, "mdae", effort="fast", settings={"mu": "auto"})
    mu = round(float(chosen.weights["model.mu"][0]), 2)
    stated = fitted(holes, "mdae", effort="fast", settings={"mu": mu})
    assert (
        mu in (0.05, 0.15, 0.25, 0.35, 0.5)
        and filled(holes, chosen).data == filled(holes, stated).data
    )


def test_the_gaussian_recovers_its_covariance_from_holes():
    covariance = np.array([[1, 0.8, -0.5], [0.8, 1, -0.2], [-0.5, -0.2, 1]])
    rng = np.random.default_rng(0)
    values = rng.multivariate_normal(np.zeros(3), covariance, 8_000).astype(np.float32)
    values[rng.random(values.shape) < 0.35] = np.nan
    model = new_model("gaussian", False, Shape(3))
    model.fit(Task(values, np.full_like(values, np.nan), Run()))
    assert np.allclose(
        model.reconstruct(Inputs(np.float32([[1, np.nan, np.nan]]))), covariance[0], atol=0.05
    )


def test_the_forest_fills_a_column_that_had_no_hole_at_the_fit():
    truth = related(600)
    holes = with_holes(truth[400:])
    assert rmse(filled(holes, fitted(truth[:400], "forest")).frame, truth[400:], holes, "u") < 0.6


@pytest.mark.parametrize("n_labels", [0, 2, 3])
def test_flat_trees_predict_what_scikit_learn_does(n_labels):
    from sklearn import ensemble

    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 4)).astype(np.float32)
    x[rng.random(x.shape) < 0.2] = np.nan
    y = np.nan_to_num(x[:, 0]) + 2 * np.isnan(x[:, 1])
    y = np.digitize(y, [0.3, 1.5][: n_labels - 1]) if n_labels else y
    kind = "Classifier" if n_labels else "Regressor"
    seed = int(np.random.default_rng(1).integers(2**31))

    def expected(model):
        model.fit(x[:400], y[:400])
        return model.predict_proba(x) if n_labels else model.predict(x)[:, None]

    forest = trees.grow_forest(
        x[:400], y[:400], n_labels, np.random.default_rng(1), 1, n_estimators=9, min_samples_leaf=3
    )
    theirs = getattr(ensemble, f"RandomForest{kind}")(9, min_samples_leaf=3, random_state=seed)
    assert np.allclose(trees.forest_average(forest, x, n_labels), expected(theirs), atol=1e-3)
    boosting = trees.grow_boosting(x[:400], y[:400], n_labels, np.random.default_rng(1), 20)
    theirs = getattr(ensemble, f"HistGradientBoosting{kind}")(
        learning_rate=0.06, max_iter=20, min_samples_leaf=8, max_leaf_nodes=6
    )
    assert np.allclose(trees.boosted_sum(boosting, x, n_labels), expected(theirs), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("n_towns", [150, 250])
def test_mdae_handles_thin_sheets_many_labels_and_independent_columns(n_towns):
    rng = np.random.default_rng(0)
    label, latent = rng.integers(n_towns, size=3_000), rng.normal(size=3_000)
    sheet = rng.integers(4, size=3_000) * 10.0
    truth = pl.DataFrame(
        {
            "a": sheet + 0.1 * latent,
            "b": np.sin(sheet) * 9 + 0.1 * latent * np.cos(sheet),
            "c": sheet**2 / 30,
            "latent": latent,
            "town": [f"t{i}" for i in label],
            "height": rng.normal(size=n_towns)[label],
            "noise": rng.normal(size=3_000),
        }
    )
    holes = with_holes(truth, 0.05, columns=["latent", "height", "noise"])
    result = filled(holes, model="mdae").frame
    assert rmse(result, truth, holes, "latent") < 0.3 and rmse(result, truth, holes, "height") < 0.3
    assert rmse(result, truth, holes, "noise") < 1.03 * rmse(
        truth.with_columns(noise=0), truth, holes, "noise"
    )


def test_the_loss_has_the_gradient_of_cross_entropy_over_many_label_columns():
    shape = Shape(1, (2, 5, 3) * 30)
    x = torch.tensor(np.nan_to_num(task_of(shape, 20, False).values))
    generator = torch.Generator().manual_seed(0)
    weight = torch.rand(x.shape, generator=generator)
    z = torch.randn(20, shape.width, generator=generator, requires_grad=True)
    plain = ((z[:, 0] - x[:, 0]) ** 2 * weight[:, 0]).mean()
    for j, span in enumerate(shape.label_spans, 1):
        each = torch.nn.functional.cross_entropy(z[:, span], x[:, j].long(), reduction="none")
        plain = plain + 0.7 * (each * weight[:, j]).mean()
    ours = MaskedLoss(shape, 0.7, "cpu:0")(z[:, :1], z[:, 1:], x, weight)
    assert torch.allclose(*(torch.autograd.grad(loss, z)[0] for loss in (ours, plain)), atol=1e-6)


def test_our_muon_turns_a_matrix_as_torchs_does():
    rng = np.random.default_rng(0)
    start, gradient = rng.normal(size=(2, 48, 32)).astype(np.float32)
    ours = Optimizer({"hidden": start}, ("hidden",), "cpu")
    ours.step({"hidden": gradient}, rate=0.01, decay=0)
    weight = torch.nn.Parameter(torch.tensor(start))
    weight.grad = torch.tensor(gradient)
    torch.optim.Muon([weight], lr=0.01, weight_decay=0).step()
    steps = [after - start for after in (ours.parameters["hidden"], weight.detach().numpy())]
    assert np.corrcoef(steps[0].ravel(), steps[1].ravel())[0, 1] > 0.93
    singular = np.linalg.svd(steps[0], compute_uv=False)
    assert singular.max() < 2 * singular.min()
