"""The options that commands share. Each is declared once, and its default is that of `Options`."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer
from typer import Option

from impute_cli.cli import terminal
from impute_cli.errors import UsageError
from impute_cli.options import Device, Effort, Options, TaskKind
from impute_cli.tables.formats import FORMAT_NAMES

Names = list[str] | None


def env(name: str) -> str:
    return f"IMPUTE_CLI_{name}"


def _columns(flag: str, meaning: str) -> Any:
    return Annotated[Names, Option(flag, metavar="COLUMNS", help=meaning)]


COLUMNS = {
    "columns": _columns("--columns", "Fill only these, whatever their role would be."),
    "exclude": _columns("--exclude", "Neither read nor fill these."),
    "categorical": _columns("--categorical", "Treat these as labels."),
    "na": Annotated[
        Names,
        Option(
            "--na",
            metavar="[COLUMN=]MARKERS",
            envvar=env("NA"),
            help="Also a hole, such as -999 or 'temp=ERR'; no-guess stops the guessing.",
        ),
    ],
}


def _statement(flag: str, metavar: str, meaning: str) -> Any:
    return Annotated[Names, Option(flag, metavar=metavar, help=meaning)]


FINDINGS = {
    "kind": _statement(
        "--kind", "COLUMN=KIND", "number, positive, skewed, levels, labels, pile or angle."
    ),
    "bounds": _statement(
        "--bounds", "COLUMN=LOW..HIGH", "Keep fills inside; either end may be left out."
    ),
    "keep": _statement(
        "--keep", "[COLUMN=]CODES", "Such cells stay as they are, and count as unknown."
    ),
    "derive": _statement(
        "--derive", "'COLUMN = SQL'", "State a relation, such as 'net = gross - tax'."
    ),
    "fill_where": _statement(
        "--fill-where", "'COLUMN: SQL'", "Fill that column's holes in those rows only."
    ),
    "no_rules": Annotated[
        bool, Option("--no-rules", help="Use no rules but those that are stated.")
    ],
}
READING = {
    "delimiter": Annotated[
        str | None,
        Option(
            "--delimiter",
            "-d",
            metavar="CHAR",
            envvar=env("DELIMITER"),
            help="The field separator, or tab.",
        ),
    ],
    "encoding": Annotated[
        str | None,
        Option(metavar="NAME", envvar=env("ENCODING"), help="The text's encoding, such as cp1250."),
    ],
    "decimal": Annotated[
        Literal[".", ","] | None, Option(envvar=env("DECIMAL"), help="The decimal mark.")
    ],
    "header": Annotated[
        bool | None,
        Option("--header/--no-header", help="Whether the first line names the columns."),
    ],
    "skip_lines": Annotated[
        int,
        Option(
            min=0,
            max=10**6,
            metavar="N",
            show_default=False,
            help="Lines to copy through before the table starts.",
        ),
    ],
    "keep_ragged": Annotated[
        bool,
        Option(
            "--keep-ragged", help="Copy rows with too many or too few fields through, unfilled."
        ),
    ],
    "batch_bytes": Annotated[int | None, Option(min=1, hidden=True)],
}
TIME = {
    "time": _columns(
        "--time", "The clock: a column, a date and a time of day, or row for row order."
    ),
    "by": _columns("--by", "The subject of each row: a station, a device or a person."),
    "variable": Annotated[
        str | None,
        Option(metavar="COLUMN", help="The column that names what each row's value is."),
    ],
    "no_time": Annotated[bool, Option("--no-time", help="Treat the rows as unrelated.")],
}
MODEL = {
    "model": Annotated[
        str | None,
        Option(
            "--model",
            "-m",
            metavar="MODEL",
            help="One of `impute-cli models`. Default: mdae, or forest with --target.",
        ),
    ]
}
TRAINING = {
    "effort": Annotated[Effort, Option(help="Time against accuracy.")],
    "settings": Annotated[
        Names,
        Option(
            "--set", metavar="NAME=VALUE", help="A model's own setting; see `impute-cli models`."
        ),
    ],
    "seed": Annotated[
        int,
        Option(
            min=0,
            metavar="N",
            envvar=env("SEED"),
            help="On the CPU, the same seed gives the same bytes.",
        ),
    ],
    "device": Annotated[
        Device,
        Option(
            envvar=env("DEVICE"), help="auto trains on a GPU if there is one and the job is large."
        ),
    ],
}
THREADS = {
    "threads": Annotated[
        int | None,
        Option(
            min=1,
            max=1024,
            metavar="N",
            envvar=env("THREADS"),
            help="Default: the CPUs that this process may use.",
        ),
    ]
}
TARGET = {
    "target": Annotated[
        str | None, Option(metavar="COLUMN", help="The label to predict. It is never an input.")
    ],
    "task": Annotated[TaskKind | None, Option(help="Default: worked out from the label.")],
}
PROBA = {"proba": Annotated[bool, Option("--proba", help="Add each class's probability.")]}
INTERVAL = {
    "interval": Annotated[
        float | None, Option(metavar="LEVEL", help="Intervals at a level such as 0.9.")
    ]
}
OUTAGES = {
    "max_gap": Annotated[
        str | None,
        Option(
            metavar="ROWS|DURATION",
            envvar=env("MAX_GAP"),
            help="Leave longer outages unfilled, such as 12 or 6h.",
        ),
    ],
    "insert_rows": Annotated[
        bool, Option("--insert-rows", help="Add and fill the rows that a regular clock skipped.")
    ],
}
UNCERTAINTY = {
    "indicator": Annotated[
        bool, Option("--indicator", help="Add NAME_imputed for each column that can be filled.")
    ],
    "interval": Annotated[
        float | None,
        Option(
            metavar="LEVEL",
            help="Add NAME_lower and NAME_upper at a level such as 0.9; for labels, NAME_probability.",
        ),
    ],
    "max_uncertainty": Annotated[
        float | None,
        Option(
            min=0,
            metavar="X",
            help="Leave a hole if its expected error is over X standard deviations, or its label's chance of being wrong is over X.",
        ),
    ],
    "draws": Annotated[
        int,
        Option(
            min=0,
            metavar="M",
            show_default=False,
            help="Write M drawn tables in mice's long form, with .imp and .id.",
        ),
    ],
    "with_original": Annotated[
        bool, Option("--with-original", help="Put the table with its holes first, as .imp 0.")
    ],
}

File = Annotated[
    str,
    typer.Argument(
        metavar="[FILE]", show_default=False, help="CSV or Parquet; - or nothing is standard input."
    ),
]
Files = Annotated[
    Names,
    typer.Argument(
        metavar="[FILE]...",
        help="CSV or Parquet files, or folders; - or nothing is standard input.",
    ),
]
OutputPath = Annotated[
    str,
    Option(
        "--output",
        "-o",
        metavar="PATH",
        show_default=False,
        help="Default: standard output. The extension picks the format.",
    ),
]
FormatName = Annotated[
    str | None,
    Option("--format", metavar="FORMAT", help=f"{', '.join(FORMAT_NAMES)}. Default: the input's."),
]
BundlePath = Annotated[
    str | None,
    Option("--bundle", "-b", metavar="PATH", envvar=env("BUNDLE"), help="A bundle made by `fit`."),
]
Report = Annotated[
    str | None, Option(metavar="PATH", help="Also write a self-contained HTML report.")
]
Quiet = Annotated[bool, Option("--quiet", "-q", envvar=env("QUIET"), help="Print warnings only.")]
Json = Annotated[bool, Option("--json", envvar=env("JSON"), help="Report as one line of JSON.")]


def with_options(*groups: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Show the groups' flags to Typer in place of a command's `options`, and gather them back."""
    flags = {name: annotation for group in groups for name, annotation in group.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            terminal.logs_as_json = given.get("as_json", False)
            values = {name: given.pop(name) for name in flags}
            if "settings" in values:
                values["settings"] = dict(map(_setting, values["settings"] or ()))
            if _is_from_the_environment(values.get("na")):
                values["na"] = os.environ[env("NA")].splitlines()
            options = Options(**values)
            _limit_threads(options.threads)
            # With no handler of ours, Python would print the libraries' logs, even under -q.
            import logging

            logging.getLogger().addHandler(logging.NullHandler())
            command(options=options, **given)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
        defaults = {
            name: value if value not in ((), {}) else None
            for name, value in vars(Options()).items()
        }
        shared = [
            inspect.Parameter(n, own[0].kind, default=defaults[n], annotation=a)
            for n, a in flags.items()
        ]
        run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        run.__annotations__ = {
            parameter.name: parameter.annotation for parameter in (*own, *shared)
        }
        return run

    return decorate


def _is_from_the_environment(markers: Names) -> bool:
    """Typer splits the variable at every space, even one in a column's name."""
    return bool(markers) and markers == os.environ.get(env("NA"), "").split()


def _setting(pair: str) -> tuple[str, str]:
    name, has_value, value = pair.partition("=")
    if not has_value:
        raise UsageError(f"--set takes NAME=VALUE, not {pair!r}.")
    return name.strip(), value.strip()


def _limit_threads(threads: int | None) -> None:
    """The libraries read these as they load."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if threads:
        os.environ["POLARS_MAX_THREADS"] = str(threads)
    import polars as pl

    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "ARROW_IO_THREADS"):
        os.environ[name] = str(pl.thread_pool_size())
