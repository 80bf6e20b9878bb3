"""A table with some of its readings taken out, so that all who read it find holes there."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from impute_cli.options import ReadOptions
from impute_cli.tables.base import Batch, Table, TableView, numbered
from impute_cli.tables.source import Source

Screen = Callable[
    [Batch, int], Mapping[int, np.ndarray]
]  # given its first row, a batch's bad rows by column


class ScreenedTable(TableView):
    def __init__(self, table: Table, screen: Screen) -> None:
        self._table, self._screen, self._rejected = table, screen, Counter[str]()
        self.name, self.names, self.has_header = table.name, table.names, table.has_header
        self.is_typed, self.delimiter = table.is_typed, table.delimiter
        self.partition_keys, self.head = table.partition_keys, self._screened(table.head, 0)
        self._rejected.clear()

    def batches(self) -> Iterator[Batch]:
        return (self._screened(*item) for item in numbered(self._table.batches()))

    def rejected(self) -> Mapping[str, int]:
        return self._rejected + Counter(self._table.rejected())

    @property
    def stored(self) -> Table:
        return self._table.stored

    def _screened(self, batch: Batch, first_row: int) -> Batch:
        bad = {column: rows for column, rows in self._screen(batch, first_row).items() if len(rows)}
        self._rejected.update({self.names[column]: len(rows) for column, rows in bad.items()})
        return batch.emptied(bad) if bad else batch


@dataclass(frozen=True)
class ScreenedSource:
    source: Source
    screen_of: Callable[[Table], Screen]

    @property
    def is_replayable(self) -> bool:
        return self.source.is_replayable

    @contextmanager
    def open(self, options: ReadOptions, expected_names: Sequence[str] = ()) -> Generator[Table]:
        with self.source.open(options, expected_names) as table:
            yield ScreenedTable(table, self.screen_of(table))

    @contextmanager
    def replayable(self) -> Generator[ScreenedSource]:
        with self.source.replayable() as source:
            yield replace(self, source=source)
