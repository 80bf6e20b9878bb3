"""Make a bundle: train on most of a sample's cells, and score the rest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import msgspec
import numpy as np

from impute_cli.bundle import Bundle, HeldOutError, Manifest
from impute_cli.columns.column import Role, first_inputs
from impute_cli.columns.decoding import Moved, settle
from impute_cli.columns.matrix import Wild, to_matrix, unstandardize
from impute_cli.engine.held_out import Split, hold_out
from impute_cli.engine.prepare import prepare
from impute_cli.engine.prepared import Prepared
from impute_cli.engine.scoring import Scores, held_out_error, score_held_out
from impute_cli.errors import ImputeError, UsageError, listing
from impute_cli.health.norms import fit_norms
from impute_cli.health.stretch import Stretch
from impute_cli.layout.timeline import longest_run
from impute_cli.models.contract import Model, Progress, Run, Weights, with_prefix
from impute_cli.models.label.predictor import Predictor, PredictorSettings
from impute_cli.models.nn.devices import require_cuda
from impute_cli.models.registry import DEFAULT_MODEL, DEFAULT_PREDICTOR, entry, model_class
from impute_cli.models.settings import parse_settings, settings_kinds
from impute_cli.models.stacker import HeldOut, fit_stack
from impute_cli.models.uncertainty.calibration import calibrate
from impute_cli.options import Options
from impute_cli.rules.registry import AnyRule
from impute_cli.tables.source import Source
from impute_cli.threads import n_threads, one_blas_thread
from impute_cli.version import VERSION

_WORTH_REFITTING = 0.05  # of the cells; fewer would not change the fills


def model_name(options: Options) -> str:
    return options.model or (DEFAULT_PREDICTOR if options.target else DEFAULT_MODEL)


def read_for_training(sources: Sequence[Source], options: Options, progress: Progress) -> Prepared:
    name = model_name(options)
    known = entry(name)
    if (options.time or options.by) and (options.target or not (known.series or options.variable)):
        which = "--target" if options.target else f"-m {name}"
        raise UsageError(f"{which} works on one row at a time, so it cannot use --time or --by.")
    if options.variable and options.target:
        raise UsageError("--target needs a column for each variable, so it cannot use --variable.")
    may_use_time = bool(known.series) and not (
        options.target or (options.no_time and not options.by)
    )
    if not may_use_time or not known.table:
        _settings(options, is_series=may_use_time)  # a mistyped setting fails before the wait
    if options.device == "cuda":
        require_cuda()
    prepared = prepare(sources, options, progress, bool(known.series), needs_time=not known.table)
    return prepared.plain() if known.is_plain else prepared


def train(
    prepared: Prepared, options: Options, progress: Progress, is_needed: bool = True
) -> Bundle:
    """Unless a model `is_needed`, the bundle cannot fill. A stacked label needs none."""
    name, series, schema = model_name(options), prepared.series, prepared.schema
    settings, predictor_settings = _settings(options, bool(series))
    is_stacked = bool(options.target) and not label_needs_fills(options)
    if is_needed or is_stacked:
        require_something_to_learn(prepared, needs_a_model=bool(schema.target))
        if not (entry(name).table or series):
            raise ImputeError(
                f"-m {name} needs a series, and no usable clock was found. Name one with --time."
            )
    weights: Weights = {}
    scores, longest, neighbours = Scores(schema, {}, ()), 0, {}
    run = Run(options.effort, options.seed, options.device, n_threads(options), progress)
    if is_needed and schema.inputs:
        model = model_class(name, bool(series))(
            prepared.shape, settings, series.frequency if series else None
        )
        with one_blas_thread():
            split = hold_out(prepared, run, bool(options.target) and not is_stacked)
            weights, scores = _fit_and_score(
                model, split, prepared, None if is_stacked else predictor_settings
            )
        longest, neighbours = longest_run(~np.isnan(split.task.held_out)), model.neighbours
    if predictor_settings and is_stacked:
        with one_blas_thread():
            weights |= _stack_the_label(prepared, predictor_settings, run, scores.errors)
    if series and prepared.timeline and not series.is_panel:
        stretch = Stretch(
            schema.inputs, prepared.in_order(prepared.matrix.values), prepared.timeline
        )
        with one_blas_thread():
            norms = fit_norms(stretch, series, prepared.shape, neighbours, prepared.is_roll_call)
        weights |= with_prefix("health", norms)
    if series:
        series = msgspec.structs.replace(series, longest_scored=longest)
    manifest = Manifest(
        VERSION,
        name,
        msgspec.to_builtins(settings),
        options.effort,
        options.seed,
        prepared.sample.n_rows,
        len(prepared.sample.rows),
        scores.schema,
        scores.errors,
        Wild(
            "absurd" if series else "lone"
        ),  # in a series a lone far reading may start a new level
        series,
        prepared.long_form,
        msgspec.to_builtins(predictor_settings),
        prepared.sample.digests,
        cast(tuple[AnyRule, ...], prepared.rules),
        scores.undeduced,
    )
    return Bundle(manifest, weights)


def is_stacked_by_default(options: Options) -> bool:
    """A model, a mask or draws are asked for only to learn the label from them."""
    return bool(
        options.target and not (options.model or options.settings.keys() & {"mask", "draws"})
    )


def label_needs_fills(options: Options) -> bool:
    settings = _settings(options, is_series=False)[1]
    return bool(settings and settings.learner != "stack")


def understood(prepared: Prepared, options: Options, progress: Progress) -> Bundle:
    """All that a fit finds out before it trains a model."""
    return train(
        prepared,
        replace(options, model="mean", settings={}, target=None),
        progress,
        is_needed=False,
    )


def _settings(options: Options, is_series: bool) -> tuple[Any, PredictorSettings | None]:
    name = model_name(options)
    kinds = settings_kinds(name, is_series, bool(options.target))
    given = dict(options.settings)
    if is_stacked_by_default(options):
        given.setdefault("learner", "stack")
    parsed = parse_settings(name + " on a series" * is_series, kinds, given)
    return parsed[0], parsed[1] if options.target else None


def require_something_to_learn(prepared: Prepared, needs_a_model: bool) -> None:
    schema, source = prepared.schema, prepared.sample.name
    if not prepared.sample.n_rows:
        raise ImputeError(f"{source} has no rows to learn from.")
    if not (schema.inputs or (not needs_a_model and any(c.is_filled for c in schema.columns))):
        roles = [f"{c.name}: {c.role}" for c in schema.columns if c.role != Role.TARGET]
        raise ImputeError(
            f"{source} has no column of numbers or labels to learn from ({listing(roles)})."
            " Check --delimiter, or name one with --columns."
        )


def _fit_and_score(
    model: Model[Any], split: Split, prepared: Prepared, settings: PredictorSettings | None
) -> tuple[Weights, Scores]:
    """Errors are those of fills made before the held-out cells and labels go back to training."""
    (task, cell_weights, labels, _), schema = split, prepared.schema
    model.fit(task)
    task.run.progress("Scoring", 0)
    held_out = HeldOut.of(model, task, cell_weights, first_inputs(schema.inputs))
    stack, fills = fit_stack(model, held_out)
    calibration, whole = calibrate(stack, held_out, fills, task), task.whole()
    label_error = {}

    predictor = settings and Predictor(model.shape, calibration, settings, task.n_classes)
    if predictor and schema.target and task.target is not None and labels is not None:
        predictor.fit(whole)
        rows = np.flatnonzero(np.isnan(task.target) & ~np.isnan(labels))
        predicted = predictor.calibrate(whole.values[rows], labels[rows], task.run)
        label_error = _label_error(
            prepared, split.rows[~np.isnan(task.target)], split.rows[rows], predicted
        )
        whole = replace(whole, target=labels)

    is_worth_it = np.count_nonzero(cell_weights) > _WORTH_REFITTING * np.count_nonzero(
        ~np.isnan(task.values)
    )
    if is_worth_it or (predictor and model.learns_the_label):
        model.refit(whole)
    scores = score_held_out(prepared, split, held_out, fills, calibration)
    scores.errors.update(label_error)
    parts = {"model": model.weights, "stack": stack.weights, "calibration": calibration.weights}
    if predictor:
        predictor.fit(whole)
        parts["predictor"] = predictor.weights
    return {
        f"{part}.{name}": array for part, own in parts.items() for name, array in own.items()
    }, scores


def _stack_the_label(
    prepared: Prepared, settings: PredictorSettings, run: Run, errors: dict[str, HeldOutError]
) -> Weights:
    """Adds the label's error to `errors`."""
    target, values = prepared.schema.target, prepared.matrix.values
    assert target
    run.progress("Learning the label", 0)
    labels = to_matrix([target], [prepared.reading(target.name)], len(values), Wild("all")).values[
        :, 0
    ]
    rows = np.flatnonzero(~np.isnan(labels))
    predictor = Predictor(
        prepared.shape, None, settings, len(target.labels.names) if target.labels else 0
    )
    errors |= _label_error(
        prepared, rows, rows, predictor.fit_stack(values[rows], labels[rows], run)
    )
    return with_prefix("predictor", predictor.weights)


def _label_error(
    prepared: Prepared, seen: np.ndarray, scored: np.ndarray, predicted: np.ndarray
) -> dict[str, HeldOutError]:
    """`seen` and `scored` are rows of the sample."""
    target = prepared.schema.target
    assert target
    truth, written = prepared.reading(target.name).values, predicted.argmax(axis=1)
    if target.numbers:
        moved = Moved.of(target, np.zeros(len(scored), bool))
        written = settle(unstandardize(predicted[:, 0], target), target, moved)
    return held_out_error(target, truth[seen], truth[scored], written, np.ones(len(scored)))
