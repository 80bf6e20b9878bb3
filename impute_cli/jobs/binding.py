"""A bundle's columns matched to one table's: read its batches, and spell fills as it does."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import polars as pl
from msgspec.structs import replace

from impute_cli.bundle import Manifest
from impute_cli.columns import number_text
from impute_cli.columns.column import Column, NumberStyle, Precision, Role
from impute_cli.columns.labels import truth_of
from impute_cli.columns.matrix import Matrix, to_matrix
from impute_cli.columns.names import choose, locate
from impute_cli.columns.number_style import ambiguity, find_styles, gather_evidence
from impute_cli.columns.profile import as_numbers, as_text, has_decimal_commas
from impute_cli.columns.reading import ColumnReader, Reading
from impute_cli.columns.stated import Seen, read_na_option
from impute_cli.errors import ImputeError, listing
from impute_cli.jobs.tally import Tally
from impute_cli.models.timeline import Timeline
from impute_cli.options import Mark, Options
from impute_cli.tables.base import Batch, Table


@dataclass
class Work:
    """A batch on its way from reading to writing."""

    batch: Batch
    first_row: int
    readings: list[Reading]  # by the table's columns
    matrix: Matrix
    wanted: np.ndarray  # (rows, table's columns) the holes to fill
    tallies: list[Tally]
    timeline: Timeline | None = None
    neighbourhood: tuple[np.ndarray, Timeline, np.ndarray] | None = field(default=None, repr=False)

    def split(self, n_rows: int) -> "tuple[Work, Work]":
        """What has been counted so far goes with the first part."""

        def part(batch: Batch, rows: slice, tallies: list[Tally]) -> Work:
            readings = [
                Reading(reading.values[rows], reading.is_hole[rows]) for reading in self.readings
            ]
            matrix = Matrix(*(array[rows] for array in vars(self.matrix).values()))
            timeline = self.timeline and self.timeline.take(rows)
            return Work(
                batch,
                self.first_row + rows.start,
                readings,
                matrix,
                self.wanted[rows],
                tallies,
                timeline,
            )

        first, rest = self.batch.split(n_rows)
        fresh = [Tally() for _ in self.tallies]
        return part(first, slice(0, n_rows), self.tallies), part(rest, slice(n_rows, None), fresh)

    def leave(self, is_left: np.ndarray, reason: str, columns: Sequence[int] | None = None) -> None:
        """Give up on some holes, of all columns or of the given ones."""
        positions = np.arange(self.wanted.shape[1]) if columns is None else np.array(columns, int)
        is_left = is_left & self.wanted[:, positions]
        self.wanted[:, positions] &= ~is_left
        for position, n_left in zip(positions.tolist(), is_left.sum(axis=0).tolist(), strict=True):
            if n_left:
                self.tallies[position].left[reason] += n_left


class Binding:
    def __init__(self, manifest: Manifest, table: Table, options: Options) -> None:
        self.manifest, self.table = manifest, table
        schema = manifest.schema
        self.positions = match_columns(manifest, table)
        by_position = {
            self.positions[c.name]: c for c in schema.columns if c.name in self.positions
        }
        self._fitted = [
            by_position.get(position, Column(name, Role.TEXT, "not in the bundle"))
            for position, name in enumerate(table.names)
        ]
        self._decimal, self._fills_all = options.decimal, options.fill_all
        self.empties_holes = options.with_original
        self.stated = read_na_option(options.na, table.names, self._seen_in)
        chosen = set(choose("--columns", options.columns, table.names))
        excluded = set(choose("--exclude", options.exclude, table.names))
        self.columns: list[Column] = []
        self.is_waived: list[bool] = []  # the user asked for the column's holes to stay
        has_fit_chosen = any(
            c.is_input and not c.is_filled and c.role != Role.FLAG for c in schema.columns
        )
        for name, column in zip(table.names, self._fitted, strict=True):
            is_waived = (
                name in excluded or name not in (chosen or [name]) or name in table.partition_keys
            )
            is_waived |= column.role in (Role.EXCLUDED, Role.TARGET) or (
                has_fit_chosen and not column.is_filled
            )
            holes = self.stated[name].over(column.holes)
            self.columns.append(
                replace(column, holes=holes, is_filled=column.is_filled and not is_waived)
            )
            self.is_waived.append(is_waived)
        self.input_positions = [self.positions[column.name] for column in schema.inputs]
        self.input_of = {position: j for j, position in enumerate(self.input_positions)}
        self.inputs = [self.columns[position] for position in self.input_positions]
        self._readers = [ColumnReader(column, schema.markers) for column in self.columns]
        self._check_types()

    @cached_property
    def styles(self) -> list[NumberStyle]:
        """Number styles by the first rows; where those show nothing, as at the fit."""
        head, table = self.table.head, self.table
        evidence = [gather_evidence(head.cells(position)) for position in range(len(self._fitted))]
        known = [column.numbers.style if column.numbers else None for column in self._fitted]
        if table.delimiter != self.manifest.schema.delimiter:
            known = [
                style if style == NumberStyle() and table.delimiter == "," else None
                for style in known
            ]
        styles = find_styles(evidence, table.delimiter, self._decimal, known)
        for position, (column, style) in enumerate(zip(self._fitted, styles, strict=True)):
            if style is None and column.numbers:
                raise ambiguity(table.name, column.name, head.cells(position), head.places())
        return [style or NumberStyle() for style in styles]

    def read_column(self, batch: Batch, position: int) -> Reading:
        reader, cells = self._readers[position], batch.cells(position)
        numbers = (
            as_numbers(cells, self.styles[position], self.table.delimiter)
            if reader.needs_numbers
            else None
        )
        return reader.read(cells, numbers, partial(batch.quoted, position))

    def read(self, batch: Batch, first_row: int) -> Work:
        readings = [self.read_column(batch, position) for position in range(len(self.columns))]
        inputs = [readings[position] for position in self.input_positions]
        matrix = to_matrix(
            self.inputs, inputs, batch.n_rows, "absurd" if self.manifest.series else "lone"
        )
        is_hole = np.array([reading.is_hole for reading in readings]).T
        tallies = [Tally.of(*pair) for pair in zip(self.columns, readings, strict=True)]
        for j in np.flatnonzero(matrix.is_wild.any(axis=0)).tolist():
            tallies[self.input_positions[j]].note_wild(inputs[j].values[matrix.is_wild[:, j]])
        work = Work(
            batch,
            first_row,
            readings,
            matrix,
            is_hole & [c.is_filled for c in self.columns],
            tallies,
        )
        series = self.manifest.series
        is_outage = series and not series.clock.columns  # as an empty row is in row order
        if not (is_outage or self._fills_all):
            work.leave(np.all(is_hole, axis=1)[:, None], "empty row")
        return work

    def spell(self, position: int, values: np.ndarray) -> pl.Series:
        """Numbers in the column's units, or label codes, as cells of this table."""
        column, dtype = self.columns[position], self.table.head.cells(position).dtype
        if column.numbers:
            if dtype != pl.String:
                return pl.Series(values)
            return number_text.write(values, column.numbers.precision, self.styles[position])
        return self._spellings[position].gather(values.astype(np.int64))

    @cached_property
    def decimal(self) -> Mark:
        """The mark for numbers in columns that are added."""
        marks = [
            style.decimal for style, c in zip(self.styles, self.columns, strict=True) if c.numbers
        ]
        return "," if marks.count(",") > marks.count(".") else "."

    def spell_share(self, shares: np.ndarray) -> pl.Series:
        """Probabilities as cells of this table; NaN is an empty cell."""
        if self.table.delimiter is None:
            return pl.Series(shares.astype(np.float64)).round(6).fill_nan(None)
        text = number_text.write(
            np.nan_to_num(shares).astype(np.float64).round(4),
            Precision(4, 0),
            NumberStyle(self.decimal),
        )
        return text.set(pl.Series(np.isnan(shares)), None)

    @cached_property
    def _spellings(self) -> dict[int, pl.Series]:
        return {
            position: spell_labels(column, self.table.head.cells(position))
            for position, column in enumerate(self.columns)
            if column.labels and column.is_filled
        }

    def _seen_in(self, name: str) -> Seen:
        position = self.table.names.index(name)
        cells, style = self.table.head.cells(position), self.styles[position]
        numbers = self._fitted[position].numbers
        had_decimals = bool(numbers and style.decimal == "," and numbers.precision.decimals)
        return Seen(as_numbers(cells, style), had_decimals or has_decimal_commas(cells, style))

    def _check_types(self) -> None:
        for position, column in enumerate(self.columns):
            dtype = self.table.head.cells(position).dtype
            if not (column.is_input or column.is_filled) or dtype == pl.String:
                continue
            match = column.labels.match if column.labels else "number"
            if not (dtype.is_numeric() and match != "text") and not (
                dtype == pl.Boolean and match == "truth"
            ):
                raise ImputeError(
                    f"{self.table.name}: column {column.name!r} is of type {dtype}, but at the"
                    f" fit it was a {column.kind}."
                )


def spell_labels(column: Column, like: pl.Series) -> pl.Series:
    """A column's labels in the type of `like`, and for true and false in its spelling."""
    assert column.labels
    names = list(column.labels.names)
    if column.labels.match == "truth":
        if like.dtype != pl.String:
            truths = pl.Series([truth_of(name) for name in names])
            return truths if like.dtype == pl.Boolean else truths.cast(pl.Float64)
        written = as_text(like).drop_nulls().unique(maintain_order=True).to_list()
        own = {truth_of(spelling): spelling for spelling in reversed(written)}
        if not set(names) & set(written):
            names = [own.get(truth_of(name), name) for name in names]
    return pl.Series(names).cast(pl.Float64) if like.dtype.is_numeric() else pl.Series(names)


def match_columns(manifest: Manifest, table: Table) -> dict[str, int]:
    """The position in the table of each of the bundle's columns that it has."""
    columns = manifest.schema.columns
    if not table.has_header and len(table.names) == len(columns):
        return {column.name: position for position, column in enumerate(columns)}
    positions = locate((column.name for column in columns), table.names)
    needed = [c.name for c in columns if c.is_input or c.role in (Role.TIME, Role.GROUP)]
    if missing := [name for name in needed if name not in positions]:
        spare = [
            table.names[i] for i in sorted(set(range(len(table.names))) - set(positions.values()))
        ]
        hint = f" It has {listing(spare)} instead." if spare and table.has_header else ""
        raise ImputeError(f"{table.name} lacks {listing(missing)}, which the bundle needs.{hint}")
    return positions
