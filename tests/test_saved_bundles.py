"""Bundles that a release saved still open, and still give the same fills."""

import polars as pl
import pytest
from generated import FIXTURES, apply_fixture, fixture_options
from polars.testing import assert_frame_equal


def test_every_model_has_a_fixture():
    assert set(fixture_options()) <= {path.stem for path in FIXTURES.glob("*.impute")}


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
