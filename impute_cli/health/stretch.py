"""Some rows of a series, as the checks read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from impute_cli.columns.column import Column
from impute_cli.columns.kinds.skewed import Skewed
from impute_cli.columns.matrix import unstandardize
from impute_cli.layout.timeline import Timeline


class Readings(NamedTuple):
    """Of one channel, with its holes left out."""

    rows: np.ndarray
    values: np.ndarray  # standardized, but never in logarithms
    follows: np.ndarray  # whether the reading before is of the same segment

    @property
    def changes(self) -> np.ndarray:
        """From the reading before; NaN at a segment's first."""
        return np.where(self.follows, np.diff(self.values, prepend=self.values[:1]), np.nan)

    def run_lengths(self, goes_on: np.ndarray) -> np.ndarray:
        """For each reading, the length of the run that it is in."""
        runs = np.cumsum(~(goes_on & self.follows))
        return np.bincount(runs)[runs]

    def lasting(self, is_marked: np.ndarray, n_readings: int) -> np.ndarray:
        """The marks that come so many times in a row."""
        if not is_marked.any():
            return is_marked
        return is_marked & (self.run_lengths(is_marked & np.roll(is_marked, 1)) >= n_readings)


@dataclass(frozen=True)
class Stretch:
    """In order of segment and time."""

    inputs: Sequence[Column]
    values: np.ndarray  # like X
    timeline: Timeline

    @cached_property
    def channels(self) -> list[Readings]:
        """Of the numbers."""
        found = []
        for column, own in zip(self.inputs, self.values.T, strict=True):
            if numbers := column.numbers:
                own = np.ascontiguousarray(own)
                rows = np.flatnonzero(~np.isnan(own))
                values, segments = own[rows], self.timeline.segments[rows]
                if column.kind_of(Skewed):
                    values = (unstandardize(values, column) - numbers.center) / numbers.scale
                follows = np.diff(segments, prepend=-1) == 0
                found.append(Readings(rows, values.clip(-1e9, 1e9), follows))
        return found


def quantile(values: np.ndarray, share: float, otherwise: float = np.inf) -> float:
    values = values[~np.isnan(values)]
    return float(np.quantile(values, share, method="higher")) if len(values) else otherwise
