"""A fit's columns matched to one table's: cells to numbers, and numbers back to cells."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import cached_property, partial
from itertools import repeat

import numpy as np
import polars as pl
from msgspec.structs import replace

from impute_cli.columns import number_text
from impute_cli.columns.cells import as_numbers, as_text, has_decimal_commas
from impute_cli.columns.column import Column, Role, Schema
from impute_cli.columns.finding import with_stated_bounds
from impute_cli.columns.labels import truth_of
from impute_cli.columns.matrix import Matrix, Wild, to_matrix
from impute_cli.columns.names import choose, locate
from impute_cli.columns.number_style import find_styles
from impute_cli.columns.number_text import NumberStyle, Precision
from impute_cli.columns.reading import ColumnReader, Reading
from impute_cli.columns.rows import Rows
from impute_cli.columns.stated import Seen, read_stated
from impute_cli.errors import ImputeError, listing
from impute_cli.options import Mark, Options
from impute_cli.tables.base import Batch, Table


class Use(Enum):
    AS_FITTED = auto()
    WAIVED = auto()  # the user asked for the column's holes to stay
    NOT_FITTED = auto()


class Codec:
    def __init__(
        self,
        schema: Schema,
        table: Table,
        options: Options,
        wild: Wild,
        styles: Sequence[NumberStyle] | None = None,
    ) -> None:
        """`styles` are those of the table's numbers, where a survey has found them already."""
        self.schema, self.table, self.wild = schema, table, wild
        self.positions = _match_columns(schema, table)
        self._fitted = {
            self.positions[c.name]: c for c in schema.columns if c.name in self.positions
        }
        self.styles = styles or self._styles(options.decimal)
        self.stated = read_stated(options, table.names, self._seen_in)
        self.uses = self._uses(options)
        self.columns: list[Column] = []
        for position, (name, use) in enumerate(zip(table.names, self.uses, strict=True)):
            column = self._fitted.get(position, Column(name, Role.TEXT, ""))
            is_filled = column.is_filled and use is Use.AS_FITTED
            self.columns.append(
                replace(column, holes=self.stated[name].over(column.holes), is_filled=is_filled)
            )
        self.columns = with_stated_bounds(self.columns, options, table.names)
        in_fits_order = [self.columns[self.positions[name]] for name in schema.input_names]
        self.inputs = replace(schema, columns=tuple(in_fits_order)).inputs
        self.input_positions = [self.positions[c.source or c.name] for c in self.inputs]
        self.inputs_of: dict[int, list[int]] = {}  # by the table's columns
        for j, position in enumerate(self.input_positions):
            self.inputs_of.setdefault(position, []).append(j)
        self._readers = list(map(ColumnReader, self.columns, repeat(schema), self.styles))

    def encode(self, batch: Batch, first_row: int = 0) -> Rows:
        readings = [self._read(batch, position) for position in range(len(self.columns))]
        matrix = self.to_matrix(readings, batch.cells)
        is_hole = np.array([reading.is_hole for reading in readings]).T
        fates = (is_hole & [column.is_filled for column in self.columns]).view(np.uint8)
        numbers = first_row + np.arange(batch.n_rows)
        return Rows(matrix, fates, numbers, batch.places(), batch, readings)

    def to_matrix(
        self, readings: Sequence[Reading], cells_of: Callable[[int], pl.Series]
    ) -> Matrix:
        inputs: dict[str, Reading] = {}
        for position in self.inputs_of:
            column, reading = self.columns[position], readings[position]
            features = [
                own
                for kind in column.kinds
                if kind.features()
                for own in kind.encode(reading.values, cells_of(position))
            ]
            made = [Reading(values, reading.is_hole) for values in features] or [reading]
            inputs |= dict(zip((own.name for own in column.inputs), made, strict=True))
        return to_matrix(
            self.inputs, [inputs[c.name] for c in self.inputs], len(readings[0].values), self.wild
        )

    def spell(self, position: int, values: np.ndarray) -> pl.Series:
        """Numbers in the column's units, or label codes, as cells of this table."""
        column, dtype = self.columns[position], self.table.head.cells(position).dtype
        if not column.numbers:
            return self._spellings[position].gather(values.astype(np.int64))
        if dtype != pl.String:
            return pl.Series(values)
        return number_text.write(values, column.numbers.precision, self.styles[position])

    def spell_added(self, values: np.ndarray, precision: Precision) -> pl.Series:
        """Rounded numbers for a new column; NaN is an empty cell."""
        if self.table.is_typed:
            return pl.Series(values).fill_nan(None)
        text = number_text.write(np.nan_to_num(values), precision, NumberStyle(self.decimal))
        return text.set(pl.Series(np.isnan(values)), None)

    def spell_share(self, shares: np.ndarray) -> pl.Series:
        decimals = 6 if self.table.is_typed else 4
        return self.spell_added(shares.astype(np.float64).round(decimals), Precision(decimals, 0))

    @cached_property
    def decimal(self) -> Mark:
        """The mark for numbers in columns that are added."""
        marks = [self.styles[i].decimal for i, column in self._fitted.items() if column.numbers]
        return "," if marks.count(",") > marks.count(".") else "."

    def check_types(self) -> None:
        """Whether the table's own types can hold the fills."""
        modelled = {column.name for column in self.schema.modelled}
        for position, column in enumerate(self.columns):
            dtype = self.table.head.cells(position).dtype
            if not (column.is_filled or column.name in modelled) or dtype == pl.String:
                continue
            match = column.labels.match if column.labels else "number"
            fits = (
                match == "truth" if dtype == pl.Boolean else dtype.is_numeric() and match != "text"
            )
            if not fits:
                raise ImputeError(
                    f"{self.table.name}: column {column.name!r} is of type {dtype}, but at the"
                    f" fit it was a {column.role_name}."
                )

    def _read(self, batch: Batch, position: int) -> Reading:
        reader, cells, numbers = self._readers[position], batch.cells(position), None
        if reader.needs_numbers:
            numbers = as_numbers(cells, self.styles[position], self.table.delimiter)
        reading = reader.read(cells, numbers, partial(batch.quoted, position))
        if (is_absent := batch.absent(position)) is not None:
            reading.is_hole &= ~is_absent
        return reading

    def _styles(self, decimal: Mark | None) -> list[NumberStyle]:
        table, known = (
            self.table,
            {i: c.numbers.style for i, c in self._fitted.items() if c.numbers},
        )
        usable = known
        if table.delimiter != (self.schema.delimiter or ""):
            usable = {
                i: s for i, s in known.items() if s == NumberStyle() and table.delimiter == ","
            }
        return find_styles(table, decimal, [usable.get(i) for i in range(len(table.names))], known)

    def _uses(self, options: Options) -> list[Use]:
        names = self.table.names
        asked_for = set(choose("--columns", options.columns, names) or names)
        asked_for -= {*choose("--exclude", options.exclude, names), *self.table.partition_keys}
        has_fit_chosen = any(not c.is_filled and c.role != Role.FLAG for c in self.schema.modelled)

        def use_of(position: int) -> Use:
            column = self._fitted.get(position)
            if names[position] not in asked_for or (
                has_fit_chosen and not (column and column.is_filled)
            ):
                return Use.WAIVED
            if not column:
                return Use.NOT_FITTED
            return Use.WAIVED if column.role in (Role.EXCLUDED, Role.TARGET) else Use.AS_FITTED

        return list(map(use_of, range(len(names))))

    @cached_property
    def _spellings(self) -> dict[int, pl.Series]:
        return {
            position: spell_labels(column, self.table.head.cells(position))
            for position, column in enumerate(self.columns)
            if column.labels and (column.is_filled or column.role == Role.IDENTIFIER)
        }

    def _seen_in(self, name: str) -> Seen:
        position = self.table.names.index(name)
        cells, style = self.table.head.cells(position), self.styles[position]
        numbers = self._fitted[position].numbers if position in self._fitted else None
        had_decimals = bool(numbers and style.decimal == "," and numbers.precision.decimals)
        return Seen(as_numbers(cells, style), had_decimals or has_decimal_commas(cells, style))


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


def _match_columns(schema: Schema, table: Table) -> dict[str, int]:
    """The position in the table of each of the bundle's columns that it has."""
    columns = schema.columns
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
