"""The rules that the user states, in polars' SQL over one row."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import ClassVar

import numpy as np
import polars as pl

from impute_cli.columns.column import Column
from impute_cli.columns.labels import coder
from impute_cli.columns.names import statements
from impute_cli.columns.rows import Fate
from impute_cli.columns.sql import blaming, check_is_of_one_row, check_names, inputs_of
from impute_cli.errors import UsageError
from impute_cli.options import Options
from impute_cli.rules.contract import Deduction, Known, Rule, rounding


class _Stated(Rule, frozen=True):
    column: str
    sql: str
    is_stated: ClassVar[bool] = True

    @cached_property
    def _expression(self) -> pl.Expr:
        return pl.sql_expr(self.sql)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return inputs_of(self._expression)

    @property
    def names(self) -> tuple[str, ...]:
        return self.column, *self.inputs

    def evaluate(self, known: Known) -> pl.Series:
        frame = pl.DataFrame(
            [_typed(known, name).alias(name) for name in dict.fromkeys(self.names)]
        )
        return frame.with_columns(self._expression.alias(self.column))[self.column]


class Derived(_Stated, frozen=True, tag="derived"):
    def describe(self, columns: Mapping[str, Column]) -> str:
        return f"{self.column} = {self.sql}"

    def deduce(self, known: Known) -> Iterator[Deduction]:
        result, labels = self.evaluate(known), known.columns[self.column].labels
        if labels:
            code_of, text = coder(labels), result.cast(pl.String)
            numbers = dict(zip(text, text.cast(pl.Float64, strict=False), strict=True))
            codes = {
                own: code_of(own, number) for own, number in numbers.items() if own is not None
            }
            result = text.replace_strict(codes, default=None, return_dtype=pl.Float64)
        values = result.cast(pl.Float64).to_numpy()
        yield Deduction(self.column, np.where(np.isfinite(values), values, np.nan))

    def check(self, known: Known) -> tuple[np.ndarray, np.ndarray]:
        own = known.values[self.column]
        misses = np.abs(next(self.deduce(known)).values - own)
        allowed = (
            2 * rounding(known, self.column) + 1e-3 * np.abs(own)
            if known.columns[self.column].numbers
            else 0
        )
        return ~np.isnan(misses), misses > allowed


class FillWhere(_Stated, frozen=True, tag="fill where"):
    fate: ClassVar[Fate] = Fate.NOT_ASKED_FOR

    def describe(self, columns: Mapping[str, Column]) -> str:
        return f"{self.column} is filled only where {self.sql}"

    def leave(self, known: Known) -> tuple[str, np.ndarray]:
        return self.column, ~self.evaluate(known).fill_null(False).to_numpy()


def stated_rules(options: Options, known: Known) -> Iterator[Derived | FillWhere]:
    """Each is tried on the given rows, so that a mistake shows before any training."""
    for option, kind, mark, values in (
        ("--derive", Derived, "=", options.derive),
        ("--fill-where", FillWhere, ":", options.fill_where),
    ):
        for name, sql in statements(option, values, mark, list(known.columns)):
            with blaming(f"{option} {name}{mark} {sql}"):
                rule = _tried(kind(name, sql), known)
            yield rule


def _tried(rule: Derived | FillWhere, known: Known) -> Derived | FillWhere:
    check_names(rule.sql, known.columns)
    if not known.columns[rule.column].is_filled:
        raise UsageError(
            f"the column is not filled, since its role is {known.columns[rule.column].role}"
        )
    frame = pl.DataFrame(
        [_typed(known, name).head(1).alias(name) for name in dict.fromkeys(rule.names)]
    )
    check_is_of_one_row(rule._expression, frame)
    result = rule.evaluate(known)
    if isinstance(rule, FillWhere) and result.dtype != pl.Boolean:
        raise UsageError("the condition must be true or false")
    if isinstance(rule, Derived):
        if rule.column in rule.inputs:
            raise UsageError("a column cannot be derived from itself")
        next(rule.deduce(known))
    return rule


def _typed(known: Known, name: str) -> pl.Series:
    """Numbers as numbers, and all else as text; a hole is null."""
    column, values = known.columns[name], pl.Series(known.values[name]).fill_nan(None)
    if column.numbers:
        return values
    text = known.text(name).set(pl.Series(known.is_hole[name]), None)
    if not column.labels:
        return text
    text = pl.Series(column.labels.names).gather(values.cast(pl.Int64)).fill_null(text)
    return text.cast(pl.Float64, strict=False) if column.labels.match == "number" else text
