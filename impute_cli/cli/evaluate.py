import shlex
import sys
from contextlib import nullcontext
from typing import Annotated, Any

import typer
from typer import Option

from impute_cli.cli import flags, terminal
from impute_cli.options import Options, Pattern

ERROR_TOO_HIGH = 4


@flags.with_options(
    flags.TARGET,
    flags.INTERVAL,
    flags.TRAINING,
    flags.THREADS,
    flags.COLUMNS,
    flags.NA_WHERE,
    flags.FINDINGS,
    flags.TIME,
    flags.READING,
)
def command(
    options: Options,
    file: flags.File = "-",
    models: Annotated[
        flags.Names,
        Option(
            "--model",
            "-m",
            metavar="MODELS",
            help="The models to compare. The mean is always among them.",
        ),
    ] = None,
    bundle_path: flags.BundlePath = None,
    rate: Annotated[
        float | None,
        Option(
            metavar="SHARE", help="Of the known cells to hide. Default: 0.1, or 0 with --target."
        ),
    ] = None,
    repeats: Annotated[int, Option(min=1, metavar="N", help="Times to hide, fit and score.")] = 3,
    pattern: Annotated[
        Pattern | None,
        Option(
            help="Hide at random, by other columns (mar), by the cell's own value (mnar), in blocks of rows, or like the file's own holes. Default: random; for a series, blocks."
        ),
    ] = None,
    truth: Annotated[
        str | None, Option(metavar="PATH", help="A complete copy, to score the real holes against.")
    ] = None,
    max_error: Annotated[
        float | None,
        Option(
            min=0,
            metavar="X",
            envvar=flags.env("MAX_ERROR"),
            help="Exit with status 4 if the bundle's error, or else the winner's, is higher.",
        ),
    ] = None,
    report: flags.Report = None,
    quiet: flags.Quiet = False,
    as_json: flags.Json = False,
) -> None:
    """Hide known cells, and see how well models fill them.

    \b
    Examples:
      impute-cli evaluate data.csv -m mdae,grape,forest
      impute-cli evaluate data.csv --set mu=0.1,0.3,0.5 --report report.html
      impute-cli evaluate today.csv -b plant.impute --max-error 0.5 -q
      impute-cli evaluate train.csv --target price -m forest,grape
    """
    terminal.require_input(file)
    from impute_cli.bundle import load_bundle
    from impute_cli.cli import scoreboard
    from impute_cli.engine.output import open_beside
    from impute_cli.evaluation.plan import BUNDLE, Plan
    from impute_cli.evaluation.ranking import error_of
    from impute_cli.jobs.evaluate import evaluate
    from impute_cli.tables.source import FileSource

    names = [name.strip() for listed in models or () for name in listed.split(",")]
    plan = Plan(names, rate, repeats, pattern, FileSource(truth) if truth else None)
    bundle = load_bundle(bundle_path) if bundle_path else None
    with (
        open_beside("--report", report, [file, bundle_path or "", truth or ""])
        if report
        else nullcontext() as page,
        terminal.progress(quiet) as progress,
    ):
        evaluation = evaluate(FileSource(file), bundle, options, plan, progress)
        figures = evaluation.figures
        results = {result["label"]: result for result in figures["results"]}
        figures["next"] = (
            _fit_command(file, results[figures["winner"]], options) if not bundle else None
        )
        if page:
            from impute_cli.report.of_models import report_on_models

            progress("Drawing", 1)
            page.write(report_on_models(evaluation))
    if as_json:
        terminal.print_json(figures, sys.stdout)
    else:
        scoreboard.show(figures, quiet)

    judged = results[BUNDLE if bundle else figures["winner"]]
    if max_error is not None and not error_of(judged) <= max_error:
        message = f"The error of {judged['label']} is {error_of(judged):.3g}, above --max-error {max_error:g}."
        terminal.print_error(message, ERROR_TOO_HIGH)
        raise typer.Exit(ERROR_TOO_HIGH)


def _fit_command(file: str, winner: dict[str, Any], options: Options) -> str:
    """With every option of this run that would change the fit."""
    words = ["impute-cli", "fit", file, "-m", winner["model"]]
    for name, value in winner["settings"].items():
        words += ["--set", f"{name}={value}"]
    from impute_cli.models.registry import entry

    unset = Options()
    time = flags.TIME if entry(winner["model"]).series or options.variable else {}
    for name in (
        *flags.TARGET,
        "effort",
        "seed",
        *flags.COLUMNS,
        *flags.NA_WHERE,
        *flags.FINDINGS,
        *time,
        *flags.READING,
    ):
        value, flag = getattr(options, name), "--" + name.replace("_", "-")
        if value == getattr(unset, name):
            continue
        if isinstance(value, bool):
            words.append(flag if value else f"--no-{name}")
        else:
            words += [
                word
                for item in (value if isinstance(value, tuple) else [value])
                for word in (flag, str(item))
            ]
    return shlex.join([*words, "-o", "model.impute"])
