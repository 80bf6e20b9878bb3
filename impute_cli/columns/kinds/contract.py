"""What every kind is given to go by, and what it may do."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl
from msgspec import Struct

Use = Literal["fill", "bound", "draw"]
_MOST_ROWS, _MOST_PREDICTORS = 3_000, 10


@dataclass(frozen=True)
class Evidence:
    """One column of numbers, and what could predict it."""

    name: str
    values: np.ndarray  # NaN where unknown; in a series, in time order
    unit: float  # of its last digit
    others: np.ndarray  # (rows, predictors) standardized, and 0 where unknown
    segments: np.ndarray | None = None  # of each row, in a series

    @property
    def is_series(self) -> bool:
        return self.segments is not None

    @cached_property
    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """In a series, each reading but the last of its segment, and the next one."""
        rows = np.flatnonzero(~np.isnan(self.values))
        pairs = (
            rows[:0] if self.segments is None else np.flatnonzero(np.diff(self.segments[rows]) == 0)
        )
        return self.known[pairs], self.known[pairs + 1]

    @cached_property
    def known(self) -> np.ndarray:
        return self.values[~np.isnan(self.values)]

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The values in order, and how often each comes."""
        values, counts = np.unique(self.known, return_counts=True)
        return values, counts

    @cached_property
    def scored_rows(self) -> np.ndarray:
        rows = np.flatnonzero(~np.isnan(self.values))
        return rows[:: len(rows) // _MOST_ROWS + 1]

    def predicted(self, signal: np.ndarray) -> np.ndarray:
        """A function of the column in its `scored_rows`, by a regression that leaves each row out."""
        rows = self.scored_rows
        own, others = signal[rows] - signal[rows].mean(), self.others[rows]
        closest = np.argsort(-np.abs(own @ others))[: min(2 * _MOST_PREDICTORS, len(rows) // 8)]
        terms = [np.ones(len(rows)), *others.T[closest]]
        if self.is_series:
            line = pl.Series(signal).fill_nan(None)
            before, after = line.shift(1).forward_fill(), line.shift(-1).backward_fill()
            terms.append(
                np.nan_to_num(((before + after) / 2).to_numpy()[rows] - signal[rows].mean())
                / (own.std() or 1)
            )
        design = np.column_stack(terms)
        solved = np.linalg.solve(design.T @ design + 1e-3 * np.eye(len(terms)), design.T)
        leverage = np.einsum("ij,ji->i", design, solved).clip(0, 0.9)
        return signal[rows] - (own - design @ (solved @ own)) / (1 - leverage)


class Feature(NamedTuple):
    """An input that a kind makes out of its column: about standardized, or one of `n_labels`."""

    name: str
    n_labels: int = 0


class Scored(NamedTuple):
    """A column's held-out cells, in its own units."""

    truth: np.ndarray
    fills: np.ndarray
    draws: np.ndarray  # of all the cells, several times over
    weights: np.ndarray


class Kind(Struct, frozen=True, tag_field="kind", forbid_unknown_fields=True):
    """Plain data, which a bundle stores. Every method but `describe` may be left as it is."""

    @classmethod
    def find(cls, evidence: Evidence, is_stated: bool) -> Self | None:
        """The kind, if the evidence is for it or the user has stated it."""
        return None

    def describe(self) -> str:
        """In plain words, with its evidence, to follow the column's name."""
        raise NotImplementedError

    def features(self) -> tuple[Feature, ...]:
        """What the model reads in place of the column itself."""
        return ()

    def encode(self, values: np.ndarray, cells: pl.Series) -> list[np.ndarray]:
        """Each of the features."""
        return []

    def settle(self, values: np.ndarray, gives_way: np.ndarray, use: Use) -> np.ndarray:
        """The nearest values that the column can hold. A limit `gives_way` where the data has left it."""
        return values

    def tuned(self, scored: Scored) -> Self:
        return self
