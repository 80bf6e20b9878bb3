"""One column is never above another, as a day's low is never above its close."""

from collections.abc import Iterator, Mapping
from statistics import NormalDist
from typing import Self

import numpy as np

from impute_cli.columns.column import Column, Role
from impute_cli.columns.kinds.angle import Angle
from impute_cli.rules.contract import (
    Guesses,
    Known,
    Rule,
    Search,
    are_few,
    is_beyond_chance,
    some_rows,
)

_FEWEST_GAPS = 20  # short scales that go together are in order by chance
_MOST_ROWS, _MOST_COLUMNS = 1_000, 100
_EDGE = (
    0.04,
    0.2,
    0.36,
)  # at a hard edge, the first of these quantiles is under this share of the second


class Order(Rule, frozen=True, tag="order"):
    lower: str
    higher: str

    @classmethod
    def find(cls, search: Search) -> Iterator[Self]:
        known = search.known
        names = [n for n in known.names_with(Role.NUMBER) if not known.columns[n].kind_of(Angle)][
            :_MOST_COLUMNS
        ]
        values = known.matrix(names)[some_rows(len(known), _MOST_ROWS)]
        shuffled = values[np.random.default_rng(0).permutation(len(values))]
        settled = [set(rule.names) for rule in search.found]
        for i, lower in enumerate(names):
            n_above, n_by_chance = (
                (values[:, i, None] > own).sum(axis=0) for own in (values, shuffled)
            )
            for j in np.flatnonzero(
                (n_above <= 0.03 * len(values) + 1) & (n_by_chance > 3 * n_above + 5)
            ).tolist():
                if i == j or any({lower, names[j]} <= own for own in settled):
                    continue
                n_rows, n_broken = np.sum(cls(lower, names[j]).check(known), axis=1).tolist()
                chance = max(
                    _chance_by_the_gap(known.matrix([lower, names[j]])),
                    1 - n_by_chance[j] / len(values),
                )
                if are_few(2 * n_broken, n_rows + 25) and is_beyond_chance(
                    n_rows, n_broken, chance, len(names) ** 2
                ):
                    yield cls(lower, names[j], n_rows=n_rows, n_broken=n_broken)

    @property
    def names(self) -> tuple[str, ...]:
        return self.lower, self.higher

    def describe(self, columns: Mapping[str, Column]) -> str:
        return f"{self.lower} ≤ {self.higher}"

    def adjust(self, guesses: Guesses) -> None:
        low, high = (guesses.values[name] for name in self.names)
        moves_low, moves_high = (guesses.is_open[name] & (low > high) for name in self.names)
        met = np.where(moves_low & moves_high, (low + high) / 2, np.where(moves_low, high, low))
        low[moves_low], high[moves_high] = met[moves_low], met[moves_high]

    def check(self, known: Known) -> tuple[np.ndarray, np.ndarray]:
        gaps = known.values[self.higher] - known.values[self.lower]
        return ~np.isnan(gaps), gaps < 0


def _chance_by_the_gap(pairs: np.ndarray) -> float:
    """That a row is in order just because one column is mostly the larger.

    A rule shows as an edge: gaps come right up to zero, and stop there.
    """
    pairs = pairs[~np.isnan(pairs).any(axis=1)]
    pairs = pairs[pairs.any(axis=1)]  # two zeros say nothing
    # Small counts lie near each other anyway, so amounts are compared by their share.
    gaps = (pairs[:, 1] - pairs[:, 0]) / (pairs.sum(axis=1) if (pairs >= 0).all() else 1)
    if len(np.unique(gaps)) < _FEWEST_GAPS:
        return 1.0
    near, further = np.quantile(gaps, _EDGE[:2])
    if near > _EDGE[2] * further:
        return 1.0
    scales = [gaps, *([np.log(pairs[:, 1] / pairs[:, 0])] if (pairs > 0).all() else [])]
    return max(NormalDist().cdf(own.mean() / own.std()) for own in scales)
