"""Files with the features that a bundle must remember, and what to ask of each bundle.

Run this file with a release to pin it: `python tests/scenes.py tests/bundles/format-N/scenes`.
"""

import sys
import tempfile
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from support import cli, hourly, related, with_holes, without

NARROW = "--effort fast --set width=8"
# A bundle's name, the table that it is fitted on, and the options of the fit.
FITS = {
    "mixture": ("sheets", NARROW),
    "mixture-forest": ("sheets", "-m forest --effort fast --set trees=2 --set leaf=60"),
    "auto": ("wide", "-m auto --effort fast --set members=mdae+forest+mean"),
    "survey": ("survey", "-m forest --effort fast --set trees=4 --set leaf=6 --na age=0"),
    "network": ("network", NARROW),
    "network-line": ("network", "-m interpolate"),
    "price": ("plain", "-m gaussian --target w --set label_trees=5 --set draws=3 --set mask=true"),
}
# An output's name, and the command that writes it.
RUNS = {
    "mixture": "impute sheets.csv -b mixture.impute",
    "mixture-moved": "impute sheets-moved.csv -b mixture.impute --indicator",
    "mixture-intervals": "impute sheets.csv -b mixture.impute --interval 0.9",
    "mixture-draws": "impute sheets.csv -b mixture.impute --draws 2 --with-original --seed 3",
    "mixture-forest": "impute sheets.csv -b mixture-forest.impute",
    "mixture-forest-moved": "impute sheets-moved.csv -b mixture-forest.impute",
    "auto": "impute wide.csv -b auto.impute",
    "auto-intervals": "impute wide.csv -b auto.impute --interval 0.8",
    "survey": "impute survey.csv -b survey.impute",
    "survey-intervals": "impute survey.csv -b survey.impute --interval 0.9 --indicator",
    "survey-sure": "impute survey.csv -b survey.impute --max-uncertainty 0.4",
    "survey-draws": "impute survey.csv -b survey.impute --draws 2",
    "network": "impute network.csv -b network.impute",
    "network-moved": "impute network-moved.csv -b network.impute",
    "network-shuffled": "impute network-shuffled.csv -b network.impute --max-gap 6h",
    "network-inserted": "impute network-skips.csv -b network.impute --insert-rows",
    "network-context": "impute network-later.csv -b network.impute --context network.csv",
    "network-intervals": "impute network.csv -b network.impute --interval 0.9",
    "network-draws": "impute network.csv -b network.impute --draws 2",
    "network-line": "impute network.csv -b network-line.impute --interval 0.9",
    "price": "predict plain.csv -b price.impute --interval 0.9",
    "price-filled": "impute plain.csv -b price.impute",
}


def sheets(n, seed):
    """Three tight clusters with slopes of their own, on which a mixture beats one Gaussian."""
    rng = np.random.default_rng(seed)
    cluster, along = rng.integers(3, size=n), rng.normal(size=(n, 1))
    centers = np.array([[20, 50, 5, 80], [30, 20, 9, 70], [45, 60, 2, 40]])
    slopes = np.array([[2, 4, 0.5, -3], [2, -4, 0.5, 3], [-2, 1, -0.4, 4]])
    values = centers[cluster] + along * slopes[cluster] + rng.normal(0, 0.1, (n, 4))
    return pl.DataFrame(values.round(2), ["a", "b", "c", "d"], orient="row")


def wide(n, seed):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(n, 2))
    loadings = np.random.default_rng(0).normal(size=(3, 18))
    values = np.column_stack([factors, factors[:, 0] > 0]) @ loadings + rng.normal(0, 0.2, (n, 18))
    return pl.DataFrame(values.round(1), [f"x{j}" for j in range(18)], orient="row")


def survey(n, seed):
    """Markers, a flag, booleans, a constant, a rare spelling and decimal commas."""
    rng, base = np.random.default_rng(seed), related(n, seed)
    table = base.with_columns(
        age=(base["u"] * 4).round().cast(int),
        smoker=pl.Series(np.where(base["v"] > 50, "yes", "no")),
        insured=base["w"] > 190,
        owner=(base["u"] > 11).cast(int),
        version=pl.lit(3),
    )
    table = with_holes(table, seed=seed).cast(pl.String)
    table = table.with_columns(
        pl.col("u").str.replace(".", ",", literal=True).fill_null("-999"),
        pl.col("v").str.replace(".", ",", literal=True).fill_null("NA"),
        pl.col("age").fill_null("0"),
        kind=table["kind"].clone().scatter([3], "HIGH"),
        checked=pl.Series(np.where(rng.random(n) < 0.3, "x", "")).replace("", None),
        person_id=pl.Series([f"{i:05}" for i in range(n)]),
    )
    return table.write_csv(separator=";")


def network(n, seed, start=datetime(2024, 6, 1), level=15.0):
    """Two stations taking turns, with a meter that only rises, a label, and outages."""
    rng, stations = np.random.default_rng(seed), []
    for number, name in enumerate(("north", "south")):
        table = hourly(n, seed + number, start, level + 6 * number)
        table = table.with_columns(
            station=pl.lit(name),
            meter=pl.Series(1_000 + rng.uniform(0.5, 2, n).cumsum()).round(1),
            fan=pl.Series(np.where(table["temp"] > level + 6 * number + 1, "on", "off")),
        )
        outages = {
            channel: [
                row
                for first in rng.integers(n - 12, size=n // 40)
                for row in range(first, first + rng.integers(1, 12))
            ]
            for channel in ("temp", "rh", "meter", "fan")
        }
        stations.append(without(table, **outages).with_columns(pl.col("rh").fill_null(-999)))
    return pl.concat(stations).sort("time", "station")


def training_tables():
    return {
        "sheets": with_holes(sheets(3_200, 0)),
        "wide": with_holes(wide(45, 0)),
        "survey": survey(300, 0),
        "network": network(600, 0),
        "plain": with_holes(related(150)),
    }


def later_tables():
    moved = sheets(24, 2).with_columns(pl.col("a") + 40, pl.col("b") * 3, pl.col("c") - 12)
    moved = moved.select(pl.all().round(2).cast(str))
    moved[0, "d"], moved[1, "d"] = "9999", "400"
    days = network(120, 5, datetime(2024, 7, 1))
    return {
        "sheets": with_holes(sheets(30, 1), 0.25),
        "sheets-moved": with_holes(moved, 0.25),
        "wide": with_holes(wide(8, 1)),
        "survey": survey(30, 1),
        "network": days[:160],
        "network-later": without(days[160:200], temp=range(6)),
        "network-moved": network(80, 7, datetime(2025, 1, 1), level=-14.0),
        "network-shuffled": days[:160].sample(fraction=1, shuffle=True, seed=1),
        "network-skips": pl.concat([days[:40], days[47:100]]),
        "plain": with_holes(related(30, 1)),
    }


def _write(tables, folder):
    for name, table in tables.items():
        text = table if isinstance(table, str) else table.write_csv()
        Path(folder, f"{name}.csv").write_text(text)


def pin(folder):
    folder.mkdir(parents=True, exist_ok=True)
    assert not any(folder.iterdir()), "what a release has saved is never replaced"
    _write(later_tables(), folder)
    with tempfile.TemporaryDirectory() as history:
        _write(training_tables(), history)
        for name, (table, options) in FITS.items():
            bundle = folder.absolute() / f"{name}.impute"
            cli("fit", f"{table}.csv", "-o", bundle, *options.split(), cwd=history)
    for name, command in RUNS.items():
        (folder / f"{name}.out").write_bytes(cli(*command.split(), cwd=folder).data)


if __name__ == "__main__":
    pin(Path(sys.argv[1]))
