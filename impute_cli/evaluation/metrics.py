"""The figures of one repeat. A figure that does not apply is NaN."""

from dataclasses import dataclass, replace

import numpy as np

from impute_cli.columns.column import Column
from impute_cli.columns.decoding import difference
from impute_cli.columns.kinds.angle import Angle
from impute_cli.columns.kinds.levels import Levels
from impute_cli.evaluation.fills import Fills

Figures = dict[str, float]
GAP_LENGTHS = {"1": 1, "2-4": 4, "5-12": 12, "13-48": 48, "49+": np.inf}
_MOST_CORRELATED = 100
_N_PARTS = 8


@dataclass
class Trial:
    """What every model is asked in one repeat. Arrays are (rows, columns), in the columns' units."""

    columns: list[Column]
    truth: np.ndarray  # NaN where nobody knows
    is_hidden: np.ndarray
    gap_lengths: np.ndarray | None = None  # of the outage that each hidden cell is in
    labels: np.ndarray | None = None  # (rows,) NaN but in the rows whose label is held out

    def parts(self) -> list[Trial]:
        """The hidden cells in stretches of rows, which err independently of each other."""
        rows, parts = np.flatnonzero(self.is_hidden.any(axis=1)), []
        for own in np.array_split(rows, min(_N_PARTS, len(rows))):
            is_hidden = np.zeros_like(self.is_hidden)
            is_hidden[own] = self.is_hidden[own]
            parts.append(replace(self, is_hidden=is_hidden, gap_lengths=None))
        return parts


@dataclass
class Scores:
    overall: Figures
    columns: dict[str, Figures]
    by_gap: dict[str, Figures]


def score(trial: Trial, fills: Fills, target: Column | None) -> Scores:
    truth, hidden = trial.truth, trial.is_hidden
    is_known, is_number = (
        ~np.isnan(truth),
        np.array([bool(column.numbers) for column in trial.columns], bool),
    )
    written = fills.written
    spread, span = (
        _spread(truth),
        np.fmax.reduce(truth, initial=-np.inf) - np.fmin.reduce(truth, initial=np.inf),
    )
    varies = is_number & (spread > 0)
    errors = np.column_stack(
        [difference(written[:, j], truth[:, j], c) for j, c in enumerate(trial.columns)]
    )
    is_positive = (
        is_number & ~(truth <= 0).any(axis=0) & [not c.kind_of(Angle) for c in trial.columns]
    )
    relative = np.abs(errors) / np.where(is_positive, truth, np.nan)
    has_levels = [bool(column.kind_of(Levels)) for column in trial.columns]
    off_level = np.where(has_levels, ~np.isclose(written, truth, 1e-6, 0), np.nan)
    scaled = errors / np.where(varies, spread, np.nan)
    ranged = np.abs(errors) / np.where(varies, span, np.nan)
    wrong = np.where(is_number, np.nan, written != truth)
    has_bounds = ~np.isnan(fills.lower) & varies
    # An angle's interval may run through north, and then ends below its start.
    turns = [angle.turn if (angle := c.kind_of(Angle)) else 0 for c in trial.columns]
    widths, into = (
        own + (own < 0) * np.array(turns)
        for own in (fills.upper - fills.lower, truth - fills.lower)
    )
    covered = np.where(has_bounds, (into >= 0) & (into <= widths), np.nan)
    raw = np.nan_to_num((fills.raw - truth) / np.where(varies, spread, np.nan)) ** 2
    n_cells = (is_known & varies).sum() or np.nan
    completed = np.where(hidden, written, truth)
    kept = _spread(completed) / np.where(varies, spread, np.nan)

    def figures(cells: np.ndarray) -> Figures:
        return {
            "nrmse": _mean(scaled[cells] ** 2) ** 0.5,
            "error_rate": _mean(wrong[cells]),
            "cells": int(cells.sum()),
        }

    scored = hidden.any(axis=0)
    overall = figures(hidden) | {
        "mae": _mean(ranged[hidden]),
        "median_relative_error": _median(relative[hidden]),
        "wrong_levels": _mean(off_level[hidden]),
        "mse": raw.sum() / n_cells,
        "mse_missing": raw[hidden].sum() / n_cells,
        "mse_observed": raw[~hidden].sum() / n_cells,
        "spread": _mean(kept[scored]),
        "correlation_error": _correlation_error(truth[:, varies], completed[:, varies]),
        "coverage": _mean(covered[hidden]),
        "width": _mean((widths / np.where(varies, spread, np.nan))[hidden]),
    }
    if not hidden.any():
        overall = dict.fromkeys(overall, np.nan)
    if target and fills.predicted is not None and trial.labels is not None:
        overall |= _label_figures(trial.labels, fills.predicted, bool(target.labels))
    columns = {
        trial.columns[j].name: {
            "nrmse": _mean(scaled[rows, j] ** 2) ** 0.5,
            "rmse": _mean(errors[rows, j] ** 2) ** 0.5 if is_number[j] else np.nan,
            "mae": _mean(np.abs(errors[rows, j])) if is_number[j] else np.nan,
            "error_rate": _mean(wrong[rows, j]),
            "median_relative_error": _median(relative[rows, j]),
            "wrong_levels": _mean(off_level[rows, j]),
            "spread": kept[j],
            "coverage": _mean(covered[rows, j]),
            "width": _mean(widths[rows, j]),
            "cells": len(rows),
        }
        for j, rows in ((j, np.flatnonzero(hidden[:, j])) for j in np.flatnonzero(scored))
    }
    by_gap = {}
    if trial.gap_lengths is not None:
        kinds = np.searchsorted(list(GAP_LENGTHS.values()), trial.gap_lengths)
        by_gap = {
            name: figures(cells)
            for i, name in enumerate(GAP_LENGTHS)
            if (cells := hidden & (kinds == i)).any()
        }
    return Scores(overall, columns, by_gap)


def _mean(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else np.nan


def _median(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if known.size else np.nan


def _centered(values: np.ndarray) -> np.ndarray:
    return values - np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)


def _spread(values: np.ndarray) -> np.ndarray:
    return np.sqrt(
        np.nansum(_centered(values) ** 2, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
    )


def _correlation_error(truth: np.ndarray, completed: np.ndarray) -> float:
    """The mean absolute change of a correlation between two columns."""

    def correlations(values: np.ndarray) -> np.ndarray:
        centered = np.nan_to_num(_centered(values[:, :_MOST_CORRELATED]))
        centered /= np.linalg.norm(centered, axis=0) + 1e-300
        return (centered.T @ centered)[np.triu_indices(centered.shape[1], 1)]

    return _mean(np.abs(correlations(truth) - correlations(completed)))


def _label_figures(labels: np.ndarray, predicted: np.ndarray, is_classes: bool) -> Figures:
    truth, predicted = labels[~np.isnan(labels)], predicted[~np.isnan(labels)]
    if is_classes:
        chances = predicted[np.arange(len(truth)), truth.astype(int)] * (truth >= 0)
        return {
            "accuracy": _mean(predicted.argmax(axis=1) == truth),
            "log_loss": -_mean(np.log(chances.clip(1e-4))),
        }
    errors = predicted[:, 0] - truth
    return {
        "r2": 1 - _mean(errors**2) / (truth.var() or np.nan),
        "target_mae": _mean(np.abs(errors)),
    }
