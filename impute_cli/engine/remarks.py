"""The notes and warnings about a column: its markers, its strays, and how far it has drifted."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from impute_cli.columns.column import Column, Role
from impute_cli.columns.kinds.pile import Pile
from impute_cli.engine.tally import Tally
from impute_cli.errors import LONGEST_QUOTED, count, listing, quote
from impute_cli.health.faults import Sign
from impute_cli.health.wording import Fault, where
from impute_cli.tables.hole_words import USUAL_HOLES, is_code

_FEWEST_TO_JUDGE_DRIFT = 12
_MOST_OPTIONS = 8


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


def doubts(columns: Sequence[Column], is_series: bool) -> Iterator[str]:
    """What the fit decided on thin evidence, and how to decide otherwise."""
    columns = [column for column in columns if column.is_filled or column.is_input]
    # In a series, a pile of zeros is the night, a dry spell or a pump at rest.
    yield from _suspects(
        (c, value)
        for c in columns
        if c.numbers
        for value in c.numbers.suspects
        if value or not (is_series and c.kind_of(Pile))
    )
    for column in columns:
        if labels := column.labels:
            for rare, usual in labels.aliases.items():
                yield f"{column.name!r}: {quote(rare)} counts as {quote(usual)}, and keeps its spelling."
            for word in filter(USUAL_HOLES.fullmatch, labels.names):
                if word not in column.holes.bare_spellings:
                    yield f"{column.name!r}: {word!r} was kept as a label; {_na_option(column, word)} fills it."


def _suspects(found: Iterable[tuple[Column, float]]) -> Iterator[str]:
    users: dict[str, list[Column]] = {}
    for column, value in found:
        users.setdefault(f"{value:.10g}", []).append(column)
    for value, columns in users.items():
        # For all columns at once, it would also take the zeros that are true.
        options = " ".join(_na_option(column, value) for column in columns[:_MOST_OPTIONS])
        more = " and so on" * (len(columns) > _MOST_OPTIONS)
        yield f"{_names(columns)}: {value} may mark a hole, but was kept; {options}{more} fills it."


def _names(columns: Iterable[Column]) -> str:
    return listing([column.name for column in columns], _MOST_OPTIONS)


def column_warnings(
    counted: Sequence[tuple[Column, Tally]], n_rows: int, checked: Checked | None
) -> Iterator[str]:
    """One for each cause, however many columns it touches."""
    numeric = [(column, tally) for column, tally in counted if column.numbers]
    yield from _strays([own for own in numeric if own[1].n_odd], is_numbers=True)
    yield from _strays(
        [(c, tally) for c, tally in counted if tally.n_odd and not c.numbers], is_numbers=False
    )
    dead = [c for c, tally in counted if tally.n_holes == n_rows and c.role != Role.FLAG]
    if dead and n_rows >= 5 and not checked:
        yield f"{_names(dead)} {'have' if dead[1:] else 'has'} no reading in this file; any fills rest on the other columns alone."
    if wild := [own for own in numeric if own[1].n_wild]:
        yield _wild_readings(wild, checked)
    yield from _suspects((c, value) for c, tally in numeric for value in _new_codes(c, tally))
    has_seasons = bool(checked and checked.knows_the_seasons)
    if moved := [(c, drift) for c, tally in numeric if (drift := _drift(c, tally, has_seasons))]:
        (first, drift), *others = moved
        if others:
            yield f"{_names(c for c, _ in moved)} have moved far from the fit; for {first.name!r}, {drift}. Have their units changed?"
        else:
            yield f"{first.name!r} has moved far from the fit: {drift}. Have its units changed?"


def _strays(counted: Sequence[tuple[Column, Tally]], is_numbers: bool) -> Iterator[str]:
    if not counted:
        return
    columns, tallies = zip(*counted, strict=True)
    words = list(dict.fromkeys(word for tally in tallies for word in tally.odd))
    what = "not a finite number" if is_numbers else "a label that the fit never saw"
    typed = ",".join(w for w in words[:3] if len(w) <= LONGEST_QUOTED and not {",", "="} & set(w))
    option = f"--na {shlex.quote(typed)}" if columns[1:] else _na_option(columns[0], typed)
    hint = f" {option} fills {'them' if ',' in typed else 'it'}." if is_numbers and typed else ""
    n_cells = sum(tally.n_odd for tally in tallies)
    yield f"{_names(columns)}: kept {count(n_cells, 'cell')} as unknown, {what}: {listing(words, 3)}.{hint}"


def _wild_readings(counted: Sequence[tuple[Column, Tally]], checked: Checked | None) -> str:
    (column, tally), *others = counted
    assert column.numbers
    faults = checked.faults if checked else ()
    first = next(
        (own for own in faults if own.sign is Sign.WILD and own.column == column.name), None
    )
    place = f" One is that {where(first.subject, first.first, first.first)}." if first else ""
    n_wild, whose = sum(own.n_wild for _, own in counted), f" in {column.name!r}" * bool(others)
    return (
        f"{_names(c for c, _ in counted)}: kept {count(n_wild, 'wild reading')} as unknown, such as {tally.wildest:.10g}{whose};"
        f" the others at the fit lay between {column.numbers.low:.6g} and {column.numbers.high:.6g}.{place}"
    )


def _new_codes(column: Column, tally: Tally) -> Iterator[float]:
    numbers = column.numbers
    assert numbers
    for value, n_times in (tally.lowest, tally.highest):
        is_new = (
            n_times and not numbers.low <= value <= numbers.high and value not in numbers.suspects
        )
        is_sudden_negative = value < 0 <= numbers.low and n_times > 1 and n_times == tally.n_outside
        if is_new and (is_sudden_negative or (not -99 < value <= 99 and is_code(value))):
            yield value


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
