import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from impute_cli.cli import flags, terminal
from impute_cli.cli.findings import show_findings
from impute_cli.errors import count, listing
from impute_cli.options import SPACES, Options
from impute_cli.wording import held_out_cells, layout_sentences, rejected_notes

if TYPE_CHECKING:
    from rich.console import Console

_SHADES, _ASCII_SHADES = "·░▒▓█", ".-+*#"
_SHADE_STARTS = (0, 0.25, 0.6, 0.999)
_MOST_MAPPED = 60


@flags.with_options(
    flags.THREADS, flags.COLUMNS, flags.NA_WHERE, flags.FINDINGS, flags.TIME, flags.READING
)
def command(
    options: Options,
    file: Annotated[
        str,
        typer.Argument(
            metavar="[FILE]",
            show_default=False,
            help="A table or a bundle; - or nothing is standard input.",
        ),
    ] = "-",
    as_json: flags.Json = False,
    as_toml: Annotated[
        bool, typer.Option("--toml", help="Print the findings as a file for --config.")
    ] = False,
) -> None:
    """Show a file's columns and holes, or what a bundle holds.

    \b
    Examples:
      impute-cli inspect data.csv
      impute-cli inspect history.csv --toml > plant.toml
      impute-cli inspect plant.impute --json
    """
    terminal.require_input(file)
    from impute_cli.bundle import is_bundle, load_bundle
    from impute_cli.jobs.inspect import inspect_bundle, inspect_table
    from impute_cli.tables.source import FileSource

    if is_bundle(file) or file.endswith(".impute"):
        facts = inspect_bundle(load_bundle(file))
    else:
        with terminal.progress(as_json) as progress:
            facts = inspect_table(FileSource(file), options, progress)
    if as_toml:
        from impute_cli.cli import toml_findings

        sys.stdout.buffer.write("\n".join([*toml_findings.as_toml(facts), ""]).encode())
    elif as_json:
        terminal.print_json(facts, sys.stdout)
    else:
        (_show_bundle if facts["kind"] == "bundle" else _show_table)(
            terminal.console(sys.stdout), facts
        )


def _show_bundle(out: Console, facts: dict[str, Any]) -> None:
    sample = (
        f" (a sample of {facts['rows_sampled']:,})" if facts["rows_sampled"] < facts["rows"] else ""
    )
    terminal.say(
        out,
        f"{facts['model']}, fitted on {count(facts['rows'], 'row')}{sample} by impute-cli {facts['version']}.",
        "bold",
    )
    settings = {"effort": facts["effort"], "seed": facts["seed"], **facts["settings"]}
    terminal.say(out, " ".join(f"{name}={value}" for name, value in settings.items()))
    for sentence in layout_sentences(facts["series"], facts["long_form"]):
        terminal.say(out, sentence)
    rows = []
    for column in facts["columns"]:
        scored = column["held_out"]
        errors = (
            held_out_cells(column["role"], scored["error"], scored["baseline"])
            if scored
            else ["", ""]
        )
        rows.append(
            [column["name"], column["role"], column["reason"], " ".join(column["markers"]), *errors]
        )
    headings = ["column", "role", "why", "markers", "held-out error", "mean/mode"]
    out.print(terminal.table(headings, rows, headings[4:]))
    _show_findings(out, facts)


def _show_table(out: Console, facts: dict[str, Any]) -> None:

    columns, n_rows = facts["columns"], facts["rows"]
    terminal.say(
        out, f"{facts['input']}: {count(n_rows, 'row')}, {count(len(columns), 'column')}.", "bold"
    )
    terminal.say(out, ", ".join(_dialect_words(facts["dialect"])) + ".")
    for sentence in layout_sentences(facts["series"], facts["long_form"]):
        terminal.say(out, sentence)
    rows = [
        [
            c["name"],
            c["role"],
            c["reason"],
            f"{c['holes']:,}",
            f"{c['holes'] / max(n_rows, 1):.1%}",
            f"{c['longest_gap']:,}",
            " ".join(c["markers"]),
        ]
        for c in columns
    ]
    out.print()
    out.print(
        terminal.table(
            ["column", "role", "why", "holes", "share", "longest gap", "markers"],
            rows,
            ["holes", "share", "longest gap"],
        )
    )
    if with_holes := [column for column in columns if column["holes"] and column["role"] != "flag"]:
        patterns = [
            [f"{p['rows']:,}", listing(p["columns"], 5) or "none"] for p in facts["patterns"]
        ]
        out.print()
        out.print(terminal.table(["rows", "commonest patterns of holes"], patterns, ["rows"]))
        out.print()
        _show_map(out, with_holes[:_MOST_MAPPED])
    _show_findings(out, facts)
    terminal.say_remarks(
        out, [*rejected_notes(facts["rejected"]), *facts["notes"]], facts["warnings"]
    )


def _show_findings(out: Console, facts: dict[str, Any]) -> None:
    kinds = {column["name"]: column["kinds"] for column in facts["columns"]}
    if facts["rules"] or any(kinds.values()):
        out.print()
        show_findings(out, facts["rules"], kinds, _MOST_MAPPED)


def _dialect_words(dialect: dict[str, Any]) -> list[str]:
    if dialect["format"] == "parquet":
        return ["Parquet", count(dialect["row_groups"], "row group")]
    words = [
        dialect["compression"],
        dialect["encoding"] + " with a byte-order mark" * dialect["bom"],
        f"delimiter {dialect['delimiter']!r}"
        if dialect["delimiter"] != SPACES
        else "aligned with spaces",
        f"decimal mark {dialect['decimal']!r}",
        {"\n": "LF", "\r\n": "CRLF", "\r": "CR"}[dialect["line_end"]],
        "a header" if dialect["header"] else "no header",
    ]
    return ["Text", *filter(None, words)]


def _show_map(out: Console, columns: list[dict[str, Any]]) -> None:
    import numpy as np

    from impute_cli.engine.hole_map import binned

    shades = _ASCII_SHADES if out.options.ascii_only else _SHADES
    names = [terminal.plain(column["name"]) for column in columns]
    name_width = min(max(name.cell_len for name in names), out.width // 3, 24)
    width = max(min(min(out.width, 100) - name_width - 2, len(columns[0]["map"])), 1)
    terminal.say(
        out,
        f"Holes from the first row to the last: {shades[0]} none, {shades[1]} some, {shades[-1]} all",
        "bold",
    )
    for name, column in zip(names, columns, strict=True):
        shares = binned(np.array(column["map"]), width)
        name.truncate(name_width, overflow="crop", pad=True)
        out.print(
            name + "  " + "".join(shades[level] for level in np.searchsorted(_SHADE_STARTS, shares))
        )
