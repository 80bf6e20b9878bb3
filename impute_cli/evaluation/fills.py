"""A bundle's fills for a whole sample, gathered from the path that `impute` takes."""

from dataclasses import dataclass

import numpy as np

from impute_cli.bundle import Bundle
from impute_cli.columns.column import Column
from impute_cli.columns.decoding import in_own_units
from impute_cli.columns.labels import coder
from impute_cli.columns.sample import Sample
from impute_cli.engine.decode import Filled
from impute_cli.engine.estimate import Request
from impute_cli.engine.fill import Filler
from impute_cli.engine.prediction import Predictions
from impute_cli.options import Options


@dataclass
class Fills:
    """(rows, columns) in the order and the label codes of the columns that were asked for.

    NaN where `impute` would write nothing.
    """

    written: np.ndarray
    raw: np.ndarray  # Z itself, in every cell
    lower: np.ndarray
    upper: np.ndarray
    predicted: np.ndarray | None = None  # (rows, 1) numbers or (rows, classes) probabilities


def fills_of(
    bundle: Bundle,
    sample: Sample,
    wanted: list[Column],
    target: Column | None,
    level: float,
    options: Options,
    is_just_fitted: bool = False,
) -> Fills:
    """The bundle's columns may differ from `wanted`, since it was fitted with cells hidden."""
    (table,) = sample.tables
    filler = Filler(
        bundle,
        table,
        table,
        Options(decimal=options.decimal, threads=options.threads),
        is_just_fitted=is_just_fitted,
    )
    codec, predictions = filler.codec, Predictions(filler) if target else None

    def gathered(filled: Filled) -> tuple[np.ndarray, np.ndarray | None]:
        written, raw, lower, upper = arrays = np.full((4, len(filled.rows), len(wanted)), np.nan)
        for j, column in enumerate(wanted):
            position = codec.positions[column.name]
            own, fills = codec.columns[position], filled.fills.get(position)
            if own.numbers and column.numbers and own.is_input:
                raw[:, j] = in_own_units(filled.estimate.values[:, codec.inputs_of[position]], own)
            if not fills or np.isnan(fills.values).any():
                continue
            if own.labels and column.labels:
                written[fills.rows, j] = _codes_in(column, own)[fills.values.astype(int)]
            elif own.labels and own.labels.match == "number":  # one fit took them for codes
                written[fills.rows, j] = np.array(own.labels.names, float)[fills.values.astype(int)]
            elif own.numbers and column.labels and column.labels.match == "number":
                written[fills.rows, j] = np.abs(
                    fills.values[:, None] - np.array(column.labels.names, float)
                ).argmin(axis=1)
            elif own.numbers and column.numbers:
                written[fills.rows, j] = fills.values
                lower[fills.rows, j], upper[fills.rows, j] = fills.bounds or (np.nan, np.nan)
        return arrays, predictions.values(filled.rows) if predictions else None

    arrays, predicted = zip(*filler.run(Request(level, every_row=True), gathered), strict=True)
    fills = Fills(*np.concatenate(arrays, axis=1))
    if predictions and target:
        fills.predicted = np.concatenate(predicted)
        if target.labels:
            shares = np.zeros((len(fills.predicted), len(target.labels.names) + 1))
            np.add.at(shares.T, _codes_in(target, predictions.target), fills.predicted.T)
            fills.predicted = shares[:, :-1]
    return fills


def _codes_in(column: Column, own: Column) -> np.ndarray:
    """The code in `column` of each of the labels of `own`, or -1."""
    assert column.labels and own.labels
    code_of, is_number = coder(column.labels), column.labels.match == "number"
    codes = [code_of(name, float(name) if is_number else 0) for name in own.labels.names]
    return np.array([-1 if code is None else code for code in codes])
