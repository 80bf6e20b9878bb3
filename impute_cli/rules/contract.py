"""What every rule is given, and what it may do."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import polars as pl
from msgspec import Struct

from impute_cli.columns.clock import Clock
from impute_cli.columns.column import Column, Role
from impute_cli.columns.rows import Fate
from impute_cli.layout.series import SeriesSpec

_CHANCE_ALLOWED = 1e-4  # that a search of one sort finds a rule in a table that has none
_MISTYPED_SHARE = 0.02
FILLABLE = (Role.NUMBER, Role.CATEGORY, Role.BOOLEAN)


@dataclass(frozen=True)
class Known:
    """Some rows, by the names that their columns had at the fit."""

    columns: Mapping[str, Column]
    values: Mapping[str, np.ndarray]  # numbers or label codes; NaN where unknown
    is_hole: Mapping[str, np.ndarray]
    text: Callable[[str], pl.Series]
    numbers: np.ndarray  # of the rows
    slack: Mapping[str, np.ndarray] = field(default_factory=dict)  # of deduced values

    def __len__(self) -> int:
        return len(self.numbers)

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        return np.array([self.values[name] for name in names]).reshape(len(names), len(self)).T

    def key(self, name: str) -> np.ndarray:
        """A number for each cell, the same for the same value, even one that the fit never saw."""
        if self.columns[name].numbers:
            return self.values[name]
        hashes = -1.0 - (self.text(name).hash().to_numpy() >> np.uint64(12))
        unseen = np.where(self.is_hole[name], np.nan, hashes)
        return np.where(np.isnan(self.values[name]), unseen, self.values[name])

    def take(self, rows: np.ndarray) -> Known:
        return Known(
            self.columns,
            {name: own[rows] for name, own in self.values.items()},
            {name: own[rows] for name, own in self.is_hole.items()},
            cache(lambda name: self.text(name).gather(rows)),
            self.numbers[rows],
            {name: own[rows] for name, own in self.slack.items()},
        )

    def hiding(self, hidden: Mapping[str, np.ndarray]) -> Known:
        values = {name: np.where(own, np.nan, self.values[name]) for name, own in hidden.items()}
        is_hole = {name: own | self.is_hole[name] for name, own in hidden.items()}
        return replace(self, values={**self.values, **values}, is_hole={**self.is_hole, **is_hole})

    def names_with(self, *roles: Role) -> list[str]:
        return [name for name, column in self.columns.items() if column.role in roles]


@dataclass(frozen=True)
class Search:
    """A fit's sample. In a series its rows are in time order."""

    known: Known
    series: SeriesSpec | None
    is_whole: bool  # whether the rows are a whole table, in its own order
    found: Sequence[Rule] = ()  # by the searches before this one

    @property
    def clock(self) -> Clock | None:
        """Of a series. A panel is searched as a table is."""
        return self.series.clock if self.series and not self.series.is_panel else None


class Deduction(NamedTuple):
    name: str
    values: np.ndarray  # for every row; NaN where the rule says nothing
    slack: np.ndarray | float = 0.0
    cells: pl.Series | None = None  # to write in place of the values


@dataclass(frozen=True)
class Guesses:
    """The model's fills, while they are brought into line. Rules change `values` where it `is_open`."""

    values: dict[str, np.ndarray]
    is_open: dict[str, np.ndarray]
    is_fill: Mapping[str, np.ndarray]  # open or settled
    errors: Mapping[str, float]  # of each column's fills
    columns: Mapping[str, Column]


class Rule(
    Struct, frozen=True, kw_only=True, dict=True, tag_field="rule", forbid_unknown_fields=True
):
    """Plain data, which a bundle stores. A rule has the methods that it needs."""

    n_rows: int = 0  # that bore it out at the fit
    n_broken: int = 0
    fate: ClassVar[Fate] = Fate.DOES_NOT_APPLY  # of the holes that it leaves
    is_stated: ClassVar[bool] = False

    @classmethod
    def find(cls, search: Search) -> Iterator[Self]:
        return iter(())

    @property
    def names(self) -> tuple[str, ...]:
        """Every column that it reads."""
        raise NotImplementedError

    def describe(self, columns: Mapping[str, Column]) -> str:
        raise NotImplementedError

    def leave(self, known: Known) -> tuple[str, np.ndarray] | None:
        """A column, and the rows in which its holes are to stay."""
        return None

    def deduce(self, known: Known) -> Iterator[Deduction]:
        return iter(())

    def adjust(self, guesses: Guesses) -> None:
        """Move the open cells of each row the least way to where the rule holds."""

    def check(self, known: Known) -> tuple[np.ndarray, np.ndarray]:
        """The rows that can test it, and those that break it."""
        return np.zeros(len(known), bool), np.zeros(len(known), bool)

    @property
    def reads_the_file(self) -> bool:
        """Whether it needs the other rows of the file that is being filled."""
        return False

    def study(self, known: Known) -> Any:
        """What `informed` needs of one batch of that file."""
        return np.sum(self.check(known), axis=1)

    def informed(self, studied: Sequence[Any]) -> tuple[Self, int, int]:
        """The rule ready for a file, and how many of that file's rows test it and break it."""
        n_rows, n_broken = np.sum(studied, axis=0).tolist()
        return self, n_rows, n_broken


def are_few(n_broken: int, n_rows: int) -> bool:
    """Whether so many rows could just be mistyped."""
    return n_broken <= _MISTYPED_SHARE * n_rows + (n_rows >= 25)


def is_beyond_chance(n_rows: float, n_broken: float, chance: float, n_tried: float) -> bool:
    """Whether so few rows would hardly break any of the rules tried, if each held with this chance."""
    if n_rows <= 0 or (held := 1 - n_broken / n_rows) <= chance:
        return False
    # Chernoff's bound on the binomial's tail.
    surprise = held * math.log(held / max(chance, 1e-300))
    surprise += (1 - held) * math.log((1 - held) / (1 - chance)) if held < 1 else 0
    return n_rows * surprise > math.log(max(n_tried, 0.1) / _CHANCE_ALLOWED)


def rounding(known: Known, name: str) -> np.ndarray:
    """How far each value may lie from the number that was meant."""
    numbers = known.columns[name].numbers
    assert numbers
    # Programs often write six digits, whatever the size.
    own = np.maximum(numbers.precision.unit / 2, 5e-6 * np.abs(known.values[name]))
    return np.maximum(own, known.slack.get(name, 0))


def some_rows(n_rows: int, most: int) -> slice:
    return slice(None, None, n_rows // most + 1)
