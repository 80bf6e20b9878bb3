"""Rows on their way from reading to writing, and what is to become of each of their holes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from impute_cli.columns.matrix import Matrix
from impute_cli.columns.reading import Reading
from impute_cli.tables.base import Batch


class Fate(IntEnum):
    """Of a cell in a column that is filled. All but the first three are reasons for leaving a hole."""

    NOTHING = 0
    FILL = 1
    DEDUCED = 2
    EMPTY_ROW = 3
    OVER_MAX_GAP = 4
    OUTAGE_TOO_LONG = 5
    TOO_UNCERTAIN = 6
    UNFINISHED_LINE = 7
    DOES_NOT_APPLY = 8
    NO_EVENT = 9
    NOT_ASKED_FOR = 10
    NO_MATCH = 11
    UNTRACKED = 12
    OUTSIDE = 13
    QUALITY_FLAG = 14


MEANT_TO_STAY = (
    Fate.DOES_NOT_APPLY,
    Fate.NO_EVENT,
    Fate.NOT_ASKED_FOR,
    Fate.OUTSIDE,
    Fate.QUALITY_FLAG,
)


class Ruled(NamedTuple):
    """What the rules made of one column's cells, by row."""

    rule: np.ndarray  # the number of the rule that settled or left it, or -1
    values: np.ndarray  # with the deduced ones
    slack: np.ndarray  # how far rounding may have put a deduced value off
    cells: pl.Series | None = None  # where a rule copies cells, and not values

    def take(self, rows: slice) -> Ruled:
        return Ruled(
            self.rule[rows],
            self.values[rows],
            self.slack[rows],
            None if self.cells is None else self.cells[rows],
        )


@dataclass(frozen=True)
class Rows:
    matrix: Matrix
    fates: np.ndarray  # (rows, table's columns) uint8
    numbers: np.ndarray  # (rows,) from 0; negative in rows that are only context
    lines: np.ndarray
    # Rows that have been sorted carry no cells.
    batch: Batch | None = None
    readings: Sequence[Reading] = ()  # by the table's columns
    ruled: Mapping[int, Ruled] = field(default_factory=dict)
    # Once a series' rows are ready for their fills:
    spots: np.ndarray | None = None  # (rows, 3) subject, local time, and place among its rows
    is_hurried: np.ndarray | None = None  # (rows,) a live pipe could not wait for all they need

    @classmethod
    def join(cls, parts: Sequence[Rows]) -> Rows:
        """Of several tables with the same columns."""
        if len(parts) == 1:
            return parts[0]
        matrix = Matrix(*map(np.concatenate, zip(*(part.matrix for part in parts), strict=True)))
        fates, lines = (
            np.concatenate([getattr(p, name) for p in parts]) for name in ("fates", "lines")
        )
        readings = list(map(Reading.join, zip(*(part.readings for part in parts), strict=True)))
        return cls(matrix, fates, np.arange(len(fates)), lines, None, readings)

    def __len__(self) -> int:
        return len(self.fates)

    @property
    def to_fill(self) -> np.ndarray:
        return self.fates == Fate.FILL.value

    @property
    def is_written(self) -> np.ndarray:
        return self.to_fill | (self.fates == Fate.DEDUCED.value)

    @property
    def is_empty(self) -> np.ndarray:
        return np.all([reading.is_hole for reading in self.readings], axis=0)

    def leaving(
        self, is_left: np.ndarray, why: Fate | np.ndarray, positions: Sequence[int] | None = None
    ) -> Rows:
        """With some holes given up, of all columns or of the given ones."""
        if not is_left.any():
            return self
        columns, fates = slice(None) if positions is None else list(positions), self.fates.copy()
        fates[:, columns] = np.where(
            is_left & self.to_fill[:, columns], np.uint8(why), fates[:, columns]
        )
        return replace(self, fates=fates)

    def unfilled(self) -> Rows:
        return self.leaving(np.array(True), Fate.NOTHING)

    def split(self, n_rows: int) -> tuple[Rows, Rows]:
        def part(rows: slice, batch: Batch | None) -> Rows:
            matrix = Matrix(*(array[rows] for array in self.matrix))
            readings = [reading.take(rows) for reading in self.readings]
            ruled = {position: own.take(rows) for position, own in self.ruled.items()}
            return Rows(
                matrix,
                self.fates[rows],
                self.numbers[rows],
                self.lines[rows],
                batch,
                readings,
                ruled,
            )

        first, rest = self.batch.split(n_rows) if self.batch else (None, None)
        return part(slice(n_rows), first), part(slice(n_rows, None), rest)
