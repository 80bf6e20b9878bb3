"""What every kind of table offers: batches of cells to read, and a patch to write back."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import polars as pl

from impute_cli.errors import ImputeError
from impute_cli.limits import MAX_COLUMNS
from impute_cli.tables.waiting import Waiting

NOT_TEXT = "\uffff"  # no character: it stands for bytes that a typed table calls text, and are none


@dataclass(frozen=True)
class Fill:
    """New values for some rows of one column: text for a column of text, else Float64 or Boolean.

    A null empties its cell.
    """

    rows: np.ndarray
    values: pl.Series


@dataclass
class Patch:
    fills: dict[int, Fill] = field(default_factory=dict)
    added: list[pl.Series] = field(default_factory=list)  # whole new columns, named


class Batch(Protocol):
    """Consecutive rows. A text file's cells are all strings; an empty one is null."""

    @property
    def n_rows(self) -> int: ...

    def cells(self, column: int) -> pl.Series: ...

    def quoted(self, column: int) -> np.ndarray:
        """Which cells are marked as text: in quotes, or in a typed column of strings."""

    def absent(self, column: int) -> np.ndarray | None:
        """In a pivoted table, which cells no row of the file gave. They are no holes."""
        return None

    def places(self) -> np.ndarray:
        """Each row's line or row number, from 1, for messages."""

    def places_of(self, column: int) -> np.ndarray:
        """In a pivoted table, each cell has a line of its own."""
        return self.places()

    def take(self, rows: np.ndarray) -> Batch:
        """Some rows, in order, for reading only."""

    def split(self, n_rows: int) -> tuple[Batch, Batch]: ...

    def with_rows(self, before: np.ndarray, cells: Mapping[int, pl.Series]) -> Batch:
        """A copy with a new row before each given one, empty but for `cells`."""
        raise ImputeError("Rows cannot be added to this table.")

    def rows_after(self, n_rows: int, cells: Mapping[int, pl.Series]) -> Batch:
        """New rows alone, to follow this batch's last."""
        last = self.split(self.n_rows - 1)[1]
        return last.with_rows(np.zeros(n_rows, np.int64), cells).split(n_rows)[0]

    def without_footer(self) -> tuple[Batch, Batch]:
        """Up to the end of the last row, and the lines that follow it."""
        return self.split(self.n_rows)

    def has_lines(self) -> bool:
        """Of any kind."""
        return bool(self.n_rows)

    def emptied(self, rows: Mapping[int, np.ndarray]) -> Batch:
        """A copy in which these rows of these columns are empty."""
        raise ImputeError("Readings cannot be taken out of this table.")

    def ends_in_mid_line(self) -> bool:
        """Whether nothing follows the last cell, so that a logger may still be writing it."""
        return False

    def rows_only(self) -> Batch:
        """Without the lines between and after the rows."""
        return self


class Table(Protocol):
    name: str
    names: list[str]  # unique and never empty, whatever the header says
    has_header: bool
    is_typed: bool = True  # or every cell is text
    delimiter: str = ""
    head: Batch  # the first rows, the same wherever batches are cut
    partition_keys: Sequence[str] = ()  # columns that live in folder names, and cannot be written

    def batches(self) -> Iterator[Batch]: ...

    def describe(self) -> dict[str, Any]:
        """How the file is written, for `inspect`."""
        return {}

    def notes(self) -> list[str]:
        """What was read as something other than rows, once the batches are used up."""
        return []

    def warnings(self) -> list[str]:
        return []

    def share_read(self) -> float:
        """For a progress bar; 0 where the size is not known."""
        return 0.0

    def is_slow(self) -> bool:
        """Whether rows are trickling in on a pipe."""
        return False

    def limit_waiting(self, waiting: Waiting) -> None:
        """From now on, a pipe that is quiet gives batches of no rows as its wait runs out."""
        return

    def overdue_line(self) -> int:
        """Just after a batch is drawn: the last line that can be held no longer; -1 unless `is_slow`."""
        return -1

    @property
    def stored(self) -> Table:
        """As its file has it."""
        return self

    def rejected(self) -> Mapping[str, int]:
        """By column, the readings so far that were turned into holes."""
        return {}


class Writer(Protocol):
    def prepare(self, batch: Any, patch: Patch) -> Any:
        """Merge a patch into its batch. Safe to call from several threads."""

    def write(self, prepared: Any) -> None: ...

    def finish(self) -> None: ...

    def warnings(self) -> list[str]:
        return []


class TableView(Table):
    """Another table's rows in another form."""

    _table: Table

    def describe(self) -> dict[str, Any]:
        return self._table.describe()

    def notes(self) -> list[str]:
        return self._table.notes()

    def warnings(self) -> list[str]:
        return self._table.warnings()

    def share_read(self) -> float:
        return self._table.share_read()

    def is_slow(self) -> bool:
        return self._table.is_slow()

    def limit_waiting(self, waiting: Waiting) -> None:
        self._table.limit_waiting(waiting)

    def overdue_line(self) -> int:
        return self._table.overdue_line()


def numbered(batches: Iterable[Batch], first_row: int = 0) -> Iterator[tuple[Batch, int]]:
    """Each batch with the number of rows before it."""
    for batch in batches:
        yield batch, first_row
        first_row += batch.n_rows


def nameless(position: int) -> str:
    return f"column_{position + 1}"


def unique_names(header: Sequence[str]) -> list[str]:
    """Names to call the columns by: a second `x` is `x_2`, and an empty third is `column_3`."""
    written = [unicodedata.normalize("NFC", name).strip() for name in header]
    taken = set(written)
    uses: dict[str, int] = {}
    names = []
    for position, name in enumerate(written):
        if not name or name in uses:
            stem = name or nameless(position)
            name = stem
            while name in taken:
                uses[stem] = uses.get(stem, 1) + 1
                name = f"{stem}_{uses[stem]}"
        taken.add(name)
        uses.setdefault(name, 1)
        names.append(name)
    return names


def check_width(table_name: str, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ImputeError(f"{table_name} has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}.")
