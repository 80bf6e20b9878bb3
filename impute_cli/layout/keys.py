"""The columns of a sample that could be its clock, and those that could name its stations."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np
import polars as pl

from impute_cli.columns.cells import as_text
from impute_cli.columns.clock import ROW_ORDER, Clock, find_clock
from impute_cli.columns.column import Column, Role
from impute_cli.columns.names import choose, locate, words_of
from impute_cli.columns.sample import Sample
from impute_cli.errors import ImputeError, UsageError, listing
from impute_cli.options import Options
from impute_cli.tables.base import Table
from impute_cli.tables.date_words import DATE_OR_TIME, TIME_OF_DAY, TIME_WORDS

_COUNTING_WORDS = {"t", "seconds", "sec", "ms", "elapsed", "step", "tick", "record", "cycle"}
_DATE_PARTS = ("year", "month", "day", "hour", "minute")
_PERIOD_WORDS = {*_DATE_PARTS, "week", "second"}
_STATION = re.compile(
    r"station|device|site|sensor|logger|node|location|machine|unit|meter|plant|well|city|country"
    r"|store|host|patient|subject|room|id"
)
_KEY_ROLES = (Role.CATEGORY, Role.IDENTIFIER, Role.TEXT, Role.BOOLEAN, Role.NUMBER)
_FEWEST_TICKS = 23
_MOST_KEYS = 6


def is_clock_name(name: str) -> bool:
    words = set(words_of(name))
    return bool(words & (TIME_WORDS | _COUNTING_WORDS)) or (
        len(words) == 1 and words <= _PERIOD_WORDS
    )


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
    if len(names) > len(_DATE_PARTS):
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
    if len(parts := [named[part] for part in takewhile(named.__contains__, _DATE_PARTS)]) > 2:
        yield parts
    yield from ([name] for name in days + times)
    yield from [[column.name] for column in columns if _is_bare_clock(sample, column)][:3]


def station_columns(sample: Sample, columns: Sequence[Column]) -> list[str]:
    """The likeliest first: those named like a station, and those with few values."""
    ranked = []
    for column in columns:
        if column.role not in _KEY_ROLES or _PERIOD_WORDS.intersection(words_of(column.name)):
            continue
        text, is_named = sample.profile(column.name).text, is_station_name(column.name)
        most = min(len(text) / 8, 50 if column.role_name == "number" else np.inf)
        if (
            text.null_count() <= (0.2 if is_named else 0.01) * len(text)
            and 1 < text.n_unique() <= most
        ):
            ranked.append((not is_named, text.n_unique(), column.name))
    return [name for *_, name in sorted(ranked)[:_MOST_KEYS]]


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
