"""Times as loggers write them: find the columns that are a clock, read them, and write new ones."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct

from impute_cli.columns.column import NumberStyle
from impute_cli.columns.profile import as_numbers, as_text
from impute_cli.columns.roles import is_compact_date
from impute_cli.errors import ImputeError

SECOND, MINUTE, HOUR, DAY = 1_000, 60_000, 3_600_000, 86_400_000
NO_TIME = np.iinfo(np.int64).min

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
_MONTHS = ["%Y-%m", "%b %Y"]
_TIMES = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H.%M.%S", "%H%M%S", "%H%M", "%I %p"]
_OFFSET = r"^(.*[:T]\d\d+(?:\.\d+)?) ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"


class Clock(Struct, frozen=True):
    """No columns means row order. A second column holds the time of day."""

    columns: tuple[str, ...]
    kind: Literal["rows", "text", "number"]
    formats: tuple[str, ...] = ()  # for text: the usual one, then others that the column holds
    unit: float = SECOND  # for numbers: milliseconds in one
    is_calendar: bool = True  # whether hours and days mean something

    def read(self, cells: Sequence[pl.Series], style: NumberStyle) -> tuple[np.ndarray, np.ndarray]:
        """Milliseconds as the local clock shows them, and since 1970; NO_TIME where unreadable."""
        if len(cells) == 1 and cells[0].dtype in (pl.Date, pl.Datetime):
            stamps = cells[0].cast(pl.Datetime) if cells[0].dtype == pl.Date else cells[0]
            wall, elapsed = stamps.dt.replace_time_zone(None).dt.epoch("ms"), stamps.dt.epoch("ms")
        elif self.kind == "number":
            numbers = (
                cells[0].dt.total_milliseconds() / self.unit
                if cells[0].dtype == pl.Duration
                else cells[0]
            )
            wall = elapsed = (
                pl.Series(as_numbers(numbers, style) * self.unit)
                .round()
                .cast(pl.Int64, strict=False)
            )
        else:
            text, offsets = _split_offsets(_joined(cells))
            wall = _parse(text, self.formats)
            if wall.null_count() > text.null_count():  # today's file may be saved another way
                wall = _parse(
                    text, [*self.formats, *_formats_like(text.filter(wall.is_null()), self.formats)]
                )
            elapsed = wall - offsets
        return wall.fill_null(NO_TIME).to_numpy(), elapsed.fill_null(NO_TIME).to_numpy()

    def write(
        self,
        wall: np.ndarray,
        elapsed: np.ndarray,
        like: Sequence[pl.Series],
        examples: Sequence[pl.Series],
    ) -> list[pl.Series]:
        """The cells of new rows, spelled as the examples are, with the offsets of the rows `like`."""
        stamps = pl.Series(wall).cast(pl.Datetime("ms"))
        if len(like) == 1 and like[0].dtype == pl.Datetime:
            return [pl.Series(elapsed).cast(pl.Datetime("ms"))]
        if self.kind == "number":
            numbers = pl.Series(elapsed / self.unit)
            numbers = numbers if self.is_calendar else numbers.round_sig_figs(12)
            is_text = like[0].dtype == pl.String
            return [numbers.cast(pl.String).str.strip_suffix(".0") if is_text else numbers]
        form = next(
            iter(_formats_like(_split_offsets(_joined(examples))[0], self.formats)), self.formats[0]
        )
        forms = [form] if len(like) == 1 else re.split(r" (?=%[HI])", form, maxsplit=1)
        known = (
            pl.Series(self.read(examples, NumberStyle())[0])
            .replace(NO_TIME, None)
            .cast(pl.Datetime("ms"))
        )
        cells = [
            stamps.dt.strftime(_spelling(part, known, written))
            for part, written in zip(forms, examples, strict=True)
        ]
        cells[-1] += _joined(like).str.extract(_OFFSET, 2).fill_null("")
        typed: dict[type, pl.Series] = {pl.Date: stamps.dt.date(), pl.Time: stamps.dt.time()}
        return [typed.get(type(old.dtype), new) for old, new in zip(like, cells, strict=True)]


ROW_ORDER = Clock((), "rows", is_calendar=False)


def find_clock(
    names: Sequence[str], cells: Sequence[pl.Series], style: NumberStyle
) -> Clock | None:
    """How these columns tell the time, if they do. Day or month first is decided on all cells."""
    if len(cells) == 1 and cells[0].dtype == pl.Duration:
        return Clock(tuple(names), "number", is_calendar=False)
    numbers = as_numbers(cells[0], style)
    numbers = numbers[~np.isnan(numbers)]
    is_numeric = len(cells) == 1 and len(numbers) * 2 > as_text(cells[0]).count()
    if is_numeric and not ((numbers % 1 == 0).all() and is_compact_date(numbers)):
        return _number_clock(names[0], numbers)
    text = _split_offsets(_joined(cells))[0].drop_nulls()
    formats = _formats_like(text, ())
    if not formats or _parse(text, formats).count() < 0.9 * len(text):
        return None
    swapped = [_swap_day_and_month(form) for form in formats]
    if formats[0].startswith(("%d", "%m")) and "%m" in formats[0]:
        formats = _likelier(names[0], text, formats, swapped)
    return Clock(tuple(names), "text", tuple(formats))


def _number_clock(name: str, numbers: np.ndarray) -> Clock:
    for unit in (1_000.0, 1.0, 1e-3, 1e-6):
        if numbers.min() * unit > 1e11 and numbers.max() * unit < 4.2e12:  # 1973 to 2103
            return Clock((name,), "number", unit=unit)
    if re.search("date|datum", name, re.IGNORECASE) and 20_000 < numbers.min() < 80_000:
        return Clock((name,), "number", unit=DAY)
    steps = np.diff(np.unique(numbers))
    return Clock(
        (name,),
        "number",
        unit=SECOND / float(np.median(steps)) if len(steps) else SECOND,
        is_calendar=False,
    )


def _joined(cells: Sequence[pl.Series]) -> pl.Series:
    parts = [as_text(part) for part in cells]
    if len(parts) == 1:
        return parts[0]
    date, time = parts[0].str.replace(r"[ T]00:00:00(\.0+)?$", ""), parts[1]
    if time.str.contains(r"^\d\d?$").all():
        time = time + ":00"
    return date + " " + time.str.replace(r"^(\d{3})$", "0$1")


def _split_offsets(text: pl.Series) -> tuple[pl.Series, pl.Series | int]:
    """The local time in a plain spelling, and its offset from UTC in milliseconds."""
    offsets: pl.Series | int = 0
    if text.str.contains(r"(?:Z|UTC|GMT|:\d\d(?:\.\d+)? ?[-+]\d\d(?::?\d\d)?)$").any():
        zone = text.str.extract(_OFFSET, 2).str.extract_groups(r"([-+])(\d\d):?(\d\d)?").struct
        minutes = zone.field("2").cast(pl.Int64) * 60 + zone.field("3").cast(pl.Int64).fill_null(0)
        offsets = (minutes * (1 - 2 * (zone.field("1") == "-").cast(pl.Int64)) * MINUTE).fill_null(
            0
        )
        text = text.str.replace(_OFFSET, "$1")
    if text.str.contains(r"[A-Za-z_]|, ").any():
        text = text.str.replace(r"(\d)(?:T|_|, )(\d\d?[:.]|\d{4,6}$)", "$1 $2")
        text = text.str.replace(r"(?i)(\d) ?([ap])\.?m\.?$", "$1 ${2}M")
    return text, offsets


def _parse(text: pl.Series, formats: Sequence[str]) -> pl.Series:
    stamps = pl.Series([None] * len(text), dtype=pl.Int64)
    for form in formats:
        if stamps.null_count() > text.null_count():
            source, pattern = text, form
            if "%d" not in form:  # a month alone, or a time of day alone
                extra = ("01 ", "%d ") if "%Y" in form else ("1970-01-01 ", "%Y-%m-%d ")
                source, pattern = extra[0] + text, extra[1] + form
            if form.endswith("%I %p"):
                source, pattern = source + " 00", pattern + " %M"
            read = source.str.to_datetime(pattern, time_unit="ms", strict=False, cache=False)
            # chrono would read the year 24 where four digits are expected.
            stamps = stamps.fill_null(read.dt.epoch("ms").set(read.dt.year() < 1_000, None))
    return stamps


def _formats_like(text: pl.Series, known: Sequence[str]) -> list[str]:
    """A format for each of the commonest spellings among the cells."""
    is_month_first = any(form.startswith("%m") for form in known)
    shapes = text.str.replace_all(r"\d\d?", "0").str.replace_all(r"\p{L}+", "a")
    groups = (
        pl.DataFrame({"shape": shapes, "text": text})
        .drop_nulls()
        .group_by("shape", maintain_order=True)
    )
    found: list[str] = []
    for examples in sorted(groups.agg(pl.col("text"))["text"], key=len, reverse=True)[:4]:
        probe = examples.gather_every(len(examples) // 200 + 1)
        candidates = [*known, *found, *_candidates(probe[0], is_month_first)]
        counts = [_parse(probe, [form]).count() for form in candidates]
        if any(counts):
            found.append(candidates[int(np.argmax(counts))])
            is_month_first |= found[-1].startswith("%m")
    return list(dict.fromkeys(found))


def _candidates(example: str, is_month_first: bool) -> Iterator[str]:
    """Formats with the example's punctuation."""
    dates = [
        *_YEAR_FIRST,
        *sorted(_YEAR_LAST, key=lambda form: form.startswith("%m") != is_month_first),
        *_NAMED_MONTH,
    ]
    stamps = [f"{date} {time}" for date in dates for time in _TIMES]
    compact = ["%Y%m%d%H%M%S", "%Y%m%d%H%M"]
    marks = re.sub(r"(?<=:\d\d)\.\d+|[^\W_]", "", example)
    for form in [*dates, *stamps, *compact, *_MONTHS, *_TIMES[:5]]:
        if re.sub(r"%\.?\w", "", form) == marks:
            yield form


def _spelling(form: str, stamps: pl.Series, written: pl.Series) -> str:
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
    local = as_text(written).str.replace(_OFFSET, "$1")
    return max(variants, key=lambda variant: (stamps.dt.strftime(variant) == local).sum())


def _swap_day_and_month(form: str) -> str:
    return re.sub("%([dm])", lambda part: "%m" if part[1] == "d" else "%d", form)


def _likelier(name: str, text: pl.Series, one: list[str], other: list[str]) -> list[str]:
    """The reading that fits more cells or, if both fit all, the one whose steps are more even."""

    def merit(formats: list[str]) -> tuple[int, int]:
        stamps = _parse(text, formats).drop_nulls()
        steps = stamps.unique().sort().diff().drop_nulls()
        is_monthly = steps.is_between(28 * DAY, 31 * DAY).all()
        return len(stamps), 0 if is_monthly else -int(steps.to_numpy().max())

    is_tie = merit(one) == merit(other) and not _parse(text, one).equals(_parse(text, other))
    if is_tie and text.str.extract(r"^(\S+)").n_unique() > 1:
        raise ImputeError(
            f"Column {name!r}: {text[0]!r} could have the day or the month first, and no row"
            " settles it. Use --time row for row order, or --no-time."
        )
    return max(one, other, key=merit)
