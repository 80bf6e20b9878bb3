"""Error and whole-process time beside the peers, on public tables and on tables kept out of tuning."""

import statistics
import tempfile

import numpy as np
import polars as pl
from common import THIRTEEN, arguments, at_random, errors, filled_by, heading, hide, load, peer, row
from sklearn import datasets

from impute_cli.evaluation.masks import choose_hidden

OURS = {
    "mdae": "impute-cli impute {in} -o {out}",
    "auto": "impute-cli impute {in} -o {out} -m auto",
}


def compare(title, cases, commands):
    heading(title, *commands)
    results = []
    for name, (truth, hidden) in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            runs = [
                filled_by(command, hide(truth, hidden), folder) for command in commands.values()
            ]
        results.append([(errors(truth, hidden, filled)[0], seconds) for filled, seconds in runs])
        row(name, *(nrmse for nrmse, _ in results[-1]))
    by_command = list(zip(*results, strict=True))
    row(
        "geometric mean",
        *(statistics.geometric_mean(run[0] for run in runs) for runs in by_command),
    )
    row("seconds", *(f"{sum(run[1] for run in runs):.0f}" for runs in by_command))


def not_at_random(data, names, pattern):
    cases = {}
    for name in names or ["housing", "concrete", "wine", "titanic", "energy", "penguins"]:
        truth = at_random(load(data, name, with_label=False), name)[0]
        ranks = truth.select(pl.all().rank("dense").cast(pl.Float64)).to_numpy()
        hidden = choose_hidden(
            pattern, ranks, np.ones(truth.width, bool), 0.25, np.random.default_rng(0)
        )
        hidden[hidden.all(axis=1), 0] = False
        cases[name] = truth, hidden
    return cases


def untuned():
    """scikit-learn's own tables, at the shares of holes in their names."""
    cases = {}
    for name, share in (("breast_cancer", 0.2), ("diabetes", 0.4), ("wine", 0.05), ("digits", 0.3)):
        values = getattr(datasets, f"load_{name}")().data
        values = values[:, values.std(axis=0) > 3][:, :24] if name == "digits" else values
        rng = np.random.default_rng(1)
        truth = pl.DataFrame(rng.permutation(values), orient="row")
        cases[f"{name} {share:.0%}"] = truth, rng.random(truth.shape) < share
    return cases


if __name__ == "__main__":
    given = arguments(__doc__, ["tables", "untuned", "mar", "mnar"])
    peers = {name: peer(name) for name in ("missforest", "miceforest")}
    for part in given.parts:
        if part == "tables":
            cases = {
                name: at_random(load(given.data, name, False), name)
                for name in given.only or THIRTEEN
            }
        else:
            cases = untuned() if part == "untuned" else not_at_random(given.data, given.only, part)
        compare(f"nrmse, {part}", cases, OURS | peers)
