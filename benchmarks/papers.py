"""The experiments of the GRAPE and mDAE papers, beside the figures that they report."""

import json
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress

import numpy as np
from common import NINE, arguments, at_random, errors, heading, hide, load, row

import impute_cli
from impute_cli.jobs.fit import fit
from impute_cli.python.frames import to_source

# You et al. (2020): MAE of the cells over each column's range, and of the label in its units.
CELL_MAE = dict(
    zip(NINE, [0.090, 0.136, 0.075, 0.249, 0.008, 0.102, 0.027, 0.063, 0.151], strict=True)
)
LABEL_MAE = dict(zip(NINE, [7.88, 1.65, 3.39, 0.163, 0.007, 4.61, 4.23, 0.535, 4.72], strict=True))
PAPER_EPOCHS = 20_000
SMALL = ["housing", "concrete", "wine", "energy"]


def timed_fit(table, **options):
    started = time.perf_counter()
    fitted = impute_cli.fit(table, no_time=True, **options)
    return fitted, time.perf_counter() - started


def grape_cells(data, names):
    heading("table", "MAE", "over the paper's", "seconds")
    ratios = []
    for name in names or NINE:
        truth, hidden = at_random(load(data, name, with_label=False), name)
        holes = hide(truth, hidden)
        fitted, seconds = timed_fit(holes, model="grape")
        # The paper's mean takes in constant columns, whose error is zero.
        varying = np.mean([column.n_unique() > 1 for column in truth])
        mae = errors(truth, hidden, fitted.impute(holes))[1] * varying
        ratios.append(mae / CELL_MAE[name])
        row(name, f"{mae:.4f}", ratios[-1], f"{seconds:.1f}")
    row("geometric mean", "", statistics.geometric_mean(ratios), "")


def grape_schedule(data, names):
    """200 full-batch epochs of the same network, scaled. Tables over 5,000 rows run fewer."""
    heading("table", "epochs timed", "seconds for 20,000")
    for name in names or NINE:
        holes = hide(*at_random(load(data, name, with_label=False), name))
        n_epochs, ticks = min(200, max(400_000 // len(holes), 10)), []
        options = impute_cli.Options(
            model="grape", no_time=True, settings={"steps": n_epochs, "batch": len(holes)}
        )

        def tick(stage, share, ticks=ticks):
            ticks.append(time.perf_counter())
            if stage == "Training" and share == 1:
                raise InterruptedError

        with suppress(InterruptedError):
            fit([to_source(holes)], options, tick)
        row(name, n_epochs, f"{np.median(np.diff(ticks[-n_epochs:])) * PAPER_EPOCHS:,.0f}")


def labels(data, names):
    """30% of the cells are hidden, and the label is predicted for 30% of the rows."""
    heading("table", "splits", "grape", "forest", "paper")
    for name in names or NINE:
        table, maes = load(data, name), {"grape": [], "forest": []}
        target, n_splits = table.columns[-1], 3 if len(table) < 2_000 else 1
        for seed in range(n_splits):
            truth, hidden = at_random(table, name, seed)
            hidden[:, -1] = is_test = np.arange(len(truth)) < 0.3 * len(truth)
            holes = hide(truth, hidden)
            for model, found in maes.items():
                predicted = timed_fit(holes, model=model, target=target)[0].predict(holes)[
                    f"{target}_predicted"
                ]
                found.append((predicted - truth[target]).filter(is_test).abs().mean())
        row(
            name,
            n_splits,
            *(f"{np.mean(found):.3g}" for found in maes.values()),
            f"{LABEL_MAE[name]:g}",
        )


def evaluate(data, name, *words):
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        load(data, name, with_label=words[0] == "--label").write_csv(file.name)
        command = [
            "impute-cli",
            "evaluate",
            file.name,
            "--no-time",
            "--json",
            *words[words[0] == "--label" :],
        ]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)[
            "results"
        ]


def ablation(data, names):
    heading("model", "mse", "mse_missing", "mse_observed")
    models = "paper-ae,paper-dae,paper-mae,paper-mdae,mdae"
    for result in evaluate(
        data, "housing", "--label", "-m", models, "--rate", "0.1", "--repeats", "20"
    ):
        missing = f"{result['mse_missing']:.4f} ± {result['mse_missing_sd']:.4f}"
        row(result["model"], f"{result['mse']:.4f}", missing, f"{result['mse_observed']:.4f}")


def sweep(data, names, *words):
    results = {
        name: evaluate(data, name, "--rate", "0.3", "--repeats", "2", *words)
        for name in names or SMALL
    }
    heading("nrmse", *results)
    for same in zip(*results.values(), strict=True):
        row(same[0]["label"], *(result["nrmse"] for result in same))


PARTS = {
    "grape": grape_cells,
    "schedule": grape_schedule,
    "labels": labels,
    "ablation": ablation,
    "iterations": lambda data, names: sweep(
        data, names, "-m", "mdae,softimpute", "--set", "iterations=1,2,5"
    ),
    "mu": lambda data, names: sweep(data, names, "--set", "mu=0.05,0.15,0.3,0.5,0.7"),
}

if __name__ == "__main__":
    given = arguments(__doc__, PARTS)
    for part in given.parts:
        PARTS[part](given.data, given.only)
