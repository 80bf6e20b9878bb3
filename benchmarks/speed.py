"""Whole-process time and peak memory on simulated files. Run nothing else beside it."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from common import arguments, heading, row, simulated, timed

from impute_cli.models.registry import MODELS

PEER_FIT = """
import joblib, pandas
from sklearn.impute import IterativeImputer
joblib.dump(IterativeImputer(random_state=0).fit(pandas.read_csv("train.csv")), "peer.joblib")
"""
PEER_APPLY = """
import sys, joblib, pandas
table = pandas.read_csv(sys.argv[1])
pandas.DataFrame(joblib.load("peer.joblib").transform(table), columns=table.columns).to_csv("out.csv", index=False)
"""
APPLY = "impute-cli impute -b table.impute -o out.csv"


def report(name, command, repeats=1):
    timing = timed(command, repeats)
    row(name, f"{timing.seconds:.2f}", f"{timing.megabytes:.0f}")


def as_series(table):
    """The same columns, smoothed in time and given an hourly clock."""
    smooth = table.select(
        pl.when(pl.all().is_not_null()).then(pl.all().ewm_mean(alpha=0.1).round(3)).name.keep()
    )
    return smooth.insert_column(0, pl.Series("time", np.arange(len(table)) * 3_600 + 10**9))


def apply():
    Path("peer_fit.py").write_text(PEER_FIT)
    Path("peer_apply.py").write_text(PEER_APPLY)
    timed(f"{sys.executable} peer_fit.py")
    heading(
        "rows × 20 columns",
        "impute-cli, s",
        "MB",
        "pandas and IterativeImputer, s",
        "MB",
        "times faster",
    )
    for name, repeats in (("1,000", 7), ("1,000,000", 3)):
        path = "small.csv" if name == "1,000" else "long.csv"
        ours, peer = (
            timed(f"{APPLY} {path}", repeats),
            timed(f"{sys.executable} peer_apply.py {path}", max(repeats - 2, 1)),
        )
        row(
            name,
            f"{ours.seconds:.2f}",
            f"{ours.megabytes:.0f}",
            f"{peer.seconds:.2f}",
            f"{peer.megabytes:.0f}",
            f"{peer.seconds / ours.seconds:.1f}",
        )


def paths():
    long = pl.read_csv("long.csv")
    long.write_parquet("long.parquet")
    long.fill_null(50).write_csv("whole.csv")
    as_series(long).write_csv("series.csv")
    as_series(long[:20_000]).write_csv("series_train.csv")
    timed("impute-cli fit series_train.csv -o series.impute")
    timed("gzip -1 -k -f long.csv")
    timed("cat long.csv > longer.csv; for _ in 1 2 3 4; do tail -n +2 long.csv >> longer.csv; done")
    heading("1,000,000 rows × 20 columns", "seconds", "MB")
    report(
        "polars reads and writes it",
        f"{sys.executable} -c \"__import__('polars').read_csv('long.csv').write_csv('out.csv')\"",
    )
    report("impute -b", f"{APPLY} long.csv")
    timed("impute-cli fit train.csv -m mean -o mean.impute")
    report(
        "impute -b, with a bundle of -m mean",
        "impute-cli impute long.csv -b mean.impute -o out.csv",
    )
    report("impute -b, through pipes", "cat long.csv | impute-cli impute -b table.impute | cat")
    report("impute -b, gzip to gzip", f"{APPLY}.gz long.csv.gz")
    report(
        "impute -b, Parquet to Parquet",
        "impute-cli impute long.parquet -b table.impute -o out.parquet",
    )
    report("impute -b, CSV to Parquet", "impute-cli impute long.csv -b table.impute -o out.parquet")
    report("impute -b, with --interval", f"{APPLY} long.csv --interval 0.9")
    report("impute -b, no holes", f"{APPLY} whole.csv")
    report("impute -b, 5,000,000 rows", f"{APPLY} longer.csv")
    report("impute -b, a series", "impute-cli impute series.csv -b series.impute -o out.csv")
    report("inspect", "impute-cli inspect long.csv")
    report("fit", "impute-cli fit long.csv -o out.impute")


def shapes():
    labels = simulated(5_000, 8)
    labels = labels.with_columns(
        ((pl.nth(j) * 6).round().cast(pl.String) + " street") for j in range(4)
    )
    tables = {
        "2,000 × 50": simulated(2_000, 50),
        "20,000 × 50": simulated(20_000, 50),
        "2,000 × 500": simulated(2_000, 500),
    }
    tables |= {
        "2,000 × 5,000": simulated(2_000, 5_000),
        "5,000 × 8, four columns of 500 labels": labels,
    }
    heading("rows × columns", "fit, s", "MB", "impute -b, s", "MB")
    for name, table in tables.items():
        table.write_csv("in.csv")
        timings = (
            timed("impute-cli fit in.csv -o in.impute"),
            timed("impute-cli impute in.csv -b in.impute -o out.csv"),
        )
        row(
            name,
            *(
                cell
                for timing in timings
                for cell in (f"{timing.seconds:.1f}", f"{timing.megabytes:.0f}")
            ),
        )


def models():
    simulated(2_000, 20).write_csv("in.csv")
    simulated(50_000, 20, seed=3).write_csv("more.csv")
    heading(
        "20 columns",
        "fit 2,000 rows, s",
        "impute 50,000, s",
        "bundle, MB",
        "with --target: fit, s",
        "predict 50,000, s",
    )
    for name in (
        name
        for name in MODELS
        if MODELS[name].table and name not in ("paper-ae", "paper-dae", "paper-mae")
    ):
        seconds = [
            f"{timed(f'impute-cli {words}').seconds:.1f}"
            for words in (
                f"fit in.csv -m {name} -o in.impute",
                "impute more.csv -b in.impute -o out.csv",
                f"fit in.csv -m {name} --target c1 -o label.impute",
                "predict more.csv -b label.impute -o out.csv",
            )
        ]
        row(name, *seconds[:2], f"{os.path.getsize('in.impute') / 1e6:.2f}", *seconds[2:])


def many():
    for folder, n_files, n_rows in (("small", 1_000, 100), ("large", 20, 100_000)):
        os.mkdir(folder)
        for i, part in enumerate(simulated(n_files * n_rows, 20, seed=4).iter_slices(n_rows)):
            part.write_csv(f"{folder}/{i:04}.csv")
    heading("files", "seconds")
    loop = timed(f"for file in small/00[0-4]*.csv; do {APPLY} $file; done")
    row("1,000 of 100 rows, in a shell loop (50 timed)", f"{loop.seconds * 20:.0f}")
    for name, words in (
        ("1,000 of 100 rows", "small"),
        ("the same, --jobs 2", "small --jobs 2"),
        ("20 of 100,000 rows, one worker on one thread", "large --threads 1"),
        ("the same, one worker on two threads", "large"),
        ("the same, --jobs 2", "large --jobs 2"),
    ):
        row(name, f"{timed(f'impute-cli impute {words} -b table.impute -o filled/').seconds:.1f}")


PARTS = {"apply": apply, "paths": paths, "shapes": shapes, "models": models, "many": many}

if __name__ == "__main__":
    given = arguments(__doc__, PARTS, data=False)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for path, n_rows, seed in (
            ("train.csv", 20_000, 0),
            ("small.csv", 1_000, 1),
            ("long.csv", 1_000_000, 2),
        ):
            simulated(n_rows, 20, seed).write_csv(path)
        timed("impute-cli fit train.csv -o table.impute")
        for part in given.parts:
            PARTS[part]()
