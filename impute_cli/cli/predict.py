import os
import time

from impute_cli.cli import flags, terminal
from impute_cli.options import Options


@flags.with_options(
    flags.TARGET,
    flags.PROBA,
    flags.INTERVAL,
    flags.MODEL,
    flags.TRAINING,
    flags.THREADS,
    flags.COLUMNS,
    flags.READING,
)
def command(
    options: Options,
    file: flags.File = "-",
    output: flags.OutputPath = "-",
    bundle_path: flags.BundlePath = None,
    format_name: flags.FormatName = None,
    quiet: flags.Quiet = False,
    as_json: flags.Json = False,
) -> None:
    """Append TARGET_predicted to rows that may have holes.

    \b
    Examples:
      impute-cli predict new.csv -b price.impute
      impute-cli predict data.csv --target churned --proba
    """
    started = time.perf_counter()
    terminal.require_input(file)
    from impute_cli.bundle import load_bundle
    from impute_cli.cli import summary
    from impute_cli.engine.output import open_output, refuse_overwriting
    from impute_cli.jobs.predict import predict
    from impute_cli.tables.source import FileSource

    refuse_overwriting(output, [bundle_path or ""], "the bundle")
    refuse_overwriting(output, [file] if output == "-" else [], "being read")
    bundle = load_bundle(bundle_path) if bundle_path else None
    with (
        open_output(output, format_name, file) as opened,
        terminal.progress(quiet or as_json, output == "-" and os.isatty(1)) as progress,
    ):
        outcome = predict(FileSource(file), opened, bundle, options, progress)
    summary.show(outcome, time.perf_counter() - started, quiet, as_json)
