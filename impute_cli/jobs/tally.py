"""What happened to one column, counted in a way that adds up over batches."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from impute_cli.columns.column import Column
from impute_cli.columns.matrix import standardize
from impute_cli.columns.reading import Reading

_MOST_EXAMPLES = 50


@dataclass
class Tally:
    n_holes: int = 0
    n_filled: int = 0
    left: Counter[str] = field(default_factory=Counter)  # holes of a filled column, by reason
    markers: Counter[str] = field(default_factory=Counter)
    n_odd: int = 0
    odd: list[str] = field(default_factory=list)  # the first few strays or unseen labels
    n_wild: int = 0
    wildest: float = 0.0
    n_values: int = 0
    n_outside: int = 0  # the fit's range
    total: float = 0.0  # of the standardized values
    squares: float = 0.0
    lowest: tuple[float, int] = (np.inf, 0)  # a value, and how often it came
    highest: tuple[float, int] = (-np.inf, 0)

    @classmethod
    def of(cls, column: Column, reading: Reading) -> "Tally":
        values = reading.values[~np.isnan(reading.values)]
        tally = cls(
            n_holes=int(np.count_nonzero(reading.is_hole)),
            markers=reading.markers,
            n_odd=reading.odd.total(),
            odd=list(reading.odd)[:_MOST_EXAMPLES],
            n_values=len(values),
        )
        if (numbers := column.numbers) and len(values):
            low, high = float(values.min()), float(values.max())
            if low < numbers.low or high > numbers.high:
                tally.n_outside = int(((values < numbers.low) | (values > numbers.high)).sum())
                tally.lowest = low, int((values == low).sum())
                tally.highest = high, int((values == high).sum())
            scaled = standardize(values, numbers)
            tally.total, tally.squares = float(scaled.sum()), float(scaled @ scaled)
        return tally

    def note_wild(self, values: np.ndarray) -> None:
        self.n_wild, self.wildest = len(values), float(values[np.abs(values).argmax()])

    def add(self, other: "Tally") -> None:
        for name in (
            "n_holes",
            "n_filled",
            "n_odd",
            "n_wild",
            "n_values",
            "n_outside",
            "total",
            "squares",
        ):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.left.update(other.left)
        self.markers.update(other.markers)
        self.odd = list(dict.fromkeys(self.odd + other.odd))[:_MOST_EXAMPLES]
        self.wildest = max(self.wildest, other.wildest, key=abs)
        self.lowest = _extreme(min(self.lowest, other.lowest)[0], self.lowest, other.lowest)
        self.highest = _extreme(max(self.highest, other.highest)[0], self.highest, other.highest)


def _extreme(value: float, *counted: tuple[float, int]) -> tuple[float, int]:
    return value, sum(n for other, n in counted if other == value)
