"""Fill a table and write it out, with a bundle or with a model fitted on the spot."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager

from impute_cli.bundle import Bundle
from impute_cli.engine.bad_readings import without_bad_readings
from impute_cli.engine.observers import NOBODY, Audience
from impute_cli.engine.outcome import Outcome
from impute_cli.engine.output import Output
from impute_cli.engine.patch import FillPatcher
from impute_cli.engine.rewrite import rewrite
from impute_cli.models.contract import Progress, no_progress
from impute_cli.models.nn.devices import require_cuda
from impute_cli.options import Options
from impute_cli.tables.source import Source


def impute(
    source: Source,
    output: Output,
    bundle: Bundle | None,
    options: Options,
    context: Sequence[Source] = (),
    progress: Progress = no_progress,
    audience: Audience = NOBODY,
) -> tuple[Outcome, Bundle]:
    is_just_fitted = not bundle
    with (
        without_bad_readings([source], context, bundle, options, progress) as ([source], context),
        with_bundle(source, bundle, options, progress) as (source, bundle, notes),
    ):
        outcome = rewrite(
            source,
            output,
            bundle,
            options,
            FillPatcher,
            context,
            progress,
            is_just_fitted,
            audience,
        )
    outcome.notes += notes
    if not outcome.rows and bundle.manifest.series:
        outcome.warnings.append(f"{outcome.input} has no rows: no station sent anything.")
    if not bundle.manifest.schema.inputs and outcome.rows and not outcome.filled:
        outcome.warnings.append(
            "No column holds numbers or labels to learn from, so nothing was filled."
        )
    return outcome, bundle


@contextmanager
def with_bundle(
    source: Source, bundle: Bundle | None, options: Options, progress: Progress
) -> Generator[tuple[Source, Bundle, list[str]]]:
    """A source that can still be read, the given bundle or one fitted to it, and the fit's notes."""
    if bundle:
        options.refuse_fit_options()
        if options.device == "cuda":
            require_cuda()
        yield source, bundle, []
        return
    # A bundle's run never loads it.
    from impute_cli.engine.train import label_needs_fills, read_for_training, train

    with source.replayable() as source:
        prepared = read_for_training([source], options, progress)
        is_whole = len(prepared.sample.rows) == prepared.sample.n_rows
        is_needed = (
            label_needs_fills(options)
            if options.target
            else not is_whole or options.insert_rows or prepared.has_holes_for_a_model()
        )
        yield source, train(prepared, options, progress, bool(is_needed)), prepared.notes
