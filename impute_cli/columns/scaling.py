"""The centre, scale and range of a column of numbers, in float64 and without wild readings."""

import re

import numpy as np
import polars as pl

from impute_cli.columns.column import Numbers
from impute_cli.columns.names import AMOUNT_WORD, words_of
from impute_cli.columns.number_text import find_precision
from impute_cli.columns.profile import Profile
from impute_cli.tables.hole_words import is_code

WILD_RANGES = 4  # a reading is wild this many ranges beyond all the others
_FEWEST_STEPS, _STEPS_APART = 20, 6  # by which zeros stand apart from the lowest readings
_SIGNED = re.compile(
    r"t|.*temp.*|t(min|max|avg|mean|air|soil)|dew.*|celsius|degc|c|balance|profit|net|change"
    r"|delta|diff|anomaly|level"
)


def without_wild(values: np.ndarray) -> np.ndarray:
    """Sorted values, less the few that a wide gap parts from all the others."""
    ordered = np.sort(values)
    n_doubtful = max(1, len(ordered) // 100)
    if len(ordered) < 8:
        return ordered
    # A code such as 9999 may be common and still be no reading.
    n_low = (ordered == ordered[0]).sum() if ordered[0] < 0 and is_code(ordered[0]) else 0
    n_high = (ordered == ordered[-1]).sum() if ordered[-1] > 0 and is_code(ordered[-1]) else 0
    start, stop = max(n_doubtful, n_low), len(ordered) - max(n_doubtful, n_high)
    if start >= stop or len(np.unique(ordered[start:stop])) < 3:
        return ordered
    with np.errstate(over="ignore"):
        gaps = np.diff(ordered)
        above = gaps[stop - 1 :] > WILD_RANGES * (ordered[stop - 1 : -1] - ordered[start])
        stop = stop + int(above.argmax()) if above.any() else len(ordered)
        below = gaps[:start] > WILD_RANGES * (ordered[stop - 1] - ordered[1 : start + 1])
    return ordered[np.flatnonzero(below)[-1] + 1 if below.any() else 0 : stop]


def find_numbers(profile: Profile, values: np.ndarray) -> Numbers:
    """`values` are the column's readings: no holes and no markers."""
    tame = without_wild(values)
    low, high = float(tame[0]), float(tame[-1])
    unit = max(-low, high) or 1.0  # squares of 1e-200 or 1e200 would leave float64
    center = float((tame / unit).mean() * unit) if low < high else low
    scale = float(((tame - center) / unit).std() * unit) or unit

    written = profile.written.drop_nulls()
    own = written.filter(written.cast(pl.Float64).is_between(low, high))
    words = words_of(profile.name)
    is_skewed = center - np.median(tame) > 0.15 * scale and low < 0.25 * center
    has_zeros = (tame == 0).mean() > 0.02
    is_amount = any(map(AMOUNT_WORD.fullmatch, words)) or is_skewed or has_zeros
    return Numbers(
        center,
        scale,
        low,
        high,
        find_precision(own if len(own) else pl.Series([repr(low), repr(high)])),
        profile.style,
        is_amount=bool(low >= 0 and is_amount and not any(map(_SIGNED.fullmatch, words))),
        is_binary=bool(high == 1 and np.isin(tame, (0, 1)).all() and low == 0),
        suspects=_suspects(values),
    )


def _suspects(values: np.ndarray) -> tuple[float, ...]:
    """An end of the column that looks like a code, and stands apart or piles up. Zeros must do both."""
    distinct, counts = np.unique(values, return_counts=True)
    found = []
    for end, neighbour in ((0, 1), (-1, -2)):
        value = float(distinct[end])
        is_lone_negative = (
            end == 0 and len(distinct) > 5 and value < 0 <= distinct[1] and counts[0] > 1
        )
        if not (is_code(value) or is_lone_negative):
            continue
        if (
            len(distinct) < 3
            or counts[end] > 3 * counts[neighbour]
            or (abs(value - distinct[neighbour]) > 0.2 * np.ptp(distinct))
        ):
            found.append(value)
    if len(distinct) > _FEWEST_STEPS + 1 and distinct[0] == 0 and counts[0] > max(2, counts[1]):
        steps = np.diff(distinct[: _FEWEST_STEPS + 2])
        found += [0.0] * bool(steps[0] >= _STEPS_APART * np.median(steps[1:]))
    return tuple(dict.fromkeys(found))
