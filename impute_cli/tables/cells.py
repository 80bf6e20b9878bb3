"""Cells that were read before, as a table that can be read again."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
import polars as pl

from impute_cli.options import ReadOptions
from impute_cli.tables.base import Batch, Table

_CELLS_IN_A_BATCH = 200_000


@dataclass(frozen=True)
class Cells(Batch):
    columns: list[pl.Series]
    is_quoted: np.ndarray  # (rows, columns)
    lines: np.ndarray
    origins: np.ndarray | None = (
        None  # (rows, columns) of pivoted cells: their rows in the file, or -1
    )
    origin_lines: np.ndarray | None = None

    @classmethod
    def join(cls, parts: Sequence[Cells]) -> Cells:
        columns = zip(*(part.columns for part in parts), strict=True)
        origins = [part.origins for part in parts if part.origins is not None]
        return cls(
            [pl.concat(same, rechunk=True) for same in columns],
            np.concatenate([part.is_quoted for part in parts]),
            np.concatenate([part.lines for part in parts]),
            np.concatenate(origins) if origins else None,
        )

    @property
    def n_rows(self) -> int:
        return len(self.lines)

    def cells(self, column: int) -> pl.Series:
        return self.columns[column]

    def quoted(self, column: int) -> np.ndarray:
        return self.is_quoted[:, column]

    def absent(self, column: int) -> np.ndarray | None:
        return None if self.origins is None else self.origins[:, column] < 0

    def places(self) -> np.ndarray:
        return self.lines

    def places_of(self, column: int) -> np.ndarray:
        return self.lines if self.origin_lines is None else self.origin_lines[:, column]

    def take(self, rows: np.ndarray | slice) -> Cells:
        return Cells(
            [cells[rows] for cells in self.columns],
            self.is_quoted[rows],
            self.lines[rows],
            *(None if own is None else own[rows] for own in (self.origins, self.origin_lines)),
        )

    def split(self, n_rows: int) -> tuple[Cells, Cells]:
        return self.take(slice(n_rows)), self.take(slice(n_rows, None))


class CellTable(Table):
    """It is its own source, and all of it is its head."""

    is_replayable = True

    def __init__(self, like: Table, cells: Cells, names: list[str] | None = None) -> None:
        self.name, self.names, self.has_header = like.name, names or like.names, like.has_header
        self.is_typed, self.delimiter = like.is_typed, like.delimiter
        self.partition_keys = like.partition_keys
        self.head = self.cells = cells

    def open(
        self, options: ReadOptions, expected_names: Sequence[str] = ()
    ) -> AbstractContextManager[CellTable]:
        return nullcontext(self)

    def replayable(self) -> AbstractContextManager[CellTable]:
        return nullcontext(self)

    def batches(self) -> Iterator[Cells]:
        size = _CELLS_IN_A_BATCH // len(self.names) + 1
        for start in range(0, max(self.cells.n_rows, 1), size):
            yield self.cells.take(slice(start, start + size))
