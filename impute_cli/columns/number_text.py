"""Numbers as a column writes them: reading them, and writing a fill in the same manner."""

import re
from typing import Annotated, Literal

import numpy as np
import polars as pl
from msgspec import Meta, Struct
from msgspec.structs import replace

_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
NOTE = r" [bcdefprsuz]{1,3}$"  # statistical offices' flags: a break, an estimate, provisional
Digits = Annotated[int, Meta(ge=0, le=340)]


class NumberStyle(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How one file writes a column's numbers: `$1,234.50`, `1.234,5 kg`, `(12)`."""

    decimal: Literal[".", ","] = "."
    group: str = ""
    prefix: str = ""
    suffix: str = ""
    parentheses: bool = False
    trailing_minus: bool = False
    plus: bool = False  # before every number above zero
    has_notes: bool = False  # as in `125 b`


class Precision(Struct, frozen=True, forbid_unknown_fields=True):
    decimals: Digits  # a fill is rounded to these; 0 in a column of whole numbers
    min_decimals: Digits  # and written with at least these
    mantissa: Digits | None = None  # decimals before the exponent, where the column has one
    exponent_mark: Literal["e", "E"] = "e"

    @property
    def unit(self) -> float:
        """The step between two numbers that can be written."""
        return 10.0 ** -min(self.decimals, 300)


def digits_pattern(decimal: str) -> str:
    """An unsigned number with this decimal mark, and any usual separator between thousands."""
    group = rf"[{',' if decimal == '.' else '.'}\s'’]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}})"
    return rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+){_EXPONENT}"


def to_plain(text: pl.Series, style: NumberStyle) -> pl.Series:
    """Each cell as Python would write its number, digit for digit; null if it is no number."""
    cell = pl.first().str.strip_chars()
    for affix in (style.prefix.strip(), style.suffix.strip()):
        if affix:
            cell = cell.str.replace(rf"\s*{pl.escape_regex(affix)}\s*", "")
    if style.has_notes:
        cell = cell.str.replace(NOTE, "")
    cell = cell.str.replace(r"^([0-9].*)-$", "-$1")
    if style.parentheses:
        cell = cell.str.replace(r"^\((.*)\)$", "-$1")
    cell = cell.str.replace("−", "-", literal=True).str.replace_many(
        list("０１２３４５６７８９．－"), list("0123456789.-")
    )
    number = cell.str.extract(rf"^([-+]?{digits_pattern(style.decimal)})$")
    plain = number.str.replace_all(rf"[^-+0-9eE{style.decimal}]", "")
    return text.to_frame().select(plain.str.replace(",", ".", literal=True)).to_series()


def parse(text: pl.Series, style: NumberStyle, takes_either_mark: bool) -> np.ndarray:
    """Float64 values, with NaN wherever a cell is not a finite number."""
    quick = text
    if style.decimal == ",":
        quick = text.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    numbers = quick.cast(pl.Float64, strict=False)
    values = numbers.to_numpy(writable=True)
    if numbers.null_count() > text.null_count():
        unread = numbers.is_null() & text.is_not_null()
        rest = text.filter(unread)
        distinct = rest.unique()
        read = to_plain(distinct, style).cast(pl.Float64, strict=False)
        if takes_either_mark and read.has_nulls():  # 8,5 can mean only one thing, wherever it comes
            other = replace(style, decimal="," if style.decimal == "." else ".")
            read = read.fill_null(to_plain(distinct, other).cast(pl.Float64, strict=False))
        if read.count():
            values[unread.to_numpy()] = rest.replace_strict(distinct, read).to_numpy()
    values[np.isinf(values)] = np.nan
    return values


def find_precision(plain: pl.Series) -> Precision:
    """From numbers as `to_plain` gives them. A few long ones do not set the column's precision."""
    parts = plain.str.extract_groups(r"^[-+]?([0-9]*)\.?([0-9]*)(?:[eE]([-+]?[0-9]{1,4}))?$").struct
    whole, fraction, exponent = (parts.field(name) for name in "123")
    written = fraction.str.len_bytes().cast(pl.Int64)
    significant = fraction.str.strip_chars_end("0").str.len_bytes().cast(pl.Int64)
    needed = (significant - exponent.cast(pl.Int64).fill_null(0)).clip(0, 340).drop_nulls()
    if exponent.count() * 2 > len(plain):
        n_digits = (whole + fraction).str.strip_chars_start("0").str.len_bytes().cast(pl.Int64)
        mantissa = min(max(int(n_digits.to_numpy().max()) - 1, 0), 16)
        mark = "E" if plain.str.contains("E", literal=True).any() else "e"
        return Precision(int(needed.to_numpy().max()), 0, mantissa, mark)  # type: ignore[arg-type]
    decimals = int(needed.filter(needed > 0).quantile(0.9, "higher") or 0)
    return Precision(decimals, min(int(written.quantile(0.1, "lower") or 0), 340))


def round_to(values: np.ndarray, precision: Precision) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = values.round(precision.decimals)
    return np.where(np.isfinite(rounded), rounded, values) + 0.0  # the sum turns -0.0 into 0.0


def write(values: np.ndarray, precision: Precision, style: NumberStyle) -> pl.Series:
    """Rounded values as text."""
    text = _digits(values, precision)
    if style == NumberStyle():
        return text
    text = text.str.replace(".", style.decimal, literal=True)
    if style.group:
        thousands = re.compile(r"(?<=\d)(?=(?:\d{3})+$)")
        parts = (cell.partition(style.decimal) for cell in text)
        text = pl.Series(
            [thousands.sub(style.group, a) + b + c for a, b, c in parts], dtype=pl.String
        )
    unsigned = style.prefix + text.str.strip_prefix("-") + style.suffix
    negative = "(" + unsigned + ")" if style.parentheses else "-" + unsigned
    negative = unsigned + "-" if style.trailing_minus else negative
    positive = (
        ("+" + unsigned).zip_with(pl.Series(values > 0), unsigned) if style.plus else unsigned
    )
    return negative.zip_with(pl.Series(values < 0), positive)


def _digits(values: np.ndarray, precision: Precision) -> pl.Series:
    if precision.mantissa is not None:
        form = f".{precision.mantissa}{precision.exponent_mark}"
        return pl.Series([format(value, form) for value in values.tolist()], dtype=pl.String)
    decimals = max(precision.decimals, precision.min_decimals)
    if decimals < 15 and np.abs(values).max(initial=0) < 10.0 ** (15 - decimals):
        text = pl.Series(values).cast(pl.Decimal(38, decimals)).cast(pl.String)
    else:  # more digits than a float holds: write the fewest that tell it apart
        least = precision.min_decimals
        shortest = (np.format_float_positional(value, min_digits=least) for value in values)
        return pl.Series([digits.removesuffix(".") for digits in shortest], dtype=pl.String)
    if precision.min_decimals == decimals:
        return text
    if not precision.min_decimals:
        return text.str.strip_chars_end("0").str.strip_suffix(".")
    optional = decimals - precision.min_decimals
    return text.str.strip_chars_end("0").str.pad_end(text.str.len_bytes() - optional, "0")
