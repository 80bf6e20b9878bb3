"""Print what a run did, on standard error."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from impute_cli.cli import terminal
from impute_cli.cli.findings import show_findings
from impute_cli.engine.outcome import Outcome
from impute_cli.errors import count
from impute_cli.wording import (
    COLUMN_HEADINGS,
    column_cells,
    held_out_cells,
    layout_sentences,
    legend,
    rejected_notes,
)

if TYPE_CHECKING:
    from impute_cli.jobs.many import FileResult
    from impute_cli.tables.folders import Found

_NARROW = 72
_MOST_COLUMNS, _MOST_REMARKS, _MOST_FINDINGS = 60, 20, 12


def show(
    outcome: Outcome, seconds: float, is_quiet: bool, as_json: bool, is_fit: bool = False
) -> None:
    outcome.seconds = round(seconds, 3)
    if as_json:
        terminal.print_json(outcome, sys.stderr)
        return
    if is_quiet and not outcome.warnings:
        return
    out = terminal.console(sys.stderr)
    if not is_quiet:
        terminal.say(out, _headline(outcome, is_fit), "bold")
        for sentence in layout_sentences(outcome.series, outcome.long_form):
            terminal.say(out, sentence)
        shown = [c for c in outcome.columns if is_fit or (c.holes and not outcome.predicted)]
        if shown:
            headings = ["holes" if is_fit and own == "filled" else own for own in COLUMN_HEADINGS]
            if len(shown) > _MOST_COLUMNS:  # what changed must not be crowded out
                shown.sort(key=lambda column: not column.filled)
            rows = [column_cells(column, is_fit) for column in shown[:_MOST_COLUMNS]]
            if out.width < _NARROW and not is_fit:  # the role matters least
                rows = [[row[0], "", *row[2:]] for row in rows]
            out.print(terminal.table(headings, rows, [*headings[2:4], *headings[5:]]))
            if any(row[5] for row in rows):
                terminal.say(out, legend(shown), "dim")
        if len(shown) > _MOST_COLUMNS:
            terminal.say(
                out, f"{count(len(shown) - _MOST_COLUMNS, 'more column')}; --json has them all."
            )
        if shown:
            kinds = {column.name: column.kinds for column in shown}
            show_findings(out, msgspec.to_builtins(outcome.rules), kinds, _MOST_FINDINGS)
        if gaps := [
            f"{count(gap.rows, 'row')} of {gap.column!r} from line {gap.line:,}"
            for gap in outcome.longest_gaps
        ]:
            terminal.say(out, f"Longest gaps filled: {'; '.join(gaps)}.")
    notes = [*rejected_notes(outcome.rejected), *outcome.notes]
    terminal.say_remarks(out, [] if is_quiet else notes, outcome.warnings, _MOST_REMARKS)


def show_many(
    results: Sequence[FileResult], found: Found, seconds: float, is_quiet: bool, as_json: bool
) -> None:
    outcomes = [result.outcome for result in results if result.outcome]
    totals = {
        name: sum(getattr(outcome, name) for outcome in outcomes)
        for name in ("rows", "filled", "left")
    }
    n_failed, n_skipped = sum(bool(r.error) for r in results), sum(r.skipped for r in results)
    if as_json:
        counts = {"failed": n_failed, "skipped": n_skipped, "seconds": round(seconds, 3)}
        terminal.print_json(
            totals | counts | {"passed_over": found.passed_over, "files": results}, sys.stderr
        )
        return
    out = terminal.console(sys.stderr)
    if not is_quiet:
        passed_over = f", {len(found.passed_over):,} passed over" * bool(found.passed_over)
        headline = f"Filled {count(totals['filled'], 'hole')} and left {totals['left']:,} in {count(len(outcomes), 'file')}"
        terminal.say(
            out,
            f"{headline}; {n_skipped:,} up to date, {n_failed:,} failed{passed_over} ({seconds:.1f} s).",
            "bold",
        )
    notes = rejected_notes(sum((Counter(outcome.rejected) for outcome in outcomes), Counter()))
    notes += dict.fromkeys(note for outcome in outcomes for note in outcome.notes)
    warnings = found.warnings() + [
        f"{outcome.input}: {warning}" for outcome in outcomes for warning in outcome.warnings
    ]
    terminal.say_remarks(out, [] if is_quiet else notes, warnings, _MOST_REMARKS)
    for result in results:
        if result.error:
            terminal.print_error(
                result.error if result.input in result.error else f"{result.input}: {result.error}",
                1,
            )


def _headline(outcome: Outcome, is_fit: bool) -> str:
    rows, how = count(outcome.rows, "row"), f"with {outcome.model} ({outcome.seconds:.1f} s)"
    if is_fit:
        return f"Fitted {rows} {how}, and saved {outcome.output}."
    if outcome.predicted:
        headline = f"Added {outcome.predicted!r} to {rows} {how}."
        if scored := outcome.held_out:
            error, baseline = held_out_cells(
                str(outcome.target_role), scored.error, scored.baseline
            )
            return f"{headline} Held-out error: {error}, against {baseline} for the mean or mode."
        return headline
    n_left = sum(sum(column.left.values()) for column in outcome.columns if column.role != "flag")
    if not (outcome.filled or n_left):
        return f"No holes in {rows}."
    inserted = f" ({outcome.inserted_rows:,} inserted)" if outcome.inserted_rows else ""
    deduced = f" ({outcome.deduced:,} by rules)" if outcome.deduced else ""
    return f"Filled {count(outcome.filled, 'hole')}{deduced} and left {n_left:,} in {rows}{inserted} {how}."
