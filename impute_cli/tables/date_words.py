"""What looks like a date or a time. Every reader takes its patterns from here."""

import numpy as np

SECOND, MINUTE, HOUR, DAY = 1_000, 60_000, 3_600_000, 86_400_000
YEAR = 365 * DAY + DAY // 4
TIME_WORDS = frozenset(
    [
        "time",
        "timestamp",
        "date",
        "datetime",
        "epoch",
        "ts",
        "stamp",
        "unix",
        "datum",
        "zeit",
        "utc",
    ]
)

_MONTH = r"(jan|feb|m[aä]r|apr|ma[yi]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
TIME_OF_DAY = r"\d{1,2}(:\d\d(:\d\d([.,]\d+)?)?|\.\d\d\.\d\d)( ?[ap]\.?m\.?)?"
NAMED_DAY = rf"(?i:(\d\d?[- ]{_MONTH}|{_MONTH} \d\d?,?)[- ]\d{{2,4}}( {TIME_OF_DAY})?)"
_ANY_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{{4}})|(19|20)\d\d(-\d\d|[- ]?(w\d\d|q\d))"
    rf"|q\d[- /](19|20)\d\d|\d\d?[-/]\d\d? {TIME_OF_DAY}"
    rf"|(\d\d?\.?[- ]?)?{_MONTH}[- ]?(\d\d?,? )?(\d{{4}}|\d\d)|\d{{8}}t\d+z?"
)
DATE_OR_TIME = rf"(?i)^([a-z]{{3,9}},? )?(({_ANY_DAY})([ t,_].*)?|{TIME_OF_DAY}.{{0,7}})$"


def is_compact_date(values: np.ndarray) -> bool:
    """Whether whole numbers are all days as 20120131, with or without hours and minutes after."""
    n_digits = len(f"{values.min():.0f}")
    if n_digits not in (8, 10, 12, 14):
        return False
    days = values // 10.0 ** (n_digits - 8)
    year, month, day = days // 10_000, days // 100 % 100, days % 100
    return bool(
        ((year > 1800) & (year < 2200) & (month > 0) & (month < 13) & (day > 0) & (day < 32)).all()
    )


def epoch_unit(values: np.ndarray, since_year: int) -> float | None:
    """The milliseconds in one, if the numbers could count from 1970 to a time before 2103."""
    earliest = (since_year - 1970) * 365 * DAY
    units = (1_000.0, 1.0, 1e-3, 1e-6)
    return next(
        (u for u in units if earliest < values.min() * u and values.max() * u < 4.2e12), None
    )


def are_day_numbers(name_words: list[str], values: np.ndarray) -> bool:
    """A spreadsheet counts days from 1900. Only the name tells those from amounts."""
    is_named = bool({"date", "datum", "datetime"}.intersection(name_words))
    return is_named and bool(20_000 < values.min() <= values.max() < 80_000)
