"""Find the line of names, and the lines of units below it, among a file's first rows."""

import re
from collections.abc import Sequence
from itertools import pairwise

from impute_cli.tables.date_words import NAMED_DAY
from impute_cli.tables.hole_words import NO_READING

Rows = dict[int, list[str]]  # by record; only those with a row's number of fields

# A number, date or time, with a currency sign or short unit at most.
_READING = re.compile(
    r"[-+−(<>$€£¥\s]*[.,]?\d[-+\d.,:/'’\sTZeE]*(\s?[^\d\s]{0,3}\)?)"
    f"|{NAMED_DAY}"
)
_UNIT = re.compile(r".*[°%/(\[²³].*|\S{1,4}|deg.*|text|string|name")
_FORMAT = re.compile(r"\d*[sdn]", re.IGNORECASE)  # a width and a type, in the RDB files of the USGS


def is_reading(cell: str) -> bool:
    return bool(_READING.fullmatch(cell))


def is_word(cell: str) -> bool:
    return not is_reading(cell) and not NO_READING.fullmatch(cell)


def numeric_columns(rows: Rows) -> list[int]:
    """Judged on the later half of the rows, which is clear of any header."""
    later = zip(*list(rows.values())[len(rows) // 2 :], strict=True)
    return [
        i for i, cells in enumerate(later) if sum(map(is_reading, cells)) > sum(map(is_word, cells))
    ]


def header_records(rows: Rows, numeric: list[int], expected: Sequence[str]) -> list[int]:
    """The line of names and the lines of units below it, or nothing if there is no header."""
    order = list(rows)
    names = next((i for i in order if expected and set(expected) <= set(rows[i])), None)
    if names is None:
        names = _line_of_names(rows, numeric)
    if names is None:
        return []
    top = [names]
    for i in order[order.index(names) + 1 : -1]:
        if not _is_units(rows, i, numeric):
            break
        top.append(i)
    return top


def _is_units(rows: Rows, line: int, numeric: list[int]) -> bool:
    """As against a first row that has a stray word in place of a number."""
    row, is_numeric = rows[line], set(numeric)
    words = [row[column] for column in numeric if is_word(row[column])]
    below = [other for i, other in rows.items() if i > line + 2] or list(rows.values())[-1:]
    labels = [
        cell
        for column, cell in enumerate(row)
        if column not in is_numeric
        and is_word(cell)
        and any(is_word(other[column]) for other in below)
    ]
    if "-" in row and set(row) <= {"", "-"}:  # no unit in any column
        return True
    if all(map(_FORMAT.fullmatch, row)) and not any(
        all(map(_FORMAT.fullmatch, other)) for other in below
    ):
        return True
    if not words or any(is_reading(row[column]) and row[column] != "1" for column in numeric):
        return False
    if any(
        is_word(cell) and other[column] == cell
        for i, other in rows.items()
        if i > line + 3
        for column, cell in enumerate(row)
    ):
        return False
    if len(words) == len(numeric) and len(set(words)) > 1:
        return True
    has_no_labels = all(
        re.fullmatch(r"[(\[].*|text|string|units?", cell, re.IGNORECASE) for cell in labels
    )
    return has_no_labels and (len(words) * 2 > len(numeric) or all(map(_UNIT.fullmatch, words)))


def _line_of_names(rows: Rows, numeric: list[int]) -> int | None:
    if (line := _below_padded_details(rows, numeric)) is not None:
        return line
    candidates: list[int] = []
    for i, row in rows.items():
        cells = [row[column] for column in numeric]
        n_readings, n_words = sum(map(is_reading, cells)), sum(map(is_word, cells))
        has_names = any(_is_mostly_there(rows[above]) for above in candidates)
        if n_readings and (has_names or (_is_mostly_there(row) and n_readings * 2 > len(numeric))):
            if not has_names and (n_words or _are_numbered_names(rows, i, numeric)):
                return i
            break
        if n_words > n_readings or (any(row) and not numeric):
            candidates.append(i)
    if not candidates:
        first = next(iter(rows))  # a column may be named Na, which also spells a hole
        return first if "na" in map(str.lower, rows[first]) and _is_novel(rows, first) else None
    # A title padded out with delimiters, or a line of group names, has fewer distinct cells.
    n_distinct = {i: len(set(rows[i]) - {""}) for i in candidates[:8]}
    names = next(i for i in n_distinct if n_distinct[i] > 0.6 * max(n_distinct.values()))
    return names if numeric or _is_novel(rows, names) else None


def _is_mostly_there(row: list[str]) -> bool:
    return sum(map(bool, row)) * 2 > len(row)


def _below_padded_details(rows: Rows, numeric: list[int]) -> int | None:
    """A spreadsheet pads `Station,Oslo` to the table's width. The names are its first full line."""
    full = next((i for i, row in rows.items() if all(row)), None)
    if (
        full is None
        or not numeric
        or not all(map(is_word, rows[full]))
        or len(set(rows[full])) < len(rows[full])
    ):
        return None
    above = [row for i, row in rows.items() if i < full]
    is_set_apart = any(not any(row) or any(map(is_reading, row)) for row in above)
    return full if is_set_apart and not any(row[-1] for row in above) else None


def _is_novel(rows: Rows, line: int) -> bool:
    """Whether a line's cells mostly do not come again in their columns, as labels would."""
    below = [row for i, row in rows.items() if i > line and row != rows[line]]
    written = [(column, cell) for column, cell in enumerate(rows[line]) if cell]
    repeats = sum(any(row[column] == cell for row in below) for column, cell in written)
    return repeats * 2 <= len(written) and not any(is_reading(cell) for _, cell in written[:1])


def _are_numbered_names(rows: Rows, line: int, numeric: list[int]) -> bool:
    """Years, months, depths such as 10cm, or 0, 1, 2: in a form that the rows do not share."""

    def forms(row: list[str]) -> set[str]:
        cells = [row[column] for column in numeric if row[column] or column > 0]
        found = {
            form
            for form in (r"(19|20)\d\d", r"\d{4}-\d\d(-\d\d)?", r"[\d.]+ ?(%|[^\W\d]+)")
            if cells
            and all(re.fullmatch(form, cell) for cell in cells)
            and len(set(cells)) == len(cells)
        }
        if len(cells) > 1 and all(re.fullmatch(r"\d+(\.\d+)?", cell) for cell in cells):
            steps = {round(float(b) - float(a), 6) for a, b in pairwise(cells)}
            is_even = len(steps) == 1 and (len(cells) > 3 or cells[:2] == ["0", "1"])
            found |= {"rising"} if min(steps) > 0 and (is_even or len(cells) > 11) else set()
        return found

    others = [forms(row) for i, row in rows.items() if i > line]
    return any(
        sum(form in other for other in others) * 8 <= len(others) for form in forms(rows[line])
    )
