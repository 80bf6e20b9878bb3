"""Print what a run did, on standard error."""

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from impute_cli.cli import terminal
from impute_cli.cli.findings import show_findings
from impute_cli.engine.outcome import ColumnOutcome, Outcome
from impute_cli.errors import count, figure

if TYPE_CHECKING:
    from impute_cli.jobs.many import FileResult
    from impute_cli.tables.folders import Found

LEGEND = "error: held-out RMSE or wrong labels; baseline: that of the mean or mode."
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
            headings = [
                "column",
                "role",
                "holes" if is_fit else "filled",
                "left",
                "why",
                "error",
                "baseline",
            ]
            if len(shown) > _MOST_COLUMNS:  # what changed must not be crowded out
                shown.sort(key=lambda column: not column.filled)
            rows = [_row(column, is_fit) for column in shown[:_MOST_COLUMNS]]
            if out.width < _NARROW and not is_fit:  # the role matters least
                rows = [[row[0], "", *row[2:]] for row in rows]
            out.print(terminal.table(headings, rows, [*headings[2:4], *headings[5:]]))
            if any(row[-1] for row in rows):
                terminal.say(out, LEGEND, "dim")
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
    terminal.say_remarks(out, [] if is_quiet else outcome.notes, outcome.warnings, _MOST_REMARKS)


def show_many(
    results: Sequence["FileResult"], found: "Found", seconds: float, is_quiet: bool, as_json: bool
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
    notes = (
        []
        if is_quiet
        else list(dict.fromkeys(note for outcome in outcomes for note in outcome.notes))
    )
    warnings = found.warnings() + [
        f"{outcome.input}: {warning}" for outcome in outcomes for warning in outcome.warnings
    ]
    terminal.say_remarks(out, notes, warnings, _MOST_REMARKS)
    for result in results:
        if result.error:
            terminal.print_error(
                result.error if result.input in result.error else f"{result.input}: {result.error}",
                1,
            )


def layout_sentences(
    series: dict[str, Any] | None, long_form: dict[str, Any] | None
) -> Iterator[str]:
    if long_form:
        variables = count(long_form["variables"], "variable")
        yield f"A row for each reading: {long_form['variable']!r} names {variables}, with their values in {long_form['value']!r}."
    if series:
        clock, by = (" and ".join(map(repr, series[part])) for part in ("time", "by"))
        step = f", a row every {series['step']}" if series["step"] else ""
        if series["is_panel"]:
            yield (
                f"A panel of subjects, named by {by}" + f", over {clock}" * bool(clock) + f"{step}."
            )
        else:
            yield (
                f"A series in time: {clock or 'row order'}{step}"
                + f", for each {by}" * bool(by)
                + "."
            )


def held_out_cells(role: str, error: float, baseline: float) -> list[str]:
    """RMSE in the column's units, or the share of wrong labels."""
    return [
        f"{value:.0%}" if role in ("category", "boolean", "target classes") else figure(value)
        for value in (error, baseline)
    ]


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


def _row(column: ColumnOutcome, is_fit: bool) -> list[str]:
    n_left, n_shown = sum(column.left.values()), column.holes if is_fit else column.filled
    why = ", ".join(
        reason if len(column.left) == 1 else f"{n:,} {reason}" for reason, n in column.left.items()
    )
    scored = column.held_out if is_fit or column.filled else None
    errors = held_out_cells(column.role, scored.error, scored.baseline) if scored else ["", ""]
    return [
        column.name,
        column.role,
        f"{n_shown:,}",
        f"{n_left:,}" if n_left and not is_fit else "",
        why,
        *errors,
    ]
