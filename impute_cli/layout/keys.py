"""The columns of a sample that could be its clock, and those that could name its stations."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import polars as pl

from impute_cli.columns.cells import as_text
from impute_cli.columns.clock import ROW_ORDER, Clock, find_clock
from impute_cli.columns.column import Column, Role
from impute_cli.columns.names import choose, locate, words_of
from impute_cli.columns.sample import Sample
from impute_cli.columns.time_parts import PARTS, SPELLINGS, can_be, is_named, read_parts
from impute_cli.errors import ImputeError, UsageError, listing
from impute_cli.options import Options
from impute_cli.tables.base import Table
from impute_cli.tables.date_words import DATE_OR_TIME, TIME_OF_DAY, TIME_WORDS

_COUNTING_WORDS = {"t", "seconds", "sec", "ms", "elapsed", "step", "tick", "record", "cycle"}
_PERIOD_WORDS = {"year", "quarter", "month", "week", "day", "doy", "hour", "minute", "second"}
_OCCASION_WORDS = {"visit", "wave", "period", "round", "session", "days", "weeks", "months"}
_STATION = re.compile(
    r"station|device|site|sensor|logger|node|location|machine|unit|meter|plant|well|city|country"
    r"|store|host|patient|subject|room|id"
)
_KEY_ROLES = (Role.CATEGORY, Role.IDENTIFIER, Role.TEXT, Role.BOOLEAN, Role.NUMBER)
FEW_VALUES = 50
_FEWEST_TICKS = 23
_MOST_KEYS, _MOST_COLUMNS = 8, 60


def is_clock_name(name: str) -> bool:
    words = set(words_of(name))
    return bool(words & (TIME_WORDS | _COUNTING_WORDS)) or (
        len(words) == 1 and words <= _PERIOD_WORDS
    )


def is_occasion_name(name: str) -> bool:
    return is_clock_name(name) or bool((_OCCASION_WORDS | _PERIOD_WORDS) & set(words_of(name)))


def is_station_name(name: str) -> bool:
    return any(map(_STATION.fullmatch, words_of(name)))


def has_clock(table: Table, options: Options) -> bool:
    """A quick look at the first rows, to know whether a sample needs runs of neighbours."""

    def looks_like_time(position: int) -> bool:
        text = as_text(table.head.cells(position))
        numbers = text.cast(pl.Float64, strict=False)
        is_rising = numbers.count() > 1 and not numbers.has_nulls() and (numbers.diff() > 0).all()
        is_dated = text.str.contains(DATE_OR_TIME).any()
        return is_clock_name(table.names[position]) or is_rising or is_dated

    positions = range(min(len(table.names), 500))
    return bool(options.time or options.by) or any(map(looks_like_time, positions))


def stated_clock(sample: Sample, option: Sequence[str]) -> Clock:
    if list(option) == ["row"] and not locate(["row"], sample.names):
        return ROW_ORDER
    names = choose("--time", option, sample.names)
    if len(names) > len(SPELLINGS[0]):
        raise UsageError("--time takes one column, a date and a time, or year,month,day,hour.")
    if clock := clock_of(sample, names):
        return clock
    example = sample.profile(names[0]).text.drop_nulls().head(1)
    raise ImputeError(f"--time: {listing(names)} does not read as a time ({listing(example)}).")


def clock_of(sample: Sample, names: Sequence[str]) -> Clock | None:
    is_duration = len(sample.tables) == 1 and sample.cells(names[0])[0].dtype == pl.Duration
    cells = [sample.cells(n)[0] if is_duration else sample.profile(n).text for n in names]
    return find_clock(names, cells, sample.profile(names[0]).style)


def clock_columns(sample: Sample, columns: Sequence[Column]) -> Iterator[list[str]]:
    """The likeliest first: dates with times of day, dates, and then bare numbers."""
    dates = [column.name for column in columns if column.role == Role.DATE][:4]
    times = [name for name in dates if _is_time_of_day(sample.profile(name).text)]
    days = [name for name in dates if name not in times]
    named = {"".join(words_of(c.name)): c.name for c in columns if c.role != Role.EXCLUDED}
    hours = [
        named[word] for word in ("hour", "time", "hr") if named.get(word) not in (None, *dates)
    ]
    yield from ([day, time] for day in days for time in times + hours)
    parts = list(_parts_of_a_time(sample, columns))
    # Beside a date, parts of it add nothing unless they tell more times apart.
    n_days = max((sample.profile(name).text.n_unique() for name in days), default=0)
    finer = [
        own
        for own in parts
        if pl.DataFrame({n: sample.profile(n).text for n in own}).n_unique() > n_days
    ]
    yield from finer
    yield from ([name] for name in days + times)
    yield from (own for own in parts if own not in finer)
    yield from [[column.name] for column in columns if _is_bare_clock(sample, column)][:3]


def _parts_of_a_time(sample: Sample, columns: Sequence[Column]) -> Iterator[list[str]]:
    """Columns that are named so or, side by side, turn as the wheels of a counter do."""
    names = [
        column.name
        for column in columns[:_MOST_COLUMNS]
        if column.role != Role.EXCLUDED
        and np.isnan(sample.profile(column.name).numbers).mean() < 0.02
    ]
    fitting = {
        part: [name for name in names if can_be(part, sample.profile(name).distinct[0])]
        for part in PARTS
    }
    found: list[list[str]] = []
    for parts in SPELLINGS:
        named: list[str] = []
        for part in parts:  # in `MM DD hh mm` the month has the first of its names
            named += [name for name in fitting[part] if is_named(part, name) and name not in named][
                :1
            ]
        found += [named] * (len(named) == len(parts))
    for parts, start in product(SPELLINGS, range(len(names))):
        own = names[start : start + len(parts)]
        for run in (
            (own, own[2::-1] + own[3:], own[1::-1] + own[2:]) if len(own) == len(parts) else ()
        ):
            if all(
                name in fitting[part] for name, part in zip(run, parts, strict=True)
            ) and _turn_together(parts, [sample.profile(name).numbers for name in run]):
                found.append(run)
    yield from sorted(found, key=lambda run: -len(run))[:2]


def _turn_together(parts: Sequence[str], columns: Sequence[np.ndarray]) -> bool:
    """The last part runs through its range in even steps, and then the one before it moves on."""
    steps = read_parts(parts, columns, 2001).diff().fill_null(0).to_numpy()
    moves = np.diff(columns[-1], prepend=np.nan)
    starts_again = (moves < 0) & (steps > 0)
    runs_through = np.nanmax(columns[-1]) >= 0.45 * PARTS[parts[-1]].high and (moves > 0).any()
    is_bare_pair = len(parts) == 2 and np.nanmax(columns[0]) < 100  # as any two counts might be
    if starts_again.sum() < 2 or not runs_through or is_bare_pair:
        return False
    is_usual = np.isclose(steps, np.median(steps[steps > 0]), rtol=0.11)
    return bool(is_usual[moves > 0].mean() > 0.8 and is_usual[starts_again].mean() > 0.6)


def key_columns(sample: Sample, columns: Sequence[Column]) -> list[Column]:
    """Those that could name subjects, the likeliest first: by their names, words, and few values."""
    ranked, n_numbers = [], sum(column.role == Role.NUMBER for column in columns)
    share_sampled = len(sample.rows) / max(sample.n_rows, 1)
    for position, column in enumerate(columns[:_MOST_COLUMNS]):
        is_number = column.role == Role.NUMBER
        if column.role not in _KEY_ROLES or _PERIOD_WORDS.intersection(words_of(column.name)):
            continue
        text, is_named = sample.profile(column.name).text, is_station_name(column.name)
        if text.null_count() > (0.2 if is_named else 0.01) * len(text) or (
            is_number and n_numbers == 1
        ):
            continue
        n_values = text.n_unique()
        most = FEW_VALUES if column.role_name == "number" else len(text) * (1 - 0.3 * share_sampled)
        if 1 < n_values <= min(most, len(text) - 12):
            ranked.append((not is_named, is_number, position if is_number else n_values, position))
    return [columns[position] for *_, position in sorted(ranked)[:_MOST_KEYS]]


def occasion_columns(sample: Sample, columns: Sequence[Column]) -> list[list[str]]:
    """Those that could tell a subject's rows apart in time, such as a year or a visit's number."""
    ranked = []
    for column in columns[:_MOST_COLUMNS]:
        profile = sample.profile(column.name)
        is_named = is_occasion_name(column.name)
        if (
            column.role in (Role.NUMBER, Role.IDENTIFIER, Role.CATEGORY)
            and np.isnan(profile.numbers).mean() < 0.02
            and not (is_station_name(column.name) and not is_named)
            and len(values := profile.distinct[0]) > 1
            and (is_named or len(values) <= FEW_VALUES or not (values % 1).any())
        ):
            ranked.append((not is_named, len(values), column.name))
    return [*clock_columns(sample, columns), *([name] for *_, name in sorted(ranked)[:_MOST_KEYS])]


def lone_stations(sample: Sample, columns: Sequence[Column]) -> tuple[str, ...]:
    """Columns that name the fit's one station. A later file may hold others."""
    names = [c.name for c in columns if is_station_name(c.name) and c.role != Role.EMPTY]
    return tuple(name for name in names if sample.profile(name).text.n_unique() == 1)


def _is_time_of_day(text: pl.Series) -> bool:
    return text.drop_nulls().head(50).str.contains(f"(?i)^{TIME_OF_DAY}.{{0,7}}$").all()


def _is_bare_clock(sample: Sample, column: Column) -> bool:
    numbers = sample.profile(column.name).numbers
    known = numbers[~np.isnan(numbers)]
    if column.role not in (Role.NUMBER, Role.IDENTIFIER) or len(known) < max(
        0.98 * len(numbers), 2
    ):
        return False
    steps, ticks = np.diff(known), np.diff(np.unique(known))
    is_ordered = max((steps > 0).mean(), (steps < 0).mean()) > 0.98
    # A quantity that the rows were sorted by does not move in even steps.
    is_even = len(ticks) >= _FEWEST_TICKS and np.isclose(ticks, np.median(ticks), 0.05).mean() > 0.8
    if is_ordered:
        return bool(is_even or TIME_WORDS.intersection(words_of(column.name)))
    return bool(is_even and is_clock_name(column.name) and column.name != "T")  # T is a temperature
