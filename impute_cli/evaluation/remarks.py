"""What an evaluation's figures should be read with."""

from collections.abc import Iterator

import numpy as np

from impute_cli.bundle import Bundle
from impute_cli.columns.column import Column
from impute_cli.engine.prepared import Prepared
from impute_cli.errors import listing


def unseen_labels(prepared: Prepared) -> Iterator[str]:
    for column, reading in zip(prepared.codec.columns, prepared.rows.readings, strict=True):
        if column.labels and reading.odd and (column.is_input or column == prepared.schema.target):
            yield f"{column.name!r} has labels that the fit never saw, which count as wrong: {listing(reading.odd, 3)}."


def flattery(bundle: Bundle, prepared: Prepared) -> Iterator[str]:
    """The fit's data is known by its first rows or, in another order or format, by its readings."""
    manifest, sample = bundle.manifest, prepared.sample

    def is_as_at_the_fit(column: Column) -> bool:
        values = prepared.reading(column.name).values
        known = values[~np.isnan(values)]
        if len(known) != column.n_readings or not (numbers := column.numbers):
            return len(known) == column.n_readings
        return abs(known.mean() - numbers.center) < 1e-9 * numbers.scale

    inputs = [c for c in manifest.schema.modelled if c.numbers] or manifest.schema.modelled
    is_alike = sample.n_rows == manifest.n_rows and sum(map(is_as_at_the_fit, inputs)) * 2 > len(
        inputs
    )
    if is_alike or set(sample.digests) & set(manifest.digests):
        yield (
            f"The bundle was fitted on rows of {sample.name}, so it has seen the"
            " hidden cells, and its figures flatter it. Score it on newer data."
        )
