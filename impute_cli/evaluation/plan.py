"""What an evaluation tries: its models and settings, and how it hides cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, get_args

from impute_cli.errors import UsageError, suggest
from impute_cli.models.registry import entry
from impute_cli.models.settings import parse_settings, settings_kinds
from impute_cli.options import Options, Pattern
from impute_cli.tables.source import Source

BASELINE = "mean"
BUNDLE = "bundle"
DEFAULT_LEVEL = 0.9
_SERIES_BASELINES = ("interpolate", "previous")


@dataclass(frozen=True)
class Plan:
    models: Sequence[str] = ()
    rate: float | None = None  # by default a tenth; with a target, nothing
    repeats: int = 3
    pattern: str | None = None  # by default random; for a series, blocks
    truth: Source | None = None

    def __post_init__(self) -> None:
        for name in self.models:
            entry(name)
        if self.rate is not None and not 0 <= self.rate < 1:
            raise UsageError("--rate is a share below 1, such as 0.2.")
        if self.pattern not in (None, *get_args(Pattern)):
            raise UsageError(
                f"--pattern cannot be {self.pattern!r}. {suggest(str(self.pattern), get_args(Pattern))}"
            )
        if self.repeats < 1:
            raise UsageError("--repeats is at least 1.")
        if self.truth and (self.rate or self.pattern):
            raise UsageError(
                "--truth scores the file's real holes, so it takes no --rate or --pattern."
            )


@dataclass(frozen=True)
class Candidate:
    model: str
    settings: Mapping[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return " ".join([self.model, *(f"{name}={value}" for name, value in self.settings.items())])


def candidates(models: Sequence[str], options: Options, is_series: bool) -> list[Candidate]:
    """Each model with each combination of the swept settings that it has, and then the baselines."""
    swept = {name: str(values).split(",") for name, values in options.settings.items()}
    chosen, known = [], set()
    for model in dict.fromkeys([*models, *(_SERIES_BASELINES if is_series else ()), BASELINE]):
        kinds = settings_kinds(model, is_series, bool(options.target))
        names = [name for kind in kinds for name in kind.__struct_fields__ if model in models]
        known.update(names)
        own = {name: values for name, values in swept.items() if name in names}
        for values in product(*own.values()):
            chosen.append(Candidate(model, dict(zip(own, values, strict=True))))
            parse_settings(model, kinds, chosen[-1].settings)
    for name in swept.keys() - known:
        raise UsageError(
            f"--set: none of the models has a setting {name!r}. {suggest(name, sorted(known))}"
        )
    return chosen
