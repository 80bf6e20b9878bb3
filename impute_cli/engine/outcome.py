"""What a run did, as data: the summary prints it, and --json is it."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from impute_cli.bundle import HeldOutError, Manifest
from impute_cli.columns.codec import Codec, Use
from impute_cli.columns.column import Column, Role, Schema
from impute_cli.columns.rows import MEANT_TO_STAY, Fate
from impute_cli.columns.stated import Stated, unmatched_notes
from impute_cli.engine.remarks import Checked, column_warnings, doubts, kept_notes, marker_notes
from impute_cli.engine.tally import RuleTally, Tallies
from impute_cli.errors import count
from impute_cli.health.wording import Fault
from impute_cli.layout.durations import write_duration
from impute_cli.layout.gap_limit import Gap
from impute_cli.rules.contract import Rule
from impute_cli.tables.base import nameless

AS_IF_WIDE = "Rows and columns are counted as if each variable had a column of its own."
WHY_LEFT = {
    Fate.EMPTY_ROW: "empty row",
    Fate.OVER_MAX_GAP: "outage over --max-gap",
    Fate.OUTAGE_TOO_LONG: "outage too long to vouch for",
    Fate.TOO_UNCERTAIN: "too uncertain",
    Fate.UNFINISHED_LINE: "the last line is unfinished",
    Fate.DOES_NOT_APPLY: "does not apply",
    Fate.NO_MATCH: "no row with its key has it",
    Fate.NO_EVENT: "no event",
    Fate.NOT_ASKED_FOR: "outside --fill-where",
    Fate.UNTRACKED: "no reading, and nothing tracks it",
    Fate.OUTSIDE: "outside its readings",
    Fate.QUALITY_FLAG: "a quality flag",
}
_WHY_NOT_FILLED = {
    Role.TEXT: "free text",
    Role.EMPTY: "no value at the fit",
    Role.SPARSE: "too few readings",
    Role.FLAG: "empty means no",
}


class ExpectedError(Struct):
    """For this table's own gaps: RMSE in the column's units, or the share of wrong labels."""

    error: float
    line: float | None  # that of a straight line across each


class Left(Struct):
    """Holes that --strict counts, and that stay for one reason."""

    why: str
    holes: int = 0
    columns: list[str] = []
    subjects: list[str] = []
    first: str | None = None
    last: str | None = None


class ColumnOutcome(Struct):
    name: str
    role: str
    holes: int
    filled: int
    left: dict[str, int]  # by reason
    markers: dict[str, int]
    held_out: HeldOutError | None
    deduced: int  # of the filled
    kinds: list[str]
    expected: ExpectedError | None = None


class RuleOutcome(Struct):
    rule: str  # in plain words
    stated: bool
    rows: int  # that test it: of this table or, if it has none, of the fit
    broken: int
    broken_lines: list[int]
    settled: int
    left: int


class Outcome(Struct):
    input: str
    model: str
    rows: int
    filled: int
    left: int  # holes that --strict counts: not flags, and not those that a rule or option left
    columns: list[ColumnOutcome]
    notes: list[str]
    warnings: list[str]
    deduced: int = 0  # of the filled
    rules: list[RuleOutcome] = []
    output: str | None = None
    series: dict[str, Any] | None = None
    long_form: dict[str, Any] | None = None
    longest_gaps: list[Gap] = []
    inserted_rows: int = 0
    holes_left: list[Left] = []
    faults: list[Fault] = []
    rejected: dict[str, int] = {}  # by column, the readings that an option turned into holes
    hurried: int = 0  # fills that --max-wait cut short
    predicted: str | None = None
    target_role: str | None = None
    held_out: HeldOutError | None = None  # of the predicted label
    seconds: float = 0.0

    def count_as_left(self, why: str, column: str, n_holes: int) -> None:
        if not any(own.why == why for own in self.holes_left):
            self.holes_left.append(Left(why))
        own = next(own for own in self.holes_left if own.why == why)
        own.holes, self.left = own.holes + n_holes, self.left + n_holes
        own.columns.append(column)

    def warn_of_holes_left_by_rules(self) -> None:
        """For a run that is to fail on any hole, when nobody has seen the rules that excuse some."""
        if rules := [rule for rule in self.rules if rule.left and not rule.stated]:
            more = f" (and by {count(len(rules) - 1, 'more rule')})" * (len(rules) > 1)
            self.warnings.append(
                f"Left {count(sum(rule.left for rule in rules), 'hole')}, since {rules[0].rule}{more}."
                " --fill-where 'COLUMN: CONDITION' says where a column is to be filled."
            )


def summarize(
    manifest: Manifest,
    codec: Codec,
    tallies: Tallies,
    stated: Mapping[str, Stated],
    checked: Checked | None = None,
) -> Outcome:
    n_rows, n_filled = tallies.n_rows, sum(tally.n_filled for tally in tallies.columns)
    outcome = Outcome(codec.table.name, manifest.model, n_rows, n_filled, 0, [], [], [])
    meant = [WHY_LEFT[fate] for fate in MEANT_TO_STAY]
    for position, (column, tally) in enumerate(zip(codec.columns, tallies.columns, strict=True)):
        left = {WHY_LEFT[fate]: n for fate, n in tally.left.items()}
        if not column.is_filled and tally.n_holes > tally.n_filled:
            left = {why_not_filled(column, codec.uses[position]): tally.n_holes - tally.n_filled}
        is_padding = column.name == nameless(position) and tally.n_holes == n_rows
        if not (codec.uses[position] is Use.WAIVED or column.role == Role.FLAG or is_padding):
            for why in (why for why in left if why not in meant):
                outcome.count_as_left(why, column.name, left[why])
        markers, error = dict(sorted(tally.markers.items())), manifest.errors.get(column.name)
        outcome.columns.append(
            ColumnOutcome(
                column.name,
                column.role_name,
                tally.n_holes,
                tally.n_filled,
                left,
                markers,
                error,
                tally.n_deduced,
                [kind.describe() for kind in column.kinds],
            )
        )
    counted = zip(codec.columns, tallies.columns, strict=True)
    outcome.warnings += column_warnings(
        [(c, own) for c, own in counted if c.is_input or c.is_filled], n_rows, checked
    )
    outcome.notes = [
        *marker_notes(codec.columns, tallies.columns),
        *kept_notes(codec.columns, tallies.columns),
        *unmatched_notes(
            stated, dict(zip(stated, (t.markers for t in tallies.columns), strict=True))
        ),
        *doubts(codec.columns, bool(manifest.series and not manifest.series.is_panel)),
    ]
    if manifest.n_rows_sampled < manifest.n_rows and manifest.errors:
        outcome.notes.append(
            f"Fitted on a sample of {manifest.n_rows_sampled:,} of {manifest.n_rows:,} rows."
        )
    outcome.series, outcome.long_form = describe_series(manifest), describe_long_form(manifest)
    outcome.deduced = sum(tally.n_deduced for tally in tallies.columns)
    outcome.rules = [
        rule_outcome(rule, manifest.schema, tally)
        for rule, tally in zip(tallies.rules, tallies.by_rule, strict=True)
    ]
    return outcome


def rule_outcome(rule: Rule, schema: Schema, tally: RuleTally) -> RuleOutcome:
    words = rule.describe({column.name: column for column in schema.columns})
    n_rows, n_broken = (
        (tally.n_rows, tally.n_broken) if tally.n_rows else (rule.n_rows, rule.n_broken)
    )
    return RuleOutcome(
        words, rule.is_stated, n_rows, n_broken, tally.lines, tally.n_settled, tally.n_left
    )


def describe_series(manifest: Manifest) -> dict[str, Any] | None:
    if not (series := manifest.series):
        return None
    return {
        "time": list(series.clock.columns),
        "by": list(series.by),
        "step": write_duration(series.frequency.step) if series.clock.is_calendar else None,
        "subjects": series.n_groups if series.by else None,
        "is_panel": series.is_panel,
        "lookahead_steps": series.frequency.lookahead // series.frequency.step,
    }


def describe_long_form(manifest: Manifest) -> dict[str, Any] | None:
    if not (form := manifest.long_form):
        return None
    return {"variable": form.variable, "value": form.value, "variables": len(form.variables)}


def why_not_filled(column: Column, use: Use) -> str:
    if use is Use.NOT_FITTED:
        return "not in the bundle"
    if use is Use.WAIVED and column.role not in (Role.TARGET, Role.FLAG):
        return "not asked for"
    return _WHY_NOT_FILLED.get(column.role, column.role.value)
