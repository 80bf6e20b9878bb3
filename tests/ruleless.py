"""Simulated tables whose columns go together, but obey no rule."""

import numpy as np
import polars as pl


def ruleless(seed):
    """Of 20 to 5,000 rows and 3 to 20 columns. Holes may depend on another column, but never surely."""
    rng = np.random.default_rng(seed)
    n_rows, n_columns = int(np.exp(rng.uniform(np.log(20), np.log(5_000)))), rng.integers(3, 21)
    factors, columns = rng.normal(size=(n_rows, 2)), {}
    for j in range(n_columns):
        z = factors @ rng.normal(0, 0.6, 2) + rng.normal(0, 0.7, n_rows)
        cuts = np.sort(rng.normal(0, 0.8, rng.integers(1, 8)))
        values = [
            (rng.normal(0, 30) + rng.uniform(1, 20) * z).round(rng.integers(3)),
            np.exp(z + rng.uniform(0, 5)).round(2),
            rng.poisson(np.exp(z / 2 + rng.uniform(-1, 2))),
            np.digitize(z, cuts) + 1,
            (z > rng.normal()).astype(int),
            np.array(list("abcdefgh"))[np.digitize(z, cuts)],
            (z.clip(0) * 5).round(1),
        ][rng.integers(7)]
        chances = rng.uniform(0, 0.3) * (1 + rng.integers(2) * np.tanh(factors[:, 0]))
        columns[f"x{j}"] = pl.Series(values).scatter(
            np.flatnonzero(rng.random(n_rows) < chances), None
        )
    return pl.DataFrame(columns)
