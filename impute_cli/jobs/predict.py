"""Append a predicted label to every row, and change nothing else."""

import math

import numpy as np
import polars as pl
from msgspec.structs import replace

from impute_cli.bundle import Bundle
from impute_cli.columns import number_text
from impute_cli.columns.column import Column, NumberStyle
from impute_cli.columns.matrix import to_values
from impute_cli.errors import UsageError
from impute_cli.jobs.binding import Work, spell_labels
from impute_cli.jobs.filler import Filler
from impute_cli.jobs.impute import rewrite, with_bundle
from impute_cli.jobs.outcome import Outcome
from impute_cli.jobs.output import Output
from impute_cli.models.contract import Progress, no_progress
from impute_cli.models.parts.devices import applying_device
from impute_cli.options import Options
from impute_cli.tables.base import Patch
from impute_cli.tables.source import Source


def predict(
    source: Source,
    output: Output,
    bundle: Bundle | None,
    options: Options,
    progress: Progress = no_progress,
) -> Outcome:
    if not (bundle or options.target):
        raise UsageError("predict needs a bundle (-b), or the label column to learn (--target).")
    with with_bundle(source, bundle, options, progress) as (source, fitted):
        outcome = rewrite(source, output, fitted, options, _Predictions, (), progress)
    target = fitted.bundle.manifest.schema.target
    assert target
    outcome.predicted, outcome.left = f"{target.name}_predicted", 0
    outcome.target_role = target.kind
    outcome.held_out = fitted.bundle.manifest.errors.get(target.name)
    return outcome


def as_prediction(target: Column) -> Column:
    """The label's column, with decimals enough for an expected value such as 2.4 children."""
    if not (numbers := target.numbers):
        return target
    decimals = max(numbers.precision.decimals, min(2 - math.floor(math.log10(numbers.scale)), 300))
    return replace(
        target, numbers=replace(numbers, precision=replace(numbers.precision, decimals=decimals))
    )


class _Predictions:
    def __init__(self, filler: Filler) -> None:
        self._binding, self._options = filler.binding, filler.options
        self._predictor = filler.bundle.predictor(applying_device(filler.options.device))
        target = filler.bundle.manifest.schema.target
        assert target
        self._target = as_prediction(target)
        if self._options.proba and not target.labels:
            raise UsageError(
                f"--proba needs classes, and {target.name!r} is a number. Try --interval."
            )
        if self._options.interval and target.labels:
            raise UsageError(
                f"--interval needs a number, and {target.name!r} is classes. Try --proba."
            )
        parts = ["predicted", *(["lower", "upper"] if self._options.interval else [])]
        if self._options.proba and target.labels:
            parts += [f"proba_{label}" for label in target.labels.names]
        self.added_names = [f"{target.name}_{part}" for part in parts]

    def patch(self, work: Work, draw: int | None) -> Patch:
        predicted = self._predictor.predict(work.matrix.values)
        if self._target.labels:
            columns = [self._labels().gather(predicted.argmax(axis=1))]
            columns += [
                self._binding.spell_share(share) for share in predicted.T if self._options.proba
            ]
        else:
            level = self._options.interval
            shifts = (0, *self._predictor.error_bounds(level)) if level else (0,)
            columns = [self._numbers(predicted[:, 0] + shift, work) for shift in shifts]
        is_empty = pl.Series(np.all([reading.is_hole for reading in work.readings], axis=0))
        named = zip(columns, self.added_names, strict=True)
        return Patch(added=[column.set(is_empty, None).alias(name) for column, name in named])

    def _labels(self) -> pl.Series:
        """Typed by the bundle alone, so that the label column's presence changes nothing."""
        assert self._target.labels
        labels = spell_labels(self._target, pl.Series([], dtype=pl.String))
        if self._binding.table.delimiter is not None or self._target.labels.match == "text":
            return labels
        if self._target.labels.match == "truth":
            return spell_labels(self._target, pl.Series([], dtype=pl.Boolean))
        numbers = labels.cast(pl.Float64)
        return numbers.cast(pl.Int64) if (numbers % 1 == 0).all() else numbers

    def _numbers(self, standardized: np.ndarray, work: Work) -> pl.Series:
        assert self._target.numbers
        values = to_values(standardized, self._target, work.matrix.has_moved)
        if self._binding.table.delimiter is None:
            return pl.Series(values)
        return number_text.write(
            values, self._target.numbers.precision, NumberStyle(self._binding.decimal)
        )
