"""Dates and times as loggers write them."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import polars as pl

from impute_cli.columns.cells import as_text
from impute_cli.errors import ImputeError, quote
from impute_cli.tables.date_words import DAY, MINUTE

_YEAR_FIRST = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d"]
_NAMED_MONTH = [
    "%d %b %Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%b %d %Y",
    "%b %d, %Y",
    "%d %B %Y",
    "%B %d, %Y",
]
_YEAR_LAST = [
    mark.join([*order, year])
    for mark, year, order in product("/.-", ("%y", "%Y"), (("%d", "%m"), ("%m", "%d")))
]
_SHORT_YEAR_FIRST = [mark.join(["%y", "%m", "%d"]) for mark in "/.-"]
_NO_YEAR = [mark.join(order) for mark in "/-" for order in (("%m", "%d"), ("%d", "%m"))]
_PERIOD, _QUARTER_FIRST = r"^(\d{4})[- ]?([QqWw])(\d\d?)$", r"^([Qq]\d)[- /](\d{4})$"
_MONTHS = ["%Y-%m", "%b %Y", "%Y%m"]
_TIMES = [
    "%H:%M:%S%.f",
    "%H:%M",
    "%I:%M:%S %p",
    "%I:%M %p",
    "%H.%M.%S",
    "%H%M%S",
    "%H%M",
    "%I %p",
    "%H",
]
END_OF_DAY = r"24((?:[:.]?00){0,2}(?:\.0+)?)$"
OFFSET = r"^(.*[:T]\d\d+(?:\.\d+)?) ?(Z|[A-Z]{2,3}T|UTC|[-+]\d\d(?::?\d\d)?)$"


def joined_text(cells: Sequence[pl.Series]) -> pl.Series:
    parts = [as_text(part) for part in cells]
    if len(parts) == 1:
        return (
            _first_days(parts[0])
            if parts[0].head(50).str.contains(f"{_PERIOD}|{_QUARTER_FIRST}").any()
            else parts[0]
        )
    date, time = parts[0].str.replace(r"[ T]00:00:00(\.0+)?$", ""), parts[1]
    if time.str.contains(r"^\d\d?$").all():
        time = time + ":00"
    return date + " " + time.str.replace(r"^(\d{3})$", "0$1")


def _first_days(text: pl.Series) -> pl.Series:
    """2024-Q2 and 2024-W05 as the dates on which they start."""
    year, unit, number = (
        text.str.replace(_QUARTER_FIRST, "$2$1").str.extract_groups(_PERIOD).struct.unnest()
    )
    months = year + "-" + (3 * number.cast(pl.Int64) - 2).cast(pl.String).str.zfill(2) + "-01"
    mondays = (year + " " + number + " 1").str.to_date("%G %V %u", strict=False).cast(pl.String)
    return months.zip_with((unit.str.to_lowercase() == "q").fill_null(False), mondays).fill_null(
        text
    )


def periods_like(stamps: pl.Series, written: pl.Series) -> pl.Series | None:
    """The stamps as quarters or weeks, if the cells are written so."""
    example = written.drop_nulls().head(1).str.join("").item()
    if not (re.search(_PERIOD, example) or re.search(_QUARTER_FIRST, example)):
        return None
    form = re.sub(
        r"(?i)(?<=q)\d|(?<=w)\d+|\d{4}", lambda part: "%Y" if len(part[0]) == 4 else "%q", example
    )
    return stamps.dt.strftime(
        form.replace("%Y", "%G").replace("%q", "%V") if "w" in form.lower() else form
    )


def split_offsets(text: pl.Series) -> tuple[pl.Series, pl.Series | int]:
    """The local time in a plain spelling, and its offset from UTC in milliseconds."""
    offsets: pl.Series | int = 0
    if text.str.contains(r"(?:Z|UTC|[A-Z]{2}T|:\d\d(?:\.\d+)? ?[-+]\d\d(?::?\d\d)?)$").any():
        zone = text.str.extract(OFFSET, 2).str.extract_groups(r"([-+])(\d\d):?(\d\d)?").struct
        minutes = zone.field("2").cast(pl.Int64) * 60 + zone.field("3").cast(pl.Int64).fill_null(0)
        offsets = (minutes * (1 - 2 * (zone.field("1") == "-").cast(pl.Int64)) * MINUTE).fill_null(
            0
        )
        text = text.str.replace(OFFSET, "$1")
    if text.str.contains(r"[A-Za-z_,]").any():
        text = text.str.replace(r"(:\d\d),(\d+)$", "$1.$2")
        text = text.str.replace(r"(\d)(?:T|_|, )(\d\d?[:.]|\d{2,6}$)", "$1 $2")
        text = text.str.replace(r"(?i)(\d) ?([ap])\.?m\.?$", "$1 ${2}M")
    return text, offsets


def parse_times(text: pl.Series, formats: Sequence[str]) -> pl.Series:
    """Milliseconds since 1970. A logger may stamp midnight as 24:00 of the day that it ends."""
    stamps = _parse(text, formats)
    if stamps.null_count() > text.null_count():
        ends_a_day = stamps.is_null() & text.str.contains(END_OF_DAY)
        if ends_a_day.any():
            midnights = text.set(~ends_a_day.fill_null(False), None).str.replace(END_OF_DAY, "00$1")
            stamps = stamps.fill_null(_parse(midnights, formats) + DAY)
    return stamps


def _parse(text: pl.Series, formats: Sequence[str]) -> pl.Series:
    stamps = pl.Series([None] * len(text), dtype=pl.Int64)
    for form in formats:
        if stamps.null_count() > text.null_count():
            source, pattern = text, form
            if "%d" not in form:  # a month alone, or a time of day alone
                extra = ("01 ", "%d ") if "%Y" in form else ("1970-01-01 ", "%Y-%m-%d ")
                source, pattern = extra[0] + text, extra[1] + form
            elif not re.search("%[Yy]", form):
                source, pattern = "2001 " + text, "%Y " + form
            if "%M" not in form and re.search("%[HI]", form):
                source, pattern = source + " 00", pattern + " %M"
            read = source.str.to_datetime(pattern, time_unit="ms", strict=False, cache=False)
            # chrono would read the year 24 where four digits are expected.
            stamps = stamps.fill_null(read.dt.epoch("ms").set(read.dt.year() < 1_000, None))
    return stamps


def formats_like(text: pl.Series, known: Sequence[str]) -> list[str]:
    """A format for each of the commonest spellings among the cells."""
    is_month_first = any(form.startswith("%m") for form in known)
    shapes = text.str.replace_all(r"\d\d?", "0").str.replace_all(r"\p{L}+", "a")
    groups = (
        pl.DataFrame({"shape": shapes, "text": text})
        .drop_nulls()
        .group_by("shape", maintain_order=True)
    )
    found: list[str] = []
    for examples in sorted(groups.agg(pl.col("text"))["text"], key=pl.Series.len, reverse=True)[:4]:
        probe = examples.gather_every(len(examples) // 200 + 1)
        candidates = [*known, *found, *_candidates(probe[0], is_month_first)]
        counts = [parse_times(probe, [form]).count() for form in candidates]
        if any(counts):
            found.append(candidates[int(np.argmax(counts))])
            is_month_first |= found[-1].startswith("%m")
    return list(dict.fromkeys(found))


def _candidates(example: str, is_month_first: bool) -> Iterator[str]:
    """Formats with the example's punctuation."""
    dates = [
        *_YEAR_FIRST,
        *sorted(_YEAR_LAST, key=lambda form: form.startswith("%m") != is_month_first),
        *_SHORT_YEAR_FIRST,
        *_NAMED_MONTH,
    ]
    stamps = [f"{date} {time}" for date in dates + _NO_YEAR for time in _TIMES]
    compact = ["%Y%m%d%H%M%S", "%Y%m%d%H%M", "%Y%m%d%H"]
    marks = re.sub(r"(?<=:\d\d)\.\d+|[^\W_]", "", example)
    for form in [*dates, *stamps, *compact, *_MONTHS, *_TIMES[:5]]:
        if re.sub(r"%\.?\w", "", form) == marks:
            yield form


def spelling_like(form: str, stamps: pl.Series, written: pl.Series) -> str:
    """Reading forgives padding, a T and zeros after the seconds; find the variant that writes them."""
    variants = [form]
    for old, *news in (
        ("%.f", "%.3f", "%.6f"),
        (" %H", "T%H"),
        ("%H:%M", "%H"),
        *(("%" + c, "%-" + c) for c in "dmHI"),
    ):
        variants += [
            variant.replace(old, new) for variant in variants if old in variant for new in news
        ]
    local = as_text(written).str.replace(OFFSET, "$1")
    return max(variants, key=lambda variant: (stamps.dt.strftime(variant) == local).sum())


def likeliest_order(name: str, text: pl.Series, formats: list[str]) -> list[str]:
    """Of day, month and a short year: the one that fits most cells, and then has the evenest steps."""
    if not re.match(r"%[dmy]\W%[dm]", formats[0]):
        return formats
    orders = ["dmy", "mdy", "ymd"][: 3 if "%y" in formats[0] else 2]
    readings = sorted(
        ([_in_order(form, order) for form in formats] for order in orders), key=formats.__ne__
    )

    def merit(own: list[str]) -> tuple[int, int, bool]:
        stamps = parse_times(text, own).drop_nulls()
        steps = stamps.unique().sort().diff().drop_nulls()
        is_even = steps.is_between(28 * DAY, 31 * DAY).all()
        return len(stamps), 0 if is_even else -int(steps.to_numpy().max()), own[0][1] != "y"

    best, second, *_ = sorted(readings, key=merit, reverse=True)
    is_tie = merit(best) == merit(second) and not parse_times(text, best).equals(
        parse_times(text, second)
    )
    if is_tie and text.str.extract(r"^(\S+)").n_unique() > 1:
        raise ImputeError(
            f"Column {name!r}: {quote(text[0])} could have the day or the month first, and no row"
            " settles it. Use --time row for row order, or --no-time."
        )
    return best


def _in_order(form: str, order: str) -> str:
    """A year of four digits stays where it is."""
    if form.startswith("%Y") or "%m" not in form:
        return form
    letters = iter(order if "%y" in form else order.replace("y", ""))
    return re.sub("%[dmy]", lambda _: "%" + next(letters), form)
