"""Tell quantities from identifiers, and labels from dates and free text."""

from collections import Counter

import numpy as np
import polars as pl

from impute_cli.columns.column import Role
from impute_cli.columns.names import AMOUNT_WORD, words_of
from impute_cli.columns.profile import Profile
from impute_cli.limits import MAX_LABELS
from impute_cli.tables.base import NOT_TEXT
from impute_cli.tables.date_words import (
    DATE_OR_TIME,
    TIME_WORDS,
    are_day_numbers,
    epoch_unit,
    is_compact_date,
)
from impute_cli.tables.hole_words import STRAY, USUAL_HOLES

Verdict = tuple[Role, str]

LONGEST_LABEL = 200
_IDENTIFIER_WORDS = {
    "id",
    "uuid",
    "guid",
    "zip",
    "zipcode",
    "postcode",
    "phone",
    "ssn",
    "isbn",
    "sk",
}
_KEY_WORDS = {"no", "nr", "number", "key", "code", "serial", "record", "row", "sku", "account"}
_TEXT_WORDS = {"note", "notes", "comment", "comments", "remark", "remarks", "description", "email"}


def holds_numbers(profile: Profile, hole_words: list[str]) -> bool:
    """Whether any words in the column are strays among numbers, not labels that look like them."""
    values, counts = profile.distinct
    n_numbers = int(counts.sum())
    if not n_numbers:
        return all(word in hole_words or USUAL_HOLES.fullmatch(word) for word in profile.words)
    words = {
        word: n
        for word, n in profile.words.items()
        if not (word in hole_words or STRAY.fullmatch(word))
    }
    n_words = sum(words.values())
    if not n_words:
        return True
    if len(words) > 10 and n_words > 0.1 * n_numbers:
        return False  # codes such as 113803 and PC 17599
    if len(values) <= 10 and (values % 1 == 0).all() and n_words >= max(3, 0.05 * n_numbers):
        return False  # answers such as 0, 1, 2 and 3+
    return n_numbers >= n_words or (len(values) > 20 and len(words) <= 3)


def judge_numbers(profile: Profile, is_reading: np.ndarray, places: np.ndarray) -> Verdict | None:
    """Why a column of numbers is no quantity, if there is evidence that it is not."""
    values, words = profile.numbers[is_reading], words_of(profile.name)
    n_distinct = len(np.unique(values))
    is_time_name = bool(TIME_WORDS.intersection(words)) or words[-1:] == ["at"]
    if is_time_name and epoch_unit(values, since_year=1986):
        return Role.DATE, "named like a time, and counts from 1970"
    if (values % 1).any():
        return None
    if is_compact_date(values) and (is_time_name or n_distinct >= 10):
        return Role.DATE, "dates written as 20120131"
    if are_day_numbers(words, values):
        return Role.DATE, "a spreadsheet's day numbers"
    if _is_named_identifier(words) and not np.isin(values, (0, 1)).all():
        return Role.IDENTIFIER, "named like one"
    is_distinct = n_distinct >= max(0.95 * len(values), 3)
    is_key_name = not words or words[-1] in _KEY_WORDS or words in (["index"], ["idx"])
    if is_distinct and is_key_name:
        return Role.IDENTIFIER, "named like a key, and never repeats"
    steps, row_steps = np.diff(values), np.diff(places[is_reading])
    is_dense = is_distinct and np.ptp(values) < 1.02 * len(places) and len(places) >= 30
    counts_rows = (
        max((steps == row_steps).mean(), (steps == -row_steps).mean()) if len(steps) else 0
    )
    is_cyclic = not is_distinct and n_distinct <= 366  # the hour of the day also counts up
    if len(values) >= 10 and ((counts_rows >= 0.9 and not is_cyclic) or is_dense):
        return Role.IDENTIFIER, "a counter"
    text = profile.text.filter(is_reading)
    if not text.str.contains(r"^\+?[0-9]+$").all():
        return None
    widths = text.str.len_bytes()
    width = widths.mode().max()
    is_fixed = (widths == width).sum() >= 0.8 * len(widths)
    n_padded = text.str.contains("^0[0-9]").sum()
    if n_padded >= max(2, 0.2 * len(text)) or (n_padded and is_fixed and widths.max() == width):
        return Role.IDENTIFIER, "leading zeros"
    is_long = widths.min() == widths.max() and len(text[0]) >= 8 and len(values) >= 5
    if (is_long and is_distinct and not any(map(AMOUNT_WORD.fullmatch, words))) or np.median(
        values
    ) > 2**53:
        return Role.IDENTIFIER, "long numbers of one width"
    return None


def judge_words(name: str, counts: Counter[str]) -> Verdict | None:
    """Why a column of words is no category, if it is not."""
    spellings, n_cells = pl.Series(list(counts)), counts.total()
    weights = np.array(list(counts.values()))
    if weights[spellings.str.contains(DATE_OR_TIME).to_numpy()].sum() >= 0.8 * n_cells:
        return Role.DATE, "dates or times"
    if spellings.str.contains(NOT_TEXT).any():
        return Role.TEXT, "not valid UTF-8"
    words = words_of(name)
    if _is_named_identifier(words):
        return Role.IDENTIFIER, "named like one"
    if len(counts) == 1:
        return None
    n_spaces = np.average(spellings.str.count_matches(r"\s+").to_numpy(), weights=weights)
    is_prose = (n_spaces >= 6 and len(counts) > 15) or (
        spellings.str.len_chars() >= LONGEST_LABEL
    ).any()
    if is_prose or _TEXT_WORDS.intersection(words[-1:]):
        return Role.TEXT, "free text"
    # The share of cells whose label comes once is the chance that a hole's label was never seen.
    if (weights == 1).sum() * 2 > n_cells or len(counts) > MAX_LABELS:
        reason = f"over {MAX_LABELS:,} labels" if len(counts) > MAX_LABELS else "rarely repeats"
        return (Role.TEXT if n_spaces >= 0.5 else Role.IDENTIFIER), reason
    return None


def _is_named_identifier(words: list[str]) -> bool:
    return (
        bool(_IDENTIFIER_WORDS.intersection(words[-1:]))
        or words[:1] == ["id"]
        or words[-2:] in (["zip", "code"], ["phone", "number"])
    )
