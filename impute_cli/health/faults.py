"""What the checks find: a sign, with its station, its channel and its times."""

from enum import IntEnum

import numpy as np
import polars as pl

EVERY_CHANNEL = -1


class Sign(IntEnum):
    """The gravest first."""

    ABSENT = 0
    NO_ROWS = 1
    NO_READINGS = 2
    SILENT = 3
    FLAT = 4
    SHIFT = 5
    SPIKE = 6
    SKIPPED = 7
    BROKEN_RULE = 8
    NEW = 9
    WILD = 10


def faults(
    sign: Sign,
    subjects: np.ndarray,
    columns: np.ndarray | int,
    firsts: np.ndarray | int,
    lasts: np.ndarray | int,
    n_cells: np.ndarray | int = 0,
    values: np.ndarray | float = np.nan,
) -> pl.DataFrame:
    """Times are the local clock's, and values standardized. A column is an input's number, or a broken rule's."""
    names = ("sign", "subject", "column", "first", "last", "cells")
    *parts, values = np.broadcast_arrays(
        sign.value, subjects, columns, firsts, lasts, n_cells, values
    )
    whole = {name: own.astype(np.int64) for name, own in zip(names, parts, strict=True)}
    return pl.DataFrame(whole | {"value": values.astype(np.float64)})


NO_FAULTS = faults(Sign.NEW, np.zeros(0), 0, 0, 0)


def joined(found: pl.DataFrame, apart: int) -> pl.DataFrame:
    """Like faults as one, unless they are further apart in time than this."""
    keys = ("sign", "subject", "column")
    is_new = (pl.col("first") - pl.col("last").cum_max().shift() > apart).over(keys).fill_null(True)
    return (
        found.sort(*keys, "first")
        .group_by(is_new.cum_sum().alias("run"), maintain_order=True)
        .agg(pl.first(*keys, "first"), pl.max("last"), pl.sum("cells"), pl.first("value"))
        .drop("run")
    )
