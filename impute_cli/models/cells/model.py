"""mDAE for rows that have a clock or subjects: a network over each row, and one over each cell."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from impute_cli.layout.shared import Company
from impute_cli.layout.timeline import Timeline
from impute_cli.models.cells.filler import N_CANDIDATES, CellFiller, fit_cells
from impute_cli.models.cells.labels import fellow_labels
from impute_cli.models.cells.periods import TableMdae
from impute_cli.models.contract import (
    Candidates,
    Inputs,
    Model,
    Task,
    Weights,
    under_prefix,
    with_prefix,
)
from impute_cli.models.mdae.series import SeriesMdae
from impute_cli.models.mdae.settings import MdaeSettings, SeriesSettings

_MOST_CHANNELS = 24  # that a network over rows can do justice to
_OUTAGES_OF_DOUBT = 40
_EFFORT_BESIDE_A_STORY = 0.3
_WORTH_A_NETWORK = 1.02  # times the error


def _for_the_row(task: Task) -> Task:
    """A subject's own story leaves little for the rest of its row to tell."""
    if not (task.subjects and task.subjects.is_panel and task.subjects.has_clock):
        return task
    return replace(task, run=replace(task.run, extra=_EFFORT_BESIDE_A_STORY))


class PlacedMdae(Model[SeriesSettings]):
    """The row's network is the table's in a panel, and the series' in a series.

    Among many channels or stations it adds nothing to the cells' network, and is kept only for labels.
    """

    Settings = SeriesSettings

    def load(self, weights: Weights, device: str = "cpu") -> None:
        assert self.frequency
        self.weights, self._cells, self._row = weights, None, None
        self.company, self.has_uneven_errors = Company(), False
        if own := under_prefix("cells", weights):
            self._cells = CellFiller(own, self.shape, self.frequency)
            self.company, self.has_uneven_errors = self._cells.company, True
        if "table.mu" in weights or "output_steps" in weights:
            self._row = self._new_row_model(is_panel="table.mu" in weights)
            self._row.load(under_prefix("table", weights) or weights, device)
        self.doubt = (
            0 if isinstance(self._row, TableMdae) else _OUTAGES_OF_DOUBT * bool(self._cells)
        )
        self.caution = self._row.caution if isinstance(self._row, SeriesMdae) else (0, 0, 0)

    @property
    def neighbours(self) -> Weights:
        cells = under_prefix("cells", self.weights)
        return {name: own for name, own in cells.items() if name.startswith(("peers.", "dummies"))}

    def fit(self, task: Task) -> None:
        assert self.frequency
        is_panel, self._row = bool(task.subjects and task.subjects.is_panel), None
        cells = (
            fit_cells(task, self.shape, self.frequency, self.settings, {})
            if self.shape.n_numbers
            else {}
        )
        if (
            self.shape.n_labels
            or is_panel
            or not (task.subjects or self.shape.n_numbers > _MOST_CHANNELS)
        ):
            self._row = self._new_row_model(is_panel)
            self._row.fit(_for_the_row(task))
        self._gather(cells)
        if cells and isinstance(self._row, SeriesMdae):
            self._keep_what_gains(task, cells)

    def refit(self, task: Task) -> None:
        assert self.frequency
        if self._row:
            self._row.refit(_for_the_row(task))
        cells = under_prefix("cells", self.weights)
        self._gather(cells and fit_cells(task, self.shape, self.frequency, self.settings, cells))

    def inputs(self, values: np.ndarray, timeline: Timeline | None, rows: np.ndarray) -> Inputs:
        assert timeline and self.frequency
        inputs = self._row.inputs(values, timeline, rows) if self._row else Inputs(values[rows])
        context = self._cells.context(values, timeline, rows) if self._cells else {}
        if isinstance(self._row, TableMdae):
            context["fellows"] = fellow_labels(values, timeline, rows, self.shape, self.frequency)
        return replace(inputs, context=dict(inputs.context) | context)

    def candidates(self, inputs: Inputs) -> Candidates:
        """The row's network, the cells', the line, the peers' regression, the subject's mean, the cycle."""
        offered = (
            self._row.candidates(inputs) if self._row else Candidates([], [inputs.values[:, :0]])
        )
        numbers, labels, situations = offered.numbers, offered.labels, offered.situations
        if self._cells:
            numbers = numbers[:1] + list(inputs.context["cell_fills"].swapaxes(0, 1))
        if (tracks := inputs.tracks) is not None:
            numbers[0] = np.where(np.isnan(tracks[0]), numbers[0], tracks[0])
        if self._cells and not situations:
            depth = inputs.context["depth"]
            is_deep, is_lost = (depth + 0.5).clip(0, 1), (depth - 1.4).clip(0, 1)
            situations = [1 - is_deep, is_deep - is_lost, is_lost]
        if self._cells and isinstance(self._row, TableMdae):
            # A subject that has no reading of a column says nothing of it, and its row is as a table's.
            assert self.frequency
            is_unread = inputs.context["distance"] >= self.frequency.horizon // self.frequency.step
            numbers = [np.where(is_unread, numbers[0], own) for own in numbers]
        if "fellows" in inputs.context:
            fellows = inputs.context["fellows"].swapaxes(0, 1)
            labels = [*labels, *(np.where(np.isnan(own), labels[0], own) for own in fellows)]
        return Candidates(numbers, labels, situations)

    def prior(self) -> tuple[list[float], list[float]]:
        numbers, labels = self._row.prior() if self._row else ([], [1.0])
        if isinstance(self._row, TableMdae):
            labels, numbers = [1.0] * 4, [0.3] if self._cells else numbers
        return (
            [*numbers[:1], 1.0, *[0.0] * (N_CANDIDATES - 1)] if self._cells else numbers
        ), labels

    def quantiles(self, inputs: Inputs) -> np.ndarray:
        if self._row and not self._cells:
            return self._row.quantiles(inputs)
        return inputs.context["cell_quantiles"]

    def _keep_what_gains(self, task: Task, cells: Weights) -> None:
        """Two networks take twice as long to apply, so a series keeps one unless both are clearly better."""
        rows, n = task.held_out_rows, self.shape.n_numbers
        by_row, by_cell, *_ = self.all_candidates(
            self.inputs(task.values, task.timeline, rows)
        ).numbers
        row_error, cell_error, error = (
            np.nansum(np.abs(own - task.held_out[rows, :n]) ** 1.5)
            for own in (by_row, by_cell, (by_row + by_cell) / 2)
        )
        if not self.shape.n_labels and cell_error < min(_WORTH_A_NETWORK * error, row_error):
            self._row = None
        elif row_error < _WORTH_A_NETWORK * error and not (
            task.subjects or under_prefix("habits", cells)
        ):
            cells = {}
        self._gather(cells)

    def _new_row_model(self, is_panel: bool) -> Model[Any]:
        if is_panel:
            return TableMdae(
                self.shape, MdaeSettings(**msgspec.structs.asdict(self.settings), trees=0)
            )
        return SeriesMdae(self.shape, self.settings, self.frequency)

    def _gather(self, cells: Weights) -> None:
        row = self._row.weights if self._row else {}
        self.load(
            with_prefix("cells", cells)
            | (with_prefix("table", row) if isinstance(self._row, TableMdae) else row)
        )
