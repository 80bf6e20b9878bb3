"""A time that is spread over columns of numbers: year and month, or year, day of the year and hour."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from impute_cli.columns.names import words_of
from impute_cli.tables.date_words import DAY, HOUR, MINUTE, SECOND


class Part(NamedTuple):
    low: int
    high: int
    words: str  # that name it
    months: int = 0  # in one of it
    milliseconds: int = 0


PARTS = {
    "year": Part(0, 2200, "year yr yyyy yy jahr annee ano anno", months=12),
    "quarter": Part(1, 4, "quarter qtr", months=3),
    "month": Part(1, 12, "month mo mm mon monat mois mes", months=1),
    "week": Part(1, 53, "week wk weekofyear", milliseconds=7 * DAY),
    "day": Part(1, 31, "day dy dd da dayofmonth jour dia", milliseconds=DAY),
    "day of the year": Part(1, 367, "doy dayofyear yday jday julianday day", milliseconds=DAY),
    "hour": Part(0, 24, "hour hr hh time stunde heure hora", milliseconds=HOUR),
    "hour and minute": Part(0, 2400, "hhmm hourminute time hour"),
    "minute": Part(0, 59, "minute min mn mm", milliseconds=MINUTE),
    "second": Part(0, 59, "second sec ss", milliseconds=SECOND),
}
_DATES = (
    ("year", "month", "day"),
    ("year", "day of the year"),
    ("month", "day"),
    ("day of the year",),
)
_TIMES = (("hour", "minute", "second"), ("hour", "minute"), ("hour",), ("hour and minute",), ())
# The longest first, and each from its largest part to its smallest.
SPELLINGS = sorted(
    [("year", "quarter"), ("year", "month"), ("year", "week")]
    + [date + time for date in _DATES for time in _TIMES if len(date + time) > 1],
    key=lambda parts: -len(parts),
)


def is_named(part: str, name: str) -> bool:
    return "".join(words_of(name)) in PARTS[part].words.split()


def can_be(part: str, values: np.ndarray) -> bool:
    """`values` are a column's distinct numbers, in order."""
    if not len(values) or values[0] < PARTS[part].low or values[-1] > PARTS[part].high:
        return False
    if part == "hour":
        return True
    if part == "year":
        return bool(not (values % 1).any() and (values[0] > 1_600 or values[-1] < 100))
    return not (values % 1).any() and not (part == "hour and minute" and (values % 100 > 59).any())


def spellings_of(columns: Sequence[np.ndarray]) -> Iterator[tuple[str, ...]]:
    """The ways to read these columns as one time."""
    for parts in SPELLINGS:
        if len(parts) == len(columns) and all(map(can_be, parts, columns, strict=True)):
            yield parts


def read_parts(parts: Sequence[str], columns: Sequence[np.ndarray], year: int) -> pl.Series:
    """Milliseconds since 1970. `year` serves where no column gives one."""
    given = dict(zip(parts, columns, strict=True))
    years = given.pop("year", np.full(len(columns[0]), float(year)))
    years = years + (years < 100) * np.where(years < 69, 2000, 1900)
    months, rest, is_time = (years - 1970) * 12, np.zeros(len(years)), np.abs(years - 2000) < 999
    for name, values in given.items():
        part = PARTS[name]
        is_time &= (values >= part.low) & (values <= part.high)
        months += (values - part.low) * part.months
        rest += (values - part.low) * part.milliseconds
        if name == "hour and minute":
            rest += values // 100 * HOUR + values % 100 * MINUTE
    firsts = np.where(is_time, months, 0).astype(np.int64).astype("M8[M]").astype("M8[ms]")
    # An hour with two decimals, such as 0.33, means a whole minute.
    unit = SECOND if "second" in parts else MINUTE
    stamps = firsts.astype(np.int64) + np.rint(np.where(is_time, rest, 0) / unit).astype(int) * unit
    return pl.Series(stamps).set(pl.Series(~is_time), None)


def write_parts(parts: Sequence[str], wall: np.ndarray, ends_at_24: bool) -> list[pl.Series]:
    is_24 = (wall % DAY == 0) & ends_at_24
    time, since = pl.Series(wall - DAY * is_24).cast(pl.Datetime("ms")).dt, wall % DAY + DAY * is_24
    numbers = {
        "year": time.year(),
        "quarter": time.quarter(),
        "month": time.month(),
        "week": (time.ordinal_day() + 6) // 7,
        "day": time.day(),
        "day of the year": time.ordinal_day(),
        "hour": since // HOUR if "minute" in parts else (since / HOUR).round(4),
        "hour and minute": since // HOUR * 100 + since % HOUR // MINUTE,
        "minute": time.minute(),
        "second": time.second(),
    }
    return [pl.Series(numbers[part]).cast(pl.Float64) for part in parts]
