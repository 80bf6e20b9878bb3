"""The app, and the one place where errors become exit statuses."""

import os
import sys
from contextlib import suppress
from typing import Annotated, NoReturn

import typer

from impute_cli.atomic import end_quietly_on_signals
from impute_cli.cli import completions, evaluate, fit, impute, inspect, models, predict, terminal
from impute_cli.errors import ImputeError, explain
from impute_cli.version import VERSION

app = typer.Typer(
    name="impute-cli",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for module in (impute, fit, predict, evaluate, inspect, models, completions):
    app.command(module.__name__.rpartition(".")[2])(module.command)
app.command("__complete", hidden=True)(completions.complete)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"impute-cli {VERSION}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool,
        typer.Option(
            "--version", "-V", callback=_show_version, is_eager=True, help="Show the version."
        ),
    ] = False,
) -> None:
    """Fill the holes in CSV and Parquet files, and change nothing else.

    \b
    Examples:
      impute-cli inspect data.csv
      impute-cli impute data.csv > full.csv
      impute-cli fit history/*.csv -o plant.impute
      impute-cli impute today.csv -b plant.impute -o clean.csv

    \b
    Exit status: 0 done, 1 bad data or I/O, 2 bad usage,
    3 holes left under --strict, 4 error above --max-error.
    """


def _run_the_app() -> int:
    try:
        app(prog_name="impute-cli")
    except SystemExit as stop:
        # Typer ends with 1 on a closed pipe, but `| head` is no failure.
        return 0 if isinstance(stop.__context__, BrokenPipeError) else int(stop.code or 0)
    return 0


def run() -> NoReturn:
    end_quietly_on_signals(terminal.restore)
    status = 0
    try:
        status = _run_the_app()
        with suppress(BrokenPipeError):
            sys.stdout.flush()
    except (ImputeError, OSError) as error:
        status = error.exit_status if isinstance(error, ImputeError) else 1
        terminal.print_error(explain(error), status)
    except MemoryError:
        terminal.print_error(
            "Out of memory. Try --effort fast, or --exclude some columns.", status := 1
        )
    # These two clear their temporary files away only at an orderly exit.
    if "matplotlib" in sys.modules or (
        "multiprocessing.resource_tracker" in sys.modules and "torch" not in sys.modules
    ):
        sys.exit(status)
    os._exit(status)  # tearing down torch and polars takes longer than a small job
