"""Consoles, progress and errors. Whatever came from a file is printed as text, never as markup."""

import json
import os
import re
import sys
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TextIO

from impute_cli.errors import UsageError

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from impute_cli.models.contract import Progress

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNWRAPPED = 200  # the width of output that is not going to a terminal
_is_drawing = False
logs_as_json = False


def safe(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def plain(text: str, style: str = "") -> Text:
    from rich.text import Text

    return Text(safe(text), style)


def console(stream: TextIO) -> Console:
    from rich.console import Console

    with suppress(AttributeError):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[attr-defined]
    width = None if stream.isatty() or "COLUMNS" in os.environ else _UNWRAPPED
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def say(out: Console, text: str, style: str = "", is_command: bool = False) -> None:
    """Lines break between words in a terminal, and not at all in a log or a command to copy."""
    out.print(plain(text, style), soft_wrap=is_command or not out.is_terminal)


def say_remarks(
    out: Console, notes: Sequence[str], warnings: Sequence[str], most: int | None = None
) -> None:
    for label, style, remarks in (("note", "", notes), ("warning", "yellow", warnings)):
        for remark in remarks[:most]:
            say(out, f"{label}: {remark}", style)
        if most and len(remarks) > most:
            say(out, f"{label}: and {len(remarks) - most:,} more; --json has them all.", style)


def table(
    headings: Sequence[str], rows: Sequence[Sequence[str | Text]], numeric: Sequence[str] = ()
) -> Table:
    """Columns that are empty in every row are left out."""
    from rich.table import Table

    shown = [i for i in range(len(headings)) if any(row[i] for row in rows)]
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for i in shown:
        is_numeric = headings[i] in numeric
        grid.add_column(
            plain(headings[i]),
            justify="right" if is_numeric else "left",
            overflow="fold",
            no_wrap=is_numeric and " " not in headings[i],
            max_width=None if i else 40,
        )
    for row in rows:
        grid.add_row(*(plain(cell) if isinstance(cell := row[i], str) else cell for i in shown))
    return grid


def print_json(value: Any, stream: TextIO) -> None:
    import msgspec

    print(json.dumps(msgspec.to_builtins(value), allow_nan=False), file=stream, flush=True)


def print_error(message: str, status: int) -> None:
    with suppress(OSError):
        if logs_as_json:
            print_json({"error": message, "status": status}, sys.stderr)
        else:
            print(f"error: {safe(message)}", file=sys.stderr)


def print_warning(message: str) -> None:
    print(f"warning: {safe(message)}", file=sys.stderr, flush=True)


def require_input(path: str) -> None:
    if path == "-" and os.isatty(0):
        raise UsageError("No input: name a file, or pipe one in. See --help for examples.")


@contextmanager
def progress(is_quiet: bool, writes_to_terminal: bool = False) -> Generator[Progress]:
    """A bar on standard error, if that is a terminal. It makes way for data that is going there."""
    global _is_drawing
    if is_quiet or not sys.stderr.isatty():
        yield lambda stage, share: None
        return
    from rich import progress as bars

    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TimeElapsedColumn(),
    )
    bar = bars.Progress(
        *columns,
        console=console(sys.stderr),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task("Starting", total=1)

    def show(stage: str, share: float) -> None:
        if stage == "Filling" and writes_to_terminal:
            bar.live.stop()
        bar.update(task, description=safe(stage), completed=min(share, 0.999))

    _is_drawing = True
    bar.live.start()
    try:
        yield show
    finally:
        bar.live.stop()
        _is_drawing = False


def restore() -> None:
    """Wipe the bar and show the cursor again, from a signal handler."""
    if _is_drawing:
        with suppress(OSError):
            os.write(2, b"\r\x1b[2K\x1b[?25h")
