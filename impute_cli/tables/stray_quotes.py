"""Tell a cell with line breaks from rows that two stray quotes have run together."""

import numpy as np

from impute_cli.tables.dialect import Dialect
from impute_cli.tables.header import is_word
from impute_cli.tables.scan import Records

_MOST_LINES_JUDGED = 50
_LINES_TO_TELL_BY_WIDTH = 5


def first_swallowing(records: Records, dialect: Dialect) -> int | None:
    """The first record whose lines would each be a row, but for the quotes around them."""
    n_breaks = np.diff(records.lines)
    if not len(records) or (dialect.width == 1 and not dialect.numeric):
        return None
    last = len(records) - 1  # it may have no line end to count
    for record in [*np.flatnonzero(n_breaks[:last] > 1).tolist(), last]:
        raw = records.raw(record)
        if raw.count(dialect.delimiter.encode()) >= 2 * (dialect.width - 1) and _are_rows(
            raw.splitlines(), dialect
        ):
            return record
    return None


def _are_rows(lines: list[bytes], dialect: Dialect) -> bool:
    if len(lines) < (2 if dialect.numeric else _LINES_TO_TELL_BY_WIDTH):
        return False

    def is_row(line: bytes) -> bool:
        cells = line.decode().replace('"', "").split(dialect.delimiter)
        if len(cells) != dialect.width:
            return False
        n_words = sum(is_word(cells[column].strip()) for column in dialect.numeric)
        return n_words * 2 < len(dialect.numeric) or not dialect.numeric

    # The outer lines may have quoted cells of their own, so many lines are judged without them.
    inner = [line for line in lines[1:-1][:_MOST_LINES_JUDGED] if line]
    judged = inner if len(inner) >= _LINES_TO_TELL_BY_WIDTH else lines
    return sum(map(is_row, judged)) >= 0.8 * len(judged)
