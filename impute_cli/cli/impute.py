import os
import time
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from impute_cli.cli import flags, terminal
from impute_cli.errors import UsageError
from impute_cli.options import Options
from impute_cli.wording import left_sentence

if TYPE_CHECKING:
    from impute_cli.engine.outcome import Outcome

HOLES_LEFT = 3
_MOST_NAMED = 8


@flags.with_options(
    flags.MODEL,
    flags.TRAINING,
    flags.THREADS,
    flags.COLUMNS,
    flags.BAD_READINGS,
    flags.FINDINGS,
    flags.TIME,
    flags.OUTAGES,
    flags.UNCERTAINTY,
    flags.READING,
)
def command(
    options: Options,
    files: flags.Files = None,
    output: flags.OutputPath = "-",
    bundle_path: flags.BundlePath = None,
    format_name: flags.FormatName = None,
    strict: Annotated[
        bool,
        Option("--strict", envvar=flags.env("STRICT"), help="Exit with status 3 if a hole stays."),
    ] = False,
    quiet: flags.Quiet = False,
    as_json: flags.Json = False,
    report: flags.Report = None,
    audit: Annotated[
        str | None,
        Option(metavar="PATH", help="Also write a table with a row for each run of holes."),
    ] = None,
    context: Annotated[
        flags.Names,
        Option(
            metavar="PATH",
            help="Earlier rows of a series, to fill from but not to write: a file, a folder or a quoted pattern.",
        ),
    ] = None,
    jobs: Annotated[
        int,
        Option(
            "--jobs",
            "-j",
            min=1,
            metavar="N",
            envvar=flags.env("JOBS"),
            help="Files to work on at once.",
        ),
    ] = 1,
    resume: Annotated[
        bool,
        Option("--resume", help="Skip files whose input, bundle and options have not changed."),
    ] = False,
    scheduler: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            envvar=flags.env("SCHEDULER"),
            help="Share many files out on this Dask cluster.",
        ),
    ] = None,
) -> None:
    """Fill the holes. Without a bundle, fit on the spot.

    \b
    Examples:
      impute-cli impute data.csv > full.csv
      cat data.csv | impute-cli impute | head
      impute-cli impute today.csv -b plant.impute -o clean.parquet -q --strict
      impute-cli impute raw/ -b plant.impute -o clean/ --jobs 4
    """
    started, paths = time.perf_counter(), files or ["-"]
    terminal.require_input(paths[0])
    from impute_cli.bundle import load_bundle
    from impute_cli.cli import summary
    from impute_cli.engine.output import open_output, refuse_overwriting

    bundle = load_bundle(bundle_path) if bundle_path else None
    is_many = (
        len(paths) > 1
        or os.path.isdir(paths[0])
        or os.path.isdir(output)
        or output.endswith(os.sep)
    )
    if is_many:
        from impute_cli.jobs.many import Spread, impute_many

        if output == "-" or "-" in paths or report or audit or context:
            raise UsageError(
                "Files and folders go to a folder, -o FOLDER, without standard input, --report, --audit or --context."
            )
        with terminal.progress(quiet or as_json) as progress:
            results, found = impute_many(
                paths,
                output,
                format_name,
                bundle,
                options,
                Spread(jobs, scheduler, resume, strict),
                progress,
            )
        for result in results:
            if result.outcome and strict and not bundle:
                result.outcome.warn_of_holes_left_by_rules()
        summary.show_many(results, found, time.perf_counter() - started, quiet, as_json)
        if any(result.error for result in results):
            raise typer.Exit(1)
        outcomes = [result.outcome for result in results if result.outcome]
    else:
        from impute_cli.engine.observers import NOBODY, Audience
        from impute_cli.jobs.impute import impute
        from impute_cli.report.records import records
        from impute_cli.tables.folders import find_context
        from impute_cli.tables.source import FileSource

        if resume:
            raise UsageError("--resume is for files that go to a folder: -o FOLDER/.")
        refuse_overwriting(output, [bundle_path or ""], "the bundle")
        earlier, notes = find_context(context or (), [output, audit or ""])
        refuse_overwriting(output, [*earlier, *(paths if output == "-" else ())], "being read")
        precious = [paths[0], output, bundle_path or "", *earlier]
        with (
            terminal.progress(quiet or as_json, output == "-" and os.isatty(1)) as progress,
            open_output(output, format_name, paths[0]) as target,
            records(audit, report, precious, options.interval) as kept,
        ):
            audience = Audience(kept.observers, NOBODY.warn if as_json else terminal.print_warning)
            source, sources = FileSource(paths[0]), list(map(FileSource, earlier))
            outcome, used = impute(source, target, bundle, options, sources, progress, audience)
            outcome.notes += notes
            kept.write(outcome, used)
        if strict and not bundle:
            outcome.warn_of_holes_left_by_rules()
        summary.show(outcome, time.perf_counter() - started, quiet, as_json)
        outcomes = [outcome]
    if strict and any(outcome.left for outcome in outcomes):
        if not as_json:
            terminal.print_error(_what_is_left(outcomes, is_many), HOLES_LEFT)
        raise typer.Exit(HOLES_LEFT)


def _what_is_left(outcomes: list[Outcome], names_the_file: bool) -> str:
    items = [
        f"{outcome.input}: " * names_the_file + left_sentence(left)
        for outcome in outcomes
        for left in outcome.holes_left
    ]
    more = f"; and {len(items) - _MOST_NAMED:,} more" * (len(items) > _MOST_NAMED)
    n_left = sum(outcome.left for outcome in outcomes)
    return f"--strict: holes left: {n_left:,}. {'; '.join(items[:_MOST_NAMED])}{more}."
