"""The files that a run writes beside its table: the audit and the report."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from impute_cli.bundle import Bundle
from impute_cli.engine.audit import Audit
from impute_cli.engine.observers import Observer
from impute_cli.engine.outcome import Outcome
from impute_cli.engine.output import open_beside
from impute_cli.report.trace import Recorder
from impute_cli.tables.formats import Format


class Records:
    def __init__(
        self, table: tuple[BinaryIO, Format] | None, page: BinaryIO | None, level: float | None
    ) -> None:
        self._table, self._page, self._audit, self._recorder = table, page, Audit(), Recorder(level)
        self.observers: list[Observer] = [self._audit] if table or page else []
        self.observers += [self._recorder] if page else []

    def write(self, outcome: Outcome, bundle: Bundle) -> None:
        if self._table:
            self._audit.write(*self._table)
        if self._page:
            from impute_cli.report.of_fills import report_on_fills

            self._page.write(report_on_fills(outcome, bundle, self._audit, self._recorder))


@contextmanager
def records(
    audit: str | None, report: str | None, precious: Sequence[str], level: float | None
) -> Generator[Records]:
    """Opened now, so that a bad path fails before any training."""
    with ExitStack() as stack:
        table = page = None
        if audit:
            chosen = Format.choose(audit, None)
            table = stack.enter_context(open_beside("--audit", audit, precious)), chosen
        if report:
            page = stack.enter_context(open_beside("--report", report, [*precious, audit or ""]))
        yield Records(table, page, level)
