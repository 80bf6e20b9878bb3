"""A seeded sample of rows from the whole of one or more tables, in bounded memory."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from impute_cli.columns.cells import as_text
from impute_cli.columns.column import Schema
from impute_cli.columns.names import locate
from impute_cli.columns.roles import LONGEST_LABEL
from impute_cli.columns.sample import Sample
from impute_cli.errors import ImputeError, listing
from impute_cli.models.contract import EFFORTS, Progress, no_progress
from impute_cli.models.stats.chance import row_chances
from impute_cli.options import Options
from impute_cli.tables.base import Batch, Table, numbered
from impute_cli.tables.cells import Cells, CellTable
from impute_cli.tables.source import Source
from impute_cli.threads import n_threads, ordered_map

_MOST_CELLS, _MOST_ROWS, _FEWEST_ROWS = 2_500_000, 200_000, 500
_N_STRETCHES = 24
_ROWS_IN_A_DIGEST = 20


# For a table, what gives a batch and its rows' numbers a chance each. The lowest chances are taken.
Chances = Callable[[Table], Callable[[Batch, np.ndarray], np.ndarray]]


def in_runs(length: int, seed: int) -> Chances:
    return lambda table: lambda batch, rows: row_chances(seed, rows // length)


class _Chosen(NamedTuple):
    cells: Cells
    rows: np.ndarray  # counted through all the tables
    chances: np.ndarray


class _Reservoir:
    def __init__(self, size: int, chances: Chances) -> None:
        self._size, self._of_table, self._highest = size, chances, 1.0
        self.by_table: list[list[_Chosen]] = []

    def begin(self, table: Table, first_row: int, is_whole: Sequence[bool]) -> None:
        self._chances = self._of_table(table)
        self.by_table.append([self.choose(table.head.split(0)[0], first_row, is_whole)])

    def choose(self, batch: Batch, first_row: int, is_whole: Sequence[bool]) -> _Chosen:
        rows = first_row + np.arange(batch.n_rows)
        chances = self._chances(batch, rows)
        kept = np.flatnonzero(chances <= self._highest)
        lines, batch = batch.places()[kept], batch if len(kept) == len(rows) else batch.take(kept)
        columns = [_own_copy(batch.cells(j), whole) for j, whole in enumerate(is_whole)]
        is_quoted = np.column_stack([batch.quoted(j) for j in range(len(columns))])
        origins = batch.origins if isinstance(batch, Cells) else None
        return _Chosen(Cells(columns, is_quoted, lines, origins), rows[kept], chances[kept])

    def prune(self, slack: float) -> None:
        chances = np.concatenate([part.chances for parts in self.by_table for part in parts])
        if len(chances) > self._size * slack:
            self._highest = np.partition(chances, self._size - 1)[self._size - 1]
            self.by_table = [[self._lowest(parts)] for parts in self.by_table]

    def chosen(self) -> list[_Chosen]:
        self.prune(1)
        return list(map(self._lowest, self.by_table))

    def _lowest(self, parts: list[_Chosen]) -> _Chosen:
        cells, rows, chances = zip(*parts, strict=True)
        joined = _Chosen(Cells.join(cells), np.concatenate(rows), np.concatenate(chances))
        kept = np.flatnonzero(joined.chances <= self._highest)
        if len(kept) == len(joined.rows):
            return joined
        return _Chosen(joined.cells.take(kept), joined.rows[kept], joined.chances[kept])


def draw_sample(
    sources: Sequence[Source],
    options: Options,
    may_be_series: Callable[[Table], bool] = lambda table: False,
    progress: Progress = no_progress,
    schema: Schema | None = None,
    chances: Chances | None = None,
    n_wanted: int = 0,
) -> Sample:
    """With the `schema` of a fit, the header is found by its names, and its labels stay whole."""
    reservoirs: list[_Reservoir] = []
    tables, n_rows, notes, digests, rejected = [], 0, [], [], Counter[str]()
    for index, source in enumerate(sources):
        progress("Reading", index / len(sources))
        with source.open(options, schema.input_names if schema else ()) as table:
            if not table.names:
                raise ImputeError(f"{table.name} has no columns.")
            if not reservoirs:
                size = np.clip(_MOST_CELLS // len(table.names), _FEWEST_ROWS, _MOST_ROWS)
                size = n_wanted or int(size * max(EFFORTS[options.effort], 1))
                run_lengths = [1, size // _N_STRETCHES] if may_be_series(table) else [1]
                reservoirs = [
                    _Reservoir(size, chances or in_runs(n, options.seed)) for n in run_lengths
                ]
            is_whole = _are_labels_on_request(table, options, schema)
            n_rows = _add_table(table, reservoirs, n_rows, is_whole, n_threads(options))
            tables.append(CellTable(table, Cells([], np.zeros(0), np.zeros(0))))
            notes += table.notes() + table.warnings()
            digests += _digest(table)
            rejected.update(table.rejected())

    # In row order an empty row is an outage. Elsewhere it is a spreadsheet's padding, and teaches nothing.
    keeps_empty_rows = bool(schema or options.fill_all or "row" in options.time)

    def sample_of(reservoir: _Reservoir) -> Sample:
        every = reservoir.chosen()
        chosen = every if keeps_empty_rows else list(map(_without_empty_rows, every))
        n_empty = sum(len(a.rows) - len(b.rows) for a, b in zip(every, chosen, strict=True))
        aligned = _aligned(
            [CellTable(t, own.cells) for t, own in zip(tables, chosen, strict=True)], notes
        )
        rows = np.concatenate([own.rows for own in chosen])
        return Sample(
            aligned,
            rows,
            n_rows - n_empty,
            options.decimal,
            notes,
            tuple(digests),
            rejected=rejected,
            n_empty=n_empty,
        )

    sample = sample_of(reservoirs[0])
    has_stretches = len(reservoirs) > 1 and len(sample.rows) < sample.n_rows
    return replace(sample, stretches=sample_of(reservoirs[1])) if has_stretches else sample


def _without_empty_rows(chosen: _Chosen) -> _Chosen:
    empty = np.arange(len(chosen.rows))
    for cells in chosen.cells.columns:
        if len(empty):
            empty = empty[as_text(cells.gather(empty)).is_null().to_numpy()]
    if len(empty) in (0, len(chosen.rows)):
        return chosen
    kept = np.delete(np.arange(len(chosen.rows)), empty)
    return _Chosen(chosen.cells.take(kept), chosen.rows[kept], chosen.chances[kept])


def _are_labels_on_request(table: Table, options: Options, schema: Schema | None) -> list[bool]:
    """For each column, whether its cells may be labels however long they are."""
    if schema and not table.has_header:
        return [True] * len(table.names)
    named = [*options.columns, *options.categorical, *options.by, options.target or ""]
    named += [part.strip() for value in named for part in value.split(",")]
    named += [column.name for column in schema.columns if column.labels] if schema else []
    positions = set(locate(dict.fromkeys(named), table.names).values())
    return [position in positions for position in range(len(table.names))]


def _digest(table: Table) -> list[str]:
    """Of enough rows that it gives none of them away."""
    if table.head.n_rows < _ROWS_IN_A_DIGEST:
        return []
    columns = [
        table.head.cells(position).head(_ROWS_IN_A_DIGEST) for position in range(len(table.names))
    ]
    text = "\n".join(as_text(cells).str.join(",").item() for cells in columns[:50])
    return [hashlib.sha256(text.encode()).hexdigest()[:12]]


def _add_table(
    table: Table, reservoirs: list[_Reservoir], n_rows: int, is_whole: list[bool], threads: int
) -> int:
    def choose(item: tuple[Batch, int]) -> tuple[list[_Chosen], int]:
        return [reservoir.choose(*item, is_whole) for reservoir in reservoirs], item[0].n_rows

    for reservoir in reservoirs:
        reservoir.begin(table, n_rows, is_whole)
    for parts, n_more in ordered_map(choose, numbered(table.batches(), n_rows), threads):
        n_rows += n_more
        for reservoir, part in zip(reservoirs, parts, strict=True):
            reservoir.by_table[-1].append(part)
            reservoir.prune(1.5)
    return n_rows


def _own_copy(cells: pl.Series, is_whole: bool) -> pl.Series:
    """No longer a view that keeps its batch in memory. Text too long for a label is cut short."""
    if cells.dtype != pl.String or not (cells.str.len_bytes() > 12).any():
        return cells
    if is_whole or not (cells.str.len_bytes() > LONGEST_LABEL).any():
        return cells + ""
    # What is cut must stay too long, whatever space is later stripped from its ends.
    text = cells.str.strip_chars()
    is_long = (text.str.len_chars() > LONGEST_LABEL).fill_null(False)
    return (text.str.head(LONGEST_LABEL) + "…").zip_with(is_long, cells) + ""


def _aligned(tables: list[CellTable], notes: list[str]) -> list[CellTable]:
    """Give every table all the columns, by name. A sensor added later is holes in earlier files."""
    first, names = tables[0], list(tables[0].names)
    for table in tables[1:]:
        shared = set(locate(names, table.names).values())
        if len(shared) * 2 <= max(len(first.names), len(table.names)):
            raise ImputeError(
                f"{table.name} and {first.name} are not one table: they differ in"
                f" {listing(sorted(set(first.names) ^ set(table.names)))}."
            )
        names += [name for position, name in enumerate(table.names) if position not in shared]
    aligned = []
    for table in tables:
        found, cells = locate(names, table.names), table.cells
        absent = [name for name in names if name not in found]
        note = f"{table.name} lacks {listing(absent)}; its rows count as holes there."
        if absent and note not in notes:
            notes.append(note)
        positions = [found.get(name, -1) for name in names]
        columns = [*cells.columns, pl.Series([None] * cells.n_rows, dtype=pl.String)]
        is_quoted = np.column_stack([cells.is_quoted, np.zeros(cells.n_rows, bool)])[:, positions]
        own = replace(cells, columns=[columns[i] for i in positions], is_quoted=is_quoted)
        aligned.append(CellTable(table, own, names))
    return aligned
