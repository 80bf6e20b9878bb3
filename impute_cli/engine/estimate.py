"""Ask the model about some rows: their fills, how sure those are, or draws in their place."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from impute_cli.columns.rows import Rows
from impute_cli.layout.series import Neighbourhood
from impute_cli.models.stats.chance import row_chances
from impute_cli.models.uncertainty.calibration import Calibration
from impute_cli.models.uncertainty.draws import draw_in_time, draw_rows

Scores = Literal["none", "some", "all"]
_ONE_DEVIATION = 0.6827
_ROWS_SCORED = 4_000  # and then ever fewer


@dataclass(frozen=True)
class Request:
    level: float | None = None  # of the intervals
    max_uncertainty: float | None = None
    draw: int | None = None  # 0 is the table with its holes
    seed: int = 0
    every_row: bool = False  # and not only those that have a hole to fill
    scores: Scores = "none"  # which fills get their expected error


@dataclass(frozen=True)
class Estimate:
    """Standardized, and like X or its numbers. Rows that were not asked about hold zeros."""

    values: np.ndarray
    nearby: np.ndarray | None = None  # in a series, the level around each number
    line: np.ndarray | None = None  # across its gap, or the mean where the gap has no edge
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    confidence: np.ndarray | None = None  # of each label
    is_unsure: np.ndarray | None = None
    errors: np.ndarray | None = None  # root mean square, or the chance of a wrong label; or NaN


def chances_of_scoring(numbers: np.ndarray) -> np.ndarray:
    """For the rows whose errors stand for all, the chance that they had; else 0."""
    chances = (_ROWS_SCORED / (numbers + 1)).clip(0, 1)
    return chances * (row_chances(0, numbers) < chances)


def estimate(
    calibration: Calibration | None, request: Request, rows: Rows, around: Neighbourhood | None
) -> Estimate:
    if calibration is None:
        return Estimate(np.full(rows.matrix.values.shape, np.nan, np.float32))
    model, stack, n = calibration.model, calibration.stack, calibration.model.shape.n_numbers
    is_asked = rows.to_fill.any(axis=1) & (request.draw != 0)
    asked = np.flatnonzero(is_asked | request.every_row)
    if around:
        inputs = model.inputs(around.values, around.timeline, around.places[asked])
    else:
        inputs = model.inputs(rows.matrix.values, None, asked)
    needs_spread = request.level or request.max_uncertainty is not None or request.scores == "all"
    assessed = calibration.assess(inputs) if needs_spread else None
    parts = {}
    if not request.draw:
        parts["values"] = assessed.best if assessed else stack.best_guess(inputs)
    if inputs.nearby is not None:
        parts["nearby"] = inputs.nearby
    if assessed and request.max_uncertainty is not None:
        low, high = calibration.bounds(inputs, assessed, _ONE_DEVIATION)
        doubt = np.hstack([(high - low) / 2, 1 - assessed.confidence])
        parts["is_unsure"] = doubt > request.max_uncertainty
    if request.scores != "none":
        if inputs.nearby is not None:
            parts["line"] = inputs.context.get("line", inputs.nearby)
        some = np.flatnonzero(
            (request.scores == "all") | (chances_of_scoring(rows.numbers[asked]) > 0)
        )
        errors = parts["errors"] = np.full(inputs.values.shape, np.nan, np.float32)
        _, confidence, quantiles = (
            (own[some] for own in assessed) if assessed else calibration.assess(inputs[some])
        )
        errors[some, :n], errors[some, n:] = calibration.deviations(quantiles), 1 - confidence
    if request.draw and around:
        timeline = around.timeline.take(around.places[asked])
        parts["values"] = draw_in_time(calibration, inputs, timeline, request.seed, request.draw)
    elif request.draw:
        parts["values"] = draw_rows(
            calibration, inputs.values, rows.numbers[asked], request.seed, request.draw
        )
    if around:  # a value that is logged on change has been carried here
        is_carried = ~np.isnan(inputs.values)
        parts["values"] = np.where(is_carried, inputs.values, parts["values"])
    if assessed and request.level:  # what is said of a fill must be true of the one that is written
        written, (low, high) = parts["values"], calibration.bounds(inputs, assessed, request.level)
        parts["lower"], parts["upper"] = (
            np.minimum(low, written[:, :n]),
            np.maximum(high, written[:, :n]),
        )
        parts["confidence"] = (
            stack.confidence(inputs, written) if request.draw or around else assessed.confidence
        )

    def for_all_rows(part: np.ndarray) -> np.ndarray:
        spread = np.zeros((len(rows), part.shape[1]), part.dtype)
        spread[asked] = part
        return spread

    return Estimate(**{name: for_all_rows(part) for name, part in parts.items()})
