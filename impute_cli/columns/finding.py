"""Find each column's kinds, by what the rest of the sample can predict of it."""

from collections.abc import Mapping

import numpy as np
import polars as pl
from msgspec.structs import replace

from impute_cli.columns.clock import find_clock
from impute_cli.columns.column import Column, Labels, Role, Schema
from impute_cli.columns.kindred import as_periods, on_one_scale
from impute_cli.columns.kinds.bounds import Bounds
from impute_cli.columns.kinds.calendar import Calendar
from impute_cli.columns.kinds.contract import Evidence
from impute_cli.columns.kinds.levels import are_unordered
from impute_cli.columns.kinds.registry import KINDS, LABELS, PLAIN, find_kinds
from impute_cli.columns.kinds.skewed import Skewed
from impute_cli.columns.kinds.state import State
from impute_cli.columns.names import statements
from impute_cli.columns.rows import Rows
from impute_cli.columns.sample import Sample
from impute_cli.columns.scaling import without_wild
from impute_cli.errors import ImputeError, UsageError, count, suggest
from impute_cli.options import Options

_MOST_PREDICTORS, _MOST_DATES = 60, 3
_MOST_IDENTIFIERS, _LEAST_REPEATS = (
    1_000,
    8,
)  # fewer rows than this to a value would be a person's own


def stated_kinds(options: Options, names: list[str]) -> dict[str, str]:
    stated = dict(statements("--kind", options.kind, "=", names))
    for kind in set(stated.values()) - {*KINDS, PLAIN, LABELS}:
        raise UsageError(
            f"--kind: there is no kind {kind!r}. {suggest(kind, [PLAIN, *KINDS, LABELS])}"
        )
    return stated


def with_stated_bounds(columns: list[Column], options: Options, names: list[str]) -> list[Column]:
    columns = list(columns)
    for name, text in statements("--bounds", options.bounds, "=", names):
        column = columns[position := names.index(name)]
        if not column.numbers:
            raise UsageError(
                f"--bounds: {name!r} holds no numbers to fill; its role is {column.role}."
            )
        bounds = Bounds.parse(name, text, column.numbers.precision.unit, column.kind_of(Bounds))
        others = (kind for kind in column.kinds if not isinstance(kind, Bounds))
        columns[position] = replace(column, kinds=(*others, bounds))
    return columns


class KindFinder:
    def __init__(
        self,
        sample: Sample,
        schema: Schema,
        rows: Rows,
        order: np.ndarray | None,
        segments: np.ndarray | None,
    ) -> None:
        """`schema` has no kinds yet. `order` puts each subject's rows in time order, and a series has `segments`."""
        self._sample, self._schema, self._rows = sample, schema, rows
        self._segments, self._is_series = segments, segments is not None
        self._order = slice(None) if order is None else order
        self._index = {column.name: j for j, column in enumerate(schema.inputs)}
        self._predictors, self._owners = _predictors(schema, rows.matrix.values[self._order])

    def unordered(self) -> set[str]:
        """The columns of numbers that are codes for labels."""
        numbers = (
            c
            for c in self._schema.columns
            if c.role == Role.NUMBER and c.role_name == "whole number"
        )
        return {column.name for column in numbers if are_unordered(self._evidence(column))}

    def schema(self, stated: Mapping[str, str]) -> Schema:
        dates = [column.name for column in self._schema.columns if column.role == Role.DATE][
            :_MOST_DATES
        ]
        columns = []
        for column in self._schema.columns:
            wanted = stated.get(column.name)
            if (
                self._is_series
                and wanted in (None, "state")
                and (logged := self._logged_on_change(column, bool(wanted)))
            ):
                column = logged
            elif column.role == Role.NUMBER and wanted != PLAIN:
                column = self._of_numbers(column, wanted)
            elif column.name in dates and not self._is_series:
                column = self._of_dates(column)
            elif column.role == Role.IDENTIFIER and not self._is_series:
                column = self._of_identifiers(column)
            if wanted in KINDS and not column.kinds:
                raise ImputeError(
                    f"--kind: the values of {column.name!r} cannot be of the kind {wanted}."
                )
            columns.append(column)
        free = [j for j, c in enumerate(columns) if c.role == Role.NUMBER and c.name not in stated]
        values = [self._rows.readings[j].values for j in free]
        own = [columns[j] for j in free]
        own = (
            on_one_scale(own, [self._schema.columns[j] for j in free], values)
            if self._is_series
            else as_periods(own, values)
        )
        for j, column in zip(free, own, strict=True):
            columns[j] = column
        return replace(self._schema, columns=tuple(columns))

    def _evidence(self, column: Column, with_wild: bool = False) -> Evidence:
        assert column.numbers
        j, values = (
            self._index[column.name],
            self._rows.readings[self._sample.names.index(column.name)].values,
        )
        values = values if with_wild else np.where(self._rows.matrix.is_wild[:, j], np.nan, values)
        others = self._predictors[:, self._owners != j] if j in self._owners else self._predictors
        return Evidence(
            column.name, values[self._order], column.numbers.precision.unit, others, self._segments
        )

    def _logged_on_change(self, column: Column, is_stated: bool) -> Column | None:
        """Such a column is filled however few its readings are."""
        if column.role not in (Role.NUMBER, Role.CATEGORY, Role.BOOLEAN, Role.SPARSE):
            return None
        reading = self._rows.readings[self._sample.names.index(column.name)]
        values = reading.values[self._order][
            (reading.is_hole | ~np.isnan(reading.values))[self._order]
        ]
        if 2 * reading.is_hole.sum() < len(values) or self._segments is None:
            return None
        segments = self._segments[(reading.is_hole | ~np.isnan(reading.values))[self._order]]
        state = State.find(
            Evidence(column.name, values, 0, self._predictors[:0], segments), is_stated
        )
        if not (state and state.is_logged_on_change):
            return None
        if column.role == Role.SPARSE:
            role = Role.NUMBER if column.numbers else Role.CATEGORY
            column = replace(column, role=role, is_input=True, is_filled=True)
        return replace(column, kinds=(state,))

    def _of_numbers(self, column: Column, stated: str | None) -> Column:
        column = replace(column, kinds=find_kinds(self._evidence(column), stated))
        if column.numbers and (
            skewed := column.kind_of(Skewed)
        ):  # the largest may now be no outlier
            known = self._evidence(column, with_wild=True).known
            highest = without_wild(skewed.standardize(known))[-1]
            high = max(known[skewed.standardize(known) <= highest].max(), column.numbers.high)
            column = replace(column, numbers=replace(column.numbers, high=float(high)))
        return column

    def _of_dates(self, column: Column) -> Column:
        profile = self._sample.profile(column.name)
        try:
            clock = (
                find_clock([column.name], [profile.text], profile.style)
                if profile.text.count()
                else None
            )
        except ImputeError:  # the day and the month cannot be told apart
            return column
        calendar = (
            clock and clock.is_calendar and Calendar.of(clock, profile.text, self._predictors)
        )
        return replace(column, kinds=(calendar,), is_input=True) if calendar else column

    def _of_identifiers(self, column: Column) -> Column:
        """One that repeats is read as labels, if the rows that share it are alike."""
        text = self._sample.profile(column.name).text
        names = text.drop_nulls().unique().sort()
        if not 1 < len(names) <= min(_MOST_IDENTIFIERS, text.count() / _LEAST_REPEATS):
            return column
        codes = text.rank("dense").fill_null(0).to_numpy()
        order = np.argsort(codes, kind="stable")
        pairs = np.flatnonzero((np.diff(codes[order]) == 0) & (codes[order][1:] > 0))
        centered = self._predictors - self._predictors.mean(axis=0)
        alike = (centered[order[pairs]] * centered[order[pairs + 1]]).mean(axis=0) / (
            centered.var(axis=0) + 1e-9
        )
        if alike.max(initial=0) < 0.1 + 4 / len(pairs) ** 0.5:
            return column
        reason = f"{column.reason}; its {count(len(names), 'value')} repeat, and inform the other columns"
        return replace(column, reason=reason, labels=Labels("text", tuple(names)), is_input=True)


def _predictors(schema: Schema, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each number as it is and by its rank, and each column's commonest labels; and the input of each."""
    terms, owners = [], []
    for j, column in enumerate(schema.inputs[:_MOST_PREDICTORS]):
        own = pl.Series(values[:, j]).fill_nan(None)
        forms = (
            [own, own.rank()]
            if column.numbers
            else [
                own == code
                for code in own.drop_nulls()
                .value_counts(sort=True)
                .sort("count", "", descending=True)[:4, 0]
            ]
        )
        for form in (form.cast(pl.Float32) for form in forms):
            terms.append(((form - form.mean()) / (form.std() or 1)).fill_null(0).to_numpy())
            owners.append(j)
    return np.array(terms).reshape(len(terms), len(values)).T, np.array(owners)
