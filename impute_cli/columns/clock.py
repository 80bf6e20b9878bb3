"""The columns that are a series' clock: find how they tell the time, read it, and write new times."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl
from msgspec import Struct

from impute_cli.columns.cells import as_numbers, as_text
from impute_cli.columns.names import words_of
from impute_cli.columns.number_text import NumberStyle
from impute_cli.columns.time_parts import is_named, read_parts, spellings_of, write_parts
from impute_cli.columns.time_text import (
    END_OF_DAY,
    OFFSET,
    formats_like,
    joined_text,
    likeliest_order,
    parse_times,
    periods_like,
    spelling_like,
    split_offsets,
)
from impute_cli.tables.date_words import DAY, SECOND, are_day_numbers, epoch_unit, is_compact_date

NO_TIME = np.iinfo(np.int64).min


class Clock(Struct, frozen=True, forbid_unknown_fields=True):
    """No columns means row order. Of text, a second column is the time of day."""

    columns: tuple[str, ...]
    kind: Literal["rows", "text", "number", "parts"]
    # For text, the usual one and then others that the column holds; for parts, what each column is.
    formats: tuple[str, ...] = ()
    unit: float = SECOND  # for numbers: milliseconds in one
    is_calendar: bool = True  # whether hours and days mean something
    year: int = 2001  # of dates that name none

    @property
    def turn(self) -> int:
        """After how long a clock that names no date, or no year, starts again; else 0."""
        form = " ".join(self.formats if self.kind == "parts" else self.formats[:1])
        if not form or re.search("%[Yy]|^year", form):
            return 0
        return (365 + (self.year % 4 == 0)) * DAY if re.search("%d|day", form) else DAY

    def read(self, cells: Sequence[pl.Series], style: NumberStyle) -> tuple[np.ndarray, np.ndarray]:
        """Milliseconds as the local clock shows them, and since 1970; NO_TIME where unreadable."""
        if len(cells) == 1 and cells[0].dtype in (pl.Date, pl.Datetime):
            stamps = cells[0].cast(pl.Datetime) if cells[0].dtype == pl.Date else cells[0]
            wall, elapsed = stamps.dt.replace_time_zone(None).dt.epoch("ms"), stamps.dt.epoch("ms")
            is_endless = ~stamps.dt.year().is_between(2, 9998).fill_null(True)  # "until 9999-12-31"
            wall, elapsed = wall.set(is_endless, None), elapsed.set(is_endless, None)
        elif self.kind == "parts":
            columns = [as_numbers(own, style, ";") for own in cells]
            wall = elapsed = read_parts(self.formats, columns, self.year)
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
            if len(cells) == 1 and re.fullmatch(r"(%[YmdHMS])+", self.formats[0]):
                cells = [_digits(cells[0], style)]
            text, offsets = split_offsets(joined_text(cells))
            wall = parse_times(text, self.formats)
            if wall.null_count() > text.null_count():  # today's file may be saved another way
                wall = parse_times(
                    text, [*self.formats, *formats_like(text.filter(wall.is_null()), self.formats)]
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
        if self.kind == "parts":
            return self._write_parts(wall, examples)
        if self.kind == "number":
            numbers = pl.Series(elapsed / self.unit)
            if self.is_calendar and self.unit < 1:  # nanoseconds are too long for a float
                numbers = pl.Series(elapsed * round(1 / self.unit))
            elif not self.is_calendar:
                numbers = numbers.round_sig_figs(12)
            is_text = like[0].dtype == pl.String
            return [numbers.cast(pl.String).str.strip_suffix(".0") if is_text else numbers]
        if len(like) == 1 and (periods := periods_like(stamps, as_text(examples[0]))) is not None:
            return [periods]
        form = next(
            iter(formats_like(split_offsets(joined_text(examples))[0], self.formats)),
            self.formats[0],
        )
        forms = [form] if len(like) == 1 else re.split(r" (?=%[HI])", form, maxsplit=1)
        known = (
            pl.Series(self.read(examples, NumberStyle())[0])
            .replace(NO_TIME, None)
            .cast(pl.Datetime("ms"))
        )
        spellings = [
            spelling_like(part, known, written)
            for part, written in zip(forms, examples, strict=True)
        ]
        cells = [stamps.dt.strftime(spelling) for spelling in spellings]
        if _ends_days_at_24(known, joined_text(examples), form):
            eves, is_midnight = stamps.dt.offset_by("-1d"), pl.Series(wall % DAY == 0)
            cells = [
                eves.dt.strftime(re.sub("%-?H", "24", spelling)).zip_with(is_midnight, usual)
                for spelling, usual in zip(spellings, cells, strict=True)
            ]
        cells[-1] += joined_text(like).str.extract(OFFSET, 2).fill_null("")
        typed: dict[type, pl.Series] = {pl.Date: stamps.dt.date(), pl.Time: stamps.dt.time()}
        return [typed.get(type(old.dtype), new) for old, new in zip(like, cells, strict=True)]

    def _write_parts(self, wall: np.ndarray, examples: Sequence[pl.Series]) -> list[pl.Series]:
        written = dict(zip(self.formats, map(as_text, examples), strict=True))
        ends_at_24 = any(
            own.str.contains(r"^24(00)?([.,]0+)?$").any()
            for part, own in written.items()
            if part.startswith("hour")
        )
        cells = []
        for (part, text), like, numbers in zip(
            written.items(), examples, write_parts(self.formats, wall, ends_at_24), strict=True
        ):
            if part == "year" and (text.str.len_bytes() <= 2).all():
                numbers %= 100
            if like.dtype == pl.String:
                numbers = numbers.cast(pl.String).str.strip_suffix(".0")
                numbers = numbers.str.replace(
                    ".", ",", literal=True, n=text.str.contains(",").any()
                )
                padded = text.filter(text.str.contains(r"^0\d+$"))
                numbers = numbers.str.zfill(len(padded[0])) if len(padded) else numbers
            cells.append(numbers)
        return cells


ROW_ORDER = Clock((), "rows", is_calendar=False)


def find_clock(
    names: Sequence[str], cells: Sequence[pl.Series], style: NumberStyle
) -> Clock | None:
    """How these columns tell the time, if they do. Day or month first is decided on all cells."""
    if len(cells) == 1 and cells[0].dtype == pl.Duration:
        return Clock(tuple(names), "number", is_calendar=False)
    if parts := _parts_of(names, cells, style):
        return clock_of_parts(names, parts, [as_numbers(own, style, ";") for own in cells])
    if len(cells) > 2:
        return None
    numbers = as_numbers(cells[0], style)
    numbers = numbers[~np.isnan(numbers)]
    is_numeric = len(cells) == 1 and len(numbers) * 2 > as_text(cells[0]).count()
    if is_numeric and not (
        (numbers % 1 == 0).all()
        and (is_compact_date(numbers) or is_compact_date(numbers * 100 + 1))
    ):
        return _number_clock(names[0], numbers)
    text = split_offsets(joined_text([_digits(cells[0], style)] if is_numeric else cells))[
        0
    ].drop_nulls()
    formats = formats_like(text, ())
    if not formats or parse_times(text, formats).count() < 0.9 * len(text):
        return None
    return Clock(tuple(names), "text", tuple(likeliest_order(names[0], text, formats)))


def clock_of_parts(
    names: Sequence[str], parts: Sequence[str], columns: Sequence[np.ndarray]
) -> Clock:
    given = dict(zip(parts, columns, strict=True))
    has_leap_day = (given.get("month", 0) == 2) & (given.get("day", 0) == 29)
    is_leap = np.any(has_leap_day | (given.get("day of the year", 0) == 366))
    return Clock(tuple(names), "parts", tuple(parts), year=2000 if is_leap else 2001)


def _parts_of(
    names: Sequence[str], cells: Sequence[pl.Series], style: NumberStyle
) -> tuple[str, ...] | None:
    columns = (as_numbers(own, style, ";") for own in cells if len(cells) > 1)
    spellings = spellings_of([np.unique(own[~np.isnan(own)]) for own in columns])
    return max(
        spellings, key=lambda parts: sum(map(is_named, parts, names, strict=True)), default=None
    )


def _ends_days_at_24(stamps: pl.Series, text: pl.Series, form: str) -> bool:
    midnights = split_offsets(text.filter(stamps.dt.epoch("ms") % DAY == 0))[0]
    return "%H" in form and midnights.str.contains(END_OF_DAY).any()


def _digits(cells: pl.Series, style: NumberStyle) -> pl.Series:
    """20120131, however a spreadsheet has dressed it as a number."""
    return (
        pl.Series(as_numbers(cells, style))
        .cast(pl.Int64, strict=False)
        .cast(pl.String)
        .fill_null(as_text(cells))
    )


def _number_clock(name: str, numbers: np.ndarray) -> Clock:
    if unit := epoch_unit(numbers, since_year=1973):
        return Clock((name,), "number", unit=unit)
    if are_day_numbers(words_of(name), numbers):
        return Clock((name,), "number", unit=DAY)
    steps = np.diff(np.unique(numbers))
    return Clock(
        (name,),
        "number",
        unit=SECOND / float(np.median(steps)) if len(steps) else SECOND,
        is_calendar=False,
    )
