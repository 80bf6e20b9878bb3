"""A column of alarms or notes: where it is empty, nothing happened."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Self

import numpy as np

from impute_cli.columns.column import Column, Role
from impute_cli.columns.rows import Fate
from impute_cli.layout.timeline import run_lengths
from impute_cli.rules.contract import Known, Rule, Search

_MOST_SHARE = 0.15
_LONGEST_EVENT = 5  # rows, on average; longer runs are a channel between its outages


class Events(Rule, frozen=True, tag="events"):
    column: str
    fate: ClassVar[Fate] = Fate.NO_EVENT

    @classmethod
    def find(cls, search: Search) -> Iterator[Self]:
        known = search.known
        for name in known.names_with(Role.CATEGORY):
            is_written, applies = ~known.is_hole[name], np.ones(len(known), bool)
            if known.columns[name].kinds or any(
                rule.reads_the_file and name in rule.names for rule in search.found
            ):
                continue
            for left in filter(None, (rule.leave(known) for rule in search.found)):
                applies &= ~left[1] | (left[0] != name)
            is_scattered = run_lengths(is_written[:, None]).mean() <= _LONGEST_EVENT
            if is_scattered and is_written[applies].mean() < _MOST_SHARE:
                yield cls(name, n_rows=int(is_written.sum()))

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column,)

    def describe(self, columns: Mapping[str, Column]) -> str:
        return f"{self.column} holds events: it is written only now and then"

    def leave(self, known: Known) -> tuple[str, np.ndarray]:
        return self.column, np.ones(len(known), bool)
