"""Predict a label from rows with holes, by the strategies of Prost, Josse, Scornet and Varoquaux."""

from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from impute_cli.models.contract import (
    Inputs,
    NoSettings,
    Run,
    Shape,
    Task,
    Weights,
    under_prefix,
    with_prefix,
)
from impute_cli.models.label.ensemble import ensemble_predictions, fit_ensemble
from impute_cli.models.label.spread import error_bounds, fit_spread
from impute_cli.models.stats.trees import boosted_sum, forest_average, grow_boosting, grow_forest
from impute_cli.models.uncertainty.calibration import Calibration
from impute_cli.models.uncertainty.draws import draw_rows

_MOST_NODES = 2_000_000
_MOST_SHARES = 30_000_000


class PredictorSettings(NoSettings, frozen=True):
    learner: Annotated[
        Literal["forest", "boosting", "stack"],
        Meta(
            description="What learns the label: forest; boosting; or stack, the default with no -m"
        ),
    ] = "forest"
    mask: Annotated[
        bool, Meta(description="Give the learner which cells were holes, as extra columns")
    ] = False
    draws: Annotated[
        int,
        Meta(
            ge=0, le=1_000, description="Average the prediction over this many draws of the holes"
        ),
    ] = 0
    label_trees: Annotated[
        int, Meta(ge=0, le=5_000, description="The learner's trees; 0 goes by size and effort")
    ] = 0


class Predictor:
    """The label is never an input, to the learner or to the model that fills for it."""

    def __init__(
        self,
        shape: Shape,
        calibration: Calibration | None,
        settings: PredictorSettings,
        n_classes: int,
        weights: Weights | None = None,
    ) -> None:
        self._shape, self._fills = shape, calibration
        self._settings, self._n_classes = settings, n_classes
        self.weights = weights or {}

    @property
    def _calibration(self) -> Calibration:
        assert self._fills
        return self._fills

    def fit_stack(self, values: np.ndarray, target: np.ndarray, run: Run) -> np.ndarray:
        """It needs no model's fills. Gives each row's prediction by learners that never saw its label."""
        self.weights, predicted, features = fit_ensemble(
            values, self._shape, target, self._n_classes, run, self._settings.label_trees
        )
        if not self._n_classes:
            self.weights |= fit_spread(features, predicted[:, 0], target - predicted[:, 0], run)
        return predicted

    def fit(self, task: Task) -> None:
        """Learn from the rows that have a label, unless the model itself has."""
        if self._calibration.model.learns_the_label:
            return
        assert task.target is not None
        rows = np.flatnonzero(~np.isnan(task.target))
        values, target, rng = task.values[rows], task.target[rows], task.run.rng("learner")
        features = self._features(
            values, self._completions(values, min(self._settings.draws, 1))[0]
        )
        effort = task.run.budget
        if self._settings.learner == "boosting" and len(np.unique(target)) > 1:
            n_trees = self._settings.label_trees or int(
                effort**0.5 * np.clip(len(rows) ** 0.5 * 4, 100, 500)
            )
            learner = grow_boosting(features, target, self._n_classes, rng, n_trees)
        else:
            n_trees = self._settings.label_trees or int(
                effort**0.5 * np.clip(8_000 / len(rows) ** 0.5, 60, 200)
            )
            n_drawn = min(len(rows), int(40_000 * effort))
            room = min(_MOST_NODES * max(effort, 1), _MOST_SHARES / max(self._n_classes, 1))
            leaf = max(1 if self._n_classes else 3, round(n_trees * n_drawn / room))
            form: dict[str, Any] = {
                "n_estimators": n_trees,
                "min_samples_leaf": leaf,
                "max_samples": n_drawn,
            }
            # Among few columns a split tries all: isolating a constant fill takes two splits on one.
            n_tried = max(features.shape[1] // 2, min(features.shape[1], 4))
            learner = grow_forest(
                features,
                target,
                self._n_classes,
                rng,
                task.run.threads,
                max_features=n_tried,
                **form,
            )
        self.weights |= with_prefix("learner", learner)

    def calibrate(self, values: np.ndarray, truth: np.ndarray, run: Run) -> np.ndarray:
        """Learn from the errors on held-out labels, for intervals, and give the predictions."""
        predicted = self.predict(values)
        if not self._n_classes:
            self.weights |= fit_spread(values, predicted[:, 0], truth - predicted[:, 0], run)
        return predicted

    def predict(self, values: np.ndarray, level: float | None = None) -> np.ndarray:
        """(rows, classes) probabilities; or a standardized number and, at a level, its two bounds."""
        if self._settings.learner == "stack":
            predicted, features = ensemble_predictions(
                self.weights, values, self._shape, self._n_classes
            )
        else:
            predicted, features = self._from_fills(values), values
        if not level:
            return predicted
        return np.hstack(
            [predicted, predicted + error_bounds(self.weights, features, predicted[:, 0], level)]
        )

    def _from_fills(self, values: np.ndarray) -> np.ndarray:
        if (model := self._calibration.model).learns_the_label:
            return np.concatenate(list(model.in_blocks(Inputs(values), model.predict_label)))
        learner = under_prefix("learner", self.weights)
        apply = boosted_sum if "start" in learner else forest_average
        tables = self._completions(values, self._settings.draws)
        return np.mean(
            [apply(learner, self._features(values, table), self._n_classes) for table in tables],
            axis=0,
        )

    def _completions(self, values: np.ndarray, n_draws: int) -> list[np.ndarray]:
        if n_draws:  # seeded by the row's own cells, so that its place in a file does not matter
            keys = np.nan_to_num(values, nan=0.5).view(np.uint32).astype(np.uint64) @ np.arange(
                1, 2 * values.shape[1], 2, dtype=np.uint64
            )
            return [draw_rows(self._calibration, values, keys, 0, draw) for draw in range(n_draws)]
        return [
            np.where(np.isnan(values), self._calibration.stack.best_guess(Inputs(values)), values)
        ]

    def _features(self, values: np.ndarray, filled: np.ndarray) -> np.ndarray:
        parts = [values, filled] if self._calibration.model.splits_on_holes else [filled]
        return np.hstack(
            [*parts, *([np.isnan(values)] if self._settings.mask else [])], dtype=np.float32
        )
