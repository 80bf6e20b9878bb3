"""Faults in plain words, a line for each sign."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct

from impute_cli.errors import count, listing, quote
from impute_cli.health.faults import Sign

_MOST_STATIONS = 8
_LEADS = {
    Sign.ABSENT: "No rows from a known station",
    Sign.NO_ROWS: "No rows",
    Sign.NO_READINGS: "No reading in this file",
    Sign.SILENT: "No reading any more",
    Sign.FLAT: "A flat line, far longer than is usual",
    Sign.SHIFT: "A shift in level, or a change of units",
    Sign.SPIKE: "Spikes",
    Sign.SKIPPED: "The clock skipped {rows}",
    Sign.BROKEN_RULE: "A rule is broken",
    Sign.NEW: "A new station, which has no neighbours until the next fit",
}
_HINTS = {
    Sign.FLAT: " --na-faults fills such readings.",
    Sign.SPIKE: " --na-faults fills such readings.",
    Sign.SKIPPED: " --insert-rows adds them.",
}


class Fault(Struct):
    fault: str
    subject: str | None
    column: str | None  # or a rule, in words
    first: str
    last: str
    cells: int  # or rows that were skipped
    value: float | None  # the first bad reading

    @property
    def sign(self) -> Sign:
        return Sign[self.fault.upper().replace(" ", "_")]


def name_of(sign: Sign) -> str:
    return sign.name.lower().replace("_", " ")


def where(subject: str | None, first: str, last: str | None) -> str:
    times = (
        f"from {first} to {last}"
        if last and last != first
        else f"{'at' if last else 'from'} {first}"
    )
    return f"of {quote(subject)} {times}" if subject else times


def warning(sign: Sign, found: Sequence[Fault], n_subjects: int, n_cells: int) -> str:
    """`found` are the gravest stations' faults, station by station and the earliest first."""
    items = [_item(sign, list(own)) for _, own in groupby(found, lambda fault: fault.subject)]
    items = items[:_MOST_STATIONS]
    more = f"; and {count(n_subjects - len(items), 'more station')}" * (n_subjects > len(items))
    lead = _LEADS[sign].format(rows=count(n_cells, "row"))
    return f"{lead}: {'; '.join(items)}{more}.{_HINTS.get(sign, '')}"


def _item(sign: Sign, found: Sequence[Fault]) -> str:
    first, columns = found[0], list(dict.fromkeys(own.column for own in found if own.column))
    n_times = max(Counter(own.column for own in found).values())
    last = None if sign is Sign.SHIFT else found[-1].last
    place = where(first.subject, first.first, last)
    if not columns:
        place = place.removeprefix("of ")
    what = " and ".join(columns[:2]) + ", in rows" if sign is Sign.BROKEN_RULE else listing(columns)
    details = [f"{n_times:,} times"] * (n_times > 1)
    if first.value is not None:
        details.append(
            f"first {quote(first.column or '') + ' ' if len(columns) > 1 else ''}reading {first.value:.6g}"
        )
    return f"{what} {place}".strip() + f" ({', '.join(details)})" * bool(details)
