"""The simulation of Prost, Josse, Scornet and Varoquaux: R² of each strategy under three mechanisms."""

import shutil
import subprocess
import tempfile

import numpy as np
import polars as pl
from common import heading, row

import impute_cli

N_REPEATS = 20
STRATEGIES = {
    "MIA": {"model": "forest"},
    "mean": {"model": "mean"},
    "mean + mask": {"model": "mean", "settings": {"mask": True}},
    "Gaussian": {"model": "gaussian"},
    "Gaussian + mask": {"model": "gaussian", "settings": {"mask": True}},
    "Gaussian, 10 draws": {"model": "gaussian", "settings": {"draws": 10}},
    "block propagation": {"model": "forest", "settings": {"learner": "boosting"}},
}
RPART = """
d <- read.csv(commandArgs(TRUE)[1]); test <- 1001:2000
tree <- rpart::rpart(y ~ ., d[-test, ], control = rpart::rpart.control(cp = 0.001))
cat(1 - mean((predict(tree, d[test, ]) - d$y[test])^2) / var(d$y[test]))
"""


def simulate(mechanism, rng):
    x = rng.multivariate_normal(np.ones(3), np.full((3, 3), 0.5) + np.eye(3) / 2, 2_000)
    y = x[:, 0] ** 2 + rng.normal(0, 0.1, len(x))
    is_missing = (
        x[:, 0] > np.quantile(x[:, 0], 0.8) if mechanism == "censored" else rng.random(len(x)) < 0.2
    )
    x[is_missing, 0] = np.nan
    y += 3 * is_missing * (mechanism == "predictive")
    return pl.DataFrame({"x1": x[:, 0], "x2": x[:, 1], "x3": x[:, 2], "y": y}).fill_nan(None)


def r2(table, **options):
    test = impute_cli.fit(table[:1_000], target="y", **options).predict(table[1_000:])
    return 1 - ((test["y"] - test["y_predicted"]) ** 2).mean() / test["y"].var()


def surrogate_r2(table):
    if not shutil.which("Rscript"):
        return np.nan
    with tempfile.NamedTemporaryFile() as file:
        table.write_csv(file.name)
        return float(
            subprocess.run(
                ["Rscript", "-e", RPART, file.name], capture_output=True, check=True
            ).stdout
        )


if __name__ == "__main__":
    heading("X1 is missing", *STRATEGIES, "surrogate splits (rpart)")
    for mechanism in ("at random", "censored", "predictive"):
        tables = [simulate(mechanism, np.random.default_rng(seed)) for seed in range(N_REPEATS)]
        scores = [
            [*(r2(table, **options) for options in STRATEGIES.values()), surrogate_r2(table)]
            for table in tables
        ]
        row(mechanism, *np.mean(scores, axis=0).tolist())
