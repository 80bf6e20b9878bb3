"""Fit a bundle on some tables."""

from collections.abc import Sequence

from impute_cli.bundle import Bundle
from impute_cli.engine.bad_readings import without_bad_readings
from impute_cli.engine.outcome import AS_IF_WIDE, Outcome, summarize
from impute_cli.engine.prepare import stated_markers
from impute_cli.engine.tally import Tallies
from impute_cli.engine.train import read_for_training, train
from impute_cli.models.contract import Progress, no_progress
from impute_cli.options import Options
from impute_cli.tables.source import Source


def fit(
    sources: Sequence[Source], options: Options, progress: Progress = no_progress
) -> tuple[Outcome, Bundle]:
    with without_bad_readings(sources, (), None, options, progress) as (sources, _):
        prepared = read_for_training(sources, options, progress)
    bundle, sample = train(prepared, options, progress), prepared.sample
    tallies = Tallies(
        prepared.codec, prepared.rulebook().rules, prepared.rows.unfilled(), prepared.known()
    )
    outcome = summarize(bundle.manifest, prepared.codec, tallies, stated_markers(sample, options))
    outcome.input = ", ".join(table.name for table in sample.tables[:3]) + ", ..." * (
        len(sample.tables) > 3
    )
    outcome.notes += sample.notes + prepared.notes + [AS_IF_WIDE] * bool(prepared.long_form)
    outcome.rejected = dict(sample.rejected)
    return outcome, bundle
