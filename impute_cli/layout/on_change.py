"""A value that is logged only when it changes holds until its subject's next one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from impute_cli.columns.column import Column
from impute_cli.columns.kinds.state import State
from impute_cli.layout.series import Placed
from impute_cli.layout.timeline import Timeline


class Carrier:
    def __init__(self, inputs: Sequence[Column]) -> None:
        states = (column.kind_of(State) for column in inputs)
        self.inputs = [j for j, state in enumerate(states) if state and state.is_logged_on_change]
        self._last = np.zeros((0, len(self.inputs)), np.float32)  # of each subject

    def carry(self, values: np.ndarray, timeline: Timeline) -> np.ndarray:
        """X with those values in its holes. Each subject's rows come in the order of time."""
        rows = np.flatnonzero(timeline.segments >= 0)
        if not (self.inputs and len(rows)):
            return values
        rows = rows[np.argsort(timeline.subjects[rows], kind="stable")]
        subjects, cells = timeline.subjects[rows], (rows[:, None], np.array(self.inputs))
        n_new = max(subjects[-1] + 1 - len(self._last), 0)
        self._last = np.pad(self._last, ((0, n_new), (0, 0)), constant_values=np.nan)
        own, is_first = values[cells], np.diff(subjects, prepend=-1)[:, None] != 0
        own = np.where(is_first & np.isnan(own), self._last[subjects], own)
        sources = np.maximum.accumulate((is_first | ~np.isnan(own)) * np.arange(len(rows))[:, None])
        own, values, is_last = (
            np.take_along_axis(own, sources, 0),
            values.copy(),
            np.roll(is_first[:, 0], -1),
        )
        values[cells], self._last[subjects[is_last]] = own, own[is_last]
        return values

    def apply(self, placed: Placed) -> Placed:
        if not self.inputs:
            return placed
        matrix = placed.rows.matrix
        values = self.carry(matrix.values, placed.timeline)
        matrix = matrix._replace(values=values, is_hole=matrix.is_hole & np.isnan(values))
        return replace(placed, rows=replace(placed.rows, matrix=matrix))
