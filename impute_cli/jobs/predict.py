"""Append a predicted label to every row, and change nothing else."""

from impute_cli.bundle import Bundle
from impute_cli.engine.outcome import Outcome
from impute_cli.engine.output import Output
from impute_cli.engine.prediction import Predictions
from impute_cli.engine.rewrite import rewrite
from impute_cli.errors import UsageError
from impute_cli.jobs.impute import with_bundle
from impute_cli.models.contract import Progress, no_progress
from impute_cli.options import Options
from impute_cli.tables.source import Source


def predict(
    source: Source,
    output: Output,
    bundle: Bundle | None,
    options: Options,
    progress: Progress = no_progress,
) -> Outcome:
    if not (bundle or options.target):
        raise UsageError("predict needs a bundle (-b), or the label column to learn (--target).")
    is_just_fitted = not bundle
    with with_bundle(source, bundle, options, progress) as (source, bundle, notes):
        outcome = rewrite(
            source, output, bundle, options, Predictions, (), progress, is_just_fitted
        )
    target = bundle.manifest.schema.target
    assert target
    outcome.notes += notes
    if (bundle.manifest.predictor or {}).get("learner") == "stack":
        outcome.model = "stack"
    outcome.predicted, outcome.left = f"{target.name}_predicted", 0
    outcome.target_role, outcome.held_out = (
        target.role_name,
        bundle.manifest.errors.get(target.name),
    )
    return outcome
