"""Some rows of one or more tables, and the profile of each of their columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from impute_cli.columns.number_style import find_styles
from impute_cli.columns.number_text import NumberStyle
from impute_cli.columns.profile import Profile, join, profile_of
from impute_cli.tables.cells import CellTable


@dataclass(frozen=True)
class Sample:
    tables: list[CellTable]  # each with the sample's columns in the sample's order
    rows: np.ndarray  # each row's number, counted through all the tables
    n_rows: int  # of the whole tables
    decimal: str | None
    notes: list[str] = field(default_factory=list)
    digests: tuple[str, ...] = ()
    stretches: Sample | None = None  # runs of consecutive rows, in case the table is a series
    rejected: Mapping[str, int] = field(default_factory=dict)  # readings that count as holes
    n_empty: int = 0  # rows that were drawn and left out; `n_rows` does not count them

    @property
    def name(self) -> str:
        return self.tables[0].name

    @property
    def names(self) -> list[str]:
        return self.tables[0].names

    @cached_property
    def styles(self) -> list[list[NumberStyle]]:
        """By table, then by column."""
        return [find_styles(table, self.decimal) for table in self.tables]

    @cached_property
    def profiles(self) -> list[Profile]:
        return [
            join(
                [
                    profile_of(table, j, own[j])
                    for table, own in zip(self.tables, self.styles, strict=True)
                ]
            )
            for j in range(len(self.names))
        ]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def profile(self, name: str) -> Profile:
        return self.profiles[self._positions[name]]

    def cells(self, name: str) -> list[pl.Series]:
        return [table.cells.columns[self._positions[name]] for table in self.tables]

    def hiding(self, hidden: dict[int, np.ndarray]) -> Sample:
        """A copy of a sample of one table, in which the marked cells of some columns never existed."""
        (table,) = self.tables
        columns, is_quoted = list(table.cells.columns), table.cells.is_quoted.copy()
        for position, is_hidden in hidden.items():
            columns[position] = columns[position].clone().scatter(np.flatnonzero(is_hidden), None)
            is_quoted[is_hidden, position] = False
        tables = [CellTable(table, replace(table.cells, columns=columns, is_quoted=is_quoted))]
        return replace(self, tables=tables, stretches=None)
