"""A meter's reading or a running total: it only rises, or starts again from near zero."""

from typing import Self

from impute_cli.columns.kinds.contract import Evidence, Kind
from impute_cli.errors import count

_FEWEST_RISES = 20
_RISES_TO_A_FALL, _RISES_TO_A_RESET = 200, 5
_RESET = 0.4  # of the reading before it, at most


class Counter(Kind, frozen=True, tag="counter"):
    n_rises: int
    n_resets: int

    @classmethod
    def find(cls, evidence: Evidence, is_stated: bool) -> Self | None:
        before, after = evidence.steps
        n_rises, is_reset = int((after > before).sum()), (after >= 0) & (after < _RESET * before)
        n_falls = ((after < before) & ~is_reset).sum()
        is_counter = n_rises >= max(
            _FEWEST_RISES, _RISES_TO_A_RESET * is_reset.sum()
        ) and n_rises >= _RISES_TO_A_FALL * (n_falls - is_reset.sum() / 10)
        return cls(n_rises, int(is_reset.sum())) if is_stated or is_counter else None

    def describe(self) -> str:
        resets = f", and starts again {count(self.n_resets, 'time')}" * bool(self.n_resets)
        return f"is a counter: it rises in {count(self.n_rises, 'step')}{resets}"
