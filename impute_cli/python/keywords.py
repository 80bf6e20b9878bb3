"""The options that each Python call takes, as type checkers, editors and `help` show them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from impute_cli.errors import UsageError, suggest
from impute_cli.options import Device, Effort, Mark, Options, TaskKind

Names = str | Sequence[str]


class _OfAFile(TypedDict, total=False):
    delimiter: str | None
    encoding: str | None
    header: bool | None
    skip_lines: int
    keep_ragged: bool


class _Shared(_OfAFile, total=False):
    decimal: Mark | None
    batch_bytes: int | None
    columns: Names
    exclude: Names
    na: Names
    seed: int
    device: Device
    threads: int | None


class _Overruling(_Shared, total=False):
    keep: Names
    bounds: Names
    derive: Names
    fill_where: Names
    no_rules: bool
    na_where: Names
    by: Names
    fill_all: bool


class InspectKeywords(_Overruling, total=False):
    categorical: Names
    kind: Names
    time: Names
    no_time: bool
    variable: str | None


class _Training(InspectKeywords, total=False):
    effort: Effort
    settings: Mapping[str, Any]
    target: str | None
    task: TaskKind | None


class FitKeywords(_Training, total=False):
    model: str | None
    na_faults: bool


class EvaluateKeywords(_Training, total=False):
    interval: float | None


class ImputeKeywords(_Overruling, total=False):
    na_faults: bool
    indicator: bool
    interval: float | None
    max_uncertainty: float | None
    draws: int
    with_original: bool
    shift: Names
    max_gap: Names | int
    only_inside: bool
    insert_rows: bool
    step: str | float | None


class PredictKeywords(_Shared, total=False):
    proba: bool
    interval: float | None


KEYWORDS: dict[str, dict[str, Any]] = {
    "fit": FitKeywords.__annotations__,
    "impute": ImputeKeywords.__annotations__,
    "predict": PredictKeywords.__annotations__,
    "evaluate": EvaluateKeywords.__annotations__,
    "inspect": InspectKeywords.__annotations__,
}


def with_keywords[Call: Callable[..., Any]](call: Call) -> Call:
    """Spell `**options` out in the call's signature, with the defaults of `Options`."""
    signature, unset = inspect.signature(call), Options()
    *own, _ = signature.parameters.values()
    keywords = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=getattr(unset, name), annotation=kind
        )
        for name, kind in KEYWORDS[call.__name__].items()
    ]
    call.__signature__ = signature.replace(parameters=own + keywords)  # type: ignore[attr-defined]
    return call


def options_of(job: str, given: Mapping[str, Any], reads_a_file: bool) -> Options:
    """An option that would have no effect is refused, as the command line refuses it."""
    unset = Options()
    for name in (name for name in given if not hasattr(unset, name)):
        raise TypeError(
            f"{job}() got an unexpected keyword argument {name!r}. {suggest(name, KEYWORDS[job])}"
        )
    options = Options(**given)
    for name in (name for name in given if getattr(options, name) != getattr(unset, name)):
        if name not in KEYWORDS[job]:
            jobs = " or ".join(other for other, names in KEYWORDS.items() if name in names)
            raise UsageError(
                f"{job}() has no use for {name}=." + f" Give it to {jobs}." * bool(jobs)
            )
        if name in _OfAFile.__annotations__ and not reads_a_file:
            raise UsageError(f"{name}= is for reading a file, and this table is in memory.")
    return options
