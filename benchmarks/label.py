"""`predict --target` beside scikit-learn's boosting and random forest, as whole processes."""

import statistics
import sys
import tempfile

import numpy as np
from common import arguments, filled_by, heading, hide, public, row

# Each table, its label, and the columns that name a row or give the label away.
TUNED = {
    "modeldata/concrete": ["compressive_strength"],
    "modeldata/ames": ["Sale_Price"],
    "ISLR/Wage": ["wage", "logwage"],
    "modeldata/credit_data": ["Status"],
    "modeldata/mlc_churn": ["churn"],
}
UNSEEN = {
    "AER/HousePrices": ["price"],
    "ISLR/College": ["Grad.Rate"],
    "Ecdat/Computers": ["price"],
    "AER/CPS1988": ["wage"],
    "ISLR/Carseats": ["Sales"],
    "modeldata/Sacramento": ["price"],
    "modeldata/cells": ["class", "case"],
    "modeldata/hpc_data": ["class"],
    "ISLR/OJ": ["Purchase"],
}
PEER = """
import sys, pandas
from sklearn import ensemble
name, label, source, target = sys.argv[1:]
table = pandas.read_csv(source)
x, y = table.drop(columns=label), table[label]
x = x.astype({c: "category" for c in x.select_dtypes(exclude="number")})
if name == "RandomForest":
    x = pandas.get_dummies(x)
kind = "Regressor" if pandas.api.types.is_numeric_dtype(y) else "Classifier"
model = getattr(ensemble, name + kind)(random_state=0, **({"n_jobs": -1} if name == "RandomForest" else {}))
model.fit(x[y.notna()], y.dropna())
if kind == "Classifier":
    table[[f"{label}_proba_{c}" for c in model.classes_]] = model.predict_proba(x)
table.assign(**{label + "_predicted": model.predict(x)}).to_csv(target, index=False)
"""


def error(result, truth):
    """The RMSE: for classes, that of their probabilities."""
    if truth.dtype.is_numeric():
        return float(((result[f"{truth.name}_predicted"] - truth) ** 2).mean() ** 0.5)
    return float(
        np.sqrt(
            sum(
                ((result[f"{truth.name}_proba_{own}"] - (truth == own)) ** 2).mean()
                for own in truth.unique()
            )
        )
    )


def by_fifth(result, truth, order):
    is_covered = truth.is_between(result[f"{truth.name}_lower"], result[f"{truth.name}_upper"])
    return [own.mean() for own in np.array_split(is_covered.gather(order.arg_sort()).to_numpy(), 5)]


def main():
    given = arguments(__doc__, ["tuned", "unseen"], data=False)
    for part in given.parts:
        heading(
            part,
            "holes",
            "error over the better peer's",
            "time over boosting's",
            "90% intervals cover",
            "in the worst fifth",
        )
        ratios, fifths = [], []
        for name, (label, *dropped) in (TUNED if part == "tuned" else UNSEEN).items():
            if given.only and name.partition("/")[2] not in given.only:
                continue
            table = (
                public(name)
                .drop(dropped)
                .drop_nulls(label)
                .sample(fraction=1, shuffle=True, seed=0)
            )
            truth, is_tested = table[label], np.arange(len(table)) % 10 < 3
            for share in (0, 0.2):
                hidden = np.random.default_rng(0).random(table.shape) < share
                hidden[:, table.columns.index(label)] = is_tested
                extra = (
                    "--interval 0.9 --task regression" if truth.dtype.is_numeric() else "--proba"
                )
                with tempfile.TemporaryDirectory() as folder:
                    with open(f"{folder}/peer.py", "w") as file:
                        file.write(PEER)
                    commands = [f"impute-cli predict {{in}} --target {label} {extra} -o {{out}}"]
                    commands += [
                        f"{sys.executable} {folder}/peer.py {own} {label} {{in}} {{out}}"
                        for own in ("HistGradientBoosting", "RandomForest")
                    ]
                    results, seconds = zip(
                        *(filled_by(own, hide(table, hidden), folder) for own in commands),
                        strict=True,
                    )
                ours, *peers = (
                    error(own.filter(is_tested), truth.filter(is_tested)) for own in results
                )
                ratios.append((ours / min(peers), seconds[0] / seconds[1]))
                cover = ["", ""]
                if truth.dtype.is_numeric():
                    own, true = results[0].filter(is_tested), truth.filter(is_tested)
                    fifths.append(
                        [by_fifth(own, true, order) for order in (own[f"{label}_predicted"], true)]
                    )
                    cover = [f"{summary(fifths[-1][0]):.0%}" for summary in (np.mean, min)]
                row(name, f"{share:.0%}", *ratios[-1], *cover)
        row(
            "geometric mean", "", *map(statistics.geometric_mean, zip(*ratios, strict=True)), "", ""
        )
        heading("mean coverage in each fifth", *"12345")
        for order, own in zip(
            ("of the predictions", "of the true labels"), np.mean(fifths, axis=0), strict=True
        ):
            row(order, *(f"{share:.0%}" for share in own))


if __name__ == "__main__":
    main()
