"""The options that commands share. Each is declared once, and its default is that of `Options`."""

import functools
import inspect
import os
import warnings
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer
from typer import Option

from impute_cli.cli import terminal
from impute_cli.cli.config import overruled, source_of, use_config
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
        "--kind",
        "COLUMN=KIND",
        "number, positive, skewed, levels, labels, pile, angle, state or counter.",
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
            help="The field separator, tab, or spaces for aligned columns.",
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
            help="One of `impute-cli models`. Default: mdae; for a label, a stack of learners.",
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
            help="Default: the CPUs that this process may use, and at most two for each GB of memory.",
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
        Names,
        Option(
            metavar="[COLUMN=]ROWS|DURATION",
            envvar=env("MAX_GAP"),
            help="Leave longer outages unfilled, such as 12, 6h or rain=1h.",
        ),
    ],
    "only_inside": Annotated[
        bool,
        Option(
            "--only-inside",
            help="Leave the holes before a channel's first reading and after its last.",
        ),
    ],
    "insert_rows": Annotated[
        bool, Option("--insert-rows", help="Add and fill the rows that a regular clock skipped.")
    ],
    "step": Annotated[
        str | None,
        Option(
            metavar="DURATION",
            help="The clock of inserted rows, such as 15min. Default: the fit's.",
        ),
    ],
    "max_wait": Annotated[
        str | None,
        Option(
            metavar="ROWS|DURATION",
            envvar=env("MAX_WAIT"),
            help="The longest that a live pipe holds a row; 0 answers at once. Default: 5s.",
        ),
    ],
}
NA_WHERE = {
    "na_where": _statement(
        "--na-where", "'COLUMN: SQL'", "That column's readings in those rows are holes."
    )
}
BAD_READINGS = NA_WHERE | {
    "na_faults": Annotated[
        bool, Option("--na-faults", help="The flat lines and spikes of a series are holes.")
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
    "shift": _statement(
        "--shift",
        "COLUMN=AMOUNT",
        "Add so much to that column's draws, to see how far a result depends on its holes.",
    ),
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
_CONFIG = Annotated[
    str | None,
    Option(
        metavar="PATH",
        envvar=env("CONFIG"),
        is_eager=True,
        callback=use_config,
        help="Options in TOML. The command line and the environment win over it.",
    ),
]


def with_options(*groups: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Show the groups' flags to Typer in place of a command's `options`, and gather them back."""
    flags = {name: annotation for group in groups for name, annotation in group.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(invocation: typer.Context, config: None, **given: Any) -> None:
            given |= {name: defaults[name] for name in overruled(invocation, given)}
            terminal.logs_as_json = given.get("as_json", False)
            values = {name: given.pop(name) for name in flags}
            if "settings" in values:
                values["settings"] = dict(map(_setting, values["settings"] or ()))
            for name in ("na", "max_gap"):
                # Typer splits the variable at every space, even one in a column's name.
                if source_of(invocation, name) == "ENVIRONMENT":
                    values[name] = os.environ[env(name.upper())].splitlines()
            options = Options(**values)
            _limit_threads(options.threads)
            # With no handler of ours, Python would print the libraries' logs, even under -q.
            import logging

            logging.getLogger().addHandler(logging.NullHandler())
            warnings.filterwarnings("ignore", "The number of unique classes", module="sklearn")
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
        every = [
            inspect.Parameter("invocation", own[0].kind, annotation=typer.Context),
            *own,
            inspect.Parameter("config", own[0].kind, default=None, annotation=_CONFIG),
            *shared,
        ]
        run.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in every}
        return run

    return decorate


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
