"""Compare models on a table: hide known cells, fit on the rest, and score the hidden ones."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from impute_cli.bundle import Bundle
from impute_cli.columns.na_where import with_na_where
from impute_cli.columns.sample import Sample
from impute_cli.engine.prepare import prepare, prepare_for, sample_for
from impute_cli.engine.prepared import Prepared
from impute_cli.engine.sampling import draw_sample
from impute_cli.engine.train import is_stacked_by_default, model_name, require_something_to_learn
from impute_cli.errors import UsageError
from impute_cli.evaluation.contest import Contest
from impute_cli.evaluation.fills import Fills
from impute_cli.evaluation.metrics import Trial, score
from impute_cli.evaluation.plan import BASELINE, BUNDLE, DEFAULT_LEVEL, Candidate, Plan, candidates
from impute_cli.evaluation.ranking import (
    averaged,
    is_within_noise,
    ranked,
    relative_errors,
    unbeaten_columns,
)
from impute_cli.evaluation.remarks import flattery, unseen_labels
from impute_cli.evaluation.trials import hiding_trial, truth_trial
from impute_cli.layout.pivot import as_wide
from impute_cli.models.contract import Progress, no_progress
from impute_cli.models.nn.devices import require_cuda
from impute_cli.options import Options
from impute_cli.tables.base import Batch
from impute_cli.tables.source import Source

_DEFAULT_RATE = 0.1
_SALT = 9_173  # or holes that someone made with numpy's seed 0 would be the very cells to hide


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
    base = _prepare(with_na_where(source, options), bundle, options, progress)
    is_series, target = bool(base.series), base.schema.target
    target = target if target and target.name in base.codec.positions else None
    options = replace(options, target=None) if bundle else options
    if options.target and not plan.models and is_stacked_by_default(options):
        options = replace(options, settings={"learner": "stack", **options.settings})
    models = plan.models or ([] if bundle else [model_name(options)])
    tried = [Candidate(BUNDLE)] * bool(bundle) + candidates(models, options, is_series)
    rate = (0 if options.target else _DEFAULT_RATE) if plan.rate is None else plan.rate
    has_outages = base.series and not base.series.is_panel
    pattern = "truth" if plan.truth else plan.pattern or ("blocks" if has_outages else "random")
    real_holes = plan.truth and truth_trial(base, _true_rows(plan.truth, base, options, progress))

    contest = Contest(base, bundle, tried, target, options)

    def run(repeat: int) -> tuple[Trial, dict[str, Fills]]:
        rng = np.random.default_rng([options.seed, repeat, _SALT])
        trial = real_holes or hiding_trial(base, pattern, rate, rng, tests_all_labels=bool(bundle))
        return contest.run(
            trial, repeat, lambda stage, done: progress(stage, (repeat + done) / plan.repeats)
        )

    trial, fills = run(0)
    for repeat in range(1, plan.repeats):
        run(repeat)

    is_label = [bool(column.labels) for column in trial.columns]
    share_of_labels = trial.is_hidden[:, is_label].sum() / max(trial.is_hidden.sum(), 1)
    merits = relative_errors(contest.scores, BASELINE, share_of_labels)
    relative = ranked(merits)
    winner, runner_up = [*relative, None][:2]
    is_noise = is_within_noise(merits, winner, runner_up)
    if real_holes and runner_up:  # every repeat had the same holes, and those were luck too
        by_part = {
            label: [score(part, own, target) for part in trial.parts()]
            for label, own in fills.items()
        }
        merits = relative_errors(by_part, BASELINE, share_of_labels)
        is_noise = is_noise or is_within_noise(merits, winner, runner_up) is not False
    results = [
        {
            "model": c.model,
            "label": c.label,
            "settings": dict(c.settings),
            "error": contest.failures.get(c.label),
        }
        | averaged(contest.scores.get(c.label, []))
        | {"relative_error": relative.get(c.label)}
        for c in tried
    ]
    flatters = flattery(bundle, base) if bundle and not real_holes else ()
    figures = {
        "input": base.sample.name,
        "rows": len(base.sample.rows),
        "pattern": pattern,
        "rate": None if plan.truth else rate,
        "repeats": plan.repeats,
        "seed": options.seed,
        "level": options.interval or DEFAULT_LEVEL,
        "target": target and target.name,
        "series": is_series,
        "results": results,
        "winner": winner,
        "runner_up": runner_up,
        "within_noise": is_noise,
        "no_better_than_mean": unbeaten_columns(results, BASELINE),
        "notes": [*base.sample.notes, *base.notes, *flatters],
        "warnings": list(unseen_labels(base)),
    }
    return Evaluation(figures, base, trial, fills)


def _true_rows(source: Source, base: Prepared, options: Options, progress: Progress) -> Sample:
    def chances(batch: Batch, rows: np.ndarray) -> np.ndarray:
        return 2.0 * ~np.isin(rows, base.sample.rows)

    wide = as_wide(source, base.long_form)
    return draw_sample(
        [wide],
        options,
        progress=progress,
        schema=base.schema,
        chances=lambda _: chances,
        n_wanted=len(base.sample.rows),
    )


def _prepare(
    source: Source, bundle: Bundle | None, options: Options, progress: Progress
) -> Prepared:
    if options.device == "cuda":
        require_cuda()
    if bundle:
        replace(options, settings={}, effort="normal").refuse_fit_options()
        if options.columns or options.exclude or options.na or options.by:
            raise UsageError(
                "evaluate -b scores the bundle as it is: leave out the column options."
            )
        prepared = prepare_for(
            bundle.manifest, sample_for(bundle.manifest, source, options, progress)
        )
    else:
        prepared = prepare([source], options, progress)
    require_something_to_learn(prepared, needs_a_model=True)
    return prepared
