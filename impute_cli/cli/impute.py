import os
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from impute_cli.cli import flags, terminal
from impute_cli.errors import UsageError
from impute_cli.options import Options

if TYPE_CHECKING:
    from impute_cli.bundle import Bundle
    from impute_cli.engine.outcome import Outcome
    from impute_cli.models.contract import Progress

HOLES_LEFT = 3


@flags.with_options(
    flags.MODEL,
    flags.TRAINING,
    flags.THREADS,
    flags.COLUMNS,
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
    context: Annotated[
        flags.Names,
        Option(metavar="PATH", help="Earlier rows of a series, to fill from but not to write."),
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
    from impute_cli.engine.output import refuse_overwriting

    bundle = load_bundle(bundle_path) if bundle_path else None
    is_many = (
        len(paths) > 1
        or os.path.isdir(paths[0])
        or os.path.isdir(output)
        or output.endswith(os.sep)
    )
    if is_many:
        from impute_cli.jobs.many import Spread, impute_many

        if output == "-" or "-" in paths or report or context:
            raise UsageError(
                "Files and folders go to a folder, -o FOLDER, without standard input, --report or --context."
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
        n_left = sum(result.outcome.left for result in results if result.outcome)
    else:
        if resume:
            raise UsageError("--resume is for files that go to a folder: -o FOLDER/.")
        refuse_overwriting(output, [bundle_path or ""], "the bundle")
        refuse_overwriting(
            output, [*(context or ()), *(paths if output == "-" else ())], "being read"
        )
        with terminal.progress(quiet or as_json, output == "-" and os.isatty(1)) as progress:
            outcome = _one_file(
                paths[0],
                output,
                format_name,
                bundle,
                options,
                context or [],
                report,
                [bundle_path or ""],
                progress,
            )
        if strict and not bundle:
            outcome.warn_of_holes_left_by_rules()
        summary.show(outcome, time.perf_counter() - started, quiet, as_json)
        n_left = outcome.left
    if strict and n_left:
        if not as_json:
            terminal.print_error(
                f"--strict: holes left: {n_left:,}. Run without -q to see why."
                if quiet
                else f"--strict: holes left: {n_left:,}.",
                HOLES_LEFT,
            )
        raise typer.Exit(HOLES_LEFT)


def _one_file(
    path: str,
    output_path: str,
    format_name: str | None,
    bundle: "Bundle | None",
    options: Options,
    context: list[str],
    report: str | None,
    precious: list[str],
    progress: "Progress",
) -> "Outcome":
    from impute_cli.engine.output import open_output
    from impute_cli.jobs.impute import impute
    from impute_cli.tables.source import FileSource

    with ExitStack() as stack:
        output, source = (
            stack.enter_context(open_output(output_path, format_name, path)),
            FileSource(path),
        )
        if report:
            from impute_cli.report.page import open_report, report_on_fills

            page = stack.enter_context(
                open_report(report, [path, output_path, *precious, *context])
            )
            source = stack.enter_context(source.replayable())
        outcome, used = impute(
            source, output, bundle, options, list(map(FileSource, context)), progress
        )
        if report:
            page.write(
                report_on_fills(source, used, bundle is not None, outcome, options, progress)
            )
    return outcome
