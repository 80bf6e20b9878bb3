"""A seeded sample of rows from the whole of one or more tables, in bounded memory."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from impute_cli.columns.names import locate
from impute_cli.columns.number_style import ambiguity, find_styles, gather_evidence
from impute_cli.columns.profile import Profile, as_text, join, profile_of
from impute_cli.columns.roles import LONGEST_LABEL
from impute_cli.errors import ImputeError, listing
from impute_cli.models.contract import EFFORTS, Progress, no_progress
from impute_cli.models.parts.chance import row_chances
from impute_cli.options import Options
from impute_cli.tables.base import Batch, Table, numbered
from impute_cli.tables.source import Source
from impute_cli.threads import n_threads, ordered_map

_MOST_CELLS, _MOST_ROWS, _FEWEST_ROWS = 2_500_000, 200_000, 500
_N_STRETCHES = 24
_ROWS_IN_A_DIGEST = 20


@dataclass(frozen=True)
class Part:
    """Some rows of one table."""

    table_name: str
    names: list[str]
    delimiter: str | None
    cells: list[pl.Series]
    quoted: np.ndarray  # (rows, columns)
    lines: np.ndarray
    rows: np.ndarray  # counted through all the tables
    keys: np.ndarray  # the rows with the lowest are the sample

    def keep(self, is_kept: np.ndarray) -> "Part":
        if is_kept.all():
            return self
        rows = np.flatnonzero(is_kept)
        cells = [column.gather(rows) for column in self.cells]
        arrays = {name: getattr(self, name)[rows] for name in ("quoted", "lines", "rows", "keys")}
        return replace(self, cells=cells, **arrays)


@dataclass
class Sample:
    parts: list[Part]  # one a table, each with the sample's columns in the sample's order
    n_rows: int
    decimal: str | None
    notes: list[str] = field(default_factory=list)
    digests: tuple[str, ...] = ()
    stretches: "Sample | None" = None  # runs of consecutive rows, in case the table is a series

    @property
    def names(self) -> list[str]:
        return self.parts[0].names

    @cached_property
    def rows(self) -> np.ndarray:
        return np.concatenate([part.rows for part in self.parts])

    @cached_property
    def profiles(self) -> list[Profile]:
        return [join(same) for same in zip(*map(self._profiles_of, self.parts), strict=True)]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def profile(self, name: str) -> Profile:
        return self.profiles[self._positions[name]]

    def renamed(self, names: list[str]) -> "Sample":
        return replace(self, parts=[replace(part, names=names) for part in self.parts])

    def cells(self, name: str) -> list[pl.Series]:
        return [part.cells[self._positions[name]] for part in self.parts]

    def hiding(self, hidden: dict[str, np.ndarray]) -> "Sample":
        """A copy in which the marked cells of the named columns never existed."""
        parts, start = [], 0
        for part in self.parts:
            cells, quoted = list(part.cells), part.quoted.copy()
            for name, is_hidden in hidden.items():
                column, rows = (
                    self._positions[name],
                    np.flatnonzero(is_hidden[start : start + len(part.rows)]),
                )
                cells[column] = cells[column].clone().scatter(rows, None)
                quoted[rows, column] = False
            parts.append(replace(part, cells=cells, quoted=quoted))
            start += len(part.rows)
        return Sample(parts, self.n_rows, self.decimal, self.notes)

    def _profiles_of(self, part: Part) -> list[Profile]:
        evidence = [gather_evidence(cells) for cells in part.cells]
        styles = find_styles(evidence, part.delimiter, self.decimal, [None] * len(evidence))
        profiles = []
        for name, cells, quoted, style in zip(
            part.names, part.cells, part.quoted.T, styles, strict=True
        ):
            if style is None:
                raise ambiguity(part.table_name, name, cells, part.lines)
            profiles.append(profile_of(name, cells, quoted, style, part.delimiter))
        return profiles


class _Reservoir:
    """The rows with the lowest random keys. Rows in a run of `run_length` share their key."""

    def __init__(self, size: int, run_length: int, options: Options) -> None:
        self.size, self.run_length, self.seed = size, run_length, options.seed
        named = (*options.columns, *options.categorical, *options.by, options.target or "")
        self._asked_for = {*named, *(part.strip() for value in named for part in value.split(","))}
        self.tables: list[list[Part]] = []
        self.highest_key = 1.0

    def choose(self, table: Table, batch: Batch, first_row: int) -> Part:
        rows = first_row + np.arange(batch.n_rows)
        keys = row_chances(self.seed, rows // self.run_length)
        kept = np.flatnonzero(keys <= self.highest_key)
        lines, batch = (
            batch.places()[kept],
            batch if len(kept) == batch.n_rows else batch.take(kept),
        )
        whole = set(locate(sorted(self._asked_for), table.names).values())
        cells = [_own_copy(batch.cells(j), j in whole) for j in range(len(table.names))]
        quoted = np.column_stack([batch.quoted(column) for column in range(len(cells))])
        return Part(
            table.name, table.names, table.delimiter, cells, quoted, lines, rows[kept], keys[kept]
        )

    def prune(self, slack: float) -> None:
        keys = np.concatenate([part.keys for parts in self.tables for part in parts])
        if len(keys) > self.size * slack:
            self.highest_key = np.partition(keys, self.size - 1)[self.size - 1]
            self.tables = [[self._lowest(_concatenate(parts))] for parts in self.tables]

    def parts(self) -> list[Part]:
        self.prune(1)
        return [self._lowest(_concatenate(parts)) for parts in self.tables]

    def _lowest(self, part: Part) -> Part:
        return part.keep(part.keys <= self.highest_key)


def draw_sample(
    sources: Sequence[Source],
    options: Options,
    may_be_series: Callable[[Table], bool] = lambda table: False,
    progress: Progress = no_progress,
) -> Sample:
    reservoirs: list[_Reservoir] = []
    n_rows, notes, digests = 0, [], []
    for index, source in enumerate(sources):
        progress("Reading", index / len(sources))
        with source.open(options) as table:
            if not reservoirs:
                room = max(EFFORTS[options.effort], 1)
                size = int(
                    room
                    * np.clip(_MOST_CELLS // max(len(table.names), 1), _FEWEST_ROWS, _MOST_ROWS)
                )
                run_lengths = [1, size // _N_STRETCHES] if may_be_series(table) else [1]
                reservoirs = [_Reservoir(size, length, options) for length in run_lengths]
            n_rows = _add_table(table, reservoirs, n_rows, n_threads(options))
            notes += table.notes() + table.warnings()
            digests += _digest(table)
    samples = [
        Sample(_aligned(r.parts(), notes), n_rows, options.decimal, notes, tuple(digests))
        for r in reservoirs
    ]
    if len(samples) > 1 and len(samples[0].rows) < n_rows:
        samples[0].stretches = samples[1]
    return samples[0]


def _digest(table: Table) -> list[str]:
    """Of enough rows that it gives none of them away."""
    if table.head.n_rows < _ROWS_IN_A_DIGEST:
        return []
    columns = [
        table.head.cells(position).head(_ROWS_IN_A_DIGEST) for position in range(len(table.names))
    ]
    text = "\n".join(as_text(cells).str.join(",").item() for cells in columns[:50])
    return [hashlib.sha256(text.encode()).hexdigest()[:12]]


def _add_table(table: Table, reservoirs: list[_Reservoir], n_rows: int, threads: int) -> int:
    if not table.names:
        raise ImputeError(f"{table.name} has no columns.")

    def choose(item: tuple[Batch, int]) -> tuple[list[Part], int]:
        return [reservoir.choose(table, *item) for reservoir in reservoirs], item[0].n_rows

    for reservoir in reservoirs:
        reservoir.tables.append([reservoir.choose(table, table.head.split(0)[0], n_rows)])
    for parts, n_more in ordered_map(choose, numbered(table.batches(), n_rows), threads):
        n_rows += n_more
        for reservoir, part in zip(reservoirs, parts, strict=True):
            reservoir.tables[-1].append(part)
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


def _concatenate(parts: list[Part]) -> Part:
    cells = [pl.concat(same, rechunk=True) for same in zip(*(p.cells for p in parts), strict=True)]
    names = ("quoted", "lines", "rows", "keys")
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in names
    }
    return replace(parts[0], cells=cells, **arrays)


def _aligned(parts: list[Part], notes: list[str]) -> list[Part]:
    """Give every part all the columns, by name. A sensor added later is holes in earlier files."""
    names = list(parts[0].names)
    for part in parts[1:]:
        shared = set(locate(names, part.names).values())
        if len(shared) * 2 <= max(len(parts[0].names), len(part.names)):
            raise ImputeError(
                f"{part.table_name} and {parts[0].table_name} are not one table: they differ in"
                f" {listing(sorted(set(parts[0].names) ^ set(part.names)))}."
            )
        names += [name for position, name in enumerate(part.names) if position not in shared]
    aligned = []
    for part in parts:
        found, n_rows = locate(names, part.names), len(part.rows)
        absent = [name for name in names if name not in found]
        note = f"{part.table_name} lacks {listing(absent)}; its rows count as holes there."
        if absent and note not in notes:
            notes.append(note)
        positions = [found.get(name, -1) for name in names]
        cells = [*part.cells, pl.Series([None] * n_rows, dtype=pl.String)]
        quoted = np.column_stack([part.quoted, np.zeros(n_rows, bool)])[:, positions]
        aligned.append(
            replace(part, names=names, cells=[cells[i] for i in positions], quoted=quoted)
        )
    return aligned
