"""Options from a TOML file. They are only defaults, so the command line and the environment win."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import typer

from impute_cli.errors import UsageError, quote, suggest
from impute_cli.options import FIT_OPTIONS

_MARKS = {"derive": " = ", "fill_where": ": ", "na_where": ": "}  # between a column and the rest
# One file serves several runs, so each of these sets aside what the file says of those.
_OVERRULES = {
    "bundle_path": FIT_OPTIONS,
    "no_time": ("time",),
    "time": ("no_time",),
    "draws": ("max_wait",),
    "na_faults": ("max_wait",),
}
_SETTLED_FOR_EVALUATE = ("columns", "exclude", "na", "by")


def use_config(context: typer.Context, path: str | None) -> None:
    if not path or context.resilient_parsing:
        return
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            stated = tomllib.loads(file.read())
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not TOML: {error}.") from None
    commands = getattr(context.find_root().command, "commands")  # noqa: B009
    options = {name: _by_key(command) for name, command in commands.items()}
    sections = {n: stated.pop(n) for n in commands if isinstance(stated.get(n), dict)}
    _check_keys(path, stated, {key: 0 for own in options.values() for key in own})
    for name, section in sections.items():
        _check_keys(f"{path}, [{name}]", section, options[name])
    name = str(context.info_name)
    context.default_map = {
        option.name: _as_given(option, key, value, path)
        for key, value in (*stated.items(), *sections.get(name, {}).items())
        if (option := options[name].get(key.replace("_", "-")))
    }


def source_of(context: typer.Context, name: str) -> str:
    source = context.get_parameter_source(name)
    return source.name if source else ""


def overruled(context: typer.Context, given: Mapping[str, Any]) -> Iterator[str]:
    """The options that were not typed for this run, and that do not go with it."""
    for winner, losers in _OVERRULES.items():
        if winner == "bundle_path" and context.info_name == "evaluate":
            losers = (*losers, *_SETTLED_FOR_EVALUATE)
        if given.get(winner) and (
            winner == "bundle_path" or source_of(context, winner) != "DEFAULT_MAP"
        ):
            yield from (
                own for own in losers if source_of(context, own) in ("DEFAULT_MAP", "ENVIRONMENT")
            )


def _by_key(command: Any) -> dict[str, Any]:
    flags = {
        flag: option for option in command.params for flag in (*option.opts, *option.secondary_opts)
    }
    return {flag[2:]: own for flag, own in flags.items() if flag[:2] == "--" and flag != "--config"}


def _check_keys(where: str, stated: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    for key in stated:
        if key.replace("_", "-") not in known:
            raise UsageError(f"{where}: there is no option {quote(key)}. {suggest(key, known)}")


def _as_given(option: Any, key: str, value: Any, path: str) -> Any:
    """As the command line would give it. Paths start at the file's own folder."""
    if option.is_flag:
        if not isinstance(value, bool):
            raise UsageError(f"{path}: {key} is true or false.")
        return value != (f"--{key.replace('_', '-')}" in option.secondary_opts)
    if isinstance(value, dict | list) and not option.multiple:
        raise UsageError(f"{path}: {key} takes one value.")
    items = list(_items(value, _MARKS.get(option.name, "=")))
    if option.metavar == "PATH":
        folder = os.path.dirname(path)
        items = [
            own if own == "-" else os.path.join(folder, os.path.expanduser(own)) for own in items
        ]
    return items if option.multiple else items[0]


def _items(value: Any, mark: str) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (
            f"{name}{mark}{item}" for name, own in value.items() for item in _items(own, mark)
        )
    elif isinstance(value, list):
        yield from (item for own in value for item in _items(own, mark))
    else:
        yield str(value)
