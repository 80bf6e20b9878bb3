"""Keep some observed cells from training, to measure the fills on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from impute_cli.columns.column import Column, Role, first_inputs
from impute_cli.columns.kinds.counter import Counter
from impute_cli.columns.kinds.period import Period
from impute_cli.columns.kinds.state import State
from impute_cli.columns.matrix import Wild, standardize, to_matrix
from impute_cli.engine.prepared import Prepared
from impute_cli.layout.on_change import Carrier
from impute_cli.layout.timeline import Timeline
from impute_cli.models.contract import Habit, Run, Subjects, Task
from impute_cli.models.stats.outages import OutagePattern, copied_outages

_SHARE = 0.1
_MOST_CELLS = 500  # in a column of a table
_MOST_CELLS_IN_OUTAGES = 2_500  # cells of one outage err together, so it takes more of them
_COPIED = 0.6  # of those are in copies of the table's own outages
_FEWEST_READINGS = 10
_MOST_REGRESSED = 500  # columns
_TAIL = 3  # deviations, beyond which a cell's chance grows with its square, up to a half
_LABEL_SHARE, _MOST_LABELS = 0.2, 2_000


class Split(NamedTuple):
    task: Task  # with cells and labels held out
    weights: np.ndarray  # of each held-out cell
    labels: np.ndarray | None  # all of them
    rows: np.ndarray  # the task's, in the sample


def hold_out(prepared: Prepared, run: Run, learns_the_label: bool) -> Split:
    inputs, rows = prepared.schema.inputs, prepared.in_order(np.arange(len(prepared.rows)))
    values = prepared.in_order(prepared.matrix.values)
    carrier = Carrier(inputs)
    values = carrier.carry(values, prepared.timeline) if prepared.timeline else values
    column, labels = prepared.schema.target if learns_the_label else None, None
    if column:
        labels = to_matrix(
            [column], [prepared.reading(column.name)], len(values), Wild("all")
        ).values[:, 0]
    if not prepared.timeline:  # a row with nothing in it teaches nothing
        is_kept = ~np.isnan(values).all(axis=1) | (labels is not None and ~np.isnan(labels))
        if is_kept.any():
            rows = rows[is_kept]
            values, labels = values[is_kept], None if labels is None else labels[is_kept]
    series, timeline, rng = prepared.series, prepared.timeline, run.rng("held out")
    weights = _outages(values, timeline, rng) if timeline else _strata(values, inputs, rng)
    weights = weights[:, first_inputs(inputs)]
    is_enough = (~np.isnan(values)).sum(axis=0) >= _FEWEST_READINGS
    scored = {column.name for column in prepared.schema.modelled if column.role != Role.FLAG}
    weights *= is_enough & [(column.source or column.name) in scored for column in inputs]
    weights[:, carrier.inputs] = 0
    seen, held_out = np.where(weights > 0, np.nan, values), np.where(weights > 0, values, np.nan)
    subjects = (
        Subjects(len(series.stations), series.is_panel, series.has_clock)
        if series and series.by
        else None
    )
    habits, periods = [_habit(own) for own in inputs if own.numbers], _periods(inputs)
    task = Task(seen, held_out, run, timeline, subjects=subjects, habits=habits, periods=periods)
    if column is None or labels is None:
        return Split(task, weights, None, rows)
    labelled, seen_labels = np.flatnonzero(~np.isnan(labels)), labels.copy()
    if len(labelled) >= _FEWEST_READINGS:
        n_held_out = min(int(len(labelled) * _LABEL_SHARE), _MOST_LABELS)
        seen_labels[run.rng("labels").permutation(labelled)[:n_held_out]] = np.nan
    n_classes = len(column.labels.names) if column.labels else 0
    return Split(replace(task, target=seen_labels, n_classes=n_classes), weights, labels, rows)


def _habit(column: Column) -> Habit:
    if column.kind_of(Counter):
        return Habit("counter", float(standardize(np.zeros(1), column)[0]))
    return Habit("state" if column.kind_of(State) else "")


def _periods(inputs: Sequence[Column]) -> list[list[int]]:
    runs: dict[Period, list[int]] = {}
    for j, column in enumerate(inputs):
        if period := column.kind_of(Period):
            runs.setdefault(period, []).append(j)
    return list(runs.values())


def _outages(values: np.ndarray, timeline: Timeline, rng: np.random.Generator) -> np.ndarray:
    is_known, share = ~np.isnan(values), min(_SHARE, _MOST_CELLS_IN_OUTAGES / len(values))
    copies = copied_outages(~is_known, timeline.stamped, _COPIED * share, rng)
    chosen = OutagePattern.usual(timeline.segments, 0).draw_exactly(copies, share, rng) & is_known
    return (chosen & (chosen.sum(axis=0) * 2 < is_known.sum(axis=0))).astype(np.float32)


def _strata(values: np.ndarray, columns: Sequence[Column], rng: np.random.Generator) -> np.ndarray:
    """One cell from each stratum of a column's surprises: a plain sample's error is far noisier.

    Much of the error may lie in a few extremes, so strata are narrow there, and count for less.
    """
    weights, n = np.zeros(values.shape, np.float32), sum(bool(own.numbers) for own in columns)
    keys, is_extreme = values.copy(), np.abs(values[:, :n]) > _TAIL
    keys[:, :n] = np.where(is_extreme, values[:, :n], _surprises(values[:, :n]).clip(-_TAIL, _TAIL))
    for j, column in enumerate(columns):
        rows = rng.permutation(np.flatnonzero(~np.isnan(values[:, j])))
        rows = rows[np.argsort(keys[rows, j], kind="stable")]
        extremity = (values[rows, j] / _TAIL) ** 2 if column.numbers else np.zeros(len(rows))
        chances = (min(_SHARE, _MOST_CELLS / max(len(rows), 1)) * extremity.clip(1)).clip(None, 0.5)
        if n_strata := int(chances.sum(dtype=float) + 1e-3):
            ends = np.linspace(0, chances.sum(dtype=float), n_strata + 1)
            bounds = np.searchsorted(chances.cumsum(dtype=float) - chances / 2, ends)
            weights[rows[rng.integers(bounds[:-1], bounds[1:])], j] = (
                np.diff(bounds) * n_strata / len(rows)
            )
    return weights


def _surprises(numbers: np.ndarray) -> np.ndarray:
    """In deviations, how far each cell lies from what the rest of its row makes of it."""
    if numbers.shape[1] > _MOST_REGRESSED:
        return numbers
    x, is_known = np.nan_to_num(numbers), ~np.isnan(numbers)
    residuals = (
        x @ np.linalg.inv(x.T @ x + x.shape[1] * np.eye(x.shape[1])).astype(np.float32) * is_known
    )
    sizes = np.sqrt((residuals**2).sum(axis=0) / is_known.sum(axis=0).clip(1)) + 1e-20
    return np.where(is_known, residuals / sizes, np.nan)
