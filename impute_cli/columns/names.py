"""Column names: what they hint at, and finding the ones that a user or a bundle asks for."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from impute_cli.errors import UsageError, suggest

AMOUNT_WORD = re.compile(
    r"count|n|num|number|qty|quantity|amount|price|cost|fare|fee|salary|wage|sales|revenue|age"
    r"|weight|mass|length|width|area|volume|distance|duration|speed|rain|rainfall|precipitation"
    r"|prcp|snow|visits|population|humidity|rh|income|budget|gdp|total"
)


def words_of(name: str) -> list[str]:
    """`customerID_2` has the words customer, id and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)", " ", name)
    return re.findall(r"[^\W_]+", spaced.lower())


def locate(wanted: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    """The positions of the names that are there; case and separators may differ, if unambiguous."""
    wanted = list(wanted)
    exact = {name: position for position, name in enumerate(names)}
    found = {name: exact[name] for name in wanted if name in exact}
    loose: dict[str, list[int]] = {}
    for name, position in exact.items():
        if name not in found:
            loose.setdefault(_loosely(name), []).append(position)
    for name in wanted:
        if name not in found and len(loose.get(_loosely(name), ())) == 1:
            found[name] = loose.pop(_loosely(name))[0]
    return found


def choose(option: str, values: Iterable[str], names: Sequence[str]) -> list[str]:
    """The columns that an option names. A value is a list unless it is itself a name."""
    wanted = [
        part.strip()
        for value in values
        for part in ([value] if locate([value.strip()], names) else value.split(","))
    ]
    positions = locate(wanted, names)
    for name in wanted:
        if name not in positions:
            raise UsageError(f"{option}: there is no column {name!r}. {suggest(name, names)}")
    return list(dict.fromkeys(names[positions[name]] for name in wanted))


def statements(
    option: str, values: Iterable[str], mark: str, names: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """The column and the rest of each `COLUMN=REST`. A name may itself hold the mark."""
    for value in values:
        cuts = [found.start() for found in re.finditer(re.escape(mark), value)]
        if not cuts:
            raise UsageError(f"{option} takes COLUMN{mark}..., not {value!r}.")
        heads = [value[:cut].strip().strip('"') for cut in cuts]
        best = next((i for i, head in enumerate(heads) if locate([head], names)), 0)
        for name in choose(option, [heads[best]], names):
            yield name, value[cuts[best] + 1 :].strip()


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFC", name)).casefold()
