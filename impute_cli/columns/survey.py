"""Give every column of a sample its role, holes, labels and scaling."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from msgspec.structs import replace

from impute_cli.columns.column import Column, Holes, Labels, Role, Schema
from impute_cli.columns.holes import find_markers, label_holes, number_holes
from impute_cli.columns.kinds.codes import find_codes
from impute_cli.columns.labels import find_labels, is_true_or_false, truth_of
from impute_cli.columns.profile import Profile
from impute_cli.columns.roles import holds_numbers, judge_numbers, judge_words
from impute_cli.columns.scaling import find_numbers
from impute_cli.columns.stated import Stated, numbers_among
from impute_cli.errors import ImputeError, count, quote
from impute_cli.limits import MAX_LABELS, MAX_LABELS_IN_ALL
from impute_cli.tables.hole_words import NUMBER_HOLES, USUAL_HOLES

_MOST_NUMBERED_CLASSES = 10


@dataclass(frozen=True)
class Choices:
    """What the user said about the columns, by their exact names."""

    stated: Mapping[str, Stated]
    columns: frozenset[str] = frozenset()
    exclude: frozenset[str] = frozenset()
    categorical: frozenset[str] = frozenset()
    target: str | None = None
    task: str | None = None
    reserved: Mapping[str, Role] = field(default_factory=dict)  # the clock and the group keys
    is_series: bool = False
    fill_all: bool = False
    kinds: Mapping[str, str] = field(default_factory=dict)

    def finds_codes(self, name: str) -> bool:
        return not (
            name in self.kinds
            or name in self.categorical
            or name == self.target
            or self.stated[name].kept
        )


def survey(profiles: Sequence[Profile], places: np.ndarray, choices: Choices) -> Schema:
    """`places` holds each sampled row's number in its file."""
    beside_numbers = (word for p in profiles if len(p.distinct[0]) for word in p.words)
    in_use = list(set(filter(NUMBER_HOLES.fullmatch, beside_numbers)))
    is_numeric = {
        p.name: holds_numbers(
            p, in_use + choices.stated[p.name].tokens + choices.stated[p.name].kept
        )
        for p in profiles
    }
    read = [p for p in profiles if not p.typed_role and p.name not in choices.exclude]
    numeric = [p for p in read if is_numeric[p.name]]
    worded = [p for p in read if not is_numeric[p.name]]
    markers, all_markers = find_markers(numeric)
    holes = {p.name: number_holes(p, own) for p, own in zip(numeric, markers, strict=True)}
    holes |= {p.name: own for p, own in zip(worded, label_holes(worded, numeric), strict=True)}
    n_rows = int(np.any([p.text.is_not_null().to_numpy() for p in profiles], axis=0).sum())

    columns = []
    for profile in profiles:
        name = profile.name
        column = Column(name, Role.EMPTY, "", choices.stated[name].over(holes.get(name, Holes())))
        if name in choices.exclude:
            column = replace(column, role=Role.EXCLUDED, reason="--exclude")
        elif name in choices.reserved:
            column = replace(column, role=choices.reserved[name], reason="places the readings")
            is_occasion = column.role == Role.TIME and not choices.is_series and is_numeric[name]
            if is_occasion and len(profile.distinct[0]):  # a rule may go by a visit's number
                column = replace(column, numbers=find_numbers(profile, profile.distinct[0]))
        elif profile.typed_role:
            column = replace(column, role=profile.typed_role, reason="its type")
        elif is_numeric[name]:
            column = _survey_numbers(column, profile, places, choices)
        else:
            column = _survey_words(column, profile, choices)
        columns.append(_decide_use(column, n_rows - profile.n_absent, choices))
    _check_labels(columns)
    return Schema(tuple(columns), tuple(all_markers), reads_limits=True, sorts_inputs=True)


def _survey_numbers(
    column: Column, profile: Profile, places: np.ndarray, choices: Choices
) -> Column:
    is_reading = ~np.isnan(profile.numbers) & ~np.isin(profile.numbers, column.holes.markers)
    if is_reading.any() and choices.finds_codes(column.name) and column.holes.guess:
        codes = find_codes(*np.unique(profile.numbers[is_reading], return_counts=True))
        kept = dict.fromkeys([*column.holes.kept, *(f"{code:.10g}" for code in codes)])
        column = replace(column, holes=replace(column.holes, kept=tuple(kept)))
    is_reading &= ~np.isin(profile.numbers, numbers_among(column.holes.kept))
    values = profile.numbers[is_reading]
    if not len(values):
        return replace(column, reason="no value at the fit")
    column = replace(column, n_readings=len(values))
    distinct = np.unique(values)
    is_two_digit_code = (
        profile.text.filter(is_reading).str.contains(r"^\d\d$").all() and distinct[0] < 10
    )
    is_two_digit_code &= 1 < len(distinct) <= len(values) / 2
    if (
        column.name in choices.categorical
        or is_two_digit_code
        or _is_numbered_classes(column.name, distinct, choices)
    ):
        labels = _numbers_as_labels(profile, is_reading)
        return replace(column, role=Role.CATEGORY, reason="taken as labels", labels=labels)
    is_asked_for = (
        column.name in (*choices.columns, *choices.kinds, choices.target) or choices.fill_all
    )
    if not is_asked_for and (verdict := judge_numbers(profile, is_reading, places)):
        return replace(column, role=verdict[0], reason=verdict[1])
    if distinct.tolist() == [1] and not is_asked_for:
        return replace(column, role=Role.FLAG, reason="only 1", labels=Labels("number", ("1",)))
    column = replace(column, numbers=find_numbers(profile, values))
    if len(distinct) == 1:
        return replace(column, role=Role.CONSTANT, reason=f"only {distinct[0]:g}")
    return replace(column, role=Role.NUMBER, reason=count(len(distinct), "distinct value"))


def _survey_words(column: Column, profile: Profile, choices: Choices) -> Column:
    is_hole = profile.text.is_in([*column.holes.spellings, *column.holes.kept]) | pl.Series(
        np.isin(profile.numbers, column.holes.markers)
    )
    is_hole |= profile.text.is_in(column.holes.bare_spellings) & pl.Series(~profile.quoted)
    words = profile.text.filter(~is_hole).drop_nulls().rename("word")
    counts = Counter(dict(words.value_counts().sort("word").iter_rows()))
    answers = Counter({word: n for word, n in counts.items() if not USUAL_HOLES.fullmatch(word)})
    if column.holes.guess and answers and is_true_or_false(answers):
        counts = answers
    if not counts:
        return replace(column, reason="no value at the fit")
    column = replace(column, n_readings=counts.total())
    is_asked_for = (
        column.name in choices.columns
        or column.name in choices.categorical
        or column.name == choices.target
    )
    labels = find_labels(counts)
    if (
        not is_asked_for
        and labels.match != "truth"
        and (verdict := judge_words(column.name, counts))
    ):
        return replace(column, role=verdict[0], reason=verdict[1])
    if len(labels.names) == 1:
        if profile.is_typed or all(map(truth_of, counts)):
            labels = Labels("truth", labels.names)
        role = Role.CONSTANT if column.name in choices.columns else Role.FLAG
        return replace(column, role=role, reason=f"only {quote(labels.names[0])}", labels=labels)
    role = Role.BOOLEAN if labels.match == "truth" else Role.CATEGORY
    return replace(column, role=role, reason=count(len(labels.names), "label"), labels=labels)


def _decide_use(column: Column, n_rows: int, choices: Choices) -> Column:
    n_holes = n_rows - column.n_readings
    if column.name == choices.target:
        if column.role not in (Role.NUMBER, Role.CATEGORY, Role.BOOLEAN):
            raise ImputeError(f"--target: {column.name!r} has nothing to predict: {column.reason}.")
        if choices.task == "regression" and column.labels:
            raise ImputeError(f"--task regression: {column.name!r} holds labels, not numbers.")
        return replace(column, role=Role.TARGET, reason="--target")
    if column.role == Role.FLAG:
        return replace(column, is_input=min(n_holes, column.n_readings) >= max(5, n_rows / 100))
    if column.role not in (Role.NUMBER, Role.CATEGORY, Role.BOOLEAN, Role.CONSTANT):
        return column
    is_sparse = column.n_readings**2 < 2 * n_holes and column.n_readings < n_holes
    is_sparse |= column.role == Role.CONSTANT and column.n_readings < n_holes
    if is_sparse and not (column.name in choices.columns or choices.fill_all):
        reason = f"{count(column.n_readings, 'reading')} among {count(n_holes, 'hole')}"
        return replace(column, role=Role.SPARSE, reason=reason)
    # In a series a channel that stood still at the fit may move later, and is then followed.
    is_input = column.role != Role.CONSTANT or bool(choices.is_series and column.numbers)
    return replace(
        column, is_input=is_input, is_filled=column.name in (choices.columns or [column.name])
    )


def _is_numbered_classes(name: str, distinct: np.ndarray, choices: Choices) -> bool:
    if name != choices.target or choices.task:
        return name == choices.target and choices.task == "classification"
    is_numbered = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    return len(distinct) == 2 or bool(is_numbered and len(distinct) <= _MOST_NUMBERED_CLASSES)


def _numbers_as_labels(profile: Profile, is_reading: np.ndarray) -> Labels:
    text = profile.text.filter(is_reading)
    if text.cast(pl.Float64, strict=False).has_nulls() or text.str.contains("^0[0-9]").any():
        return Labels("text", tuple(text.unique().sort()))
    values, first_rows = np.unique(profile.numbers[is_reading], return_index=True)
    if np.abs(values).max() > 2**53:
        return Labels("text", tuple(text.unique().sort()))
    return Labels("number", tuple(text.gather(first_rows)))


def _check_labels(columns: Sequence[Column]) -> None:
    sizes = {column.name: len(column.labels.names) for column in columns if column.labels}
    largest = max(sizes, key=sizes.__getitem__, default="")
    if sizes and (sizes[largest] > MAX_LABELS or sum(sizes.values()) > MAX_LABELS_IN_ALL):
        raise ImputeError(
            f"Column {largest!r} has {sizes[largest]:,} labels; the limit is {MAX_LABELS:,} in a"
            f" column and {MAX_LABELS_IN_ALL:,} in all. Leave it out with --exclude."
        )
