"""The one place where a model's Z meets the table: P_Ω(X) + P_Ω⊥(Z), as a patch of the holes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from impute_cli.columns.matrix import to_values
from impute_cli.errors import ImputeError
from impute_cli.jobs.binding import Binding, Work
from impute_cli.models.contract import Model
from impute_cli.tables.base import Fill


@dataclass
class Estimate:
    """The model's view of the rows of a batch that have a hole to fill."""

    rows: np.ndarray
    inputs: np.ndarray
    values: np.ndarray  # like X, and complete


def model_inputs(model: Model[Any], binding: Binding, work: Work) -> tuple[np.ndarray, np.ndarray]:
    """The rows that need the model, and what it reads for each."""
    rows = np.flatnonzero(work.wanted[:, binding.input_positions].any(axis=1))
    if work.neighbourhood:
        values, timeline, places = work.neighbourhood
        return rows, model.inputs(values, timeline, places[rows])
    return rows, model.inputs(work.matrix.values, None, rows)


def merge(binding: Binding, work: Work, estimate: Estimate | None) -> dict[int, Fill]:
    fills = {}
    for position in np.flatnonzero(work.wanted.any(axis=0)).tolist():
        rows = np.flatnonzero(work.wanted[:, position])
        fills[position] = Fill(
            rows, spelled(binding, work, position, estimate, estimate.values if estimate else None)
        )
        work.tallies[position].n_filled = len(rows)
    return fills


def empty_the_other_holes(work: Work, fills: dict[int, Fill]) -> None:
    """mice would take a marker such as -999 for a reading."""
    for position, reading in enumerate(work.readings):
        is_marked = reading.is_hole & work.batch.cells(position).is_not_null().to_numpy()
        rows = np.flatnonzero(is_marked & ~work.wanted[:, position])
        if len(rows):
            own = fills.get(position, Fill(rows[:0], work.batch.cells(position).clear()))
            values = own.values.clone().extend_constant(None, len(rows))
            all_rows = np.concatenate([own.rows, rows])
            fills[position] = Fill(np.sort(all_rows), values.gather(np.argsort(all_rows)))


def spelled(
    binding: Binding, work: Work, position: int, estimate: Estimate | None, z: np.ndarray | None
) -> pl.Series:
    """The cells for one column's holes, out of `z`: the estimate's values, or one of its bounds."""
    column, is_wanted = binding.columns[position], work.wanted[:, position]
    values, nearby = np.zeros(np.count_nonzero(is_wanted)), None  # a constant's one value
    if column.is_input and len(values):
        if estimate is None or z is None:
            raise ImputeError(f"{binding.table.name} changed while it was being read.")
        own, j = np.flatnonzero(is_wanted[estimate.rows]), binding.input_of[position]
        values = z[own, j]
        if not np.isfinite(values).all():
            raise ImputeError(f"The model gave no finite fill for {column.name!r}. Fit it again.")
        if work.timeline and column.numbers:
            nearby = estimate.inputs[own, len(binding.inputs) + j]
    if column.numbers:
        values = to_values(values, column, work.matrix.has_moved[is_wanted], nearby)
    return binding.spell(position, values)
