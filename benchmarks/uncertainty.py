"""Coverage and sharpness of intervals, and whether draws give valid pooled estimates."""

import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from common import THIRTEEN, arguments, at_random, heading, hide, load, outages, row, scored_numbers
from scipy.spatial.distance import cdist

import impute_cli

LEVEL, FEW_VALUES = 0.9, 25
POOL = """
suppressMessages(library(mice))
slope <- function(imp) { s <- summary(pool(with(imp, lm(y ~ x + z))), conf.int = TRUE); unlist(s[2, c(2, 7, 8)]) }
for (path in Sys.glob(file.path(commandArgs(TRUE)[1], "*.csv"))) {
  long <- read.csv(path)
  theirs <- mice(long[long$.imp == 0, c("x", "z", "y")], m = max(long$.imp), printFlag = FALSE, seed = 1)
  cat(slope(as.mids(long)), slope(theirs), "\\n")
}
"""
CART = """
holes <- read.csv(commandArgs(TRUE)[1], check.names = FALSE)
drawn <- mice::mice(holes, method = "cart", printFlag = FALSE, seed = 1, remove.collinear = FALSE)
write.csv(mice::complete(drawn, "long"), row.names = FALSE)
"""


def interval_figures(truth, hidden, bounds_of):
    """Whether each hidden cell is covered, by kind of column, and its interval score in deviations."""
    covered, scores = {False: [], True: []}, []
    for column, rows in scored_numbers(truth, hidden):
        lower, upper = (bound[rows] for bound in bounds_of(column.name))
        true, is_filled = column.to_numpy()[rows], ~np.isnan(lower)
        misses = ((lower - true).clip(0) + (true - upper).clip(0))[is_filled]
        is_few = (
            column.n_unique() < FEW_VALUES
            or column.value_counts(name="n")["n"].max() > len(column) / 3
        )
        covered[is_few] += list(misses == 0)
        scores += list(((upper - lower)[is_filled] + 2 / (1 - LEVEL) * misses) / column.std())
    return covered, np.mean(scores)


def our_bounds(holes):
    result = impute_cli.fit(holes).impute(holes, interval=LEVEL)
    return lambda name: [
        result[f"{name}_{end}"].cast(pl.Float64).to_numpy() for end in ("lower", "upper")
    ]


def miceforest_bounds(holes):
    from miceforest import ImputationKernel

    kinds = {c.name: "category" if c.dtype == pl.String else float for c in holes}
    # Its usual matching fails on a label that it is sure of.
    matching = {c.name: "fast" if c.dtype == pl.String else "normal" for c in holes}
    kernel = ImputationKernel(
        holes.to_pandas().astype(kinds), 20, mean_match_strategy=matching, random_state=0
    )
    kernel.mice(2)
    draws = [kernel.complete_data(dataset) for dataset in range(20)]
    return lambda name: np.quantile(
        [draw[name] for draw in draws], [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0
    )


def coverage(data, names):
    heading("case", "masks", "coverage", "of columns with few values", "interval score")
    for name in names or [*THIRTEEN, "etth1", "beijing"]:
        table, found = load(data, name, with_label=False), []
        for seed in range(5 if len(table) < 2_000 else 1):
            truth, hidden = (
                at_random(table, name, seed) if name in THIRTEEN else (table, outages(table))
            )
            found.append(interval_figures(truth, hidden, our_bounds(hide(truth, hidden))))
        cells = [
            [cell for covered, _ in found for cell in covered[is_few]] for is_few in (False, True)
        ]
        row(
            name,
            len(found),
            *(f"{np.mean(own):.1%}" if own else "" for own in cells),
            np.mean([f[1] for f in found]),
        )


def sharpness(data, names):
    heading("table", "interval score", "seconds", "20 miceforest draws", "seconds")
    for name in names or THIRTEEN:
        truth, hidden = at_random(load(data, name, with_label=False), name)
        cells = []
        for method in (our_bounds, miceforest_bounds):
            started = time.perf_counter()
            cells += [
                interval_figures(truth, hidden, method(hide(truth, hidden)))[1],
                f"{time.perf_counter() - started:.1f}",
            ]
        row(name, *cells)


def gaussian_columns(n_rows, rng):
    return rng.multivariate_normal(np.zeros(3), np.full((3, 3), 0.5) + np.eye(3) / 2, n_rows)


def moments(data, names):
    rng = np.random.default_rng(0)
    truth = gaussian_columns(3_000, rng)
    holes = hide(pl.DataFrame(truth), rng.random(truth.shape) < 0.35)
    drawn = impute_cli.fit(holes).impute(holes, draws=5)[:, :3].drop_nulls().to_numpy()
    heading("largest change of a standard deviation", "of a correlation")
    row(
        np.abs(drawn.std(axis=0) - truth.std(axis=0)).max(),
        np.abs(np.corrcoef(drawn.T) - np.corrcoef(truth.T)).max(),
    )


def rubin(data, names, n_tables=200, n_rows=300, slope=1.0):
    """y = x + z/2 + noise. A third of x is missing, mostly where y is high."""
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(n_tables):
            rng = np.random.default_rng(seed)
            x, z, _ = gaussian_columns(n_rows, rng).T
            y = slope * x + z / 2 + rng.normal(size=n_rows)
            is_missing = rng.random(n_rows) < 1 / (1 + np.exp(0.85 - y / y.std()))
            holes = pl.DataFrame({"x": np.where(is_missing, np.nan, x), "z": z, "y": y}).fill_nan(
                None
            )
            impute_cli.fit(holes, seed=seed).impute(
                holes, draws=10, with_original=True, seed=seed
            ).write_csv(Path(folder, f"{seed}.csv"))
        pooled = subprocess.run(
            ["Rscript", "-e", POOL, folder], capture_output=True, text=True, check=True
        ).stdout
    heading("pooled slope", "bias", "coverage of its 95% interval", "width")
    for name, (estimate, low, high) in zip(
        ("impute-cli", "mice"), np.split(np.loadtxt(pooled.splitlines()).T, 2), strict=True
    ):
        row(
            name,
            f"{estimate.mean() / slope - 1:+.1%}",
            f"{((low < slope) & (slope < high)).mean():.1%}",
            (high - low).mean(),
        )


def energy(data, names):
    """The energy distance between a drawn table and the whole one, in standard deviations."""
    heading("table", "energy distance over that of mice's cart")
    for name in names or ["housing", "concrete", "wine", "energy", "yacht"]:
        truth, hidden = at_random(load(data, name, with_label=False), name)
        holes = hide(truth, hidden)
        with tempfile.NamedTemporaryFile() as file:
            holes.write_csv(file.name)
            cart = subprocess.run(
                ["Rscript", "-e", CART, file.name], capture_output=True, check=True
            )
        theirs = pl.read_csv(cart.stdout, infer_schema_length=None)
        ours = impute_cli.fit(holes).impute(holes, draws=5)
        ours, theirs = (
            np.mean([energy_distance(truth, own) for own in drawn.partition_by(".imp")])
            for drawn in (ours, theirs)
        )
        row(name, ours / theirs)


def energy_distance(truth, drawn):
    a, b = (own.select(truth.columns).to_numpy() / truth.std().to_numpy() for own in (truth, drawn))
    return 2 * cdist(a, b).mean() - cdist(a, a).mean() - cdist(b, b).mean()


PARTS = {
    "energy": energy,
    "coverage": coverage,
    "sharpness": sharpness,
    "moments": moments,
    "rubin": rubin,
}

if __name__ == "__main__":
    given = arguments(__doc__, PARTS)
    warnings.simplefilter("ignore")
    for part in given.parts:
        PARTS[part](given.data, given.only)
