"""Bundles that a release saved still open, and still give the same fills."""

import re
from pathlib import Path

import polars as pl
import pytest
from generated import FIXTURES, apply_fixture, fixture_options
from polars.testing import assert_frame_equal
from scenes import RUNS
from support import cli

import impute_cli


def test_every_model_has_a_fixture():
    assert set(fixture_options()) <= {path.stem for path in FIXTURES.parent.glob("*/*.impute")}


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.parent.glob("*/*.impute")), ids=lambda path: path.stem
)
def test_a_saved_bundle_gives_the_saved_result(path):
    now, then = (
        pl.read_csv(data).cast({pl.Int64: pl.Float64})
        for data in (apply_fixture(path), path.with_suffix(".csv"))
    )
    assert_frame_equal(
        now, then, rel_tol=0.01, abs_tol=0.002
    )  # another processor may round a last digit the other way


def cells_of(table):
    return re.split(r"[;\n]" if ";" in table else r"[,\n]", table)


def is_the_same_to_rounding(now, then):
    if now == then or not all(re.fullmatch(r"-?\d+([.,]\d+)?", cell) for cell in (now, then)):
        return now == then
    now, then = (cell.replace(",", ".") for cell in (now, then))
    last_digit = 10.0 ** -max(len(cell.partition(".")[2]) for cell in (now, then))
    return abs(float(now) - float(then)) < 1.5 * last_digit


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.parent.glob("*/scenes/*.out")), ids=lambda path: path.stem
)
def test_a_saved_scene_gives_the_saved_cells(path):
    now = cells_of(cli(*RUNS[path.stem].split(), cwd=path.parent).text)
    then = cells_of(path.read_text())
    differences = [pair for pair in zip(now, then, strict=True) if pair[0] != pair[1]]
    assert [pair for pair in differences if not is_the_same_to_rounding(*pair)] == []
    assert len(differences) <= len(then) / 50


@pytest.mark.parametrize("name", ["auto", "network", "price"])
def test_a_migrated_bundle_can_be_saved_again(name):
    folder = FIXTURES / "scenes"
    impute_cli.load(folder / f"{name}.impute").save("again.impute")
    again = RUNS[name].replace(f"{name}.impute", str(Path("again.impute").absolute()))
    assert cli(*again.split(), cwd=folder).data == cli(*RUNS[name].split(), cwd=folder).data
