"""A predicted label for every row, as values and as added columns."""

import math

import numpy as np
import polars as pl
from msgspec.structs import replace

from impute_cli.columns.codec import spell_labels
from impute_cli.columns.column import Column
from impute_cli.columns.decoding import Moved, settle
from impute_cli.columns.matrix import unstandardize
from impute_cli.columns.rows import Rows
from impute_cli.engine.decode import Filled
from impute_cli.engine.estimate import Request
from impute_cli.engine.fill import Filler
from impute_cli.errors import UsageError
from impute_cli.models.nn.devices import applying_device
from impute_cli.tables.base import Patch


class Predictions:
    request = Request(draw=0)  # the holes stay

    def __init__(self, filler: Filler, draw: None = None) -> None:
        self._codec, options = filler.codec, filler.options
        self._predictor = filler.bundle.predictor(applying_device(options.device))
        assert filler.codec.schema.target
        target = self.target = _with_finer_precision(filler.codec.schema.target)
        if options.proba and not target.labels:
            raise UsageError(
                f"--proba needs classes, and {target.name!r} is a number. Try --interval."
            )
        if options.interval and target.labels:
            raise UsageError(
                f"--interval needs a number, and {target.name!r} is classes. Try --proba."
            )
        self._level = options.interval
        parts = ["predicted", *["lower", "upper"] * bool(self._level)]
        if options.proba and target.labels:
            parts += [f"proba_{label}" for label in target.labels.names]
        self.added_names = [f"{target.name}_{part}" for part in parts]

    def values(self, rows: Rows) -> np.ndarray:
        """(rows, classes) probabilities, or the number in its own units and then any bounds."""
        predicted = self._predictor.predict(rows.matrix.values, self._level)
        if self.target.labels:
            return predicted
        moved = Moved.of(self.target, rows.matrix.has_moved)
        return np.column_stack(
            [settle(unstandardize(end, self.target), self.target, moved) for end in predicted.T]
        )

    def patch(self, filled: Filled) -> Patch:
        values = self.values(filled.rows)
        if numbers := self.target.numbers:
            columns = [self._codec.spell_added(own, numbers.precision) for own in values.T]
        else:
            shares = values.T[: len(self.added_names) - 1]
            columns = [
                self._labels().gather(values.argmax(axis=1)),
                *map(self._codec.spell_share, shares),
            ]
        is_empty, named = (
            pl.Series(filled.rows.is_empty),
            zip(columns, self.added_names, strict=True),
        )
        return Patch(added=[column.set(is_empty, None).alias(name) for column, name in named])

    def _labels(self) -> pl.Series:
        """Typed by the bundle alone, so that the label column's presence changes nothing."""
        assert self.target.labels
        labels = spell_labels(self.target, pl.Series([], dtype=pl.String))
        if not self._codec.table.is_typed or self.target.labels.match == "text":
            return labels
        if self.target.labels.match == "truth":
            return spell_labels(self.target, pl.Series([], dtype=pl.Boolean))
        numbers = labels.cast(pl.Float64)
        return numbers.cast(pl.Int64) if (numbers % 1 == 0).all() else numbers


def _with_finer_precision(target: Column) -> Column:
    """Decimals enough for an expected value, such as 2.4 children."""
    if not (numbers := target.numbers):
        return target
    decimals = max(numbers.precision.decimals, min(2 - math.floor(math.log10(numbers.scale)), 300))
    return replace(
        target, numbers=replace(numbers, precision=replace(numbers.precision, decimals=decimals))
    )
