"""The stacker's weights, and the honesty of the errors that come from it."""

import numpy as np
import polars as pl
import pytest
from support import filled, fitted, hourly, rmse, with_holes, without

from impute_cli.models.contract import Candidates, Inputs, Model, NoSettings, Shape
from impute_cli.models.stacker import HeldOut, fit_stack


class Offering(Model):
    """Its candidates, and its situations if it has some, come with the rows."""

    def __init__(self, n_numbers, n_candidates, caution=(0.0,)):
        super().__init__(Shape(n_numbers), NoSettings())
        self.block_rows, self.n_candidates, self.caution = None, n_candidates, caution

    def fit(self, task):
        pass

    def candidates(self, inputs):
        fills, situations = (
            list(inputs.context[k].swapaxes(0, 1)) for k in ("fills", "situations")
        )
        return Candidates(fills, [inputs.values[:, :0]], situations)

    def prior(self):
        return [1.0] + [0.0] * (self.n_candidates - 1), [1.0]


def stacked(truth, fills, situations=(), **model):
    context = {
        "fills": np.stack(fills, 1),
        "situations": np.array(situations).reshape(-1, *truth.shape).swapaxes(0, 1),
    }
    held_out = HeldOut(
        2 * np.arange(len(truth)), Inputs(truth * np.nan, context), truth, np.ones_like(truth)
    )
    return fit_stack(Offering(truth.shape[1], len(fills), **model), held_out)


def test_each_column_trusts_the_candidate_that_is_right_in_it():
    truth, noise = np.random.default_rng(0).normal(size=(2, 500, 2))
    stack, _ = stacked(truth, [truth + noise * [0.1, 2], truth + noise[::-1] * [2, 0.1]])
    assert np.allclose(stack.weights["numbers"][0], np.eye(2), atol=0.05)


def test_weights_follow_the_situation_and_an_unseen_one_is_met_with_caution():
    truth, noise = np.random.default_rng(0).normal(size=(2, 800, 1))
    is_deep = (np.arange(800)[:, None] % 3 == 0) * 1.0
    fills = [truth + noise * (0.1 + is_deep), truth + noise[::-1] * (1.1 - is_deep)]
    stack, _ = stacked(truth, fills, [1 - is_deep, is_deep, 0 * is_deep], caution=(0, 0, np.inf))
    assert np.allclose(stack.weights["numbers"][:, 0, 0], [1, 0, 0], atol=0.12)


def test_a_cell_has_no_say_in_the_weights_that_fill_it():
    truth, *fills = np.random.default_rng(0).normal(size=(4, 40, 1))
    changed = truth.copy()
    changed[7] = 30 * fills[2][7]
    (first, before), (second, after) = stacked(truth, fills), stacked(changed, fills)
    assert after[7] == before[7] and not np.allclose(
        first.weights["numbers"], second.weights["numbers"]
    )


def test_the_error_of_a_nearly_determined_column_is_not_overstated():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=20_000)
    truth = pl.DataFrame({"x": x, "y": 2 * x + rng.normal(0, 0.05, 20_000)}).select(
        pl.all().round(3)
    )
    holes = with_holes(truth, columns=["y"])
    result = filled(holes, fitted(holes))
    assert result.column("y").held_out.error == pytest.approx(
        rmse(result.frame, truth, holes, "y"), rel=0.15
    )


def test_the_error_of_a_series_is_that_of_its_own_outages():
    truth, rng = hourly(6_000), np.random.default_rng(0)
    gaps = {
        name: [
            row
            for start in rng.integers(5_950, size=60)
            for row in range(start, start + int(30 ** rng.random()))
        ]
        for name in ("temp", "rh")
    }
    holes = without(truth, **gaps)
    result = filled(holes, model="interpolate")
    for name in gaps:
        assert result.column(name).held_out.error == pytest.approx(
            rmse(result.frame, truth, holes, name), rel=0.3
        )
