"""Compare models on a table: hide known cells, fit on the rest, and score the hidden ones."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from impute_cli.bundle import Bundle
from impute_cli.columns.column import Column
from impute_cli.errors import ImputeError, UsageError, explain, listing
from impute_cli.jobs.binding import match_columns
from impute_cli.jobs.evaluation.fills import Fills, fills_of
from impute_cli.jobs.evaluation.plan import BASELINE, BUNDLE, Candidate, Plan, candidates
from impute_cli.jobs.evaluation.scores import Scores, Trial, score
from impute_cli.jobs.evaluation.trials import hiding_trial, truth_trial
from impute_cli.jobs.evaluation.verdict import (
    averaged,
    is_within_noise,
    ranked,
    relative_errors,
    unbeaten_columns,
)
from impute_cli.jobs.fit import model_name, require_something_to_learn, train
from impute_cli.jobs.prepare import Prepared, prepare, prepare_for, prepare_like
from impute_cli.jobs.sample import Sample, draw_sample
from impute_cli.jobs.series.candidates import has_clock
from impute_cli.models.contract import Progress, no_progress
from impute_cli.models.parts.devices import require_cuda
from impute_cli.models.registry import entry
from impute_cli.options import Options
from impute_cli.tables.source import Source

DEFAULT_LEVEL = 0.9
_DEFAULT_RATE = 0.1


@dataclass
class Evaluation:
    figures: dict[str, Any]  # what --json prints
    prepared: Prepared
    trial: Trial  # the first repeat, and each model's fills in it
    fills: dict[str, Fills]


def evaluate(
    source: Source,
    bundle: Bundle | None,
    options: Options,
    plan: Plan,
    progress: Progress = no_progress,
) -> Evaluation:
    base = _prepare(source, bundle, options, progress)
    target = (
        base.schema.target
        if base.schema.target and base.schema.target.name in base.readings
        else None
    )
    if bundle:
        options = replace(options, target=None)
    models = plan.models or ([] if bundle else [model_name(options)])
    tried = [Candidate(BUNDLE)] * bool(bundle) + candidates(models, options, bool(base.series))
    rate = (0 if options.target else _DEFAULT_RATE) if plan.rate is None else plan.rate
    pattern = "truth" if plan.truth else plan.pattern or ("blocks" if base.series else "random")
    real_holes = None
    if plan.truth:
        with_labels = replace(options, categorical=[c.name for c in base.schema.inputs if c.labels])
        real_holes = truth_trial(
            base, _sample(plan.truth, with_labels, bool(base.series), progress)
        )

    scores: dict[str, list[Scores]] = {candidate.label: [] for candidate in tried}
    by_part: dict[str, list[Scores]] = {}  # of the real holes, which every repeat shares
    failures: dict[str, str] = {}
    first: dict[str, Fills] = {}
    for repeat in range(plan.repeats):
        rng = np.random.default_rng([options.seed, repeat])
        trial = real_holes or hiding_trial(base, pattern, rate, rng, tests_all_labels=bool(bundle))
        hidden = {c.name: cells for c, cells in zip(trial.columns, trial.is_hidden.T, strict=True)}
        if target and trial.labels is not None and not bundle:
            hidden[target.name] = ~np.isnan(trial.labels)
        sample = base.sample if real_holes else base.sample.hiding(hidden)
        seen = (
            prepare_for(bundle.manifest, sample) if bundle else prepare_like(base, sample, options)
        )
        for number, candidate in enumerate(tried):
            if candidate.label in failures:
                continue
            done = (repeat * len(tried) + number) / (plan.repeats * len(tried))
            progress(stage := f"{candidate.label}, repeat {repeat + 1}", done)
            started = time.perf_counter()
            try:
                own = replace(
                    options,
                    model=candidate.model,
                    settings=candidate.settings,
                    seed=options.seed + repeat,
                )
                fills = _fit_and_fill(
                    candidate, bundle, seen, trial, target, own, _holding(progress, stage, done)
                )
            except Exception as error:  # one model's failure must not cost the others' results
                failures[candidate.label] = explain(error)
                del scores[candidate.label]
                continue
            scores[candidate.label].append(score(trial, fills, target))
            scores[candidate.label][-1].overall["seconds"] = time.perf_counter() - started
            if not repeat:
                first_trial, first[candidate.label] = trial, fills
                if real_holes:
                    by_part[candidate.label] = [score(p, fills, target) for p in real_holes.parts()]
    if not scores:
        raise ImputeError(next(iter(failures.values())))

    results = [
        {
            "model": c.model,
            "label": c.label,
            "settings": dict(c.settings),
            "error": failures.get(c.label),
        }
        | averaged(scores.get(c.label, []))
        for c in tried
    ]
    is_label = [bool(column.labels) for column in trial.columns]
    share_of_labels = trial.is_hidden[:, is_label].sum() / max(trial.is_hidden.sum(), 1)
    merits = relative_errors(scores, BASELINE, share_of_labels)
    relative = ranked(merits)
    winner, runner_up = [*relative, None][:2]
    is_noise = is_within_noise(merits, winner, runner_up)
    if real_holes and runner_up:
        part_merits = relative_errors(by_part, BASELINE, share_of_labels)
        is_noise = is_noise or is_within_noise(part_merits, winner, runner_up) is not False
    for candidate, result in zip(tried, results, strict=True):
        result["relative_error"] = relative.get(candidate.label)
    flattery = _flattery(bundle, base) if bundle and not real_holes else ()
    figures = {
        "input": base.sample.parts[0].table_name,
        "rows": len(base.sample.rows),
        "pattern": pattern,
        "rate": None if plan.truth else rate,
        "repeats": plan.repeats,
        "seed": options.seed,
        "level": options.interval or DEFAULT_LEVEL,
        "target": target and target.name,
        "series": bool(base.series),
        "results": results,
        "winner": winner,
        "runner_up": runner_up,
        "within_noise": is_noise,
        "no_better_than_mean": unbeaten_columns(results, BASELINE),
        "notes": [*base.sample.notes, *base.notes, *flattery],
        "warnings": list(_unseen_labels(base)),
    }
    return Evaluation(figures, base, first_trial, first)


def _unseen_labels(prepared: Prepared) -> Iterator[str]:
    for column in prepared.schema.columns:
        if column.labels and (reading := prepared.readings.get(column.name)) and reading.odd:
            yield f"{column.name!r} has labels that the fit never saw, which count as wrong: {listing(reading.odd, 3)}."


def _flattery(bundle: Bundle, prepared: Prepared) -> Iterator[str]:
    """The fit's data is known by its first rows or, in another order or format, by its readings."""
    manifest, sample = bundle.manifest, prepared.sample

    def is_as_at_the_fit(column: Column) -> bool:
        values = prepared.readings[column.name].values
        known = values[~np.isnan(values)]
        if len(known) != column.n_readings or not (numbers := column.numbers):
            return len(known) == column.n_readings
        return abs(known.mean() - numbers.center) < 1e-9 * numbers.scale

    inputs = [c for c in manifest.schema.inputs if c.numbers] or manifest.schema.inputs
    is_alike = sample.n_rows == manifest.n_rows and sum(map(is_as_at_the_fit, inputs)) * 2 > len(
        inputs
    )
    if is_alike or set(sample.digests) & set(manifest.digests):
        yield (
            f"The bundle was fitted on rows of {sample.parts[0].table_name}, so it has seen the"
            " hidden cells, and its figures flatter it. Score it on newer data."
        )


def _sample(source: Source, options: Options, is_series: bool, progress: Progress) -> Sample:
    sample = draw_sample([source], options, lambda _: is_series, progress)
    return sample.stretches or sample


def _prepare(
    source: Source, bundle: Bundle | None, options: Options, progress: Progress
) -> Prepared:
    if options.device == "cuda":
        require_cuda()
    if not bundle:
        may_use_time = not (options.no_time or options.target)
        sample = draw_sample(
            [source], options, lambda t: may_use_time and has_clock(t, options), progress
        )
        prepared = prepare(sample, options, may_use_time)
    else:
        replace(options, settings={}, effort="normal").refuse_fit_options()
        if options.columns or options.exclude or options.na or options.by:
            raise UsageError(
                "evaluate -b scores the bundle as it is: leave out the column options."
            )
        with source.replayable() as source:
            with source.open(options) as table:
                own_names = {i: name for name, i in match_columns(bundle.manifest, table).items()}
                names = [own_names.get(i, name) for i, name in enumerate(table.names)]
                labelled = {c.name for c in bundle.manifest.schema.columns if c.labels}
                asked_for = [table.names[i] for i, name in own_names.items() if name in labelled]
            options = replace(options, categorical=asked_for)  # so that long labels stay whole
            sample = _sample(source, options, bool(bundle.manifest.series), progress)
        prepared = prepare_for(bundle.manifest, sample.renamed(names))
    require_something_to_learn(prepared, needs_a_model=True)
    return prepared


def _fit_and_fill(
    candidate: Candidate,
    bundle: Bundle | None,
    seen: Prepared,
    trial: Trial,
    target: Column | None,
    options: Options,
    progress: Progress,
) -> Fills:
    level = options.interval or DEFAULT_LEVEL
    if bundle and candidate.model == BUNDLE:
        return fills_of(bundle, seen, trial.columns, target, level)
    if not entry(candidate.model).series:
        seen = replace(seen, series=None, timeline=None, order=None)
    return fills_of(
        train(seen, options, progress),
        seen,
        trial.columns,
        target if options.target else None,
        level,
    )


def _holding(progress: Progress, stage: str, done: float) -> Progress:
    """Keeps the bar alive, at its place, while one model trains."""
    return lambda _, __: progress(stage, done)
