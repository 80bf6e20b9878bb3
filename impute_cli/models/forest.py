"""A random forest for each column, with MIA splits on the other columns' holes."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from impute_cli.models.contract import (
    Inputs,
    Model,
    NoSettings,
    Task,
    Weights,
    under_prefix,
    with_prefix,
)
from impute_cli.models.mean import column_means
from impute_cli.models.stats.first_guess import FirstGuess, fit_first_guess
from impute_cli.models.stats.trees import forest_average, grow_forest, most_related
from impute_cli.threads import ordered_map

_MOST_NODES = 3_000_000  # in all the forests: about 20 MB
_MOST_SHARES = 30_000_000  # nodes times labels, while one forest is grown
_FEWEST_HOLES = 0.08  # a tree that never met a hole in a column cannot know where to send one


class ForestSettings(NoSettings, frozen=True):
    trees: Annotated[
        int, Meta(ge=0, le=5_000, description="Trees for each column; 0 goes by size and effort")
    ] = 0
    leaf: Annotated[
        int,
        Meta(ge=1, le=10**6, description="Fewest rows in a leaf; raised to keep the bundle small"),
    ] = 2
    tries: Annotated[
        float, Meta(gt=0, le=1, description="Share of the inputs that a split tries")
    ] = 0.25


class Forest(Model[ForestSettings]):
    """Beside the other columns with their holes, a tree may split on a first guess at each column."""

    Settings = ForestSettings
    splits_on_holes = True

    def load(self, weights: Weights, device: str = "cpu") -> None:
        self.weights, self.block_rows = weights, None
        self._guess = FirstGuess(under_prefix("guess", weights))
        self._forests: list[Weights] = [{} for _ in range(self.shape.n_columns)]
        for name, array in under_prefix("forest", weights).items():
            column, part = name.split(".")
            self._forests[int(column)][part] = array

    def fit(self, task: Task) -> None:
        self._grow(task, with_prefix("guess", fit_first_guess(task, self.shape)))

    def refit(self, task: Task) -> None:
        self._grow(task, with_prefix("guess", under_prefix("guess", self.weights)))

    def reconstruct(self, inputs: Inputs) -> np.ndarray:
        shape, n, values = self.shape, self.shape.n_numbers, inputs.values
        *guesses, beyond = self._guess.fills_of(values)
        z = shape.spread_out(values)
        for column, forest in enumerate(self._forests):
            rows = np.flatnonzero(np.isnan(values[:, column]))
            span = slice(column, column + 1) if column < n else shape.label_spans[column - n]
            if not forest:
                z[rows, span] = self.weights["means"][span]
            elif len(rows):
                features = self._features(
                    values[rows], [guess[rows] for guess in guesses], column, forest["inputs"]
                )
                z[rows, span] = forest_average(
                    forest, features, 0 if column < n else span.stop - span.start
                )
        z[:, :n] += beyond
        return z

    def _features(
        self, values: np.ndarray, guesses: list[np.ndarray], column: int, inputs: np.ndarray
    ) -> np.ndarray:
        n = self.shape.n_numbers
        own = [guess[:, column] for guess in guesses if column < n]
        return np.column_stack([values[:, inputs], guesses[-1][:, inputs[inputs < n]], *own, *own])

    def _grow(self, task: Task, weights: Weights) -> None:
        self.load(weights | {"means": column_means(self.shape, task.values)})
        related = most_related(task.values)
        grown = ordered_map(
            lambda j: self._grow_one(task, j, related[j]),
            range(self.shape.n_columns),
            task.run.threads,
        )
        for column, forest in enumerate(grown):
            self.weights |= with_prefix(f"forest.{column}", forest)
            task.run.progress("Growing forests", (column + 1) / self.shape.n_columns)
        self.load(self.weights)

    def _grow_one(self, task: Task, column: int, inputs: np.ndarray) -> Weights:
        shape, rng = self.shape, task.run.rng(f"forest {column}")
        effort = task.run.budget
        rows = rng.permutation(np.flatnonzero(~np.isnan(task.values[:, column])))[
            : 5_000_000 // shape.n_columns
        ]
        if len(rows) < 4 or not len(inputs):
            return {}
        values, target = with_some_holes(task.values[rows], rng), task.values[rows, column]
        values[:, column] = np.nan
        guesses = self._guess.fills_of(values)[:-1]

        n_labels = 0 if column < shape.n_numbers else shape.n_labels[column - shape.n_numbers]
        n_trees = self.settings.trees or int(
            effort**0.5 * np.clip(2_500 / len(rows) ** 0.5, 24, 60)
        )
        n_drawn = min(len(rows), int(12_000 * effort))
        room = min(_MOST_NODES * max(effort, 1) / shape.n_columns, _MOST_SHARES / max(n_labels, 1))
        leaf = max(self.settings.leaf, round(n_trees * n_drawn / room))
        features = self._features(values, guesses, column, inputs)
        form = {"n_estimators": n_trees, "min_samples_leaf": leaf, "max_samples": n_drawn}
        forest = grow_forest(
            features, target, n_labels, rng, 1, max_features=self.settings.tries, **form
        )
        return forest | {"inputs": inputs.astype(np.int32)}


def with_some_holes(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    shortfall = (_FEWEST_HOLES - np.isnan(values).mean(axis=0)).clip(0)
    return np.where(rng.random(values.shape, np.float32) < shortfall, np.nan, values)
