"""What a run did, as data: the summary prints it, and --json is it."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from impute_cli.bundle import HeldOutError, Manifest
from impute_cli.columns.codec import Codec, Use
from impute_cli.columns.column import Column, Role
from impute_cli.columns.rows import Fate
from impute_cli.columns.stated import Stated, unmatched_notes
from impute_cli.engine.remarks import column_warnings, doubts, marker_notes
from impute_cli.engine.tally import Tallies
from impute_cli.layout.durations import write_duration
from impute_cli.layout.gap_limit import Gap
from impute_cli.tables.base import nameless

_FATES = {
    Fate.EMPTY_ROW: "empty row",
    Fate.OVER_MAX_GAP: "outage over --max-gap",
    Fate.OUTAGE_TOO_LONG: "outage too long to vouch for",
    Fate.TOO_UNCERTAIN: "too uncertain",
    Fate.UNFINISHED_LINE: "the last line is unfinished",
}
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
    manifest: Manifest, codec: Codec, tallies: Tallies, stated: Mapping[str, Stated]
) -> Outcome:
    warnings: list[str] = []
    outcomes, n_left, n_rows = [], 0, tallies.n_rows
    for position, (column, tally) in enumerate(zip(codec.columns, tallies.columns, strict=True)):
        left = {_FATES[fate]: n for fate, n in tally.left.items()}
        if not column.is_filled and tally.n_holes:
            left = {_why_left(column, codec.uses[position]): tally.n_holes}
        is_padding = column.name == nameless(position) and tally.n_holes == n_rows
        if not (codec.uses[position] is Use.WAIVED or column.role == Role.FLAG or is_padding):
            n_left += sum(left.values())
        markers, error = dict(sorted(tally.markers.items())), manifest.errors.get(column.name)
        outcomes.append(
            ColumnOutcome(
                column.name, column.kind, tally.n_holes, tally.n_filled, left, markers, error
            )
        )
        if column.is_input or column.is_filled:
            warnings += column_warnings(column, tally, n_rows)
    notes = [
        *marker_notes(codec.columns, tallies.columns),
        *unmatched_notes(
            stated, dict(zip(stated, (t.markers for t in tallies.columns), strict=True))
        ),
        *(note for column in codec.columns for note in doubts(column)),
    ]
    if manifest.n_rows_sampled < manifest.n_rows and manifest.errors:
        notes.append(
            f"Fitted on a sample of {manifest.n_rows_sampled:,} of {manifest.n_rows:,} rows."
        )
    n_filled = sum(tally.n_filled for tally in tallies.columns)
    outcome = Outcome(
        codec.table.name, manifest.model, n_rows, n_filled, n_left, outcomes, notes, warnings
    )
    outcome.series = describe_series(manifest)
    return outcome


def describe_series(manifest: Manifest) -> dict[str, Any] | None:
    if not (series := manifest.series):
        return None
    return {
        "time": list(series.clock.columns),
        "by": list(series.by),
        "step": write_duration(series.frequency.step) if series.clock.is_calendar else None,
        "lookahead_steps": series.frequency.lookahead // series.frequency.step,
    }


def _why_left(column: Column, use: Use) -> str:
    if use is Use.NOT_FITTED:
        return "not in the bundle"
    if use is Use.WAIVED and column.role not in (Role.TARGET, Role.FLAG):
        return "not asked for"
    return _WHY_LEFT.get(column.role, column.role.value)
