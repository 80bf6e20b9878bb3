"""One column of the fit's sample, in a form that no longer depends on the file it came from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from impute_cli.columns.cells import as_numbers, as_text
from impute_cli.columns.column import Role
from impute_cli.columns.number_text import NumberStyle, to_plain
from impute_cli.tables.base import Table

_N_WRITTEN = 4_000


@dataclass
class Profile:
    name: str
    text: pl.Series  # without surrounding space; null where the cell is empty
    numbers: np.ndarray  # NaN where the cell is no finite number
    quoted: np.ndarray
    written: pl.Series  # some of the numbers, with the digits that the file gives them
    style: NumberStyle
    typed_role: Role | None  # where the file's own type settles it
    is_typed: bool
    n_absent: int = 0  # cells of a pivoted table that the file has no row for

    @property
    def has_empties(self) -> bool:
        return self.text.null_count() > self.n_absent

    @cached_property
    def words(self) -> Counter[str]:
        """The cells that are neither empty nor numbers."""
        words = self.text.filter(np.isnan(self.numbers)).drop_nulls().rename("word")
        return Counter(dict(words.value_counts().sort("word").iter_rows()))

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The numbers in order, and how often each comes."""
        values, counts = np.unique(self.numbers[~np.isnan(self.numbers)], return_counts=True)
        return values, counts


def profile_of(table: Table, position: int, style: NumberStyle) -> Profile:
    """Of the table's head."""
    name, cells, quoted = (
        table.names[position],
        table.head.cells(position),
        table.head.quoted(position),
    )
    text, numbers = as_text(cells), as_numbers(cells, style, table.delimiter)
    is_typed = cells.dtype != pl.String
    # Distinct numbers, so that a column of mostly zeros or markers still shows its decimals.
    written = text.filter(~np.isnan(numbers)).unique(maintain_order=True)
    written = written.gather_every(len(written) // _N_WRITTEN + 1)
    typed_role = None
    if cells.dtype.is_temporal():
        typed_role = Role.DATE
    elif cells.dtype == pl.Binary:
        typed_role = Role.NESTED
    n_absent = 0 if (is_absent := table.head.absent(position)) is None else int(is_absent.sum())
    return Profile(
        name, text, numbers, quoted, to_plain(written, style), style, typed_role, is_typed, n_absent
    )


def join(parts: Sequence[Profile]) -> Profile:
    """The same column of several files."""
    first = next((part for part in parts if len(part.written)), parts[0])
    return Profile(
        parts[0].name,
        pl.concat([part.text for part in parts]),
        np.concatenate([part.numbers for part in parts]),
        np.concatenate([part.quoted for part in parts]),
        pl.concat([part.written for part in parts]),
        first.style,
        next((part.typed_role for part in parts if part.typed_role), None),
        all(part.is_typed for part in parts),
        sum(part.n_absent for part in parts),
    )
