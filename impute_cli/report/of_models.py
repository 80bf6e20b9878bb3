"""The report on an evaluation: the models side by side, and the winner's fills beside the truth."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from impute_cli.columns.clock import NO_TIME
from impute_cli.engine.prepared import Prepared
from impute_cli.evaluation.fills import Fills
from impute_cli.evaluation.plan import BASELINE, BUNDLE
from impute_cli.evaluation.ranking import error_of
from impute_cli.evaluation.wording import (
    column_error,
    gap_grid,
    headline,
    model_grid,
    plausibility_grid,
    verdicts,
)
from impute_cli.jobs.evaluate import Evaluation
from impute_cli.layout.places import Places
from impute_cli.report import charts
from impute_cli.report.maps import MOST_COLUMNS, maps_of
from impute_cli.report.page import label_shares, page
from impute_cli.report.trace import DRAWN, Trace

_STRETCH = 240  # rows


def report_on_models(evaluation: Evaluation) -> bytes:
    shown = BUNDLE if BUNDLE in evaluation.fills else evaluation.figures["winner"]
    # The page is for sending on, and the sender's folders are nobody's business.
    path, prepared = evaluation.figures["input"], evaluation.prepared
    figures = evaluation.figures | {"input": os.path.basename(path)}
    figures["next"] = (figures.get("next") or "").replace(path, figures["input"], 1)
    results = {result["label"]: result for result in figures["results"] if not result["error"]}
    worst = max(result["relative_error"] for result in results.values()) or 1
    columns = [column for column in prepared.codec.columns if column.role in DRAWN]
    names, (subjects, times, places) = [column.name for column in columns], _spots(prepared)
    is_hole = np.column_stack([prepared.reading(name).is_hole for name in names])
    holes = Trace(subjects, times, is_hole, *[np.broadcast_to(np.nan, is_hole.shape)] * 3)
    step = prepared.series.frequency.step if prepared.series and places else 1
    return page(
        {
            "title": figures["input"],
            "headline": headline(figures),
            "verdicts": list(verdicts(figures)),
            "warnings": figures["warnings"],
            "notes": figures["notes"],
            "rules": [
                rule.describe({c.name: c for c in prepared.schema.columns})
                for rule in prepared.rules
            ],
            "failures": [result for result in figures["results"] if result["error"]],
            "figures": figures,
            "level": figures["level"],
            "shown": shown,
            "models": model_grid(figures),
            "bars": [result["relative_error"] / worst for result in results.values()],
            "grids": [gap_grid(figures), plausibility_grid(figures)],
            "maps": maps_of([holes], names, places, step),
            "cards": list(_cards(evaluation, results, shown)),
            "extremes": _extremes(results, shown),
            "n_left_out": max(len(columns) - MOST_COLUMNS, 0),
        }
    )


def _spots(prepared: Prepared) -> tuple[np.ndarray, np.ndarray, Places | None]:
    """Each row's subject and time, and their names."""
    series, timeline = prepared.series, prepared.timeline
    if not (series and timeline) or series.is_panel:
        return np.zeros(len(prepared.rows), np.int64), np.arange(len(prepared.rows)), None
    times = np.where(timeline.segments < 0, NO_TIME, timeline.wall)
    names = [*series.stations, *map(str, range(len(series.stations), timeline.subjects.max() + 1))]
    places = Places(series, dict.fromkeys(names if series.by else [""], 0))
    return prepared.in_file_order(timeline.subjects), prepared.in_file_order(times), places


def _extremes(results: dict[str, Any], shown: str) -> dict[str, list[tuple[str, float]]]:
    """In a wide table, the columns that are filled best and worst beside the mean."""
    own, mean = results[shown]["columns"], results.get(BASELINE, {}).get("columns", {})
    shares = [
        (name, error_of(own[name]) / error_of(mean[name]))
        for name in mean
        if error_of(mean[name]) > 0
    ]
    shares.sort(key=lambda pair: pair[1])
    return {"Filled best": shares[:5], "Filled worst": shares[:-6:-1]} if len(shares) > 12 else {}


def _cards(evaluation: Evaluation, results: dict[str, Any], shown: str) -> Iterator[dict[str, Any]]:
    trial, prepared, tested = evaluation.trial, evaluation.prepared, evaluation.fills[shown]
    position_of = {column.name: j for j, column in enumerate(trial.columns) if column.is_filled}
    for column in [c for c in prepared.schema.columns if c.name in position_of][:MOST_COLUMNS]:
        j = position_of[column.name]
        truth, is_hole = trial.truth[:, j], prepared.reading(column.name).is_hole
        is_hidden = trial.is_hidden[:, j] & ~np.isnan(tested.written[:, j])
        observed = truth[~np.isnan(truth) & ~is_hole]
        filled = tested.written[is_hole if is_hole.any() else is_hidden, j]
        filled = filled[~np.isnan(filled)]
        card: dict[str, Any] = {
            "name": column.name,
            "kind": column.role_name,
            "holes": int(is_hole.sum()),
        }
        if column.name in results[shown]["columns"] and BASELINE in results:
            card["errors"] = [
                column_error(results[label]["columns"][column.name]) for label in (shown, BASELINE)
            ]
            card["is_unbeaten"] = column.name in evaluation.figures["no_better_than_mean"]
        if column.labels:
            hidden = truth[is_hidden], tested.written[is_hidden, j]
            card["labels"] = label_shares(column.labels, observed, filled, hidden)
        elif len(observed):
            card["charts"] = [charts.distributions(observed, filled)]
            if is_hidden.any():
                card["charts"].append(
                    charts.true_against_filled(truth[is_hidden], tested.written[is_hidden, j])
                )
            card |= (
                _stretch(evaluation, tested, j)
                if prepared.series and not prepared.series.is_panel
                else {}
            )
        yield card


def _stretch(evaluation: Evaluation, fills: Fills, j: int) -> dict[str, Any]:
    """The rows of one station in which about a quarter of the channel is filled."""
    trial, prepared = evaluation.trial, evaluation.prepared
    subjects, times, places = _spots(prepared)
    truth, is_hidden = trial.truth[:, j], trial.is_hidden[:, j] & (times != NO_TIME)
    assert places and prepared.timeline
    is_filled = is_hidden | prepared.reading(trial.columns[j].name).is_hole
    segments = prepared.in_file_order(prepared.timeline.segments)
    if not is_hidden.any():
        return {}
    rows = np.flatnonzero(segments == np.bincount(segments[is_hidden]).argmax())
    rows, length = rows[np.argsort(times[rows], kind="stable")], min(_STRETCH, len(rows))
    shares = [
        np.convolve(mask[rows], np.ones(length) / length, "valid")
        for mask in (is_filled, is_hidden)
    ]
    rows = rows[int((np.abs(shares[0] - 0.25) + (shares[1] == 0)).argmin()) :][:length]
    values = np.where(is_filled, fills.written[:, j], truth)
    own = Trace(subjects, times, is_filled, values, fills.lower[:, j], fills.upper[:, j]).take(rows)
    return {
        "stretch": charts.stretch(own, places, np.where(is_hidden, truth, np.nan)[rows]),
        "station": places.subjects(own.subjects[:1])[0],
    }
