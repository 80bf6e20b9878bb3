"""Codes off the scale, such as 97, 98 and 99 beside answers of 1 to 5. They stay, and count as unknown."""

import re

import numpy as np

from impute_cli.tables.hole_words import is_code as looks_like_a_code

_CODE = re.compile(r"-[1-9]|-?(9*[5-9]|66+|77+|88+|9+4)")
_LONGEST_SCALE = 12
_LEAST_GAP = 3
_MOST_SHARE = 0.15  # of a code that is close to the scale, such as 7 or 9


def find_codes(values: np.ndarray, counts: np.ndarray) -> list[float]:
    """`values` are a column's distinct readings, in order."""
    is_code = np.array(
        [bool(_CODE.fullmatch(f"{value:.10g}")) for value in values[: 2 * _LONGEST_SCALE]]
    )
    if len(values) <= len(is_code) and not (values % 1).any():
        # The scale is the run of values, with no wide gap in it, that holds the most cells.
        run = np.cumsum(np.diff(values, prepend=values[0]) >= _LEAST_GAP)
        is_scale = run == np.bincount(run, counts * ~(is_code & (np.abs(values) > 6))).argmax()
        scale, rest = values[is_scale], ~is_scale
        is_short = (
            len(scale) > 1
            and -3 <= scale[0] <= (3 if (np.abs(values[rest]) > 20).all() else 1)
            and np.ptp(scale) <= _LONGEST_SCALE
        )
        # A count's last few values thin out, and may leave a gap by chance.
        is_apart = (
            (np.abs(values) > 20) | (values < 0) | (counts >= 3) & (counts[is_scale][-1] >= 5)
        )
        is_apart &= (np.abs(values) > 20) | (values < 0) | (counts <= _MOST_SHARE * counts.sum())
        if is_short and rest.any() and (is_code & is_apart)[rest].all():
            return values[rest].tolist()
    # One negative code in a heap, well below readings that are never negative.
    if (
        len(values) > 5
        and values[0] < 0 <= values[1]
        and _CODE.fullmatch(f"{values[0]:g}".replace("0.", "").replace(".", ""))
    ):
        steps = np.diff(values)
        if counts[0] >= 5 * counts[1] and steps[0] >= _LEAST_GAP * np.median(steps):
            return [float(values[0])]
    # Beside any other readings, an end that looks like a marker and stands well apart.
    ends = [(0, 1), (-1, -2)] if len(values) > 5 else []
    return [
        float(values[end])
        for end, inner in ends
        if looks_like_a_code(values[end])
        and abs(values[end]) >= 99
        and counts[end] > 1
        and abs(values[end] - values[inner]) > 0.15 * np.ptp(values)
    ]
