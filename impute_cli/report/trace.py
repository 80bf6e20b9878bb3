"""A table's readings and fills by station and time, as the charts read them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from impute_cli.columns.column import Role
from impute_cli.engine.decode import Filled
from impute_cli.engine.observers import Observer, Setting, spots_of
from impute_cli.evaluation.plan import DEFAULT_LEVEL
from impute_cli.scratch import Spool

DRAWN = (Role.NUMBER, Role.CATEGORY, Role.BOOLEAN, Role.CONSTANT, Role.TARGET)


class Trace(NamedTuple):
    """Some rows. All but the first two are (rows, columns), and numbers or label codes."""

    subjects: np.ndarray
    times: np.ndarray  # the local clock's or, where the table is no series, row numbers
    is_hole: np.ndarray
    values: np.ndarray  # readings and fills
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def join(cls, parts: Iterator[Trace] | list[Trace]) -> Trace:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> Trace:
        return Trace(*(part[rows] for part in self))

    def column(self, j: int) -> Trace:
        return Trace(*self[:2], *(part[:, j] for part in self[2:]))


class Recorder(Observer):
    """Puts a run's rows aside, since only its end tells which of them are worth drawing."""

    def __init__(self, level: float | None) -> None:
        self.level = level or DEFAULT_LEVEL

    def begin(self, setting: Setting) -> None:
        super().begin(setting)
        self.positions = [p for p, own in enumerate(setting.codec.columns) if own.role in DRAWN]
        self.is_timed = bool((series := setting.manifest.series) and not series.is_panel)
        self._spool: Spool[Trace] = Spool()
        self._tickets: list[int] = []

    def note(self, filled: Filled) -> Trace:
        rows, shape = filled.rows, (len(filled.rows), len(self.positions))
        is_hole, values = np.zeros(shape, bool), np.zeros(shape)
        lower, upper = np.full((2, *shape), np.nan, np.float32)
        for j, position in enumerate(self.positions):
            reading = rows.readings[position]
            is_hole[:, j], values[:, j] = reading.is_hole, reading.values
            if own := filled.fills.get(position):
                values[own.rows, j] = own.values
                lower[own.rows, j], upper[own.rows, j] = own.bounds or (np.nan, np.nan)
        spots = spots_of(rows).T[:2] if self.is_timed else (rows.numbers * 0, rows.numbers)
        return Trace(spots[0], spots[1], is_hole, values, lower, upper)

    def add(self, noted: Trace) -> None:
        self._tickets.append(self._spool.put(noted, noted.values.size))

    def __iter__(self) -> Iterator[Trace]:
        return map(self._spool.look, self._tickets)
