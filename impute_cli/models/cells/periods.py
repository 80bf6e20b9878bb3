"""mDAE for a table. Where it has a column a period, each row is also filled as a subject's story."""

from dataclasses import replace

import numpy as np
from msgspec.structs import astuple

from impute_cli.layout.shared import with_shared
from impute_cli.layout.timeline import Frequency, Timeline
from impute_cli.models.cells.filler import CellFiller, fit_cells
from impute_cli.models.contract import (
    Candidates,
    Inputs,
    Shape,
    Subjects,
    Task,
    Weights,
    under_prefix,
    with_prefix,
)
from impute_cli.models.mdae.table import Mdae

_STEP = 1_000
_FREQUENCY = Frequency.of(_STEP, 200 * _STEP, (12 * _STEP, 120 * _STEP), is_calendar=False)
_CELLS_OF_DOUBT = 40
_MOST_CELLS = 200_000  # to learn from


def _as_stories(values: np.ndarray) -> tuple[np.ndarray, Timeline]:
    rows, periods = np.divmod(np.arange(values.size), values.shape[1])
    return values.reshape(-1, 1), Timeline(
        rows, periods * _STEP, periods * _STEP, periods * _STEP, rows
    )


class TableMdae(Mdae):
    def load(self, weights: Weights, device: str = "cpu") -> None:
        super().load(weights, device)
        self._runs: list[tuple[np.ndarray, np.ndarray, CellFiller]] = []
        while own := under_prefix(f"periods{len(self._runs)}", weights):
            step, horizon, short, long, near, reach = own["frequency"].tolist()
            frequency = Frequency(step, horizon, (short, long), False, near, reach)
            self._runs.append((own["columns"], own["course"], CellFiller(own, Shape(1), frequency)))
        self.has_uneven_errors, self.doubt = bool(self._runs), _CELLS_OF_DOUBT * bool(self._runs)

    def fit(self, task: Task) -> None:
        super().fit(task)
        self._fit_periods(task)

    def refit(self, task: Task) -> None:
        super().refit(task)
        self._fit_periods(task)

    def candidates(self, inputs: Inputs) -> Candidates:
        """In such a run the story comes first, and the row's own network last."""
        offered = super().candidates(inputs)
        if not self._runs:
            return offered
        first = self._with_stories(inputs, offered.numbers[0], "cell_fills", 0)
        return replace(offered, numbers=[first, *offered.numbers[1:], offered.numbers[0]])

    def prior(self) -> tuple[list[float], list[float]]:
        numbers, labels = super().prior()
        return numbers + [0.0] * bool(self._runs), labels

    def quantiles(self, inputs: Inputs) -> np.ndarray:
        return self._with_stories(inputs, super().quantiles(inputs), "cell_quantiles", slice(None))

    def _with_stories(
        self, inputs: Inputs, usual: np.ndarray, name: str, part: int | slice
    ) -> np.ndarray:
        for columns, course, filler in self._runs:
            values, timeline = _as_stories(inputs.values[:, columns])
            timeline = replace(timeline, shared=np.tile(course, (len(inputs), 1)))
            own = filler.context(values, timeline, np.arange(len(values)))[name].reshape(
                len(inputs), len(columns), -1
            )
            rows, usual = (
                np.flatnonzero(~np.isnan(inputs.values[:, columns]).all(axis=1)),
                usual.copy(),
            )
            usual[rows[:, None], columns] = own[rows][..., part]
        return usual

    def _fit_periods(self, task: Task) -> None:
        weights = dict(self.weights)
        for index, columns in enumerate(map(np.array, task.periods)):
            values, timeline = _as_stories(task.values[: _MOST_CELLS // len(columns) + 1, columns])
            stories = Task(
                values, values * np.nan, task.run, timeline, subjects=Subjects(is_panel=True)
            )
            own = fit_cells(
                stories,
                Shape(1),
                _FREQUENCY,
                self.settings,
                under_prefix(f"periods{index}", weights),
            )
            shared = with_shared(values, timeline, _FREQUENCY, own["limits"]).shared
            step, horizon, cycles, _, near, reach, _ = astuple(_FREQUENCY)
            own["frequency"], own["columns"] = (
                np.array([step, horizon, *cycles, near, reach]),
                columns,
            )
            own["course"] = (
                np.zeros((len(columns), 1)) if shared is None else shared[: len(columns)]
            )
            weights |= with_prefix(f"periods{index}", own)
        self.load(weights)
