"""Keep some observed cells from training, and measure the model's error on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from impute_cli.bundle import HeldOutError
from impute_cli.columns.column import Column, Role
from impute_cli.columns.matrix import to_matrix, to_values
from impute_cli.engine.prepare import Prepared
from impute_cli.layout.timeline import Timeline
from impute_cli.models.applying import best_guess
from impute_cli.models.contract import Model, Run, Task
from impute_cli.models.predictor import Predictor
from impute_cli.models.stats.outages import OutagePattern

_SHARE = 0.1
_MOST_CELLS = 500  # in a column of a table
_MOST_CELLS_IN_OUTAGES = 2_500  # cells of one outage err together, so it takes more of them
_FEWEST_READINGS = 10
_LABEL_SHARE, _MOST_LABELS = 0.2, 2_000


def held_out_task(
    prepared: Prepared, run: Run, learns_the_label: bool
) -> tuple[Task, np.ndarray | None]:
    """The task with cells and labels held out, and all the labels."""
    values = prepared.in_order(prepared.matrix.values)
    column, labels = prepared.schema.target if learns_the_label else None, None
    if column:
        labels = to_matrix([column], [prepared.reading(column.name)], len(values), "all").values[
            :, 0
        ]
    if not prepared.timeline:  # a row with nothing in it teaches nothing
        is_kept = ~np.isnan(values).all(axis=1) | (labels is not None and ~np.isnan(labels))
        if is_kept.any():
            values, labels = values[is_kept], None if labels is None else labels[is_kept]
    is_held_out = _choose_cells(values, prepared.schema.inputs, prepared.timeline, run)
    seen, held_out = np.where(is_held_out, np.nan, values), np.where(is_held_out, values, np.nan)
    if column is None or labels is None:
        return Task(seen, held_out, run, prepared.timeline), None
    labelled = np.flatnonzero(~np.isnan(labels))
    n_held_out = min(int(len(labelled) * _LABEL_SHARE), _MOST_LABELS) * (
        len(labelled) >= _FEWEST_READINGS
    )
    seen_labels = labels.copy()
    seen_labels[run.rng("labels").permutation(labelled)[:n_held_out]] = np.nan
    return Task(
        seen, held_out, run, None, seen_labels, len(column.labels.names) if column.labels else 0
    ), labels


def _choose_cells(
    values: np.ndarray, columns: Sequence[Column], timeline: Timeline | None, run: Run
) -> np.ndarray:
    rng, is_known = run.rng("held out"), ~np.isnan(values)
    n_known = is_known.sum(axis=0)
    is_open = (n_known >= _FEWEST_READINGS) & [column.role != Role.FLAG for column in columns]
    if timeline:
        share = min(_SHARE, _MOST_CELLS_IN_OUTAGES / len(values))
        chosen = OutagePattern.like(~is_known).draw_exactly(values.shape, share, rng) & is_known
        return chosen & is_open & (chosen.sum(axis=0) * 2 < n_known)
    # One cell from each stratum of a column's values: a plain sample's error is far noisier.
    chosen = np.zeros(values.shape, bool)
    for column in np.flatnonzero(is_open):
        rows = rng.permutation(np.flatnonzero(is_known[:, column]))
        rows = rows[np.argsort(values[rows, column], kind="stable")]
        bounds = np.linspace(0, len(rows), min(int(len(rows) * _SHARE), _MOST_CELLS) + 1).astype(
            int
        )
        chosen[rows[rng.integers(bounds[:-1], bounds[1:])], column] = True
    return chosen


def score_held_out(
    model: Model[Any], task: Task, columns: Sequence[Column]
) -> dict[str, HeldOutError]:
    rows = task.held_out_rows
    guesses = best_guess(model, model.inputs(task.values, task.timeline, rows))
    errors: dict[str, HeldOutError] = {}
    for j, column in enumerate(columns):
        errors |= _error(
            column, task.values[:, j], task.held_out[rows, j], guesses[:, j], not task.timeline
        )
    return errors


def score_labels(
    predictor: Predictor, task: Task, labels: np.ndarray, column: Column
) -> dict[str, HeldOutError]:
    assert task.target is not None
    rows = np.flatnonzero(np.isnan(task.target) & ~np.isnan(labels))
    predicted = predictor.calibrate(task.values[rows], labels[rows])
    return _error(
        column,
        task.target,
        labels[rows],
        predicted.argmax(axis=1) if column.labels else predicted[:, 0],
    )


def _error(
    column: Column,
    seen: np.ndarray,
    truth: np.ndarray,
    guess: np.ndarray,
    is_stratified: bool = False,
) -> dict[str, HeldOutError]:
    """Of the fills as they would be written. `seen` and `truth` have NaN."""
    seen, guess, truth = seen[~np.isnan(seen)], guess[~np.isnan(truth)], truth[~np.isnan(truth)]
    if not len(truth):
        return {}
    if numbers := column.numbers:
        written = to_values(guess, column, np.zeros(len(guess), bool))
        fills = (written - numbers.center) / numbers.scale
        squares = np.array([np.mean((fill - truth) ** 2) for fill in (fills, float(seen.mean()))])
        if is_stratified:
            # What spread the held-out cells lack lies in rare extremes, which no fill will foresee.
            squares += max(0.9 * seen.var(dtype=np.float64) - squares[1], 0)
        misses = np.sqrt(squares) * numbers.scale
    else:
        mode = np.bincount(seen.astype(int)).argmax()
        misses = np.array([np.mean(fill != truth) for fill in (guess, mode)])
    return {column.name: HeldOutError(float(misses[0]), float(misses[1]), len(truth))}
