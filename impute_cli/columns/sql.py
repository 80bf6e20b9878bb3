"""What users state in polars' SQL, over one row."""

import re
from collections.abc import Collection, Generator
from contextlib import contextmanager

import polars as pl

from impute_cli.errors import UsageError, suggest


def inputs_of(expression: pl.Expr) -> tuple[str, ...]:
    return tuple(dict.fromkeys(expression.meta.root_names()))


def check_names(sql: str, names: Collection[str]) -> None:
    if re.search(r"(?i)\b(select|over)\b", re.sub("'[^']*'|\"[^\"]*\"", "", sql)):
        raise UsageError("it may look at one row only")
    for name in (name for name in inputs_of(pl.sql_expr(sql)) if name not in names):
        raise UsageError(f"there is no column {name!r}. {suggest(name, names)}")


def check_is_of_one_row(expression: pl.Expr, row: pl.DataFrame) -> None:
    if inputs_of(expression) and len(row) and len(pl.concat([row] * 2).select(expression)) != 2:
        raise UsageError("it may look at one row only")


@contextmanager
def blaming(statement: str) -> Generator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, UsageError) as error:
        raise UsageError(f"{statement}: {str(error).splitlines()[0].rstrip('.')}.") from None
