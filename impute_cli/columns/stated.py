"""The markers that the user states with `--na`, and the codes with `--keep`."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from impute_cli.columns.column import Holes
from impute_cli.columns.names import choose, locate
from impute_cli.errors import UsageError, quote
from impute_cli.options import Options

NO_GUESS = "no-guess"


class Seen(NamedTuple):
    """What a column's cells show, to settle whether `8,9` is one number or two."""

    numbers: np.ndarray
    has_decimal_commas: bool


@dataclass
class Stated:
    """What `--na` and `--keep` say about one column."""

    tokens: list[str] = field(default_factory=list)
    guess: bool = True
    kept: list[str] = field(default_factory=list)  # by `--keep`

    def over(self, holes: Holes) -> Holes:
        """A stated marker is no longer a code, nor a stated code a marker."""
        markers, codes = numbers_among(self.tokens), numbers_among(self.kept)
        found = holes if self.guess else Holes(guess=False, kept=holes.kept)
        kept = [
            code
            for code in found.kept
            if code not in self.tokens and _as_number(code) not in markers
        ]
        return Holes(
            tuple(
                word
                for word in dict.fromkeys([*found.spellings, *self.tokens])
                if word not in self.kept
            ),
            tuple(word for word in found.bare_spellings if word not in self.kept),
            tuple(
                marker
                for marker in dict.fromkeys([*found.markers, *markers])
                if marker not in codes
            ),
            found.guess,
            tuple(dict.fromkeys([*kept, *self.kept])),
        )


def read_stated(
    options: Options, names: Sequence[str], seen_in: Callable[[str], Seen]
) -> dict[str, Stated]:
    stated = {name: Stated() for name in names}
    for name, tokens in _tokens("--na", options.na, names, seen_in):
        stated[name].guess &= NO_GUESS not in tokens
        stated[name].tokens += [token for token in tokens if token != NO_GUESS]
    for name, tokens in _tokens("--keep", options.keep, names, seen_in):
        stated[name].kept += tokens
    return stated


def numbers_among(tokens: Sequence[str]) -> list[float]:
    return [number for token in tokens if (number := _as_number(token)) is not None]


def _tokens(
    option: str, values: Sequence[str], names: Sequence[str], seen_in: Callable[[str], Seen]
) -> Iterator[tuple[str, list[str]]]:
    for value in values:
        column, is_for_one, listed = value.rpartition("=")
        if is_for_one and (len(column) > 1 or locate([column], names)):
            columns = choose(option, [column], names)
        else:
            columns, listed = list(names), value
        tokens = [token.strip() for token in listed.split(",") if token.strip()]
        could_be_one = re.fullmatch(r"-?\d+,\d+", listed)
        if could_be_one and _is_one_number(
            option, value, listed, [seen_in(name) for name in columns]
        ):
            tokens = [listed]
        yield from ((name, tokens) for name in columns)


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


def _is_one_number(option: str, value: str, listed: str, columns: Sequence[Seen]) -> bool:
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
            f"{option} {value} could be one number or two, since the file has decimal commas."
            f" Write {option} {one} for one, or {option} {first} {option} {second} for two."
        )
    return True


def _as_number(token: str) -> float | None:
    if re.fullmatch(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?", token):
        return float(token.replace(",", "."))
    return None
