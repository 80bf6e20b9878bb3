"""A bundle's fills for a whole sample, in the columns' own units, as `impute` would write them."""

from dataclasses import dataclass

import numpy as np

from impute_cli.bundle import Bundle
from impute_cli.columns.column import Column
from impute_cli.columns.labels import coder
from impute_cli.columns.matrix import to_values
from impute_cli.jobs.predict import as_prediction
from impute_cli.jobs.prepare import Prepared
from impute_cli.models.applying import best_guess
from impute_cli.threads import one_blas_thread


@dataclass
class Fills:
    """(rows, columns) in the order and the label codes of the columns that were asked for."""

    written: np.ndarray
    raw: np.ndarray  # Z itself, in every cell
    lower: np.ndarray
    upper: np.ndarray
    predicted: np.ndarray | None = None  # (rows, 1) numbers or (rows, classes) probabilities


def fills_of(
    bundle: Bundle, prepared: Prepared, wanted: list[Column], target: Column | None, level: float
) -> Fills:
    """`prepared` is what the bundle sees; its columns may differ from `wanted` once cells are hidden."""
    calibration, inputs = bundle.calibration(), prepared.schema.inputs
    assert calibration
    model, n_rows = calibration.model, len(prepared.sample.rows)
    values = prepared.in_order(prepared.matrix.values)
    with one_blas_thread():
        parts = []
        for rows in np.array_split(np.arange(n_rows), n_rows // 20_000 + 1):
            described = model.inputs(values, prepared.timeline, rows)
            best = best_guess(model, described)
            parts.append(
                (
                    best,
                    *calibration.bounds(described, best, level),
                    described[:, len(inputs) :][:, : len(inputs)],
                )
            )
        best, lower, upper, nearby = (
            prepared.in_file_order(np.concatenate(same)) for same in zip(*parts, strict=True)
        )
        predicted = _predicted(bundle, prepared, target) if target else None

    fills = Fills(*np.full((4, n_rows, len(wanted)), np.nan), predicted=predicted)  # type: ignore[misc]
    own_of = {column.name: (j, column) for j, column in enumerate(inputs)}
    for position, column in enumerate(wanted):
        j, own = own_of.get(column.name, (0, None))
        if own and own.numbers and column.numbers:
            fills.raw[:, position] = (
                best[:, j].astype(float) * own.numbers.scale + own.numbers.center
            )
            for array, part in ((fills.written, best), (fills.lower, lower), (fills.upper, upper)):
                array[:, position] = to_values(
                    part[:, j],
                    own,
                    prepared.matrix.has_moved,
                    nearby[:, j] if prepared.series else None,
                )
        elif own and own.is_filled and own.labels and column.labels:
            fills.written[:, position] = _codes_in(column, own)[best[:, j].astype(int)]
    return fills


def _codes_in(column: Column, own: Column) -> np.ndarray:
    """The code in `column` of each of the labels of `own`, or -1."""
    assert column.labels and own.labels
    code_of, is_number = coder(column.labels), column.labels.match == "number"
    codes = [code_of(name, float(name) if is_number else 0) for name in own.labels.names]
    return np.array([-1 if code is None else code for code in codes])


def _predicted(bundle: Bundle, prepared: Prepared, target: Column) -> np.ndarray:
    own, predicted = prepared.schema.target, bundle.predictor().predict(prepared.matrix.values)
    assert own
    if not target.labels:
        return to_values(predicted[:, 0], as_prediction(own), prepared.matrix.has_moved)[:, None]
    shares = np.zeros((len(predicted), len(target.labels.names) + 1))
    np.add.at(shares.T, _codes_in(target, own), predicted.T)
    return shares[:, :-1]
