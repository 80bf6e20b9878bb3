"""Work out how a file writes its numbers: decimal mark, thousands, currency and units."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Literal, cast

import numpy as np
import polars as pl
from msgspec.structs import replace

from impute_cli.columns.number_text import NOTE, NumberStyle, digits_pattern
from impute_cli.errors import ImputeError, quote
from impute_cli.tables.base import Table

Mark = Literal[".", ","]

_DRESSED = (
    r"^(?<open>\()?[-+−]?(?<prefix>(?:[A-Z]{0,2}\p{Sc}|CHF|EUR|USD|GBP|kr\.?)\s*)?\(?[-+−]?"
    r"(?<digits>[.,]?[0-9](?:[0-9.,\s'’]*[0-9])?(?:[eE][-+]?[0-9]+)?)"
    r"(?<suffix>\s?(?:[%‰\p{Sc}]|[°\p{L}][\p{L}/²³°]{0,7}))?[-)]?$"
)

_USUAL = 0.7  # of a column's numbers
_SURE_POINT = re.compile(r"(?m)\.(\d{0,2}|\d{4,})$|\d{4}\.|^-?0?\.|[eE]")  # cannot part thousands


@dataclass(frozen=True)
class Evidence:
    """What one column's cells show. `1,234` and `1.234` alone leave the decimal mark open."""

    decimal: Mark | None = None
    dress: NumberStyle = field(default_factory=NumberStyle)
    separators: str = ""  # seen before a group of three digits, the commonest first
    open_digits: pl.Series | None = None


def gather_evidence(cells: pl.Series) -> Evidence:
    if cells.dtype != pl.String:
        return Evidence()
    text = cells
    is_plain = text.cast(pl.Float64, strict=False).null_count() == text.null_count()
    if not is_plain:
        text = cells.str.strip_chars().filter(cells.str.contains("[0-9]"))
        is_plain = not text.cast(pl.Float64, strict=False).has_nulls()
    if is_plain:
        lines = text.str.join("\n").item()
        if "." not in lines or _SURE_POINT.search(lines):
            return Evidence("." if "." in lines else None)

    parts = text.str.extract_groups(_DRESSED).struct.unnest().drop_nulls("digits")
    if len(parts) * 2 < text.count():
        return Evidence()
    digits = parts["digits"]
    suffix = _usual(parts["suffix"])
    # `11th`, `4G` and `36 months` are labels; a unit comes with many different numbers.
    if suffix.strip()[:1].isalpha() and digits.n_unique() <= 10:
        suffix = suffix if digits.str.contains("[.,]").any() else ""
    prefix = _usual(parts["prefix"])
    has_parentheses = text.str.contains(r"\(.*\)$").any() and not text.str.contains("-[0-9]").any()
    dress = NumberStyle(
        prefix=prefix,
        suffix=suffix,
        parentheses=has_parentheses,
        trailing_minus=text.str.ends_with("-").any(),
    )

    as_point, as_comma = (digits.str.contains(f"^{digits_pattern(mark)}$") for mark in ".,")
    n_point, n_comma = (as_point & ~as_comma).sum(), (as_comma & ~as_point).sum()
    found = digits.str.extract(r"^[1-9][0-9]{0,2}([^0-9eE])[0-9]{2,3}(?:[^0-9]|$)").drop_nulls()
    separators = "".join(mark for mark, _ in Counter(found.head(10_000)).most_common())
    if n_point or n_comma:
        return Evidence("." if n_point >= n_comma else ",", dress, separators)
    is_open = digits.str.contains("[.,]").any()
    return Evidence(None, dress, separators, digits if is_open else None)


def find_styles(
    table: Table,
    stated: str | None,
    fitted: Sequence[NumberStyle | None] | None = None,
    is_number: Container[int] = (),
) -> list[NumberStyle]:
    """Each column's style by the table's head; where that shows nothing, the one that was `fitted`.

    With a fit, only its columns of numbers can be ambiguous.
    """
    delimiter, positions = table.delimiter, range(len(table.names))
    columns = [table.head.cells(position) for position in positions]
    has_notes = _have_notes(columns)
    evidence = [
        gather_evidence(cells.str.strip_chars().str.replace(NOTE, "") if noted else cells)
        for cells, noted in zip(columns, has_notes, strict=True)
    ]
    votes = Counter(column.decimal for column in evidence if column.decimal)
    usual = votes.most_common(1)[0][0] if votes else None
    styles = []
    for position, column in enumerate(evidence):
        own, before = column.decimal, fitted[position] if fitted else None
        if own == "," and delimiter == "," and usual == ".":
            own = usual  # a list such as "1,3" among numbers with points
        if before and own in (None, before.decimal) and stated in (None, before.decimal):
            is_alike = (column.dress.prefix, column.dress.suffix) == (before.prefix, before.suffix)
            if (is_alike or column.dress == NumberStyle()) and (
                own or usual in (None, before.decimal)
            ):
                has_parentheses = before.parentheses or column.dress.parentheses
                styles.append(replace(before, parentheses=has_parentheses))
                continue
        mark = cast(Mark | None, stated) or own or usual or _likeliest_mark(column, delimiter)
        group = next((separator for separator in column.separators if separator != mark), "")
        if not mark and (fitted is None or position in is_number):
            raise _ambiguity(table, position)
        styles.append(replace(column.dress, decimal=mark, group=group) if mark else NumberStyle())
    return [
        replace(own, has_notes=noted or own.has_notes, plus=own.plus or _has_plus(cells))
        for own, noted, cells in zip(styles, has_notes, columns, strict=True)
    ]


def _has_plus(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return False
    signs = cells.head(1_000).str.extract(r"^\s*(\+?)[0.,]*[1-9]").drop_nulls()
    return bool(len(signs) and (signs == "+").all())


def _have_notes(columns: Sequence[pl.Series]) -> list[bool]:
    """A letter after some of a column's numbers is a note; after all of them, a unit or a label.

    In a file whose other columns have notes, a whole column may be provisional.
    """
    shares, is_bare = np.zeros(len(columns)), np.zeros(len(columns), bool)
    for position, cells in enumerate(columns):
        if cells.dtype == pl.String:
            is_bare[position] = (
                cells.cast(pl.Float64, strict=False).null_count() == cells.null_count()
            )
            if not is_bare[position]:
                numbers = (
                    cells.str.strip_chars()
                    .str.extract(rf"^(-?[0-9][0-9.,]*(?:{NOTE}|$))")
                    .drop_nulls()
                )
                is_mostly = 2 * len(numbers) >= cells.str.contains("[0-9]").sum() > 0
                shares[position] = (
                    numbers.str.contains(NOTE).sum() / len(numbers) if is_mostly else 0
                )
                is_bare[position] = is_mostly and not shares[position]
    is_clear = (shares > 0) & (shares < _USUAL)
    return (is_clear | (((shares > 0) | is_bare) & (is_clear.sum() > 1))).tolist()


def _ambiguity(table: Table, position: int) -> ImputeError:
    name, cells, places = table.names[position], table.head.cells(position), table.head.places()
    row = int(cells.str.contains("[0-9][.,][0-9]{3}").fill_null(False).arg_true()[0])
    return ImputeError(
        f"{table.name}, line {places[row]:,}: {quote(cells[row].strip())} in column {name!r} could have"
        " decimals or thousands. Name the decimal mark with --decimal , or --decimal ."
    )


def _likeliest_mark(column: Evidence, delimiter: str) -> Mark | None:
    digits = column.open_digits
    if digits is None or delimiter == ",":
        return "."
    mark: Mark = "," if digits.str.contains(",", literal=True).any() else "."
    marked = digits.filter(digits.str.contains(mark, literal=True))
    if mark == "." and delimiter != ";":
        return "."
    if len(marked) == len(digits):
        return mark  # either reading gives the same fills, since only the scale differs
    # Beside bare whole numbers, decimals would have lost their last zeros too.
    if marked.str.ends_with("0").any() or marked.n_unique() >= 40:
        return "," if mark == "." else "."
    return None


def _usual(affixes: pl.Series) -> str:
    commonest = Counter(affixes.head(10_000)).most_common(1)
    is_usual = commonest and commonest[0][1] >= _USUAL * min(len(affixes), 10_000)
    return (commonest[0][0] or "") if is_usual else ""
