"""Between a run and the health checks: what they need of a bundle, and what they found, by name."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from impute_cli.bundle import Manifest
from impute_cli.columns.codec import Codec
from impute_cli.columns.column import Column, first_inputs
from impute_cli.columns.kinds.counter import Counter
from impute_cli.columns.matrix import unstandardize
from impute_cli.columns.rows import Fate, Rows
from impute_cli.health.faults import EVERY_CHANNEL, Sign
from impute_cli.health.neighbours import are_tracked
from impute_cli.health.wording import Fault, name_of, warning
from impute_cli.layout.places import Places
from impute_cli.layout.series import Neighbourhood
from impute_cli.layout.timeline import Frequency
from impute_cli.models.contract import Weights

_MOST_OF_A_SIGN = 1_000


def named_faults(
    found: pl.DataFrame, places: Places, inputs: Sequence[Column], rules: Sequence[str] = ()
) -> tuple[list[Fault], list[str]]:
    """And a warning for each sign. `rules` are in words."""
    faults, warnings = [], []
    # The stations with the most to answer for come first.
    size = (pl.col("last") - pl.col("first") + 1).sum().over("sign", "subject")
    # The features of one column, such as an angle's sine and cosine, fail as one.
    firsts = dict(enumerate(first_inputs(inputs).tolist()))
    number = pl.col("column")
    found = found.with_columns(
        pl.when(pl.col("sign") == Sign.BROKEN_RULE.value)
        .then(number)
        .otherwise(number.replace(firsts))
    )
    found = found.unique(["sign", "subject", "column", "first"], keep="first")
    for own in found.sort("sign", -size, "subject", "first", "column").partition_by("sign"):
        sign, shown = Sign(own["sign"][0]), own.head(_MOST_OF_A_SIGN)
        names = rules if sign is Sign.BROKEN_RULE else [c.source or c.name for c in inputs]
        named = [
            Fault(
                name_of(sign),
                subject,
                None if column == EVERY_CHANNEL else names[column],
                first,
                last,
                n_cells,
                None if np.isnan(value) else _in_own_units(value, inputs[column]),
            )
            for subject, first, last, column, n_cells, value in zip(
                places.subjects(shown["subject"]),
                *(places.times(shown[end]) for end in ("first", "last")),
                *shown.select("column", "cells", "value"),
                strict=True,
            )
        ]
        faults += named
        if sign is not Sign.WILD:  # its column's warning says more
            warnings.append(
                warning(sign, named, own["subject"].n_unique(), int(own["cells"].sum()))
            )
    return faults, warnings


def _in_own_units(value: float, column: Column) -> float:
    assert column.numbers
    own = unstandardize(np.array([value]), column)[0]
    return float(f"{round(own, column.numbers.precision.decimals) + 0:.6g}")


def own_steps(manifest: Manifest) -> list[int]:
    """Of the inputs, in a table with a row for each reading."""
    if not ((form := manifest.long_form) and form.own_steps):
        return []
    steps = dict(zip(form.wide_names[len(form.index) :], form.own_steps, strict=True))
    return [steps.get(column.source or column.name, form.step) for column in manifest.schema.inputs]


def with_tracked_holes(
    rows: Rows, around: Neighbourhood, codec: Codec, frequency: Frequency, norms: Weights
) -> Rows:
    """A channel that has no reading is filled after all where others tell what it would have read."""
    is_unread = rows.fates == Fate.UNTRACKED.value
    if not len(own := np.flatnonzero(is_unread.any(axis=1))):
        return rows
    places, inputs = around.places[own], codec.inputs
    if "dummies" in norms:
        n_numbers = sum(bool(column.numbers) for column in inputs)
        is_tracked = are_tracked(
            norms, around.values, n_numbers, around.timeline, frequency, places
        )
    else:  # the fit did not say which channel tracks which
        is_tracked = np.tile(
            ~np.isnan(around.values[places]).all(axis=1, keepdims=True), len(inputs)
        )
    fates = rows.fates.copy()
    for position, columns in codec.inputs_of.items():
        if not codec.columns[position].kind_of(Counter):  # any two meters rise together
            fates[own[is_unread[own, position] & is_tracked[:, columns].any(axis=1)], position] = (
                Fate.FILL
            )
    return replace(rows, fates=fates)
