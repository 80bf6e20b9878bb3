"""Saving, loading and applying a bundle."""

import json
import pickle
import struct
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import pytest
from support import SAMPLES, cli, filled, fitted, related, with_holes

from impute_cli.bundle import Bundle, load_bundle
from impute_cli.engine import sampling as sample
from impute_cli.errors import ImputeError
from impute_cli.options import Options
from impute_cli.tables.source import FileSource

HOMES = pl.read_csv(SAMPLES / "homes.csv", infer_schema=False)


@pytest.fixture
def bundle(homes_bundle):
    return load_bundle(str(homes_bundle))


def test_columns_match_by_name_and_extra_ones_pass_through(bundle):
    shuffled = HOMES.select(reversed(HOMES.columns)).drop("listing_id").with_columns(extra=None)
    expected = filled(HOMES, bundle).frame.select(shuffled.columns[:-1])
    result = filled(shuffled.rename({"price": "Price "}), bundle)
    assert result.frame.rename({"Price ": "price"}).drop("extra").equals(expected)
    assert result.column("extra").left == {"not in the bundle": 400}


def test_a_missing_column_is_named(bundle):
    with pytest.raises(ImputeError, match=r"lacks 'rooms'.* has 'chambres' instead"):
        filled(HOMES.rename({"rooms": "chambres"}), bundle)


def test_an_unseen_label_is_kept_and_counts_as_unknown(bundle):
    header = ",".join(HOMES.columns)
    unseen, hole = (
        filled(f"{header}\n00001,{label},flat,,3,1990,no,,\n", bundle) for label in ("Docks", "")
    )
    assert unseen.cells("district") == ["Docks"] and "'Docks'" in unseen.remarks
    assert unseen.cells("price") == hole.cells("price")


def test_one_row_alone_gets_the_fill_that_it_gets_in_a_large_file(bundle):
    whole = filled(pl.concat([HOMES] * 20), bundle, batch_bytes=50_000).data.splitlines()[-400:]
    for row in HOMES["price"].is_null().arg_true()[:15]:
        assert filled(HOMES[row], bundle).data.splitlines()[1] == whole[row]


def edit_header(data, old, new):
    (size,) = struct.unpack("<Q", data[:8])
    header = data[8 : 8 + size].replace(old, new, 1)
    assert header != data[8 : 8 + size]
    return struct.pack("<Q", len(header)) + header + data[8 + size :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-10], "cut off"),
        (lambda data: data[:200], "cut off"),
        (lambda data: b"", "not a bundle"),
        (lambda data: pickle.dumps({"a": 1}), "not a bundle"),
        (lambda data: data[:-5] + bytes([data[-5] ^ 1]) + data[-4:], "damaged"),
        (lambda data: struct.pack("<Q", 2**60) + data[8:], "damaged"),
        (lambda data: edit_header(data, b'"shape":[', b'"shape":[99999999999,'), "damaged"),
        (lambda data: edit_header(data, b'\\"width\\":0', b'\\"width\\":2000'), "edited"),
        (lambda data: edit_header(data, b'\\"format\\":2', b'\\"format\\":3'), "newer impute-cli"),
    ],
)
def test_a_bad_bundle_is_refused(homes_bundle, damage, message):
    Path("bad.impute").write_bytes(damage(homes_bundle.read_bytes()))
    with pytest.raises(ImputeError, match=message):
        load_bundle("bad.impute")


@pytest.mark.parametrize(
    "add",
    [
        lambda manifest, weights: manifest.update(laws=[]),
        lambda manifest, weights: manifest["schema"]["columns"][3]["numbers"].update(period=360),
        lambda manifest, weights: manifest["schema"]["columns"][0].update(role="subject"),
        lambda manifest, weights: manifest["settings"].update(depth=3),
        lambda manifest, weights: manifest.update(model="diffusion"),
        lambda manifest, weights: weights.update({"rules.0": np.ones(2)}),
    ],
    ids=["field", "inner field", "role", "setting", "model", "arrays"],
)
def test_a_bundle_that_needs_more_than_this_release_has_is_refused(bundle, add):
    manifest, weights = json.loads(msgspec.json.encode(bundle.manifest)), dict(bundle.weights)
    add(manifest, weights)
    with open("later.impute", "wb") as file:
        Bundle(manifest, weights).write(file)
    with pytest.raises(ImputeError, match="newer impute-cli"):
        load_bundle("later.impute")


def test_a_bundle_is_json_and_arrays_and_the_same_each_time(homes_bundle):
    data = homes_bundle.read_bytes()
    header = json.loads(data[8 : 8 + struct.unpack("<Q", data[:8])[0]])
    assert json.loads(header["__metadata__"]["impute-cli"])["manifest"]["model"] == "mdae"
    cli("fit", SAMPLES / "homes.csv", "-o", "again.impute")
    assert Path("again.impute").read_bytes() == data


def test_a_large_file_is_sampled_evenly_whatever_the_batches(monkeypatch):
    monkeypatch.setattr(sample, "_MOST_ROWS", 1_000)
    related(20_000).sort("u").write_csv("sorted.csv")
    first, second, other = (
        sample.draw_sample([FileSource("sorted.csv")], Options(**options)).rows
        for options in ({}, {"batch_bytes": 9_000}, {"seed": 1})
    )
    assert (
        len(first) == 1_000 and np.array_equal(first, second) and not np.array_equal(first, other)
    )
    assert np.histogram(first, 5, (0, 20_000))[0].min() > 150
    result = filled(with_holes(related(20_000)))
    assert "a sample of 1,000 of 20,000 rows" in result.remarks and result.outcome.left == 0


def test_files_that_are_not_one_table_are_not_fitted_together():
    related(30).write_csv("a.csv")
    run = cli("fit", "a.csv", SAMPLES / "homes.csv", "-o", "m.impute", status=1)
    assert "are not one table" in run.messages


def test_held_out_errors_allow_for_extremes_that_they_missed():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40_000)
    spiked = x.copy()
    spiked[:8] += 20 + 15 * np.arange(8)
    bundle = fitted(pl.DataFrame({"x": x, "spiked": spiked}))
    assert bundle.manifest.errors["spiked"].error > 0.8 * (spiked - x).std()


def test_held_out_errors_do_not_flatter():
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(1_500, 5)).round(3))
    errors = fitted(noise, "mdae").manifest.errors.values()
    assert 0.98 < np.mean([scored.error / scored.baseline for scored in errors]) < 1.03
