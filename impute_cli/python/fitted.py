"""`fit`, `load`, `evaluate` and `inspect`, and the object that the first two return."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from impute_cli.atomic import write_whole
from impute_cli.bundle import Bundle, load_bundle
from impute_cli.engine.outcome import Outcome
from impute_cli.jobs import fit as fit_job
from impute_cli.jobs import impute as impute_job
from impute_cli.jobs import predict as predict_job
from impute_cli.jobs.inspect import inspect_bundle, inspect_table
from impute_cli.options import Options, Pattern
from impute_cli.python.frames import MemoryOutput, to_source
from impute_cli.python.keywords import (
    EvaluateKeywords,
    FitKeywords,
    ImputeKeywords,
    InspectKeywords,
    Names,
    PredictKeywords,
    options_of,
    with_keywords,
)
from impute_cli.tables.folders import find_tables
from impute_cli.tables.source import FileSource, Source


class ImputeWarning(UserWarning):
    """What the command line prints as a warning: strays, drift, dead channels and the like."""


class Fitted:
    """A bundle in memory. `outcome` says what the last call did, as `--json` would."""

    def __init__(self, bundle: Bundle, outcome: Outcome | None = None) -> None:
        self._bundle, self.outcome = bundle, outcome

    @with_keywords
    def impute[TableT](
        self, table: TableT, *, context: Any = None, **options: Unpack[ImputeKeywords]
    ) -> TableT:
        """A copy of the table with its holes filled. `context` holds earlier rows of a series."""
        earlier = [] if context is None else _sources(context)
        chosen, output = _options_of("impute", options, earlier), MemoryOutput()
        outcome, _ = impute_job.impute(to_source(table), output, self._bundle, chosen, earlier)
        self.outcome = _warned(outcome)
        return output.like(
            table, max(chosen.draws + chosen.with_original, 1), bool(outcome.inserted_rows)
        )

    @with_keywords
    def predict[TableT](self, table: TableT, **options: Unpack[PredictKeywords]) -> TableT:
        """A copy of the table with TARGET_predicted appended."""
        output = MemoryOutput()
        self.outcome = _warned(
            predict_job.predict(
                to_source(table), output, self._bundle, _options_of("predict", options, [])
            )
        )
        return output.like(table, 1, has_new_rows=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        with write_whole(os.fspath(path)) as file:
            self._bundle.write(file)

    def describe(self) -> dict[str, Any]:
        """What `inspect --json` prints: the model, the columns' roles and the held-out errors."""
        return inspect_bundle(self._bundle)

    def __repr__(self) -> str:
        manifest = self._bundle.manifest
        return f"<Fitted {manifest.model} on {manifest.n_rows:,} rows and {len(manifest.schema.columns):,} columns>"


@with_keywords
def fit(table: Any, **options: Unpack[FitKeywords]) -> Fitted:
    """Fit on a table, a path, or a list of either. The keywords are the options of the command."""
    sources = _sources(table)
    outcome, bundle = fit_job.fit(sources, _options_of("fit", options, sources))
    return Fitted(bundle, _warned(outcome))


def load(path: str | os.PathLike[str]) -> Fitted:
    return Fitted(load_bundle(os.fspath(path)))


@with_keywords
def evaluate(
    table: Any,
    models: Names = (),
    *,
    fitted: Fitted | None = None,
    rate: float | None = None,
    repeats: int = 3,
    pattern: Pattern | None = None,
    truth: Any = None,
    **options: Unpack[EvaluateKeywords],
) -> dict[str, Any]:
    """Hide known cells of a table or a file, and score models on them, as `evaluate --json` does.

    `fitted` scores a fit as it is. `truth` is a complete copy, to score the real holes against.
    """
    from impute_cli.evaluation.plan import Plan
    from impute_cli.jobs.evaluate import evaluate as job

    source, names = _source(table), models.split(",") if isinstance(models, str) else models
    plan = Plan(names, rate, repeats, pattern, None if truth is None else _source(truth))
    bundle = fitted._bundle if fitted else None
    return _told(job(source, bundle, _options_of("evaluate", options, [source]), plan).figures)


@with_keywords
def inspect(table: Any, **options: Unpack[InspectKeywords]) -> dict[str, Any]:
    """The holes, roles, kinds, rules and layout of a table or a file, as `inspect --json` gives them."""
    source = _source(table)
    return _told(inspect_table(source, _options_of("inspect", options, [source])))


def _options_of(job: str, given: Mapping[str, Any], sources: Sequence[Source]) -> Options:
    return options_of(job, given, any(isinstance(own, FileSource) for own in sources))


def _source(table: Any) -> Source:
    return (
        FileSource(os.fspath(table)) if isinstance(table, str | os.PathLike) else to_source(table)
    )


def _sources(tables: Any) -> Sequence[Source]:
    if isinstance(tables, list | tuple):
        return [source for table in tables for source in _sources(table)]
    if not isinstance(tables, str | os.PathLike):
        return [to_source(tables)]
    found = find_tables([os.fspath(tables)])
    for warning in found.warnings():
        warnings.warn(warning, ImputeWarning, stacklevel=3)
    return found.all_readable()


def _warned(outcome: Outcome) -> Outcome:
    for warning in outcome.warnings:
        warnings.warn(warning, ImputeWarning, stacklevel=3)
    return outcome


def _told(facts: dict[str, Any]) -> dict[str, Any]:
    for warning in facts["warnings"]:
        warnings.warn(warning, ImputeWarning, stacklevel=3)
    return facts
