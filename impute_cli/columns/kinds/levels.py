"""Where an unseen value would be a surprise, only values that occur."""

from typing import Self

import numpy as np

from impute_cli.columns.kinds.contract import Evidence, Kind, Use
from impute_cli.errors import count

MOST_LEVELS = 30
_LEAST_REPEATS = 4  # of a level, on average
_MOST_SURPRISE = 0.02
_LEAST_EFFECT = 0.15  # of another column's variance
_MOST_IN_ORDER = (
    0.8,
    0.3,
)  # of that effect: among a few long, uneven numbers, and among any others
_MOST_CODES = 12


class Levels(Kind, frozen=True, tag="levels"):
    values: tuple[float, ...]
    n_readings: int

    @classmethod
    def find(cls, evidence: Evidence, is_stated: bool) -> Self | None:
        values, counts = evidence.distinct
        # The share of cells whose value comes once is the chance that the next one is new.
        is_closed = (
            counts == 1
        ).sum() <= _MOST_SURPRISE * counts.sum() and counts.mean() >= _LEAST_REPEATS
        if is_stated or (is_closed and 1 < len(values) <= MOST_LEVELS):
            return cls(tuple(values.tolist()), int(counts.sum()))
        return None

    def describe(self) -> str:
        return f"holds only {count(len(self.values), 'value')} in {self.n_readings:,} readings"

    def settle(self, values: np.ndarray, gives_way: np.ndarray, use: Use) -> np.ndarray:
        levels = np.array(self.values)
        nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, values)]
        return np.where(gives_way, values, nearest)


def are_unordered(evidence: Evidence) -> bool:
    """Whether whole numbers are codes: the other columns follow them, but not in their order."""
    values, counts = evidence.distinct
    is_even = len(np.unique(np.diff(values))) == 1
    if (
        (values % 1).any()
        or len(values) < 3 + is_even
        or evidence.is_series
        or not Levels.find(evidence, False)
    ):
        return False
    if not is_even and len(f"{values[0]:.0f}") != len(f"{values[-1]:.0f}"):
        return False  # codes count up, or have one width; 1, 7, 28 and 365 are amounts
    rows = evidence.scored_rows
    level, others = np.searchsorted(values, evidence.values[rows]), evidence.others[rows]
    others = others - others.mean(axis=0)
    members = np.eye(len(values))[level]
    between = ((members.T @ others) ** 2 / members.sum(axis=0).clip(1)[:, None]).sum(axis=0)
    ranks = (counts.cumsum() - counts / 2)[level]
    in_order = ((ranks - ranks.mean()) @ others) ** 2 / (ranks.var() * len(rows) + 1e-9)
    is_clear = between > (_LEAST_EFFECT + 3 * len(values) / len(rows)) * (others**2).sum(axis=0)
    if not is_clear.any():  # then by their look: a few uneven numbers, as 200 and 404
        is_round = not (values % 5).any()  # as prices and sizes are
        return bool(
            values[0] >= 100
            and not (is_even or is_round)
            and len(values) <= _MOST_CODES
            and np.ptp(values) > 3 * len(values)
        )
    return bool(
        (
            in_order
            < _MOST_IN_ORDER[bool(is_even or values[0] < 10 or len(values) > _MOST_CODES)] * between
        )[is_clear].all()
    )
