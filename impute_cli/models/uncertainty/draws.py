"""Joint draws of the holes. A draw depends on the seed, its number and its row's number alone."""

import numpy as np

from impute_cli.layout.timeline import Timeline
from impute_cli.models.contract import Inputs, Shape, under_prefix
from impute_cli.models.stats.chance import row_chances, row_normals
from impute_cli.models.stats.normal import Normal
from impute_cli.models.uncertainty.calibration import Calibration, normal_chances

_MOST_ROUNDS = 12  # a row with more holes draws several in a round
_ORDER, _VALUE, _PARAMETERS, _NOISE, _PACE, _WIDTHS = range(6)


def draw_rows(
    calibration: Calibration, inputs: np.ndarray, rows: np.ndarray, seed: int, draw: int
) -> np.ndarray:
    """Draw each row's holes one at a time, in a random order, each given those before it."""
    shape, values = calibration.model.shape, inputs.copy()
    n, columns = shape.n_numbers, np.arange(shape.n_columns)
    is_hole = np.isnan(inputs)
    keys = np.where(is_hole, row_chances(seed, _ORDER, draw, rows[:, None], columns), 2)
    n_holes = is_hole.sum(axis=1, keepdims=True)
    turns = np.where(
        is_hole,
        keys.argsort(axis=1).argsort(axis=1) * _MOST_ROUNDS // np.maximum(n_holes, _MOST_ROUNDS),
        -1,
    )
    for turn in range(turns.max(initial=-1) + 1):
        due = np.flatnonzero((turns == turn).any(axis=1))
        current, counters = values[due], (_VALUE, draw, rows[due, None])
        scores = _doubted(
            calibration, row_normals(seed, *counters, columns[:n]), current, seed, draw
        )
        drawn = _sample(
            calibration, Inputs(current), scores, row_chances(seed, *counters, columns[n:])
        )
        values[due] = np.where(turns[due] == turn, drawn, current)
    return values


def draw_in_time(
    calibration: Calibration, inputs: Inputs, timeline: Timeline, seed: int, draw: int
) -> np.ndarray:
    """Each cell's own distribution, at scores that are alike for neighbours in time and across channels."""
    model = calibration.model
    assert model.frequency
    n, columns = model.shape.n_numbers, np.arange(model.shape.n_columns)
    ticks = (timeline.elapsed[:, None] + model.frequency.step // 2) // model.frequency.step
    across = Normal.load(under_prefix("channels", calibration.weights))
    deviations = np.linalg.norm(across.times_precision(np.eye(n), -0.5), axis=0)
    scales = calibration.weights["scales"].tolist()
    for_labels = np.full((len(columns) - n, len(scales)), len(scales) ** -0.5)
    mixes = np.vstack([calibration.weights["scale_weights"], for_labels])
    scores = np.zeros((len(inputs), len(columns)))
    for scale, weights in zip(scales, mixes.T, strict=True):
        angle = np.pi / 2 * (ticks % scale) / scale
        ends = [
            row_normals(
                seed, _NOISE, draw, scale, timeline.segments[:, None], ticks // scale + k, columns
            )
            for k in (0, 1)
        ]
        noise = np.cos(angle) * ends[0] + np.sin(angle) * ends[1]
        noise[:, :n] = across.times_precision(noise[:, :n], -0.5) / deviations
        scores += weights * noise
    chances = normal_chances(scores[:, n:])
    drawn = _sample(
        calibration,
        inputs,
        _doubted(calibration, scores[:, :n], inputs.values[:, :0], seed, draw),
        chances,
    )
    if (tracks := inputs.tracks) is not None:
        # One pace for a whole outage keeps a counter rising, and between its readings.
        cells = np.nonzero(~np.isnan(tracks[0]))
        fills, anchor, goal, sway, outage = tracks[:, cells[0], cells[1]].astype(float)
        pace = np.exp(
            sway * row_normals(seed, _PACE, draw, timeline.segments[cells[0]], outage, cells[1])
        )
        share = (fills - anchor) / (goal - anchor + 1e-30)
        drawn[cells] = anchor + (fills - anchor) * pace / (1 + share * (pace - 1))
    return drawn


def _sample(
    calibration: Calibration, inputs: Inputs, scores: np.ndarray, chances: np.ndarray
) -> np.ndarray:
    """Like X: each number at its normal score, and each label at its uniform chance."""
    model, parts, start = calibration.model, [], 0
    n = model.shape.n_numbers
    for z in calibration.stack.blocks(inputs):
        parts.append(
            np.column_stack(
                [z[:, :n], *_labels_at(model.shape, z, chances[start : start + len(z)])]
            )
        )
        start += len(z)
    drawn = np.concatenate(parts).astype(np.float32)
    drawn[:, :n] += calibration.errors_at(calibration.quantiles(inputs), scores)
    return drawn


def _labels_at(shape: Shape, z: np.ndarray, chances: np.ndarray) -> list[np.ndarray]:
    spans = zip(shape.label_spans, chances.T, strict=True)
    return [
        (z[:, span].cumsum(axis=1)[:, :-1] < chance[:, None]).sum(axis=1) for span, chance in spans
    ]


def _doubted(
    calibration: Calibration, scores: np.ndarray, values: np.ndarray, seed: int, draw: int
) -> np.ndarray:
    """The model's own uncertainty: in each draw, every column's regression and its spread are a little different."""
    doubt = calibration.weights["doubt"]
    known = np.nan_to_num(values[:, : len(doubt)][:, :64]).clip(-4, 4)
    terms = np.column_stack([np.ones(len(values)), known])
    tilts = row_normals(
        seed, _PARAMETERS, draw, np.arange(terms.shape[1])[:, None], np.arange(len(doubt))
    )
    # Held-out errors already hold this doubt cell by cell, so on very few rows it is capped.
    size = np.minimum(doubt, 0.4 / np.sqrt(terms.shape[1]))
    widths = calibration.weights.get("width_doubt", 0) * row_normals(
        seed, _WIDTHS, draw, np.arange(len(doubt))
    )
    return scores * np.exp(widths) + terms @ tilts.astype(np.float64) * size
