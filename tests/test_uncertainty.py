"""Indicators, intervals, the threshold and draws."""

import io
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from support import SAMPLES, cli, filled, fitted, hourly, related, with_holes, without

from impute_cli.errors import ImputeError

TRUTH = related(2_500)
HOLES = with_holes(TRUTH, 0.25)


@cache
def bundle_of(model):
    return fitted(HOLES, model)


def width(frame, name):
    return frame[f"{name}_upper"] - frame[f"{name}_lower"]


def test_added_columns_follow_the_dialect_and_the_original_bytes_survive(greenhouse_bundle):
    path = SAMPLES / "greenhouse.csv"
    plain = cli("impute", path, "-b", greenhouse_bundle).text.split("\r\n")
    lines = cli(
        "impute", path, "-b", greenhouse_bundle, "--indicator", "--interval", 0.9
    ).text.split("\r\n")
    assert lines[0] == plain[0] and all(
        new.startswith(old) for old, new in zip(plain, lines, strict=True)
    )
    assert lines[1].split(";")[5:8] == ["Air_imputed", "Air_lower", "Air_upper"]
    assert {line.count(";") for line in lines[1:-1]} == {16} and "." not in "".join(
        line[16:] for line in lines[3:]
    )


def test_added_columns_depend_on_the_bundle_alone():
    bundle, options = bundle_of("gaussian"), {"indicator": True, "interval": 0.9}
    result = filled(HOLES, bundle, **options).frame
    complete = filled(TRUTH[:3].select(reversed(TRUTH.columns)), bundle, **options).frame
    assert complete.columns[4:] == result.columns[4:] and result.columns[-2:] == [
        "kind_imputed",
        "kind_probability",
    ]
    assert result["u_imputed"].equals(HOLES["u"].is_null())
    observed = result.filter(~pl.col("u_imputed"), ~pl.col("kind_imputed"))
    assert observed["u_lower"].equals(observed["u"]) and observed["u_upper"].equals(observed["u"])
    assert (observed["kind_probability"] == 1).all()
    assert (
        pl.read_parquet(filled(TRUTH[:0], bundle, "parquet", **options).data).columns
        == result.columns
    )
    with pytest.raises(ImputeError, match="already has 'u_lower'"):
        filled(HOLES.with_columns(u_lower=1), bundle, **options)


@pytest.mark.parametrize("model", ["mdae", "forest", "gaussian", "mean"])
@pytest.mark.slow
def test_intervals_cover_and_widen_with_the_holes_in_a_row(model):
    result = filled(HOLES, bundle_of(model), interval=0.9).frame
    covered = [
        TRUTH[n].is_between(result[f"{n}_lower"], result[f"{n}_upper"]).filter(HOLES[n].is_null())
        for n in "uvw"
    ]
    assert 0.86 < pl.concat(covered).mean() < 0.95
    rows = filled("u,v,w,kind\n,50.0,200,middle\n,,,middle\n", bundle_of(model), interval=0.9).frame
    assert width(rows, "u")[1] > width(rows, "u")[0]


def test_intervals_lean_with_skewed_data_and_probabilities_are_honest():
    rng = np.random.default_rng(0)
    skewed = with_holes(
        pl.DataFrame({"x": rng.lognormal(size=2_000).round(2), "y": rng.normal(size=2_000)})
    )
    result = filled(skewed, model="mdae", interval=0.9).frame.filter(skewed["x"].is_null())
    assert (result["x_upper"] - result["x"]).mean() > 1.8 * (result["x"] - result["x_lower"]).mean()
    labels = filled(HOLES, bundle_of("mdae"), interval=0.9).frame.with_columns(
        right=pl.col("kind") == TRUTH["kind"]
    )
    labels = labels.filter(HOLES["kind"].is_null())
    assert abs(labels["kind_probability"].mean() - labels["right"].mean()) < 0.05


@pytest.mark.parametrize("model", ["mdae", "interpolate"])
def test_the_middle_of_an_outage_is_widest_and_its_draws_hang_together(model):
    holes = without(hourly(1_500), temp=range(500, 530), rh=range(500, 530))
    bundle = fitted(holes, model)
    widths = width(filled(holes, bundle, interval=0.9).frame, "temp")
    assert widths[515] > 1.3 * max(widths[500], widths[529])
    draws = filled(holes, bundle, draws=30).frame
    temp, rh = (draws[name].to_numpy().reshape(30, -1)[:, 505:525] for name in ("temp", "rh"))
    temp, rh = temp - temp.mean(axis=0), rh - rh.mean(axis=0)
    assert np.corrcoef(temp[:, 1:].ravel(), temp[:, :-1].ravel())[0, 1] > 0.5
    assert np.corrcoef(temp.ravel(), rh.ravel())[0, 1] < -0.5


def test_unsure_cells_stay_holes_and_are_counted():
    """The best possible error in u is 0.19 deviations given v and w, and 0.3 to 0.5 given its kind."""
    holes = without(related(600, seed=5), u=range(600), v=range(300, 600), w=range(300, 600))
    result = filled(holes, bundle_of("mdae"), max_uncertainty=0.25, indicator=True)
    is_filled = result.frame["u_imputed"]
    assert is_filled[:300].mean() > 0.9 and not is_filled[300:].any()
    assert result.frame["u"].is_not_null().equals(is_filled)
    assert result.column("u").left == {"too uncertain": (~is_filled).sum()}


@pytest.mark.parametrize("model", ["mdae", "gaussian"])
def test_draws_keep_spreads_and_correlations(model):
    covariance = np.full((3, 3), 0.5) + np.eye(3) / 2
    truth = pl.DataFrame(
        np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, 3_000).round(3)
    )
    drawn = filled(with_holes(truth, 0.35), model=model, draws=5).frame[:, :3].to_numpy()
    assert np.allclose(drawn.std(axis=0), truth.to_numpy().std(axis=0), atol=0.04)
    assert np.allclose(np.corrcoef(drawn.T), np.corrcoef(truth.to_numpy().T), atol=0.04)


def test_draws_come_in_long_form_from_a_pipe_and_are_seeded(homes_bundle):
    source = (SAMPLES / "homes.csv").read_bytes().rstrip()
    words = ["impute", "-b", homes_bundle, "--draws", 2, "--with-original"]
    run = cli(*words, stdin=source)
    original, first, second = run.frame.partition_by(".imp", include_key=False)
    assert run.frame[".imp"].unique(maintain_order=True).to_list() == [0, 1, 2]
    assert original.drop(".id").equals(pl.read_csv(source)) and second[".id"].to_list() == list(
        range(1, 401)
    )
    assert (
        not first.equals(second) and first["rooms"].dtype == pl.Int64 and first["price"].min() > 0
    )
    assert cli(*words, stdin=source).data == run.data != cli(*words, "--seed", 1, stdin=source).data


def has_mice():
    return (
        shutil.which("Rscript")
        and not subprocess.run(["Rscript", "-e", "library(mice)"], capture_output=True).returncode
    )


@pytest.mark.skipif(not has_mice(), reason="R's mice is not installed")
def test_the_r_lines_in_the_docs_pool_our_draws(homes_bundle):
    cli(
        "impute",
        SAMPLES / "homes.csv",
        "-b",
        homes_bundle,
        "--draws",
        5,
        "--with-original",
        "-o",
        "draws.csv",
    )
    page = (SAMPLES.parent / "docs" / "uncertainty.md").read_text()
    Path("pool.R").write_text(page.split("```r\n")[1].split("```")[0])
    assert (
        "area_m2"
        in subprocess.run(["Rscript", "pool.R"], capture_output=True, text=True, check=True).stdout
    )


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_the_original_table_has_no_markers_for_mice_to_take_as_data(form):
    holes = HOLES[:300].with_columns(stays=pl.Series([*range(4), *[None] * 296]) / 2)
    marked = holes.with_columns(pl.col("u", "w", "stays").fill_null(-999))
    if form == "parquet":
        table, file = marked.to_arrow(), io.BytesIO()
        required = table.schema.set(0, table.schema.field("u").with_nullable(False))
        pq.write_table(table.cast(required), file)
    data = filled(marked if form == "csv" else file.getvalue(), draws=1, with_original=True).data
    long = pl.read_csv(data) if form == "csv" else pl.read_parquet(data)
    assert long[:300].drop(".imp", ".id").equals(holes)
    assert long[300:]["stays"].equals(holes["stays"]) and not long[300:]["u"].has_nulls()


def test_a_draw_lies_inside_its_bounds_and_has_its_own_probability():
    long = filled(HOLES, bundle_of("gaussian"), draws=2, interval=0.5).frame
    assert long["u"].is_between(long["u_lower"], long["u_upper"]).all()
    best = filled(HOLES, bundle_of("gaussian"), interval=0.5).frame
    first = long[: len(best)]
    is_another = first["kind"] != best["kind"]
    assert is_another.any() and (first["kind_probability"] <= 0.5).filter(is_another).all()


@pytest.mark.slow
def test_draws_of_a_small_table_keep_a_slope_and_leave_no_hole():
    """Holes thicken where y is high, which is no rule; and a network that has learnt 300 rows by heart has no say."""
    changes = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x, z = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 300).T
        y = x + z / 2 + rng.normal(size=300)
        is_hole = rng.random(300) < 1 / (1 + np.exp(0.85 - y / y.std()))
        table = pl.DataFrame({"x": np.where(is_hole, np.nan, x), "z": z, "y": y}).fill_nan(None)
        drawn = filled(table, model="mdae", draws=10, seed=seed).frame
        slopes = [np.linalg.lstsq(np.c_[a, b], c)[0][0] for a, b, c in ((x, z, y), drawn[:, :3])]
        changes.append(slopes[1] - slopes[0])
    assert abs(np.mean(changes)) < 0.06
