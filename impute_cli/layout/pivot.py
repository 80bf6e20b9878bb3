"""A long table read as the wide one that it stands for. Each cell remembers its row in the file."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import polars as pl

from impute_cli.columns.clock import NO_TIME
from impute_cli.columns.names import locate
from impute_cli.columns.number_style import find_styles
from impute_cli.errors import ImputeError, listing
from impute_cli.layout.long_form import LongForm
from impute_cli.layout.segments import key_text, names_no_one, subject_names
from impute_cli.layout.timeline import ticks_of
from impute_cli.options import ReadOptions
from impute_cli.scratch import Spool
from impute_cli.tables.base import Batch, Table, TableView, numbered
from impute_cli.tables.cells import Cells
from impute_cli.tables.source import Source

_CELLS_AT_ONCE, _ROWS_IN_A_SHELF = 200_000, 300_000
_LATENESS = 2  # steps by which a row may trail the ones before it in a stream


class Keeper(Protocol):
    def readable(self, batch: Batch) -> int:
        """How many of its rows are whole."""

    def keep(self, batch: Batch, first_row: int, pivoted: np.ndarray) -> None:
        """Is told of each of the file's batches, and which rows of it went into the wide table."""


class Pivot(TableView):
    """It is its own source. Unless it streams, the wide rows wait on disk and can be read again."""

    has_header = True

    def __init__(
        self,
        long_form: LongForm,
        table: Table,
        batches: Iterable[Batch],
        may_stream: bool = False,
        keeper: Keeper | None = None,
    ) -> None:
        self._form, self._table, self._keeper = long_form, table, keeper
        needed = long_form.long_names
        self._positions = locate(needed, table.names)
        if missing := [name for name in needed if name not in self._positions]:
            raise ImputeError(f"{table.name} lacks {listing(missing)}, which the bundle needs.")
        self.name, self.names = table.name, long_form.wide_names
        self.is_typed, self.delimiter = table.is_typed, table.delimiter
        self._style = find_styles(table, None)[self._positions[needed[0]]]
        head = self._readings(table.head, 0)
        self.head = next(self._widened(head, np.inf))
        self._parts = (self._kept(*item) for item in numbered(batches))
        self.is_replayable = not (may_stream and self._is_in_order(head))
        self._spool: Spool[Cells] = Spool()
        self._tickets = [
            self._spool.put(wide, wide.is_quoted.size)
            for shelf in (_shelved(self._parts) if self.is_replayable else ())
            for wide in self._widened(shelf)
        ]

    def open(
        self, options: ReadOptions, expected_names: Sequence[str] = ()
    ) -> AbstractContextManager[Pivot]:
        return nullcontext(self)

    def replayable(self) -> AbstractContextManager[Pivot]:
        return nullcontext(self)

    def batches(self) -> Iterator[Cells]:
        if self.is_replayable:
            yield from map(self._spool.look, self._tickets)
            return
        held: list[pl.DataFrame] = []
        hurried: list[pl.DataFrame] = []  # readings that went on before the rest of their wide row
        for part in self._parts:
            rows = pl.concat([*held, part])
            steps = (pl.col("time") - rows["time"].tail(1).sum()).abs() // min(self._form.own_steps)
            is_recent = (steps <= _LATENESS).any().over("tick")
            may_wait = is_recent & (pl.col("line") > self.overdue_line()).all().over("tick")
            held, going = [rows.filter(may_wait)], rows.filter(~may_wait)
            yield from self._widened(_with_their_row(going, hurried))
            if len(going):
                gone = pl.concat([*hurried, going.with_columns(row=pl.lit(-1, pl.Int64))])
                hurried = [gone.filter(is_recent)]
        for rows in held:
            yield from self._widened(_with_their_row(rows, hurried))

    def share_read(self) -> float:
        return 1.0 if self.is_replayable else self._table.share_read()

    def is_slow(self) -> bool:
        return not self.is_replayable and self._table.is_slow()

    def overdue_line(self) -> int:
        return -1 if self.is_replayable else self._table.overdue_line()

    def rejected(self) -> Mapping[str, int]:
        return self._table.rejected()

    def _is_in_order(self, head: pl.DataFrame) -> bool:
        """Variables that come one after another look like a stream at first."""
        if not self._form.clock:
            return False
        late = head.select((pl.col("time").cum_max() - pl.col("time")).over("subject").max()).item()
        are_mixed = head["column"].n_unique() > 1 or self._table.is_slow()
        return are_mixed and (late or 0) <= _LATENESS * min(self._form.own_steps)

    def _kept(self, batch: Batch, first_row: int) -> pl.DataFrame:
        readings = self._readings(batch, first_row)
        if self._keeper:
            readings = readings.filter(pl.col("row") < first_row + self._keeper.readable(batch))
            self._keeper.keep(batch, first_row, readings["row"].to_numpy() - first_row)
        return readings

    def _readings(self, batch: Batch, first_row: int) -> pl.DataFrame:
        """The rows of known variables that can be placed."""
        form, cells = self._form, {name: batch.cells(own) for name, own in self._positions.items()}
        subjects = subject_names([cells[name] for name in form.keys], batch.n_rows)
        if form.clock:
            times = form.clock.read([cells[name] for name in form.clock.columns], self._style)[1]
            is_placed = times != NO_TIME
            ticks = ticks_of(times * is_placed, form.step, form.origin)
        else:
            stretches = (first_row + np.arange(batch.n_rows)) // _ROWS_IN_A_SHELF
            times = ticks = (
                (subjects.hash() // 2).cast(pl.Int64).to_numpy() if form.keys else stretches
            )
            is_placed = ~names_no_one(subjects)
        columns = key_text(cells[form.variable]).replace_strict(
            form.variables, range(len(form.variables)), default=None, return_dtype=pl.Int32
        )
        own = {
            "row": first_row + np.arange(batch.n_rows),
            "line": batch.places(),
            "subject": subjects,
            "time": times,
            "tick": ticks,
            "column": columns,
            "value": cells[form.value],
            "is_quoted": batch.quoted(self._positions[form.value]),
        }
        index = {f"index{i}": cells[name] for i, name in enumerate(form.index)}
        return pl.DataFrame(own | index).filter(is_placed & columns.is_not_null().to_numpy())

    def _widened(self, readings: pl.DataFrame, n_cells: float = _CELLS_AT_ONCE) -> Iterator[Cells]:
        """A variable that is read twice in one step makes a second row. There is at least one batch."""
        readings = readings.sort("time", "row").with_columns(
            turn=pl.int_range(pl.len()).over("tick", "subject", "column")
        )
        readings = readings.sort("tick", "subject", "turn", maintain_order=True)
        is_first = (
            readings.select(pl.struct("tick", "subject", "turn").rle_id().diff().fill_null(1) > 0)
            .to_series()
            .to_numpy()
        )
        lines, n_index = is_first.cumsum() - 1, len(self._form.index)
        size = int(min(n_cells / len(self.names), len(readings))) + 1
        for start in range(0, max(int(is_first.sum()), 1), size):
            own = slice(*np.searchsorted(lines, [start, start + size]))
            part, firsts = readings[own], np.flatnonzero(is_first[own])
            places = np.full((len(firsts), len(self.names)), -1)
            places[:, :n_index] = firsts[:, None]
            places[lines[own] - start, n_index + part["column"].to_numpy()] = np.arange(len(part))
            sources = [part[f"index{i}"] for i in range(n_index)] + [part["value"]] * len(
                self._form.variables
            )
            yield Cells(
                [
                    cells.gather(pl.Series(rows).replace(-1, None))
                    for cells, rows in zip(sources, places.T, strict=True)
                ],
                part["is_quoted"].to_numpy()[places] & (places >= 0),
                part["line"].to_numpy()[firsts],
                np.where(places >= 0, part["row"].to_numpy()[places], -1),
                part["line"].to_numpy()[places],
            )


def _with_their_row(readings: pl.DataFrame, earlier: list[pl.DataFrame]) -> pl.DataFrame:
    keys = ["tick", "subject"]
    return pl.concat(
        [*(own.join(readings, keys, "semi", maintain_order="left") for own in earlier), readings]
    )


def _shelved(parts: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The same rows in stretches of time, the earliest first."""
    spool: Spool[pl.DataFrame] = Spool()
    tickets, marks, every = [], [], 100
    for part in parts:
        tickets.append(spool.put(part, part.height * part.width))
        marks.append(part["tick"].to_numpy()[::every])
    size = _ROWS_IN_A_SHELF // every
    ends = np.unique(np.sort(np.concatenate([np.zeros(0, np.int64), *marks]))[size::size])
    shelves: dict[int, list[int]] = {}
    for part in map(spool.take, tickets):
        part = part.with_columns(shelf=np.searchsorted(ends, part["tick"].to_numpy()))
        for (shelf,), own in (part.partition_by("shelf", as_dict=True) or {(0,): part}).items():
            shelves.setdefault(shelf, []).append(spool.put(own, own.height * own.width))
    for shelf in sorted(shelves):
        yield pl.concat(map(spool.take, shelves[shelf]))


@dataclass
class PivotedSource:
    """Pivots once, however often it is opened."""

    source: Source
    long_form: LongForm
    is_replayable = True
    _pivot: Pivot | None = field(default=None, init=False)

    @contextmanager
    def open(self, options: ReadOptions, expected_names: Sequence[str] = ()) -> Generator[Table]:
        if self._pivot is None:
            with self.source.open(options, self.long_form.long_names) as table:
                self._pivot = Pivot(self.long_form, table, table.batches())
        yield self._pivot

    def replayable(self) -> AbstractContextManager[PivotedSource]:
        return nullcontext(self)


def as_wide(source: Source, long_form: LongForm | None) -> Source:
    return PivotedSource(source, long_form) if long_form else source
