"""Put the report together."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from importlib.resources import files
from typing import Any, BinaryIO

import numpy as np

from impute_cli.atomic import write_whole
from impute_cli.bundle import Bundle
from impute_cli.columns.column import Role
from impute_cli.engine.hole_map import binned
from impute_cli.engine.outcome import Outcome
from impute_cli.errors import ImputeError, UsageError, count
from impute_cli.evaluation.fills import Fills, fills_of
from impute_cli.evaluation.plan import BASELINE, BUNDLE, DEFAULT_LEVEL, Plan
from impute_cli.evaluation.ranking import error_of
from impute_cli.evaluation.wording import (
    column_error,
    gap_grid,
    headline,
    model_grid,
    plausibility_grid,
    verdicts,
)
from impute_cli.jobs.evaluate import Evaluation, evaluate
from impute_cli.models.contract import Progress
from impute_cli.options import Options
from impute_cli.tables.formats import refuse_replacing_data
from impute_cli.tables.source import Source
from impute_cli.version import VERSION

_MOST_COLUMNS, _MOST_LABELS, _N_MAP_BINS, _STRETCH = 200, 8, 300, 240


def open_report(path: str, precious: Sequence[str]) -> AbstractContextManager[BinaryIO]:
    if os.path.realpath(path) in map(os.path.realpath, precious):
        raise UsageError(f"--report {path} is a file that this run also reads or writes.")
    refuse_replacing_data(path, "a report", "html")
    return write_whole(path)


def report_on_models(evaluation: Evaluation) -> bytes:
    shown = BUNDLE if BUNDLE in evaluation.fills else evaluation.figures["winner"]
    return _render(evaluation, shown, evaluation.fills[shown], None)


def report_on_fills(
    source: Source,
    bundle: Bundle,
    was_given: bool,
    outcome: Outcome,
    options: Options,
    progress: Progress,
) -> bytes:
    """A bundle fitted on the spot has seen every cell, so its model is fitted again with some hidden."""
    if was_given:
        options = replace(options, columns=(), exclude=(), na=(), by=())
    plan = Plan([] if was_given else [bundle.manifest.model], repeats=1)
    try:
        evaluation = evaluate(source, bundle if was_given else None, options, plan, progress)
        shown, failure = (evaluation.figures["results"][0][key] for key in ("label", "error"))
        if failure:
            raise ImputeError(failure)
    except ImputeError as error:  # a file that cannot be scored must not cost its own fills
        name = os.path.basename(outcome.input)
        remarks = outcome.warnings + outcome.notes
        outcome.notes.append(f"The report has no scores. {error}")
        about = {"title": name, "headline": f"No scores. {str(error).replace(outcome.input, name)}"}
        return _page(about | {"done": _done(outcome), "remarks": remarks})
    trial, fills = evaluation.trial, evaluation.fills[shown]
    if bundle.weights or outcome.deduced:  # the file's own holes, as they were filled
        level = options.interval or DEFAULT_LEVEL
        fills = fills_of(bundle, evaluation.prepared.sample, trial.columns, None, level, options)
    progress("Drawing", 1)
    return _render(evaluation, shown, fills, outcome)


def _render(
    evaluation: Evaluation, shown: str, real_fills: Fills, outcome: Outcome | None
) -> bytes:
    from impute_cli.report import charts

    # The page is for sending on, and the sender's folders are nobody's business.
    path, prepared = evaluation.figures["input"], evaluation.prepared
    figures = evaluation.figures | {"input": os.path.basename(path)}
    figures["next"] = (figures.get("next") or "").replace(path, figures["input"], 1)
    results = {result["label"]: result for result in figures["results"] if not result["error"]}
    worst = max(result["relative_error"] for result in results.values()) or 1
    is_read = (Role.NUMBER, Role.CATEGORY, Role.BOOLEAN, Role.CONSTANT, Role.TARGET)
    columns = [column for column in prepared.codec.columns if column.role in is_read]
    holes = {c.name: prepared.in_order(prepared.reading(c.name).is_hole) for c in columns}
    n_bins = min(_N_MAP_BINS, figures["rows"])
    values = {
        "title": figures["input"],
        "headline": headline(figures),
        "done": outcome and _done(outcome),
        "verdicts": list(verdicts(figures)),
        "remarks": [*outcome.warnings, *outcome.notes]
        if outcome
        else figures["warnings"] + figures["notes"],
        "failures": [result for result in figures["results"] if result["error"]],
        "figures": figures,
        "shown": shown,
        "models": model_grid(figures),
        "bars": [result["relative_error"] / worst for result in results.values()],
        "grids": [gap_grid(figures), plausibility_grid(figures)],
        "map": [
            (
                c.name,
                charts.strip(binned(holes[c.name], n_bins)),
                holes[c.name].mean(),
            )
            for c in columns[:_MOST_COLUMNS]
        ],
        "cards": list(_cards(evaluation, results, shown, real_fills)),
        "extremes": _extremes(results, shown),
        "n_left_out": max(len(columns) - _MOST_COLUMNS, 0),
    }
    return _page(values)


def _page(values: dict[str, Any]) -> bytes:
    import jinja2

    template = jinja2.Template(
        (files("impute_cli.report") / "page.html").read_text("utf-8"), autoescape=True
    )
    return template.render(values, version=VERSION).encode(errors="backslashreplace")


def _done(outcome: Outcome) -> str:
    counts = (
        f"{count(outcome.filled, 'hole')} and left {outcome.left:,} in {count(outcome.rows, 'row')}"
    )
    return f"Filled {counts}, with {outcome.model}."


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


def _cards(
    evaluation: Evaluation, results: dict[str, Any], shown: str, real_fills: Fills
) -> Iterator[dict[str, Any]]:
    from impute_cli.report import charts

    trial, prepared, tested = evaluation.trial, evaluation.prepared, evaluation.fills[shown]
    position_of = {column.name: j for j, column in enumerate(trial.columns) if column.is_filled}
    for column in [c for c in prepared.schema.columns if c.name in position_of][:_MOST_COLUMNS]:
        j = position_of[column.name]
        truth, is_hole = trial.truth[:, j], prepared.reading(column.name).is_hole
        is_hidden = trial.is_hidden[:, j] & ~np.isnan(tested.written[:, j])
        observed = truth[~np.isnan(truth) & ~is_hole]
        filled = real_fills.written[is_hole, j] if is_hole.any() else tested.written[is_hidden, j]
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
            card["labels"] = [
                (
                    column.labels.names[code],
                    (observed == code).mean(),
                    (filled == code).mean() if len(filled) else 0,
                    (tested.written[own, j] == code).mean()
                    if (own := is_hidden & (truth == code)).any()
                    else None,
                )
                for code in np.argsort(
                    -np.bincount(observed[observed >= 0].astype(int)), kind="stable"
                )[:_MOST_LABELS]
            ]
        elif len(observed):
            card["charts"] = [charts.distributions(observed, filled)]
            if is_hidden.any():
                card["charts"].append(
                    charts.true_against_filled(truth[is_hidden], tested.written[is_hidden, j])
                )
            if prepared.series:
                card["stretch"] = _stretch(evaluation, tested, j)
        yield card


def _stretch(evaluation: Evaluation, fills: Fills, j: int) -> str:
    """The rows where about a quarter of the channel is filled."""
    from impute_cli.report import charts

    trial, in_order = evaluation.trial, evaluation.prepared.in_order
    truth, is_hidden = in_order(trial.truth[:, j]), in_order(trial.is_hidden[:, j])
    is_filled = is_hidden | in_order(evaluation.prepared.reading(trial.columns[j].name).is_hole)
    length = min(_STRETCH, len(truth))
    shares = [
        np.convolve(mask, np.ones(length) / length, "valid") for mask in (is_filled, is_hidden)
    ]
    start = int((np.abs(shares[0] - 0.25) + (shares[1] == 0)).argmin())
    rows = slice(start, start + length)
    drawn = [
        np.where(is_filled, in_order(part[:, j]), np.nan)[rows]
        for part in (fills.written, fills.lower, fills.upper)
    ]
    return charts.stretch(
        start + 1,
        np.where(is_filled, np.nan, truth)[rows],
        np.where(is_hidden, truth, np.nan)[rows],
        drawn,
    )
