"""Lengths of time as people type and read them."""

import re
from typing import NamedTuple

from impute_cli.errors import UsageError
from impute_cli.tables.date_words import DAY, HOUR, MINUTE, SECOND

_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "ms": 1}
_WORDS = (
    r"(ms)|(w)(?:eeks?)?|(d)(?:ays?)?|(h)(?:ours?|rs?)?|(m)(?:in(?:ute)?s?)?|(s)(?:ec(?:ond)?s?)?"
)


class MaxGap(NamedTuple):
    size: float
    is_duration: bool  # in milliseconds, else in rows


def read_max_gap(text: str | int) -> MaxGap:
    if rows := re.fullmatch(r"\s*(\d+)\s*(rows?)?", str(text)):
        return MaxGap(int(rows[1]), is_duration=False)
    if found := re.fullmatch(rf"\s*(\d+\.?\d*)\s*(?:{_WORDS})", str(text).lower()):
        unit = next(filter(None, found.groups()[1:]))
        return MaxGap(float(found[1]) * _UNITS["min" if unit == "m" else unit], is_duration=True)
    raise UsageError(f"--max-gap takes rows, or a duration such as 90min, 6h or 2d; not {text!r}.")


def write_duration(milliseconds: int) -> str:
    name, size = next(unit for unit in _UNITS.items() if milliseconds >= unit[1] or unit[1] == 1)
    return (
        f"{milliseconds / size:.3g}{name}"
        if milliseconds % size == 0 or name != "w"
        else f"{milliseconds / DAY:.3g}d"
    )
