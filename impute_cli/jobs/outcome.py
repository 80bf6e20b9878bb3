"""What a run did, as data: the summary prints it, and --json is it."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from impute_cli.bundle import HeldOutError, Manifest
from impute_cli.columns.column import Column, Role
from impute_cli.columns.holes import is_conventional, is_run_of_nines
from impute_cli.columns.profile import USUAL_HOLES
from impute_cli.errors import count, listing
from impute_cli.jobs.series.durations import write_duration
from impute_cli.jobs.tally import Tally
from impute_cli.tables.base import nameless

_WHY_LEFT = {
    Role.TEXT: "free text",
    Role.EMPTY: "no value at the fit",
    Role.SPARSE: "too few readings",
    Role.FLAG: "empty means no",
}
_FEWEST_TO_JUDGE_DRIFT = 12


class ColumnOutcome(Struct):
    name: str
    role: str
    holes: int
    filled: int
    left: dict[str, int]  # by reason
    markers: dict[str, int]
    held_out: HeldOutError | None


class Gap(Struct):
    column: str
    rows: int
    line: int


class Outcome(Struct):
    input: str
    model: str
    rows: int
    filled: int
    left: int  # holes that --strict counts: not flags, and not those that an option left
    columns: list[ColumnOutcome]
    notes: list[str]
    warnings: list[str]
    output: str | None = None
    series: dict[str, Any] | None = None
    longest_gaps: list[Gap] = []
    inserted_rows: int = 0
    predicted: str | None = None
    target_role: str | None = None
    held_out: HeldOutError | None = None  # of the predicted label
    seconds: float = 0.0


def summarize(
    manifest: Manifest,
    source_name: str,
    n_rows: int,
    columns: Sequence[Column],
    tallies: Sequence[Tally],
    is_waived: Sequence[bool],
) -> Outcome:
    warnings: list[str] = []
    outcomes, n_left = [], 0
    for position, (column, tally) in enumerate(zip(columns, tallies, strict=True)):
        left = dict(tally.left)
        if not column.is_filled and tally.n_holes:
            left = {_why_left(column, is_waived[position]): tally.n_holes}
        is_padding = column.name == nameless(position) and tally.n_holes == n_rows
        if not (is_waived[position] or column.role == Role.FLAG or is_padding):
            n_left += sum(left.values())
        error = manifest.errors.get(column.name)
        markers = dict(sorted(tally.markers.items()))
        outcomes.append(
            ColumnOutcome(
                column.name, column.kind, tally.n_holes, tally.n_filled, left, markers, error
            )
        )
        if column.is_input or column.is_filled:
            warnings += _warnings(column, tally, n_rows)
    notes = [*_marker_notes(outcomes), *(note for column in columns for note in _doubts(column))]
    if manifest.n_rows_sampled < manifest.n_rows:
        notes.append(
            f"Fitted on a sample of {manifest.n_rows_sampled:,} of {manifest.n_rows:,} rows."
        )
    n_filled = sum(tally.n_filled for tally in tallies)
    outcome = Outcome(
        source_name, manifest.model, n_rows, n_filled, n_left, outcomes, notes, warnings
    )
    outcome.series = describe_series(manifest)
    return outcome


def describe_series(manifest: Manifest) -> dict[str, Any] | None:
    if not (series := manifest.series):
        return None
    return {
        "time": list(series.clock.columns),
        "by": list(series.by),
        "step": write_duration(series.rhythm.step) if series.clock.is_calendar else None,
        "lookahead_steps": series.lookahead // series.rhythm.step,
    }


def _why_left(column: Column, is_waived: bool) -> str:
    if column.reason == "not in the bundle":
        return column.reason
    if is_waived and column.role not in (Role.TARGET, Role.FLAG):
        return "not asked for"
    return _WHY_LEFT.get(column.role, column.role.value)


def _na_option(column: Column, token: str) -> str:
    return "--na " + shlex.quote(f"{column.name}={token}")


def _marker_notes(columns: Sequence[ColumnOutcome]) -> Iterator[str]:
    users: dict[str, list[str]] = {}
    for column in columns:
        for marker in column.markers:
            users.setdefault(marker, []).append(column.name)
    for marker, names in users.items():
        yield f"{marker!r} marks a hole in {listing(names, 4)}."


def _doubts(column: Column) -> Iterator[str]:
    """What the fit decided on thin evidence, and how to decide otherwise."""
    if not (column.is_filled or column.is_input):
        return
    for value in column.numbers.suspects if column.numbers else ():
        yield _suspect(column, value)
    if labels := column.labels:
        for rare, usual in labels.aliases.items():
            yield f"{column.name!r}: {rare!r} counts as {usual!r}, and keeps its spelling."
        for word in filter(USUAL_HOLES.fullmatch, labels.names):
            if word not in column.holes.bare_spellings:
                yield f"{column.name!r}: {word!r} was kept as a label; {_na_option(column, word)} fills it."


def _suspect(column: Column, value: float) -> str:
    option = _na_option(column, f"{value:.10g}")
    return f"{column.name!r}: {value:.10g} may mark a hole, but was kept; {option} fills it."


def _warnings(column: Column, tally: Tally, n_rows: int) -> Iterator[str]:
    name, numbers = repr(column.name), column.numbers
    if tally.n_odd:
        what = "not a finite number" if numbers else "a label that the fit never saw"
        hint = f" {_na_option(column, tally.odd[0])} fills it." if numbers else ""
        yield f"{name}: kept {count(tally.n_odd, 'cell')} as unknown, {what}: {listing(tally.odd, 3)}.{hint}"
    if n_rows >= 5 and tally.n_holes == n_rows and column.role != Role.FLAG:
        yield f"{name} has no reading in this file; any fills rest on the other columns alone."
    if not numbers:
        return
    if tally.n_wild:
        yield (
            f"{name}: kept {count(tally.n_wild, 'wild reading')} as unknown, such as {tally.wildest:.10g};"
            f" the others at the fit lay between {numbers.low:.6g} and {numbers.high:.6g}."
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
    if drift := _drift(column, tally):
        yield f"{name} has moved far from the fit: {drift}. Have its units changed?"


def _drift(column: Column, tally: Tally) -> str | None:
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
    has_shrunk = 1e-6 < spread < 0.005 or (
        outside > 0.9
        and spread < 0.15
        and abs(mean * numbers.scale + numbers.center) < 0.15 * abs(numbers.center)
    )
    if not (has_shifted or has_stretched or has_shrunk):
        return None
    now = f"{numbers.center + mean * numbers.scale:.4g} ± {spread * numbers.scale:.3g}"
    return f"{now} now, {numbers.center:.4g} ± {numbers.scale:.3g} then"
