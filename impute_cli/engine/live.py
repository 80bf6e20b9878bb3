"""What a pipe that trickles needs: a limit to its wait, and warnings that do not wait for its end."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from impute_cli.columns.rows import Rows
from impute_cli.errors import count
from impute_cli.health.faults import NO_FAULTS
from impute_cli.health.watch import Watch
from impute_cli.layout.durations import read_span
from impute_cli.layout.series import Placed, SeriesSpec
from impute_cli.options import Options
from impute_cli.tables.date_words import SECOND
from impute_cli.tables.waiting import Waiting

_DEFAULT_WAIT = "5s"  # for the other stations' rows of the same time
_SECONDS_BETWEEN_CHECKS = 1
_WHY = "later rows would have told more. A longer --max-wait gives the fills that a file would get."


class LivePipe:
    def __init__(self, spec: SeriesSpec, options: Options, warn: Callable[[str], None]) -> None:
        self._wait = read_span(
            "--max-wait", _DEFAULT_WAIT if options.max_wait is None else options.max_wait
        )
        self._warn, self.n_hurried = warn, 0
        # Rows may be played back faster than they were read.
        self._goes_by_the_clock = (
            self._wait.is_duration
            and spec.clock.is_calendar
            and self._wait.size >= spec.frequency.step
        )
        self._recent = np.zeros((2, 0), np.int64)  # lines and their times

    def waiting(self) -> Waiting:
        size = self._wait.size
        return Waiting(seconds=size / SECOND) if self._wait.is_duration else Waiting(n_rows=size)

    def timed(self, placed: Placed) -> Placed:
        """Rows are overdue too once the table's own clock has moved on by the wait."""
        if placed.overdue_line < 0 or not self._goes_by_the_clock:
            self._recent = np.array([placed.rows.lines, placed.timeline.stamped])[
                :, placed.rows.numbers >= 0
            ]
            return placed
        lines, times = self._recent = np.hstack(
            [self._recent, [placed.rows.lines, placed.timeline.stamped]]
        )
        is_overdue = (times <= times.max(initial=0) - self._wait.size) | (
            lines <= placed.overdue_line
        )
        self._recent = self._recent[:, ~is_overdue]
        return replace(placed, overdue_line=int(lines[is_overdue].max(initial=placed.overdue_line)))

    def watched(
        self, items: Iterable[Placed], watch: Watch, worded: Callable[[pl.DataFrame], list[str]]
    ) -> Iterator[Placed]:
        told, checked_at = NO_FAULTS, -np.inf
        for placed in watch.over(items):
            yield placed
            if placed.overdue_line >= 0 and time.monotonic() > checked_at + _SECONDS_BETWEEN_CHECKS:
                watch.look(placed.open_segments)
                found, checked_at = watch.faults(), time.monotonic()
                news = found.join(told, ["sign", "subject", "column", "first"], "anti")
                told = pl.concat([told, news])
                for warning in worded(news):
                    self._warn(warning)

    def count_hurried(self, rows: Rows) -> None:
        if rows.is_hurried is None:
            return
        n_fills = int(rows.to_fill[rows.is_hurried].sum())
        if n_fills and not self.n_hurried:
            self._warn(
                f"From line {rows.lines[rows.is_hurried][0]:,} on, the wait cuts fills short: {_WHY}"
            )
        self.n_hurried += n_fills

    def warnings(self) -> list[str]:
        return [f"The wait cut {count(self.n_hurried, 'fill')} short: {_WHY}"] * bool(
            self.n_hurried
        )
