"""A column that never held zero gets none."""

from typing import Self

import numpy as np

from impute_cli.columns.kinds.contract import Evidence, Kind, Use


class Positive(Kind, frozen=True, tag="positive"):
    floor: float

    @classmethod
    def find(cls, evidence: Evidence, is_stated: bool) -> Self | None:
        lowest = evidence.distinct[0][0]
        # Far from zero the floor would never be met, and so says nothing.
        if is_stated or 0 < lowest < np.ptp(evidence.known):
            return cls(float(max(lowest / 2, evidence.unit)))
        return None

    def describe(self) -> str:
        return "is never zero"

    def settle(self, values: np.ndarray, gives_way: np.ndarray, use: Use) -> np.ndarray:
        return np.where(gives_way, values, values.clip(self.floor))
