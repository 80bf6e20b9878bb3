"""What `inspect` found, as a file for --config."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from impute_cli.cli.terminal import safe

_USUAL_READING = {"delimiter": ",", "decimal": ".", "header": True}


def as_toml(facts: dict[str, Any]) -> Iterator[str]:
    """Left as it is, it changes no fill."""
    yield safe(
        f"# What impute-cli found in {facts.get('input', 'a bundle')}. Edit it, and use it with --config."
    )
    dialect, series, columns = facts.get("dialect", {}), facts["series"], facts["columns"]
    for key, usual in _USUAL_READING.items():
        if dialect.get(key) not in (usual, None):
            yield f"{key} = {_value(dialect[key])}"
    if long_form := facts["long_form"]:
        yield f"variable = {_value(long_form['variable'])}"
    for key in ("time", "by") if series else ():
        if series[key]:
            yield f"{key} = {_value(series[key])}"
    if not (series or long_form):
        yield "no-time = true"
    markers = [
        f"{own['name']}={marker}"
        for own in columns
        for marker in own["markers"]
        if "," not in marker
    ]
    yield from _list("na", "What marks a hole, besides an empty cell.", markers)
    yield from _list(
        "kind",
        "Each fit finds these again. To settle one, take its # away; it is then the column's only kind.",
        [f"{own['name']}={kind}" for own in columns for kind in own["kind_names"]],
        "# ",
    )
    if facts["rules"]:
        yield "\n# Each fit finds these rules again. State others with derive and fill-where, or set no-rules."
        yield from (safe(f"#   {rule['rule']}") for rule in facts["rules"])
    if unfilled := [
        own for own in columns if not own["filled"] and own["role"] not in ("time", "group")
    ]:
        yield "\n# These are not filled. To fill some, list all that are to be filled under columns."
        yield from (safe(f"#   {own['name']}: {own['role']}") for own in unfilled)


def _list(key: str, meaning: str, items: Sequence[str], prefix: str = "") -> Iterator[str]:
    if items:
        yield f"\n# {meaning}\n{key} = ["
        yield from (f"    {prefix}{_value(item)}," for item in items)
        yield "]"


def _value(value: str | bool | list[str]) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(
        r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]", lambda found: f"\\u{ord(found[0]):04x}", text
    )
