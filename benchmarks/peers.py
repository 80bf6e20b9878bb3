"""Fill a CSV file with another tool: peers.py METHOD IN OUT [KEY ...].

The keys, a subject and a clock, are what `script` goes by. Each method loads its own library only.
"""

import sys
import warnings

import pandas as pd

ROUNDS = 5


def missforest(table, keys):
    """Stekhoven and Bühlmann's method on scikit-learn, with the defaults of their R package."""
    from sklearn import ensemble

    labels = {
        name: own.astype("category") for name, own in table.select_dtypes(exclude="number").items()
    }
    given = table.assign(**{name: own.cat.codes.where(own.notna()) for name, own in labels.items()})
    now = given.fillna(
        {name: own.mode()[0] if name in labels else own.mean() for name, own in given.items()}
    )
    n_holes = given.isna().sum()
    for name in ROUNDS * n_holes[n_holes > 0].sort_values().index.tolist():
        kind = ensemble.RandomForestClassifier if name in labels else ensemble.RandomForestRegressor
        others, is_known = now.drop(columns=name).to_numpy(), given[name].notna()
        forest = kind(max_features="sqrt", n_jobs=-1, random_state=0)
        now.loc[~is_known, name] = forest.fit(others[is_known], given[name][is_known]).predict(
            others[~is_known]
        )
    return now.assign(
        **{name: own.cat.categories[now[name].astype(int)] for name, own in labels.items()}
    )


def miceforest(table, keys):
    """Without mean matching, which is how it is most accurate."""
    import miceforest

    kinds = dict.fromkeys(table.select_dtypes(exclude="number"), "category")
    kernel = miceforest.ImputationKernel(
        table.astype(kinds), mean_match_candidates=0, random_state=0
    )
    kernel.mice(ROUNDS)
    return kernel.complete_data()


def script(table, keys):
    """A line between each subject's readings, and its last label."""
    numbers = table.select_dtypes("number")
    lines = numbers.groupby(table[keys[0]]).transform(
        lambda own: own.interpolate(limit_direction="both")
    )
    table = table.fillna(lines).fillna(numbers.mean())
    return table.fillna(table.groupby(keys[0]).ffill()).fillna(table.groupby(keys[0]).bfill())


def iterative(table, keys):
    """scikit-learn's IterativeImputer, with a column for each station and channel."""
    from sklearn.impute import IterativeImputer

    wide = table.set_index(keys).unstack(keys[0])
    wide[:] = IterativeImputer(random_state=0).fit_transform(wide)
    return table[keys].join(wide.stack(keys[0]).swaplevel(), on=keys)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    method, source, target, *keys = sys.argv[1:]
    table = pd.read_csv(source)
    table = table.astype(dict.fromkeys(table.select_dtypes("number"), float))
    globals()[method](table, keys).to_csv(target, index=False)
