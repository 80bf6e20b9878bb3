"""A simulated network of stations, and ways to break it."""

from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
from support import fitted

HOUR = pl.col("time").rank("dense") - 1


def network(n_steps=700, n_stations=4, n_weathers=1, seed=0):
    """Stations under one weather follow each other closely."""
    rng, kernel = np.random.default_rng(seed), 0.97 ** np.arange(100)
    weathers = np.array(
        [
            np.convolve(own, kernel, "valid")
            for own in rng.normal(0, 0.8, (2 * n_weathers, n_steps + 99))
        ]
    ).T
    steps, stations = np.divmod(np.arange(n_steps * n_stations), n_stations)
    temp, pressure = (weathers[steps, k * n_weathers + stations % n_weathers] for k in (0, 1))
    start = datetime(2024, 1, 1) + timedelta(days=100 * seed)
    return pl.DataFrame(
        {
            "time": [f"{start + timedelta(hours=int(i)):%F %T}" for i in steps],
            "site": [f"s{i}" for i in stations],
            "temp": (10 + stations % 7 + temp + rng.normal(0, 0.15, len(steps))).round(1),
            "pa": (101_000 - 90 * (stations % 5) + 100 * pressure + rng.normal(0, 15, len(steps)))
            .round()
            .astype(int),
        }
    )


def down(table, site, start, stop, columns=("temp", "pa")):
    is_down = (pl.col("site") == site) & HOUR.is_between(start, stop - 1)
    return table.with_columns(pl.when(~is_down).then(pl.col(*columns)))


def as_tags(table):
    text = table.with_columns(pl.exclude("time", "site").cast(pl.String))
    return text.unpivot(index=["time", "site"], variable_name="x", value_name="y").sort(
        "time", "site", maintain_order=True
    )


def from_tags(tags):
    wide = tags.pivot("x", index=["time", "site"], values="y").sort("time", "site")
    return wide.with_columns(pl.col("temp", "pa").cast(pl.Float64))


@cache
def nights(n_stations=4):
    """A month to fit on, and then each of the next days."""
    table = network(24 * 45, n_stations)
    size = 24 * n_stations
    return table[: 30 * size], *table[30 * size :].iter_slices(size)


@cache
def nightly_bundle():
    return fitted(nights()[0], model="mdae", effort="fast")
