"""Every option of every job. The command line and the Python API both fill in this one class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from impute_cli.errors import UsageError, suggest

Effort = Literal["fast", "normal", "thorough"]
Device = Literal["auto", "cpu", "cuda"]
TaskKind = Literal["regression", "classification"]
Pattern = Literal["random", "mar", "mnar", "blocks", "own"]
Mark = Literal[".", ","]

SPACES = "  "  # as a delimiter: any run of them. All but the first belong to the next field
_DELIMITER_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
    "space": " ",
    "spaces": SPACES,
}
_OVERRULING = ("keep", "bounds", "derive", "fill_where", "no_rules")
FIT_OPTIONS = (
    "kind",
    "model",
    "effort",
    "settings",
    "categorical",
    "target",
    "task",
    "time",
    "no_time",
    "variable",
)
_LISTS = (
    "columns",
    "exclude",
    "categorical",
    "na",
    "time",
    "by",
    *_OVERRULING[:-1],
    "kind",
    "na_where",
    "max_gap",
    "shift",
)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Overrides for what is otherwise worked out from a file."""

    delimiter: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_lines: int = 0
    keep_ragged: bool = False
    decimal: Mark | None = None
    batch_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class Options(ReadOptions):
    """Each field is the option of the same name; `settings` is `--set`."""

    columns: Sequence[str] = ()
    exclude: Sequence[str] = ()
    categorical: Sequence[str] = ()
    na: Sequence[str] = ()
    na_where: Sequence[str] = ()
    na_faults: bool = False
    keep: Sequence[str] = ()
    kind: Sequence[str] = ()
    bounds: Sequence[str] = ()
    derive: Sequence[str] = ()
    fill_where: Sequence[str] = ()
    no_rules: bool = False
    fill_all: bool = False  # for a pipeline: every number is a quantity, and empty rows are filled

    model: str | None = None
    effort: Effort = "normal"
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    device: Device = "auto"
    threads: int | None = None

    target: str | None = None
    task: TaskKind | None = None
    proba: bool = False

    time: Sequence[str] = ()
    no_time: bool = False
    by: Sequence[str] = ()
    variable: str | None = None
    max_gap: Sequence[str] = ()
    only_inside: bool = False
    insert_rows: bool = False
    step: str | float | None = None
    max_wait: str | int | None = None

    indicator: bool = False
    interval: float | None = None
    draws: int = 0
    with_original: bool = False
    shift: Sequence[str] = ()
    max_uncertainty: float | None = None

    def __post_init__(self) -> None:
        for name in _LISTS:
            value = getattr(self, name)
            items = [value] if isinstance(value, str | int | float) and value != "" else value or ()
            object.__setattr__(self, name, tuple(map(str, items)))
        if self.delimiter is not None:
            delimiter = _DELIMITER_NAMES.get(self.delimiter, self.delimiter)
            if (
                (len(delimiter) != 1 and delimiter != SPACES)
                or not delimiter.isascii()
                or delimiter in '"\r\n'
            ):
                raise UsageError(
                    "--delimiter takes one ASCII character, the word tab, or spaces for any run of them."
                )
            object.__setattr__(self, "delimiter", delimiter)
        for name, kind in (("effort", Effort), ("device", Device), ("task", TaskKind)):
            value = getattr(self, name)
            if value is not None and value not in get_args(kind):
                raise UsageError(f"--{name} cannot be {value!r}. {suggest(value, get_args(kind))}")
        for is_wrong, message in (
            (self.no_time and self.time, "--no-time does not go with --time."),
            (self.step is not None and not self.insert_rows, "--step needs --insert-rows."),
            (
                self.max_wait is not None and (self.na_faults or self.draws),
                "--max-wait does not go with --na-faults or --draws, which read a pipe to its end.",
            ),
            (self.task and not self.target, "--task needs --target."),
            (self.shift and not self.draws, "--shift needs --draws."),
            (self.with_original and not self.draws, "--with-original needs --draws."),
            (
                self.interval is not None and not 0 < self.interval < 1,
                "--interval is a level between 0 and 1, such as 0.9.",
            ),
            (not 0 <= self.seed < 2**62, "--seed is a whole number from 0 to 2⁶²."),
            (self.draws < 0, "--draws cannot be negative."),
        ):
            if is_wrong:
                raise UsageError(message)

    def refuse_fit_options(self) -> None:
        """A bundle has settled these, and ignoring them would mislead."""
        unset = Options()
        for name in FIT_OPTIONS:
            if getattr(self, name) != getattr(unset, name):
                flag = "--set" if name == "settings" else "--" + name.replace("_", "-")
                raise UsageError(f"{flag} is decided at the fit, so it cannot go with --bundle.")
