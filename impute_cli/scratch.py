"""Room on disk for what does not fit in memory."""

import io
import os
import pickle
import tempfile
from itertools import count
from typing import Any, BinaryIO

_CELLS_IN_MEMORY = 500_000


class NamedFile(io.FileIO):
    """The system names no file when a write fails, and a run may be writing several."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            error.filename = self.name
            raise


def scratch_file() -> BinaryIO:
    """A file that has no name on disk, so that no ending can leave it behind."""
    with tempfile.TemporaryFile(buffering=0) as nameless:
        file = NamedFile(os.dup(nameless.fileno()), "r+")
    file.name = f"A temporary file in {tempfile.gettempdir()} (TMPDIR)"
    return io.BufferedRandom(file)


class Spool[Item]:
    """Things put aside: in memory while they are few, and then on disk."""

    def __init__(self) -> None:
        self._file: BinaryIO | None = None
        self._items: dict[int, tuple[Item, int] | int] = {}  # with its size, or its place on disk
        self._tickets, self._n_cells = count(), 0

    def put(self, item: Item, n_cells: int) -> int:
        """Returns the ticket for taking it back."""
        ticket = next(self._tickets)
        if self._n_cells <= _CELLS_IN_MEMORY:
            self._items[ticket] = item, n_cells
            self._n_cells += n_cells
            return ticket
        self._file = self._file or scratch_file()
        self._items[ticket] = self._file.seek(0, os.SEEK_END)
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)  # to a file of ours that has no name
        return ticket

    def look(self, ticket: int) -> Item:
        held = self._items[ticket]
        if not isinstance(held, int):
            return held[0]
        assert self._file
        self._file.seek(held)
        return pickle.load(self._file)

    def take(self, ticket: int) -> Item:
        item, held = self.look(ticket), self._items.pop(ticket)
        self._n_cells -= 0 if isinstance(held, int) else held[1]
        if self._file and not self._items:
            self._file.close()
            self._file = None
        return item
