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
        current, is_due = values[due], turns[due] == turn
        cells, scores = np.nonzero(is_due[:, :n]), np.zeros((len(due), n))
        scores[cells] = row_normals(seed, _VALUE, draw, rows[due][cells[0]], cells[1])
        chances = row_chances(seed, _VALUE, draw, rows[due, None], columns[n:])
        scores = _doubted(calibration, scores, current, seed, draw)
        values[due] = np.where(
            is_due, _sample(calibration, Inputs(current), scores, chances, is_due), current
        )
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
        np.isnan(inputs.values),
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
    calibration: Calibration,
    inputs: Inputs,
    scores: np.ndarray,
    chances: np.ndarray,
    is_due: np.ndarray,
) -> np.ndarray:
    """Like X: each number that is due at its normal score, and each label at its uniform chance."""
    shape, parts, start = calibration.model.shape, [], 0
    for own in calibration.blocks(inputs):
        rows = slice(start, start := start + len(own.z))
        numbers, cells = own.z[:, : shape.n_numbers], np.nonzero(is_due[rows, : shape.n_numbers])
        errors = calibration.errors_at(own.quantiles[cells], scores[rows][cells], cells[1])
        drawn = numbers[cells] + errors
        if (limits := calibration.weights.get("range")) is not None:
            # Where a row and its best fills are within the fit's range, so are its draws.
            known = inputs.values[rows, : shape.n_numbers]
            whole = np.where(np.isnan(known), numbers, known)
            is_usual = ((limits[0] <= whole) & (whole <= limits[1])).all(axis=1)
            drawn = np.where(is_usual[cells[0]], drawn.clip(*limits[:, cells[1]]), drawn)
        numbers[cells] = drawn
        parts.append(np.column_stack([numbers, *_labels_at(shape, own.z, chances[rows])]))
    return np.concatenate(parts).astype(np.float32)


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
