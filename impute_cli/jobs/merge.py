"""The one place where a model's Z meets the table: P_Ω(X) + P_Ω⊥(Z), as a patch of the holes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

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


def fill_values(
    binding: Binding, work: Work, estimate: Estimate | None
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """By the table's column: the rows to fill, and their numbers in its units or their codes."""
    input_of = {position: j for j, position in enumerate(binding.input_positions)}
    fills = {}
    for position in np.flatnonzero(work.wanted.any(axis=0)).tolist():
        column, rows = binding.columns[position], np.flatnonzero(work.wanted[:, position])
        values = np.zeros(len(rows))  # a constant's one value
        if position in input_of:
            if estimate is None:
                raise ImputeError(f"{binding.table.name} changed while it was being read.")
            values = estimate.values[work.wanted[estimate.rows, position], input_of[position]]
        if not np.isfinite(values).all():
            raise ImputeError(f"The model gave no finite fill for {column.name!r}. Fit it again.")
        fills[position] = rows, in_units(binding, work, position, rows, values)
    return fills


def in_units(
    binding: Binding, work: Work, position: int, rows: np.ndarray, values: np.ndarray
) -> np.ndarray:
    column = binding.columns[position]
    return to_values(values, column, work.matrix.has_moved[rows]) if column.numbers else values


def merge(binding: Binding, work: Work, estimate: Estimate | None) -> dict[int, Fill]:
    fills = {}
    for position, (rows, values) in fill_values(binding, work, estimate).items():
        fills[position] = Fill(rows, binding.spell(position, values))
        work.tallies[position].n_filled = len(rows)
    return fills
