"""Roles, scaling, and fills that look like their column."""

import numpy as np
import polars as pl
import pytest
from support import beside_numbers, filled, fitted, related, rmse, with_holes, without

RNG = np.random.default_rng(5)
N = 60


def with_a_hole(cells):
    cells = list(cells)
    return [*cells[:7], "", *cells[8:]]


@pytest.mark.parametrize(
    ("name", "cells", "role", "is_filled"),
    [
        ("x", RNG.normal(size=N).round(6), "number", True),
        ("x", RNG.choice(900_000, N, replace=False), "whole number", True),
        ("uv_index", RNG.integers(11, size=N), "whole number", True),
        ("acid", RNG.integers(99, size=N), "whole number", True),
        ("x", RNG.choice(["red", "green"], N), "category", True),
        ("x", RNG.choice(["0", "1", "2", "3+"], N), "category", True),
        ("x", RNG.choice(["3G", "4G", "5G"], N), "category", True),
        ("x", ["<=50K", ">50K"] * 30, "category", True),
        ("x", ["<18", "18-64", ">64"] * 20, "category", True),
        ("hour", np.arange(N) % 24, "whole number", True),
        ("x", RNG.choice(["TRUE", "FALSE"], N), "boolean", True),
        ("x", ["288.0"] * N, "constant", True),
        ("x", ["0"] * N, "constant", True),
        ("x", range(1001, 1001 + N), "identifier", False),
        ("x", RNG.permutation(N), "identifier", False),
        ("x", [f"{i:05d}" for i in RNG.integers(30_000, size=N)], "identifier", False),
        ("x", RNG.integers(10**17, 10**18, N), "identifier", False),
        ("customerID", RNG.integers(900, size=N), "identifier", False),
        ("x", [f"AB-{i * 37}" for i in range(N)], "identifier", False),
        (
            "x",
            [f"pump {i} was noisy all of the morning again" for i in RNG.integers(25, size=N)],
            "text",
            False,
        ),
        (
            "x",
            ["I would like to hear about it again", "I would not like to hear about it"] * 30,
            "category",
            True,
        ),
        ("has_phone", ["Yes", "No"] * 30, "boolean", True),
        ("phone_calls", RNG.integers(20, size=N), "whole number", True),
        ("revenue", RNG.integers(10**7, 10**8, N), "whole number", True),
        ("month", [f"{i % 12 + 1:02}" for i in range(N)], "category", True),
        ("x", ["x", "X", "Yes"] * 20, "flag", False),
        ("x", [f"2024-03-0{i}" for i in RNG.integers(1, 4, N)], "date", False),
        ("x", [f"{i} Jan 2024" for i in RNG.integers(1, 4, N)], "date", False),
        ("x", 20240100 + RNG.integers(1, 29, N), "date", False),
        ("x", [""] * N, "empty", False),
        *(("x", [tick] * N, "flag", False) for tick in ("1", "1.0", "true", "yes", "x", "Logged")),
        ("x", ["7"] * 5 + [""] * (N - 5), "sparse", False),
        ("x", [1.5, 2.5, 9.5, 4.5] + [""] * (N - 4), "sparse", False),
    ],
)
def test_roles(name, cells, role, is_filled):
    result = filled(beside_numbers(with_a_hole(cells), name))
    assert result.column(name).role == role
    assert bool(result.cells(name)[7]) == is_filled
    assert bool(result.column(name).left) != is_filled


def test_a_constant_is_filled_with_itself():
    assert filled(beside_numbers(with_a_hole(["0.998"] * N))).cells("x")[7] == "0.998"


def test_options_override_the_roles():
    source = beside_numbers(with_a_hole(np.tile([10, 20, 90], 20)), "shop_id")
    assert filled(source, categorical="shop_id").cells("shop_id")[7] in ("10", "20", "90")
    chosen = filled(source, columns="shop_id")
    assert (chosen.column("shop_id").filled, chosen.column("b").left) == (1, {"not asked for": 1})
    assert filled(source, exclude="b").cells("b")[1] == ""
    assert filled(beside_numbers(with_a_hole(["x"] * N)), columns="x").cells("x")[7] == "x"


def test_a_row_with_nothing_in_it_stays():
    result = filled(related(40).write_csv() + ",NA,,\n")
    assert result.data.endswith(b"\n,NA,,\n") and result.column("u").left == {"empty row": 1}


@pytest.mark.parametrize("model", ["gaussian", "mdae"])
def test_huge_offsets_and_tiny_values_survive_scaling(model):
    factor = RNG.normal(size=300)
    truth = pl.DataFrame(
        {"big": (1.7e9 + factor).round(3), "tiny": factor * 1e-9, "plain": factor.round(3)}
    )
    holes = with_holes(truth, columns=["big", "tiny"])
    result = filled(holes, model=model).frame
    assert rmse(result, truth, holes, "big") < 0.1 and rmse(result, truth, holes, "tiny") < 1e-10


def test_a_type_comes_from_all_rows():
    result = filled(beside_numbers([*RNG.integers(9, size=3_000), *RNG.random(300).round(2), ""]))
    assert result.column("x").role == "number"


@pytest.mark.parametrize("stray", ["ERR", "inf", "-Infinity", "#DIV/0!", "1e30", "-4e12"])
def test_a_stray_or_wild_cell_stays_is_reported_and_harms_nothing(stray):
    truth = related(300)
    holes = without(with_holes(truth), v=[5])
    result = filled(holes.with_columns(holes["u"].cast(pl.String).scatter(5, stray)))
    assert result.cells("u")[5] == stray and result.column("u").role == "number"
    assert "'u': kept 1" in result.remarks
    assert rmse(result.frame, truth, holes, "v") < 2
    assert abs(result.frame["v"][5] - truth["v"][5]) < 4


def test_a_rare_spelling_is_merged_and_a_common_one_is_not():
    cells = ["Aa", "AA", "aa"] * 15 + ["Male"] * 20 + [" Male ", "male", ""]
    result = filled(beside_numbers(cells))
    labels = fitted(beside_numbers(cells)).manifest.schema.columns[1].labels
    assert labels.names == ("AA", "Aa", "Male", "aa")
    assert "'male' counts as 'Male'" in result.remarks and result.cells("x")[:-1] == cells[:-1]


def test_an_amount_gets_no_negative_fill_and_a_temperature_may():
    x = RNG.uniform(5, 25, 300)
    visits = (
        (x - 5 + RNG.normal(0, 1, 300)).clip(0).round()
    )  # no rule, which would outrank the sign
    bundle = fitted(pl.DataFrame({"x": x, "visits": visits, "temp": (x + 3).round(1)}))
    result = filled("x,visits,temp\n-10.5,,\n", bundle).frame
    assert result["visits"][0] == 0 and abs(result["temp"][0] + 7.5) < 0.5


@pytest.mark.parametrize("model", ["mdae", "forest", "gaussian"])
def test_fills_follow_data_that_has_moved(model):
    x = RNG.uniform(0, 10, 400)
    bundle = fitted(pl.DataFrame({"x": x, "y": 2 * x + RNG.normal(0, 0.1, 400), "z": 5 - x}), model)
    result = filled("x,y,z\n30.0,,-25.0\n95.0,,-90.0\n", bundle).frame
    assert np.allclose(result["y"], [60, 190], rtol=0.05)


def test_zero_and_one_stay_zero_and_one():
    x = RNG.normal(size=200)
    bundle = fitted(pl.DataFrame({"x": x, "on": (x > 0).astype(int)}))
    assert filled("x,on\n6.5,\n-6.5,\n", bundle).cells("on") == ["1", "0"]
