"""A column's cells as text or as numbers, whatever their type."""

import numpy as np
import polars as pl

from impute_cli.columns.number_text import NumberStyle, parse


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.Binary or cells.dtype == pl.Duration:
        return cells.is_not_null().replace_strict({True: "."}, default=None)
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    return cells.cast(pl.String).str.strip_chars().replace("", None)


def has_decimal_commas(cells: pl.Series, style: NumberStyle) -> bool:
    return style.decimal == "," and as_text(cells).str.contains("[0-9],[0-9]").any()


def as_numbers(cells: pl.Series, style: NumberStyle, delimiter: str = "") -> np.ndarray:
    if cells.dtype == pl.String:
        return parse(cells, style, takes_either_mark=delimiter not in ("", ","))
    if not cells.dtype.is_numeric():
        return np.full(len(cells), np.nan)
    if cells.dtype == pl.Float32:  # 0.1 as it was meant, not 0.10000000149
        cells = cells.cast(pl.String)
    values = cells.cast(pl.Float64).to_numpy(writable=True)
    values[np.isinf(values)] = np.nan
    return values
