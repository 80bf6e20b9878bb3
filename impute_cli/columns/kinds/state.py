"""A setpoint, a valve or a mode: it holds its level, and then jumps to another."""

from typing import Self

import numpy as np

from impute_cli.columns.kinds.contract import Evidence, Kind
from impute_cli.columns.kinds.levels import MOST_LEVELS

_LEAST_STILL = 0.9  # of the steps
_FEWEST_STEPS = 12
_MOST_READ = 0.4  # of the rows, if it is logged on change
_MOST_CHANCE = 1e-3


class State(Kind, frozen=True, tag="state"):
    share_still: float
    is_logged_on_change: bool = False

    @classmethod
    def find(cls, evidence: Evidence, is_stated: bool) -> Self | None:
        (before, after), (values, counts) = evidence.steps, evidence.distinct
        jumps = np.abs(after - before)[after != before]
        share_still = 1 - len(jumps) / max(len(before), 1)
        if (
            len(before)
            and not share_still
            and len(evidence.known) < _MOST_READ * len(evidence.values)
        ):
            # Readings that were only seldom taken would now and then be equal.
            chance = (1 - ((counts / counts.sum()) ** 2).sum()) ** len(before)
            return cls(0, is_logged_on_change=True) if is_stated or chance < _MOST_CHANCE else None
        # A slow quantity with few digits stands still too, but moves a digit at a time.
        does_jump = (
            len(values) <= MOST_LEVELS or not len(jumps) or np.median(jumps) > 1.5 * evidence.unit
        )
        is_still = share_still >= _LEAST_STILL and len(before) >= _FEWEST_STEPS
        return cls(share_still) if is_stated or (is_still and does_jump) else None

    def describe(self) -> str:
        if self.is_logged_on_change:
            return "is a state, written only when it changes"
        return f"is a state: it holds its level in {np.floor(100 * self.share_still):.0f}% of the steps"
