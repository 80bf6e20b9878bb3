"""Shell completion. The scripts ask the program, and never evaluate what it answers."""

import csv
import gzip
import os
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer

from impute_cli.cli.terminal import safe
from impute_cli.models.registry import MODELS
from impute_cli.tables.formats import (
    FORMAT_NAMES,
    N_MAGIC_BYTES,
    PARQUET_MAGIC,
    compression_by_bytes,
)

PATHS_WANTED = 1  # the status that tells a script to complete paths itself


def command(
    shell: Annotated[Literal["bash", "zsh", "fish"], typer.Argument(help="bash, zsh or fish.")],
) -> None:
    """Print the completion script for a shell.

    \b
    Examples:
      source <(impute-cli completions bash)
      impute-cli completions zsh > ~/.zfunc/_impute-cli
      impute-cli completions fish > ~/.config/fish/completions/impute-cli.fish
    """
    sys.stdout.write((Path(__file__).parent / "shells" / f"complete.{shell}").read_text())


def complete(context: typer.Context, words: list[str]) -> None:
    """Print what could stand for the last word."""
    candidates = _candidates(context.find_root().command, words[:-1], words[-1])
    if candidates is None:
        raise typer.Exit(PATHS_WANTED)
    for candidate in candidates:
        if candidate.startswith(words[-1]) and candidate == safe(candidate):
            print(candidate)


def _candidates(app: Any, before: list[str], word: str) -> list[str] | None:
    if not before:
        return (
            ["--help", "--version"]
            if word[:1] == "-"
            else [n for n, c in app.commands.items() if not c.hidden]
        )
    if before[0] not in app.commands:
        return []
    parameters = [p for p in app.commands[before[0]].params if not getattr(p, "hidden", False)]
    options = {
        flag: p for p in parameters for flag in (*p.opts, *p.secondary_opts) if flag[0] == "-"
    }
    taking = options.get(before[-1])
    if taking is None or taking.is_flag:
        if word[:1] == "-":
            return [flag for flag in (*options, "--help") if flag[:2] == "--"]
        taking = next(p for p in parameters if p.param_type_name == "argument")
    kind = (taking.metavar or "").strip("[].")
    if kind in ("FILE", "PATH"):
        return None
    listed = word[: word.rfind(",") + 1]
    if kind.startswith("COLUMN") and "=" not in kind:
        inputs = [w for flag, w in pairwise(before) if flag not in options or options[flag].is_flag]
        return [
            listed + name
            for path in map(os.path.expanduser, inputs)
            if os.path.isfile(path)
            for name in _header(path)
        ]
    if kind.startswith("MODEL"):
        return [listed + name for name in MODELS]
    return list(FORMAT_NAMES) if kind == "FORMAT" else choices_of(taking)


def choices_of(parameter: Any) -> list[str]:
    """The words of a Literal annotation, which may be optional."""
    annotation = parameter.type_descriptor.annotation
    return [
        word
        for part in (annotation, *get_args(annotation))
        for word in get_args(part)
        if isinstance(word, str)
    ]


def _header(path: str) -> list[str]:
    """A quick guess at the names: the full reader needs numpy and polars, too slow for a key press."""
    with suppress(Exception):
        with open(path, "rb") as file:
            first = file.read(N_MAGIC_BYTES)
        if PARQUET_MAGIC.match(first):
            import pyarrow.parquet as pq

            return list(pq.read_schema(path).names)
        with gzip.open(path) if compression_by_bytes(first) == "gzip" else open(path, "rb") as file:
            lines = file.read(1 << 16).decode("utf-8-sig", "replace").splitlines()[:8]
        tables = [list(csv.reader(lines, delimiter=delimiter)) for delimiter in ",;\t|"]
        rows = max(tables, key=lambda rows: len(rows[-1]))  # the last line is a row, not a title
        return [name.strip() for name in max(rows, key=len) if name.strip()]
    return []
