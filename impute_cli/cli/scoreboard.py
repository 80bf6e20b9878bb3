"""Print an evaluation."""

import sys
from typing import Any

from impute_cli.cli import terminal
from impute_cli.evaluation.wording import (
    Grid,
    column_grid,
    gap_grid,
    headline,
    model_grid,
    plausibility_grid,
    verdicts,
)

_MOST_COLUMNS = 40


def show(figures: dict[str, Any], is_quiet: bool) -> None:
    failures = [
        f"{result['label']} failed: {result['error']}"
        for result in figures["results"]
        if result["error"]
    ]
    if not is_quiet:
        out = terminal.console(sys.stdout)
        terminal.say(out, headline(figures), "bold")
        columns = column_grid(figures)
        for grid in (
            model_grid(figures),
            Grid(columns.headings, columns.rows[:_MOST_COLUMNS]),
            gap_grid(figures),
            plausibility_grid(figures),
        ):
            if grid.rows:
                out.print()
                out.print(
                    terminal.table(grid.headings, grid.rows, [h for h in grid.headings[1:] if h])
                )
        out.print()
        if len(columns.rows) > _MOST_COLUMNS:
            terminal.say(
                out,
                f"{len(columns.rows) - _MOST_COLUMNS:,} more columns are in --json and --report.",
            )
        for sentence in verdicts(figures):
            terminal.say(out, sentence)
        if figures["next"]:
            terminal.say(out, f"Next: {figures['next']}", "bold", is_command=True)
    terminal.say_remarks(
        terminal.console(sys.stderr),
        [] if is_quiet else figures["notes"],
        failures + figures["warnings"],
    )
