"""The markers that the user states with `--na`."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from impute_cli.columns.column import Holes
from impute_cli.columns.names import choose, locate
from impute_cli.errors import UsageError, quote

NO_GUESS = "no-guess"


class Seen(NamedTuple):
    """What a column's cells show, to settle whether `8,9` is one number or two."""

    numbers: np.ndarray
    has_decimal_commas: bool


@dataclass
class Stated:
    """What `--na` says about one column."""

    tokens: list[str] = field(default_factory=list)
    guess: bool = True

    def over(self, holes: Holes) -> Holes:
        markers = [number for token in self.tokens if (number := _as_number(token)) is not None]
        kept = holes if self.guess else Holes(guess=False)
        return Holes(
            tuple(dict.fromkeys([*kept.spellings, *self.tokens])),
            kept.bare_spellings,
            tuple(dict.fromkeys([*kept.markers, *markers])),
            kept.guess,
        )


def read_na_option(
    values: Sequence[str], names: Sequence[str], seen_in: Callable[[str], Seen]
) -> dict[str, Stated]:
    stated = {name: Stated() for name in names}
    for value in values:
        column, is_for_one, listed = value.rpartition("=")
        if is_for_one and (len(column) > 1 or locate([column], names)):
            columns = choose("--na", [column], names)
        else:
            columns, listed = list(names), value
        tokens = [token.strip() for token in listed.split(",")]
        could_be_one = re.fullmatch(r"-?\d+,\d+", listed)
        if could_be_one and _is_one_number(value, listed, [seen_in(name) for name in columns]):
            tokens = [listed]
        for name in columns:
            stated[name].guess &= NO_GUESS not in tokens
            stated[name].tokens += [token for token in tokens if token not in ("", NO_GUESS)]
    return stated


def unmatched_notes(
    stated: Mapping[str, Stated], matched: Mapping[str, Mapping[str, int]]
) -> Iterator[str]:
    """`matched` holds each column's markers, as its readings count them."""
    has_matched: dict[str, bool] = {}
    for name, own in stated.items():
        for token in own.tokens:
            number = _as_number(token)
            is_met = token in matched[name] or (
                number is not None and f"{number:.10g}" in matched[name]
            )
            has_matched[token] = has_matched.get(token, False) or is_met
    for token in (token for token, is_met in has_matched.items() if not is_met):
        yield f"--na: {quote(token)} matched no cell."


def _is_one_number(value: str, listed: str, columns: Sequence[Seen]) -> bool:
    if not any(column.has_decimal_commas for column in columns):
        return False
    whole, fraction = listed.split(",")
    # As one number, -200,0 takes no cell that the list would not take too.
    if int(fraction) and any(
        np.isin(c.numbers, (int(whole), int(fraction))).any() for c in columns
    ):
        one, first, second = (
            shlex.quote(value.removesuffix(listed) + marker)
            for marker in (f"{whole}.{fraction}", whole, fraction)
        )
        raise UsageError(
            f"--na {value} could be one number or two, since the file has decimal commas."
            f" Write --na {one} for one, or --na {first} --na {second} for two."
        )
    return True


def _as_number(token: str) -> float | None:
    if re.fullmatch(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?", token):
        return float(token.replace(",", "."))
    return None
