"""Seeded problems on which a loss of 5% in accuracy fails. Each figure is a mean over three seeds."""

import numpy as np
import polars as pl
import pytest
from support import filled, hourly, rmse, with_holes, without

pytestmark = pytest.mark.slow
LOSS_ALLOWED = 1.05


def curved(rng, n=1_200):
    a, b = rng.normal(size=(2, n))
    columns = [a, b, a * b, np.tanh(2 * a) + b, a**2, np.abs(b) - a, np.sin(2 * b)]
    return pl.DataFrame(np.column_stack(columns) + rng.normal(0, 0.15, (n, 7)), orient="row")


def clustered(rng, n=3_000):
    """Thin sheets, which only the mixture finds, with a label for each."""
    which, along = rng.integers(5, size=n), rng.normal(size=(n, 1))
    centers, slopes = np.random.default_rng(0).normal(size=(2, 5, 6))
    table = pl.DataFrame(
        centers[which] + along * slopes[which] + rng.normal(0, 0.05, (n, 6)), orient="row"
    )
    return table.with_columns(kind=pl.Series(np.array(list("abcde"))[which]))


def small_and_linear(rng, n=120):
    values = rng.normal(size=(n, 2)) @ np.random.default_rng(0).normal(size=(2, 8))
    return pl.DataFrame(values + rng.normal(0, 0.4, (n, 8)), orient="row")


def table_problem(make):
    def problem(seed):
        truth = make(np.random.default_rng(seed)).with_columns(pl.col(pl.Float64).round(3))
        return truth, with_holes(truth, 0.2, seed)

    return problem


def series_problem(seed):
    truth, rng = hourly(3_000, seed), np.random.default_rng(seed)
    starts = {name: rng.integers(2_950, size=45) for name in ("temp", "rh")}
    gaps = {
        name: [r for s in own for r in range(s, s + int(40 ** rng.random()))]
        for name, own in starts.items()
    }
    return truth, without(truth, **gaps)


def nrmse(problem, model, seed):
    truth, holes = problem(seed)
    result = filled(holes, model=model, seed=seed, threads=1).frame
    names = [column.name for column in truth if column.dtype.is_numeric()]
    return np.mean([rmse(result, truth, holes, name) / truth[name].std() for name in names])


@pytest.mark.parametrize(
    ("problem", "model", "reached"),
    [
        pytest.param(table_problem(curved), "mdae", 0.310, id="curved"),
        pytest.param(table_problem(curved), "forest", 0.321, id="curved, forest"),
        pytest.param(table_problem(clustered), "mdae", 0.100, id="clustered"),
        pytest.param(table_problem(small_and_linear), "mdae", 0.537, id="small and linear"),
        pytest.param(series_problem, "mdae", 0.117, id="series"),
    ],
)
def test_accuracy_is_kept(problem, model, reached):
    assert np.mean([nrmse(problem, model, seed) for seed in range(3)]) < LOSS_ALLOWED * reached
