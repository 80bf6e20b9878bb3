"""Fill many files into a folder that mirrors their layout: here, in parallel, or on a Dask cluster."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from msgspec import Struct
from polars.exceptions import PanicException

from impute_cli.atomic import remove_leftovers
from impute_cli.bundle import Bundle
from impute_cli.engine.outcome import Outcome
from impute_cli.engine.output import open_output
from impute_cli.engine.resume import Origin, recipe_of
from impute_cli.errors import UsageError, explain
from impute_cli.jobs.fit import fit
from impute_cli.jobs.impute import impute
from impute_cli.models.contract import Progress, no_progress
from impute_cli.options import FIT_OPTIONS, Options
from impute_cli.tables.folders import Found, find_tables
from impute_cli.tables.formats import with_format
from impute_cli.tables.source import FileSource
from impute_cli.threads import n_threads
from impute_cli.workers.cluster import on_cluster
from impute_cli.workers.processes import in_processes

_FAULTS_OF_ONE_FILE = (Exception, PanicException)


class FileResult(Struct, omit_defaults=True):
    input: str
    output: str
    outcome: Outcome | None = None
    error: str | None = None
    skipped: bool = False


@dataclass(frozen=True)
class Spread:
    """How the files are shared out."""

    jobs: int = 1
    scheduler: str | None = None
    resumes: bool = False
    is_strict: bool = False


@dataclass(frozen=True)
class _FileJob:
    source: FileSource
    target: str
    format_name: str | None
    options: Options
    recipe: str


def impute_many(
    paths: Sequence[str],
    folder: str,
    format_name: str | None,
    bundle: Bundle | None,
    options: Options,
    spread: Spread,
    progress: Progress = no_progress,
) -> tuple[list[FileResult], Found]:
    """Without a bundle, one folder is fitted as one table, and files named one by one each by itself."""
    if bundle:
        options.refuse_fit_options()
    found, recipe = (
        find_tables(paths, ignored_folder=folder),
        recipe_of(bundle, options, format_name),
    )
    targets = _targets(paths, found.sources, folder, format_name)
    jobs = [_FileJob(source, target, format_name, options, recipe) for source, target in targets]
    due = [
        job
        for job in jobs
        if not (
            spread.resumes
            and Origin.of(job.source.path, recipe).has_made(job.target, spread.is_strict)
        )
    ]
    if due and not bundle and len(paths) == 1 and os.path.isdir(paths[0]):
        sources = found.distinct()
        readable = [source for source in sources if _can_be_read(source, options)] or sources
        bundle = fit(readable, options, progress)[1]
        options = replace(options, **{name: getattr(Options(), name) for name in FIT_OPTIONS})
    # A fit keeps its threads, since their number can show in its bits.
    if spread.jobs > 1 and bundle:
        options = replace(options, threads=max(n_threads(options) // spread.jobs, 1))
    due = [replace(job, options=options) for job in due]

    if spread.scheduler and due:
        results = _on_cluster(due, bundle, spread.scheduler)
    elif spread.jobs > 1 and len(due) > 1:
        results = in_processes(spread.jobs, _run, due, bundle)
    else:
        results = (_run(job, bundle) for job in due)
    done = {}
    for job, result in zip(due, results, strict=True):
        done[job.target] = result
        progress("Filling files", len(done) / len(due))
    failed = [FileResult(path, "", error=error) for path, error in found.unreadable.items()]
    return failed + [
        done.get(job.target) or FileResult(job.source.path, job.target, skipped=True)
        for job in jobs
    ], found


def _targets(
    paths: Sequence[str], sources: list[FileSource], folder: str, format_name: str | None
) -> list[tuple[FileSource, str]]:
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise UsageError(f"-o {folder} is a file, but several inputs need a folder.")
    tops = [
        path if os.path.isdir(path) else os.path.dirname(path)
        for path in map(os.path.abspath, paths)
    ]
    root = os.path.commonpath(tops)
    inputs = {os.path.realpath(source.path): source for source in sources}
    jobs: dict[str, tuple[FileSource, str]] = {}
    for source in sources:
        target = os.path.join(folder, with_format(os.path.relpath(source.path, root), format_name))
        key = os.path.realpath(target)
        rival = jobs[key][0] if key in jobs else inputs.get(key)
        if rival and os.path.realpath(rival.path) != os.path.realpath(source.path):
            raise UsageError(f"{rival.path} and {source.path} would both be {target}.")
        jobs[key] = source, target
    return list(jobs.values())


def _can_be_read(source: FileSource, options: Options) -> bool:
    try:
        with source.open(options) as table:
            return sum(batch.n_rows for batch in table.batches()) > 0
    except _FAULTS_OF_ONE_FILE:
        return False


def _run(job: _FileJob, bundle: Bundle | None) -> FileResult:
    path, origin = job.source.path, Origin.of(job.source.path, job.recipe)
    try:
        os.makedirs(os.path.dirname(job.target), exist_ok=True)
        with open_output(job.target, job.format_name, path) as output:
            outcome, _ = impute(job.source, output, bundle, job.options)
    except _FAULTS_OF_ONE_FILE as error:
        return FileResult(path, job.target, error=explain(error))
    if not output.is_in_place:
        origin.stamp(job.target, has_holes=bool(outcome.left))
    return FileResult(path, job.target, outcome)


def _on_cluster(jobs: list[_FileJob], bundle: Bundle | None, address: str) -> Iterator[FileResult]:
    results = on_cluster(address, _run_on_cluster, list(map(_absolute, jobs)), bundle)
    for job, result in zip(jobs, results, strict=True):
        path = job.source.path
        yield result or FileResult(path, job.target, error=f"{path} killed its workers.")


def _absolute(job: _FileJob) -> _FileJob:
    source = replace(job.source, path=os.path.abspath(job.source.path))
    return replace(job, source=source, target=os.path.abspath(job.target))


def _run_on_cluster(job: _FileJob, bundle: Bundle | None) -> FileResult:
    result = _run(job, bundle)
    if not result.error:
        remove_leftovers(job.target)
    return result
