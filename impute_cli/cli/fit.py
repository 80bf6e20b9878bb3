import os
import time
from typing import Annotated

from typer import Option

from impute_cli.cli import flags, terminal
from impute_cli.errors import UsageError
from impute_cli.options import Options


@flags.with_options(
    flags.MODEL,
    flags.TARGET,
    flags.TRAINING,
    flags.THREADS,
    flags.COLUMNS,
    flags.BAD_READINGS,
    flags.FINDINGS,
    flags.TIME,
    flags.READING,
)
def command(
    options: Options,
    files: flags.Files = None,
    output: Annotated[
        str, Option("--output", "-o", metavar="PATH", help="Where the bundle goes.")
    ] = ...,  # type: ignore[assignment]
    quiet: flags.Quiet = False,
    as_json: flags.Json = False,
) -> None:
    """Learn from files, and save a bundle to apply later.

    \b
    Examples:
      impute-cli fit history/*.csv -o plant.impute
      impute-cli fit train.csv --target price -o price.impute
    """
    started, paths = time.perf_counter(), files or ["-"]
    terminal.require_input(paths[0])
    from impute_cli.atomic import write_whole
    from impute_cli.cli import summary
    from impute_cli.engine.output import refuse_overwriting
    from impute_cli.jobs.fit import fit
    from impute_cli.tables.folders import find_tables
    from impute_cli.tables.formats import refuse_replacing_data

    refuse_overwriting(output, paths, "being read")
    refuse_replacing_data(output, "a bundle", "impute")
    if output == "-" and os.isatty(1):
        raise UsageError("fit writes a bundle, not a table. Give -o a name such as model.impute.")
    with write_whole(output) as file, terminal.progress(quiet or as_json) as progress:
        found = find_tables(paths)
        outcome, bundle = fit(found.all_readable(), options, progress)
        bundle.write(file)
    outcome.output = output
    outcome.warnings += found.warnings()
    summary.show(outcome, time.perf_counter() - started, quiet, as_json, is_fit=True)
