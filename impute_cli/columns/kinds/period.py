"""One of a run of columns that hold one quantity at one time after another, as a column a year does."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from impute_cli.columns.kinds.contract import Kind

_FEWEST_PERIODS, _FEWEST_PAIRS = 5, 8
_MOST_STEP = 0.3  # between neighbouring columns, of the spread within one
_MOST_NEAR = 0.8  # the step to the next column, over that to the third


class Period(Kind, frozen=True, tag="period"):
    first: str  # the run's first column
    n_periods: int

    def describe(self) -> str:
        return f"is one of {self.n_periods} periods of one quantity, from {self.first} on"


def runs_of_periods(names: Sequence[str], columns: Sequence[np.ndarray]) -> Iterator[slice]:
    """Of some neighbouring columns of numbers."""
    sizes = [np.arcsinh(own) for own in columns]  # as logarithms, for amounts of any size

    def apart(first: int, second: int) -> float:
        pairs = np.array([sizes[first], sizes[second]])
        pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
        if pairs.shape[1] < _FEWEST_PAIRS:
            return np.nan
        return float(np.abs(pairs[0] - pairs[1]).mean() / (pairs[0].std() + 1e-30))

    steps = np.array([apart(j, j + 1) for j in range(len(columns) - 1)])
    ends = np.flatnonzero(~(steps < _MOST_STEP)) + 1
    for start, stop in zip([0, *ends.tolist()], [*ends.tolist(), len(columns)], strict=True):
        if stop - start >= _FEWEST_PERIODS:
            further = np.nan_to_num([apart(j, j + 3) for j in range(start, stop - 3)]).mean()
            are_years = all(re.search(r"(19|20)\d\d", name) for name in names[start:stop])
            if are_years or steps[start : stop - 1].mean() < _MOST_NEAR * further:
                yield slice(start, stop)
