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

MOST_GROUPS = 40  # a key with more values names subjects
_LEAST_LIKENESS = 0.25  # the correlation between two rows of a subject
_CONSTANT = 0.97  # of the pairs of its rows agree in a column that is the subject's own
_MOST_PAIRS, _FEWEST_PAIRS, _MOST_PAIRED = 4_000, 12, 4
_DEVIATIONS = 4  # of chance


class Subjects(NamedTuple):
    by: list[str]
    codes: np.ndarray  # of each row
    likeness: float  # summed over the columns that vary within a subject
    n_constants: int
    could_be_amounts: bool = False
    is_named: bool = False  # like a subject
    is_stated: bool = False

    @property
    def merit(self) -> float:
        return (self.likeness + self.n_constants / 2) * 1.5 ** (
            self.is_named - self.could_be_amounts
        )

    @property
    def are_many(self) -> bool:
        """Too many to learn as labels. A key that only settles one other column is a code for it."""
        is_clear = self.likeness > 0 or self.n_constants > 1 + self.could_be_amounts
        return self.is_stated or bool(self.codes.max() >= MOST_GROUPS and is_clear)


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


def is_a_clock_of(subjects: Subjects, times: np.ndarray, is_named: bool) -> bool:
    """A subject has each time once. Where chance could do that, there must be more to go by."""
    codes, n_rows = subjects.codes, len(times)
    if (times == NO_TIME).mean() > 0.1 or n_rows - paired(codes, times).max() - 1 > 0.1 * (
        n_rows - codes.max() - 1
    ):
        return False
    order = np.argsort(codes, kind="stable")
    steps = np.diff(times[order])[np.diff(codes[order]) == 0]
    is_in_order = len(steps) >= _FEWEST_PAIRS and (steps >= 0).mean() > 0.99
    is_no_row_number = len(np.unique(times)) < 0.7 * n_rows
    signs = [is_named, is_in_order and (is_named or is_no_row_number), subjects.are_many]
    return tells_apart(codes, times) or sum(map(bool, signs)) > 1


def likely_subjects(
    sample: Sample, columns: Sequence[Column], channels: Channels
) -> list[Subjects]:
    """The likeliest first. Two columns together must be better than either."""
    candidates = keys.key_columns(sample, columns)
    singles = {column.name: _judged(sample, [column], channels) for column in candidates}
    found = list(singles.values())
    parts = [
        c
        for c in candidates
        if c.role != Role.NUMBER or singles[c.name].codes.max() < keys.FEW_VALUES
    ]
    ranked = sorted(parts, key=lambda c: (c.role == Role.NUMBER, -singles[c.name].merit))
    for pair in combinations([c for c in parts if c in ranked[:_MOST_PAIRED]], 2):
        both = _judged(sample, pair, channels)
        if both.merit > max(singles[column.name].merit for column in pair):
            found.append(both)
    return sorted((own for own in found if own.merit), key=lambda own: -own.merit)


def without_a_clock(likely: Sequence[Subjects]) -> Subjects | None:
    """Any column splits a subject into parts that are more alike, so a second key must add much."""
    singles = [own for own in likely if len(own.by) == 1]
    best = singles[0] if singles else None
    if (
        likely
        and likely[0].are_many
        and not (best and (best.are_many or likely[0].merit < 1.3 * best.merit))
    ):
        return likely[0]
    return best if best and best.are_many else None


def stated_subjects(sample: Sample, by: Sequence[str]) -> Subjects:
    return Subjects(list(by), codes_of(sample, by), 0, 0, is_stated=True)


def _judged(sample: Sample, by: Sequence[Column], channels: Channels) -> Subjects:
    names, amounts = [c.name for c in by], [c.name for c in by if c.role == Role.NUMBER]
    codes = codes_of(sample, names)
    least = (0.3 * len(by) + 0.1 * bool(amounts)) * len(codes) ** 2 / sample.n_rows
    if len(codes) - codes.max() - 1 < max(least, _FEWEST_PAIRS):
        return Subjects(names, codes, 0, 0)
    # What an amount says as an amount, or each of two keys says alone, needs no subjects.
    fellows, given = _pairs(codes, of_one_subject=True), names if len(by) > 1 else amounts
    # Rows with nearly the same amount are alike as well. Those of the next subject are not.
    beside = [
        _pairs(codes_of(sample, sorted(names, key=amount.__eq__)), of_one_subject=False)
        for amount in amounts
    ]
    residuals = channels.take(np.hstack([fellows, *beside]).ravel()).unexplained(names, given)
    sizes = np.nansum(np.abs(residuals), axis=0) / (~np.isnan(residuals)).sum(axis=0).clip(1)
    residuals = residuals.clip(-2 * sizes, 2 * sizes)  # or a few far rows would decide
    cuts = np.cumsum([own.shape[1] for own in (fellows, *beside)])
    (likeness, doubt), *theirs = map(
        _correlation,
        np.split(residuals.reshape(2, cuts[-1], residuals.shape[1]), cuts[:-1], axis=1),
    )
    for other, its_doubt in theirs:
        likeness, doubt = (
            likeness - 1.5 * other.clip(0),
            np.hypot(doubt, its_doubt * (other > its_doubt)),
        )
    agreement, n_compared = channels.agreement(fellows, names)
    strangers = np.array([fellows[0], np.roll(fellows[1], len(fellows[1]) // 3)])
    chance = np.max([channels.agreement(own, names)[0] for own in (strangers, *beside)], axis=0)
    is_constant = (
        (agreement > _CONSTANT) & (n_compared * (1 - chance) > _DEVIATIONS**2) & (chance < 0.8)
    )
    is_alike = (likeness > np.maximum(_LEAST_LIKENESS, _DEVIATIONS * doubt)) & (
        agreement < _CONSTANT
    )[: len(likeness)]
    return Subjects(
        names,
        codes,
        float(likeness[is_alike].sum()),
        int(is_constant.sum()),
        bool(amounts),
        any(map(keys.is_station_name, names)),
    )


def _pairs(codes: np.ndarray, of_one_subject: bool) -> np.ndarray:
    """(2, pairs) rows: of one subject, or of a subject and the next. No subject has many more than the others."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    ordered, counts = codes[order], np.bincount(codes)
    is_pair = (np.diff(ordered) == 0) == of_one_subject
    if of_one_subject:
        turns = np.arange(len(codes)) - (counts.cumsum() - counts)[ordered]
        is_pair &= turns[:-1] < np.median(counts)
    firsts = rng.permutation(np.flatnonzero(is_pair))[:_MOST_PAIRS]
    return order[np.array([firsts, firsts + 1])]


def _correlation(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each number between the two of a pair, and the deviation that chance gives that."""
    first, second = pairs
    spread = np.where(np.isnan(first + second), 0, first**2 + second**2).sum(axis=0) / 2 + 1e-30
    products = np.nan_to_num(first * second)
    return products.sum(axis=0) / spread, np.sqrt((products**2).sum(axis=0)) / spread
