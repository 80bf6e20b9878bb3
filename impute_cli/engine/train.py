"""Make a bundle: train on most of a sample's cells, and score the rest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import msgspec
import numpy as np

from impute_cli.bundle import Bundle, Manifest
from impute_cli.columns.column import Role, first_inputs
from impute_cli.columns.decoding import Moved, settle
from impute_cli.columns.matrix import Wild, unstandardize
from impute_cli.engine.held_out import Split, hold_out
from impute_cli.engine.prepare import prepare
from impute_cli.engine.prepared import Prepared
from impute_cli.engine.scoring import Scores, held_out_error, score_held_out
from impute_cli.errors import ImputeError, UsageError, listing
from impute_cli.health.norms import fit_norms
from impute_cli.health.stretch import Stretch
from impute_cli.layout.timeline import longest_run
from impute_cli.models.contract import Model, Progress, Run, Weights, with_prefix
from impute_cli.models.nn.devices import require_cuda
from impute_cli.models.predictor import Predictor, PredictorSettings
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
    """Unless a model `is_needed`, the bundle holds only the columns' roles."""
    name, series, schema = model_name(options), prepared.series, prepared.schema
    settings, predictor_settings = _settings(options, bool(series))
    if is_needed:
        require_something_to_learn(prepared, needs_a_model=bool(schema.target))
        if not (entry(name).table or series):
            raise ImputeError(
                f"-m {name} needs a series, and no usable clock was found. Name one with --time."
            )
    weights: Weights = {}
    scores, longest, neighbours = Scores(schema, {}, ()), 0, {}
    if is_needed and schema.inputs:
        run = Run(options.effort, options.seed, options.device, n_threads(options), progress)
        model = model_class(name, bool(series))(
            prepared.shape, settings, series.frequency if series else None
        )
        with one_blas_thread():
            split = hold_out(prepared, run, bool(options.target))
            weights, scores = _fit_and_score(model, split, prepared, predictor_settings)
        longest, neighbours = longest_run(~np.isnan(split.task.held_out)), model.neighbours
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
    parsed = parse_settings(name + " on a series" * is_series, kinds, options.settings)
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

    predictor = settings and Predictor(calibration, settings, task.n_classes)
    if predictor and schema.target and task.target is not None and labels is not None:
        predictor.fit(whole)
        rows = np.flatnonzero(np.isnan(task.target) & ~np.isnan(labels))
        predicted = predictor.calibrate(whole.values[rows], labels[rows])
        predicted = predicted.argmax(axis=1) if task.n_classes else predicted[:, 0]
        target, truth = schema.target, prepared.reading(schema.target.name).values[split.rows]
        if target.numbers:
            predicted = settle(
                unstandardize(predicted, target),
                target,
                Moved.of(target, np.zeros(len(rows), bool)),
            )
        label_error = held_out_error(
            target, truth[~np.isnan(task.target)], truth[rows], predicted, np.ones(len(rows))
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
