"""What a run did, as data: the summary prints it, and --json is it."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from impute_cli.bundle import HeldOutError, Manifest
from impute_cli.columns.column import Column, Role
from impute_cli.columns.stated import Stated, unmatched_notes
from impute_cli.jobs.remarks import column_warnings, doubts, marker_notes
from impute_cli.jobs.series.durations import write_duration
from impute_cli.jobs.tally import Tally
from impute_cli.tables.base import nameless

_WHY_LEFT = {
    Role.TEXT: "free text",
    Role.EMPTY: "no value at the fit",
    Role.SPARSE: "too few readings",
    Role.FLAG: "empty means no",
}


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
    stated: Mapping[str, Stated],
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
            warnings += column_warnings(column, tally, n_rows)
    notes = [
        *marker_notes(columns, tallies),
        *unmatched_notes(stated, dict(zip(stated, (t.markers for t in tallies), strict=True))),
        *(note for column in columns for note in doubts(column)),
    ]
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
