"""`fit` and `load`, and the object that they return."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

from impute_cli.atomic import write_whole
from impute_cli.bundle import Bundle, load_bundle
from impute_cli.engine.outcome import Outcome
from impute_cli.errors import UsageError
from impute_cli.jobs import fit as fit_job
from impute_cli.jobs import impute as impute_job
from impute_cli.jobs import predict as predict_job
from impute_cli.jobs.inspect import inspect_bundle
from impute_cli.options import OPTIONS_OF, TEXT_OPTIONS, Options
from impute_cli.python.frames import MemoryOutput, to_source
from impute_cli.tables.folders import find_tables
from impute_cli.tables.source import FileSource, Source


class ImputeWarning(UserWarning):
    """What the command line prints as a warning: strays, drift, dead channels and the like."""


class Fitted:
    """A bundle in memory. `outcome` says what the last call did, as `--json` would."""

    def __init__(self, bundle: Bundle, outcome: Outcome | None = None) -> None:
        self._bundle, self.outcome = bundle, outcome

    def impute[TableT](self, table: TableT, *, context: Any = None, **options: Any) -> TableT:
        """A copy of the table with its holes filled. The keywords are the fields of `Options`."""
        earlier = [] if context is None else _sources(context)
        chosen, output = _options_of("impute", options, earlier), MemoryOutput()
        outcome, _ = impute_job.impute(to_source(table), output, self._bundle, chosen, earlier)
        self.outcome = _warned(outcome)
        return output.like(
            table, max(chosen.draws + chosen.with_original, 1), bool(outcome.inserted_rows)
        )

    def predict[TableT](self, table: TableT, **options: Any) -> TableT:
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


def fit(table: Any, **options: Any) -> Fitted:
    """Fit on a table, a path, or a list of either. The keywords are the fields of `Options`."""
    sources = _sources(table)
    outcome, bundle = fit_job.fit(sources, _options_of("fit", options, sources))
    return Fitted(bundle, _warned(outcome))


def load(path: str | os.PathLike[str]) -> Fitted:
    return Fitted(load_bundle(os.fspath(path)))


def _options_of(job: str, given: dict[str, Any], sources: Sequence[Source]) -> Options:
    """An option that would have no effect is refused, as the command line refuses it."""
    options, unset = Options(**given), Options()
    for name in (name for name in given if getattr(options, name) != getattr(unset, name)):
        if name not in OPTIONS_OF[job]:
            jobs = " or ".join(other for other, names in OPTIONS_OF.items() if name in names)
            raise UsageError(
                f"{job}() has no use for {name}=." + f" Give it to {jobs}." * bool(jobs)
            )
        if name in TEXT_OPTIONS and not any(isinstance(s, FileSource) for s in sources):
            raise UsageError(f"{name}= is for reading a file, and this table is in memory.")
    return options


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
