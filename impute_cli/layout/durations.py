"""Lengths of time as people type and read them."""

import re
from typing import NamedTuple

from impute_cli.errors import UsageError
from impute_cli.tables.date_words import DAY, HOUR, MINUTE, SECOND, YEAR

_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "ms": 1}
_CALENDAR_UNITS = {"mo": YEAR // 12, "y": YEAR}
_WORDS = (
    r"(mo)(?:nths?)?|(y)(?:ears?)?|"
    r"(ms)|(w)(?:eeks?)?|(d)(?:ays?)?|(h)(?:ours?|rs?)?|(m)(?:in(?:ute)?s?)?|(s)(?:ec(?:ond)?s?)?"
)


class Span(NamedTuple):
    size: float
    is_duration: bool  # in milliseconds, else in rows


def read_span(option: str, text: str | int) -> Span:
    if rows := re.fullmatch(r"\s*(\d+)\s*(rows?)?", str(text)):
        return Span(int(rows[1]), is_duration=False)
    if (duration := read_duration(str(text))) is not None:
        return Span(duration, is_duration=True)
    raise UsageError(f"{option} takes rows, or a duration such as 90min, 6h or 2d; not {text!r}.")


def read_duration(text: str) -> float | None:
    if not (found := re.fullmatch(rf"\s*(\d+\.?\d*)\s*(?:{_WORDS})", text.lower())):
        return None
    unit = next(filter(None, found.groups()[1:]))
    return float(found[1]) * (_UNITS | _CALENDAR_UNITS)["min" if unit == "m" else unit]


def write_duration(milliseconds: int) -> str:
    name, size = next(unit for unit in _UNITS.items() if milliseconds >= unit[1] or unit[1] == 1)
    return (
        f"{milliseconds / size:.3g}{name}"
        if milliseconds % size == 0 or name != "w"
        else f"{milliseconds / DAY:.3g}d"
    )
