"""A label that is written only on its group's first row, as a spreadsheet's merged cells are."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import polars as pl
from msgspec.structs import replace

from impute_cli.columns.column import Column, Role
from impute_cli.rules.contract import (
    FILLABLE,
    Deduction,
    Known,
    Rule,
    Search,
    are_few,
    is_beyond_chance,
)

_MOST_COLUMNS = 60


class CarriedDown(Rule, frozen=True, tag="carried down"):
    column: str
    by: str  # restarts or changes at every label
    firsts: Any = None  # in the file being filled: each label's row, value and text

    @classmethod
    def find(cls, search: Search) -> Iterator[Self]:
        known = search.known
        if search.clock or not search.is_whole:
            return
        names = known.names_with(
            *FILLABLE, Role.SPARSE, Role.IDENTIFIER, Role.TEXT, Role.DATE, Role.GROUP, Role.TIME
        )[:_MOST_COLUMNS]
        sparse = [n for n in names if not known.is_hole[n][0] and known.is_hole[n].mean() >= 0.4]
        for name in sparse:
            is_first = ~known.is_hole[name][1:]
            for other in (other for other in names if other not in sparse):
                keys = known.key(other)
                marks = [
                    keys[1:] == keys[0],
                    np.abs(np.diff(keys)) > 0,
                    np.diff(known.values[other]) < 0,
                ]
                if any(
                    _marks_the_groups(is_marked, is_first, len(sparse) * len(names))
                    for is_marked in marks
                ):
                    yield cls(name, other, n_rows=int(is_first.sum()) + 1)
                    break

    @property
    def names(self) -> tuple[str, ...]:
        return self.column, self.by

    def describe(self, columns: Mapping[str, Column]) -> str:
        return f"{self.column} is written only where {self.by} starts anew"

    @property
    def reads_the_file(self) -> bool:
        return True

    def study(self, known: Known) -> pl.DataFrame:
        cells = {
            "row": known.numbers,
            "value": known.values[self.column],
            "text": known.text(self.column),
        }
        return pl.DataFrame(cells).filter(~known.is_hole[self.column])

    def informed(self, studied: Sequence[Any]) -> tuple[Self, int, int]:
        return replace(self, firsts=pl.concat(studied)), 0, 0

    def deduce(self, known: Known) -> Iterator[Deduction]:
        if self.firsts is not None:
            above = pl.DataFrame({"row": known.numbers}).join_asof(self.firsts, on="row")
            yield Deduction(self.column, above["value"].to_numpy(), cells=above["text"])


def _marks_the_groups(is_marked: np.ndarray, is_first: np.ndarray, n_tried: int) -> bool:
    """At every label and hardly anywhere else, so that the unmarked rows bear it out as well."""
    n_wrong = int((is_marked != is_first).sum())
    chance = float(
        is_first.mean() * is_marked.mean() + (1 - is_first.mean()) * (1 - is_marked.mean())
    )
    is_close = is_first.sum() >= 2 and are_few(n_wrong, int(is_first.sum()))
    return bool(is_close and is_beyond_chance(2 * len(is_first), 2 * n_wrong, chance, n_tried))
