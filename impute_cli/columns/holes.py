"""Decide, on the whole table's evidence, which words and numbers mark a hole in each column."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from impute_cli.columns.column import Holes
from impute_cli.columns.profile import Profile
from impute_cli.columns.scaling import WILD_RANGES
from impute_cli.tables.hole_words import (
    DASHES,
    NEVER_A_LABEL,
    NUMBER_HOLES,
    OVERFLOWS,
    RARELY_A_LABEL,
    is_conventional,
)

_MOST_MARKERS, _FEWEST_TOGETHER = 3, 3


def find_markers(profiles: Sequence[Profile]) -> tuple[list[list[float]], list[float]]:
    """The numbers that mark holes: in each column, and the negative ones in any."""
    n_lowest = Counter(
        value
        for values, counts in (profile.distinct for profile in profiles)
        for value in values[:_MOST_MARKERS][counts[:_MOST_MARKERS] > 1].tolist()
    )
    markers: set[float] = set()
    for profile in profiles:
        values, counts = profile.distinct
        for n_candidates, value in enumerate(values[:_MOST_MARKERS].tolist(), 1):
            if value >= 0 or not (is_conventional(value) or n_lowest[value] > 1):
                break
            if _is_far_below(value, values[n_candidates:], counts[n_candidates:]):
                markers.update(values[:n_candidates].tolist())
    per_column = []
    for profile in profiles:
        per_column.append(
            list(takewhile(markers.__contains__, _lying_outside(profile.distinct[0])))
        )
    _add_overflows(profiles, per_column)
    _add_companions(profiles, per_column)
    return per_column, sorted(markers)


def _add_overflows(profiles: Sequence[Profile], per_column: list[list[float]]) -> None:
    """One that comes only once may be a reading, however far out."""
    found, n_cells = [], Counter[float]()
    for profile, own in zip(profiles, per_column, strict=True):
        values, counts = profile.distinct
        rest = values[len(own) : -1]
        if (
            len(rest) > 5
            and values[-1] in OVERFLOWS
            and values[-1] - rest[-1] > WILD_RANGES * np.ptp(rest)
        ):
            found.append((own, float(values[-1])))
            n_cells[float(values[-1])] += int(counts[-1])
    for own, value in found:
        own += [value] * (n_cells[value] > 1)


def _add_companions(profiles: Sequence[Profile], per_column: list[list[float]]) -> None:
    """A column's one negative number is a marker if it comes in the rows that have another's."""
    marked = [np.isin(p.numbers, own) for p, own in zip(profiles, per_column, strict=True) if own]
    for profile, own in zip(profiles, per_column, strict=True):
        values, counts = profile.distinct
        if (
            own
            or len(values) <= 5
            or not values[0] < 0 <= values[1]
            or counts[0] < _FEWEST_TOGETHER
        ):
            continue
        rows = profile.numbers == values[0]
        if any((rows & theirs).sum() >= 0.9 * (rows | theirs).sum() for theirs in marked):
            own.append(float(values[0]))


def _lying_outside(values: np.ndarray) -> list[float]:
    """The lowest values, unless one is small and just a usual step from the next, as -1 is from 0."""
    lowest, steps = values[:_MOST_MARKERS].tolist(), np.diff(values[:12])
    for i, value in enumerate(lowest[: max(len(steps) - 1, 0)]):
        if value > -99 and steps[i] <= 1.5 * np.median(steps[i + 1 :]):
            return lowest[:i]
    return lowest


def _is_far_below(value: float, rest: np.ndarray, counts: np.ndarray) -> bool:
    if not len(rest):
        return False
    is_unmistakable = value <= -99 and is_conventional(value)
    if len(rest) < 5 and not is_unmistakable:
        # -1, 0 and 1 are a scale, not a marker and two values.
        return rest[0] - value > 8 * max(rest[-1] - rest[0], 1)
    bulk_end = rest[
        np.searchsorted(np.cumsum(counts), counts.sum() * (0.5 if is_unmistakable else 0.9))
    ]
    spread = (bulk_end - rest[0]) or (rest[min(len(rest) // 2 + 1, len(rest) - 1)] - rest[0])
    return bool(rest[0] - value > spread * (1 if is_conventional(value) else 2))


def number_holes(profile: Profile, markers: Sequence[float]) -> Holes:
    """A lone dash is how accountants write zero, unless the column writes its zeros out."""
    dashes = [dash for dash in DASHES if dash in profile.words]
    has_zero = bool((profile.distinct[0] == 0).any())
    return Holes(spellings=tuple(dashes) if has_zero else (), markers=tuple(markers))


def label_holes(labels: Sequence[Profile], numbers: Sequence[Profile]) -> list[Holes]:
    """Among labels `NA` may be Namibia and `None` an answer, so the rest of the file must tell."""
    in_numbers: Counter[str] = Counter()
    for profile in numbers:
        if len(profile.distinct[0]):  # a column of nothing but NA may as well be one of labels
            in_numbers |= profile.words
    n_columns = Counter(w for profile in labels for w in profile.words if w in RARELY_A_LABEL)
    has_empties = any(profile.has_empties for profile in (*labels, *numbers))
    decided = []
    for profile in labels:
        spellings, bare_spellings = [], []
        for word in filter(NUMBER_HOLES.fullmatch, profile.words):
            is_word = (profile.text == word).fill_null(False).to_numpy()
            others_quoted = profile.quoted[~is_word & profile.text.is_not_null().to_numpy()]
            # A word that could be an answer must be about as common among the numbers.
            least = 1 if word in RARELY_A_LABEL else profile.words[word] / 4
            is_the_files_way = in_numbers[word] >= least or (
                n_columns[word] > 1 and not has_empties
            )
            is_usual_answer = is_word.mean() > 0.5
            if len(others_quoted) and others_quoted.all() and not profile.quoted[is_word].all():
                bare_spellings.append(word)
            elif word in NEVER_A_LABEL or (
                is_the_files_way
                and not (profile.has_empties or is_usual_answer or _fits_in(word, profile))
            ):
                spellings.append(word)
        decided.append(Holes(tuple(spellings), tuple(bare_spellings)))
    return decided


def _fits_in(word: str, profile: Profile) -> bool:
    """Whether the word looks like the column's labels: NA among DE and FR, None among Low and High."""
    others = [other for other in profile.words if other != word]
    if word.isalpha() and len(word) == 2:
        alike = [o for o in others if len(o) == 2 and o.isalpha() and o.isupper() == word.isupper()]
        return len(alike) * 2 > len(others) or bool({"EMEA", "APAC", "LATAM"}.intersection(others))
    degrees = {"low", "mild", "some", "few", "light", "minor", "moderate", "partial", "slight"}
    return word.lower() in ("none", "nil") and any(other.lower() in degrees for other in others)
