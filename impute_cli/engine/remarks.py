"""The notes and warnings about a column: its markers, its strays, and how far it has drifted."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from impute_cli.columns.column import Column, Role
from impute_cli.engine.tally import Tally
from impute_cli.errors import LONGEST_QUOTED, count, listing, quote
from impute_cli.health.faults import Sign
from impute_cli.health.wording import Fault, where
from impute_cli.tables.hole_words import USUAL_HOLES, is_conventional, is_run_of_nines

_FEWEST_TO_JUDGE_DRIFT = 12


class Checked(NamedTuple):
    """What a series' own checks have found, station by station."""

    faults: Sequence[Fault]
    knows_the_seasons: bool


def _na_option(column: Column, token: str) -> str:
    return "--na " + shlex.quote(f"{column.name}={token}")


def marker_notes(columns: Sequence[Column], tallies: Sequence[Tally]) -> Iterator[str]:
    users: dict[str, list[str]] = {}
    for column, tally in zip(columns, tallies, strict=True):
        for marker in sorted(tally.markers):
            users.setdefault(marker, []).append(column.name)
    for marker, names in users.items():
        yield f"{quote(marker)} marks a hole in {listing(names, 4)}."


def kept_notes(columns: Sequence[Column], tallies: Sequence[Tally]) -> Iterator[str]:
    for column, tally in zip(columns, tallies, strict=True):
        if kept := [word for word, _ in tally.kept.most_common()]:
            what = "off its scale" if kept[0] in column.holes.kept else "beyond a limit"
            can_be_typed = len(kept[0]) <= LONGEST_QUOTED and "," not in kept[0]
            hint = f" {_na_option(column, kept[0])} fills it." * can_be_typed
            yield f"{column.name!r}: kept {count(tally.kept.total(), 'cell')} {what}: {listing(kept, 4)}.{hint}"


def doubts(column: Column) -> Iterator[str]:
    """What the fit decided on thin evidence, and how to decide otherwise."""
    if not (column.is_filled or column.is_input):
        return
    for value in column.numbers.suspects if column.numbers else ():
        yield _suspect(column, value)
    if labels := column.labels:
        for rare, usual in labels.aliases.items():
            yield f"{column.name!r}: {quote(rare)} counts as {quote(usual)}, and keeps its spelling."
        for word in filter(USUAL_HOLES.fullmatch, labels.names):
            if word not in column.holes.bare_spellings:
                yield f"{column.name!r}: {word!r} was kept as a label; {_na_option(column, word)} fills it."


def _suspect(column: Column, value: float) -> str:
    option = _na_option(column, f"{value:.10g}")
    return f"{column.name!r}: {value:.10g} may mark a hole, but was kept; {option} fills it."


def column_warnings(
    column: Column, tally: Tally, n_rows: int, checked: Checked | None
) -> Iterator[str]:
    name, numbers = repr(column.name), column.numbers
    if tally.n_odd:
        what = "not a finite number" if numbers else "a label that the fit never saw"
        can_be_typed = len(tally.odd[0]) <= LONGEST_QUOTED and "," not in tally.odd[0]
        hint = f" {_na_option(column, tally.odd[0])} fills it." if numbers and can_be_typed else ""
        yield f"{name}: kept {count(tally.n_odd, 'cell')} as unknown, {what}: {listing(tally.odd, 3)}.{hint}"
    if n_rows >= 5 and tally.n_holes == n_rows and column.role != Role.FLAG and not checked:
        yield f"{name} has no reading in this file; any fills rest on the other columns alone."
    if not numbers:
        return
    if tally.n_wild:
        faults = checked.faults if checked else ()
        first = next(
            (own for own in faults if own.sign is Sign.WILD and own.column == column.name), None
        )
        place = f" One is that {where(first.subject, first.first, first.first)}." if first else ""
        yield (
            f"{name}: kept {count(tally.n_wild, 'wild reading')} as unknown, such as {tally.wildest:.10g};"
            f" the others at the fit lay between {numbers.low:.6g} and {numbers.high:.6g}.{place}"
        )
    for value, n_times in (tally.lowest, tally.highest):
        is_new = (
            n_times and not numbers.low <= value <= numbers.high and value not in numbers.suspects
        )
        is_sudden_negative = value < 0 <= numbers.low and n_times > 1 and n_times == tally.n_outside
        if is_new and (
            is_sudden_negative
            or (abs(value) > 99 and is_run_of_nines(value))
            or (value <= -99 and is_conventional(value))
        ):
            yield _suspect(column, value)
    if drift := _drift(column, tally, bool(checked and checked.knows_the_seasons)):
        yield f"{name} has moved far from the fit: {drift}. Have its units changed?"


def _drift(column: Column, tally: Tally, has_its_level_checked: bool) -> str | None:
    numbers = column.numbers
    if not numbers or tally.n_values < _FEWEST_TO_JUDGE_DRIFT:
        return None
    outside = tally.n_outside / tally.n_values
    if numbers.low == numbers.high:
        return f"it was always {numbers.low:g}" if tally.n_outside and not column.is_input else None
    mean = tally.total / tally.n_values
    spread = max(tally.squares / tally.n_values - mean**2, 0) ** 0.5
    has_shifted = outside > 0.5 and abs(mean) > 4
    has_stretched = outside > 0.25 and spread > 2.5
    has_shrunk = (
        outside > 0.9
        and spread < 0.15
        and abs(mean * numbers.scale + numbers.center) < 0.15 * abs(numbers.center)
    )
    has_vanished = 1e-6 < spread < 0.005
    if not (
        has_vanished or (not has_its_level_checked and (has_shifted or has_stretched or has_shrunk))
    ):
        return None
    now = f"{numbers.center + mean * numbers.scale:.4g} ± {spread * numbers.scale:.3g}"
    return f"{now} now, {numbers.center:.4g} ± {numbers.scale:.3g} then"
