"""Find the subjects of a panel, whose rows are alike beyond what each row says of itself."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from impute_cli.columns.clock import NO_TIME
from impute_cli.columns.column import Column, Role
from impute_cli.columns.sample import Sample
from impute_cli.layout import keys
from impute_cli.layout.autocorrelation import Channels

_LEAST_LIKENESS = 0.25  # the correlation between two rows of a subject
_CONSTANT = 0.97  # of the pairs of its rows agree in a column that is the subject's own
_MOST_PAIRS, _FEWEST_PAIRS, _MOST_PAIRED = 4_000, 12, 4
_DEVIATIONS = 4  # of chance


class Subjects(NamedTuple):
    by: list[str]
    codes: np.ndarray  # of each row
    likeness: float  # summed over the columns that vary within a subject
    n_constants: int

    @property
    def merit(self) -> float:
        return self.likeness + self.n_constants / 2


def codes_of(sample: Sample, by: Sequence[str]) -> np.ndarray:
    """Numbers stay in their order."""
    codes = np.zeros(len(sample.rows), np.int64)
    for profile in map(sample.profile, by):
        cells = profile.text if profile.words else pl.Series(profile.numbers)
        codes = paired(codes, cells.rank("dense").fill_null(0).to_numpy())
    return codes


def paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A code from 0 for each pair of values that occurs."""
    ranks = [pl.Series(own).rank("dense").cast(pl.Int64) for own in (first, second)]
    return (ranks[0] * (len(first) + 1) + ranks[1]).rank("dense").cast(pl.Int64).to_numpy() - 1


def n_pairs(codes: np.ndarray) -> float:
    counts = np.bincount(codes)
    return float(counts @ (counts - 1) / 2)


def tells_apart(groups: np.ndarray, values: np.ndarray) -> bool:
    """Whether rows of a group share a value far more seldom than chance would have them."""
    expected = n_pairs(groups) * n_pairs(paired(values * 0, values)) / n_pairs(groups * 0)
    return expected >= _FEWEST_PAIRS and n_pairs(paired(groups, values)) < expected / 10


def is_a_clock_of(subjects: np.ndarray, times: np.ndarray, is_named: bool) -> bool:
    """A subject has each time once. Unless that is telling, its rows must also be in their order."""
    if (times == NO_TIME).mean() > 0.1:
        return False
    n_fellows = len(subjects) - subjects.max() - 1
    if len(subjects) - paired(subjects, times).max() - 1 > 0.1 * n_fellows:
        return False
    order = np.argsort(subjects, kind="stable")
    steps = np.diff(times[order])[np.diff(subjects[order]) == 0]
    is_in_order = len(steps) >= _FEWEST_PAIRS and (steps >= 0).mean() > 0.99
    return is_named or is_in_order or tells_apart(subjects, times)


def likely_subjects(
    sample: Sample, columns: Sequence[Column], channels: Channels
) -> list[Subjects]:
    """The likeliest first. Two columns together must be clearly better than either."""
    candidates = keys.key_columns(sample, columns)
    singles = {column.name: _judged(sample, [column], channels) for column in candidates}
    found = list(singles.values())
    ranked = sorted(candidates, key=lambda c: (c.role == Role.NUMBER, -singles[c.name].merit))
    for pair in combinations([c for c in candidates if c in ranked[:_MOST_PAIRED]], 2):
        both = _judged(sample, pair, channels)
        if both.merit > 1.3 * max(singles[column.name].merit for column in pair):
            found.append(both)
    return sorted((own for own in found if own.merit), key=lambda own: -own.merit)


def stated_subjects(sample: Sample, by: Sequence[str]) -> Subjects:
    return Subjects(list(by), codes_of(sample, by), 0, 0)


def _judged(sample: Sample, by: Sequence[Column], channels: Channels) -> Subjects:
    subjects = stated_subjects(sample, [column.name for column in by])
    fellows = _pairs(subjects.codes, of_one_subject=True)
    n_fellows = len(subjects.codes) - subjects.codes.max() - 1
    if n_fellows < max(0.3 * len(sample.rows) ** 2 / sample.n_rows, _FEWEST_PAIRS):
        return subjects
    likeness = _correlation(channels, fellows, subjects.by, _DEVIATIONS)
    agreement, n_compared = channels.agreement(fellows, subjects.by)
    chance, _ = channels.agreement(
        np.array([fellows[0], np.roll(fellows[1], len(fellows[1]) // 3)]), subjects.by
    )
    for amount in (column.name for column in by if column.role == Role.NUMBER):
        # Rows with nearly the same amount are alike as well. Those of the next subject are not.
        codes = codes_of(sample, sorted(subjects.by, key=amount.__eq__))
        others = _pairs(codes, of_one_subject=False)
        likeness -= _correlation(channels, others, subjects.by, 0).clip(0)
        chance = np.maximum(chance, channels.agreement(others, subjects.by)[0])
    is_constant = (
        (agreement > _CONSTANT) & (n_compared * (1 - chance) > _DEVIATIONS**2) & (chance < 0.8)
    )
    likeness = likeness[(agreement < _CONSTANT)[: len(likeness)]]
    return subjects._replace(
        likeness=float(likeness[likeness > _LEAST_LIKENESS].sum()),
        n_constants=int(is_constant.sum()),
    )


def _pairs(codes: np.ndarray, of_one_subject: bool) -> np.ndarray:
    """(2, pairs) rows: of one subject, or of a subject and the next."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    firsts = np.flatnonzero((np.diff(codes[order]) == 0) == of_one_subject)
    firsts = rng.permutation(firsts)[:_MOST_PAIRS]
    return order[np.array([firsts, firsts + 1])]


def _correlation(
    channels: Channels, pairs: np.ndarray, by: Sequence[str], n_deviations: float
) -> np.ndarray:
    """Of each number, beyond what its own row says of it; 0 where chance could give as much."""
    first, second = np.split(channels.take(pairs.ravel()).unexplained(by), 2)
    spread = np.where(np.isnan(first + second), 0, first**2 + second**2).sum(axis=0) / 2
    products = np.nan_to_num(first * second)
    is_clear = products.sum(axis=0) > n_deviations * np.sqrt((products**2).sum(axis=0))
    return products.sum(axis=0) / (spread + 1e-30) * is_clear
