"""Measure each outage, and leave the ones that are too long wholly unfilled."""

import pickle
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np

from impute_cli.errors import count
from impute_cli.jobs.binding import Binding, Work
from impute_cli.jobs.outcome import Gap, Outcome
from impute_cli.jobs.series.durations import MaxGap
from impute_cli.models.contract import Rhythm, Timeline

_HELD_IN_MEMORY = 3  # batches; those behind them wait on disk
_N_LONGEST = 3


@dataclass
class _Outage:
    """One that reaches the end of the rows seen so far."""

    n_rows: int
    since: int  # the time of the reading before it
    line: int
    is_too_long: bool | None = None  # None until that is known


@dataclass
class _Held:
    work: Work | int  # or its place in the spool
    open_series: set[int]
    doubts: list[tuple[int, np.ndarray, _Outage]]  # a channel, its rows, and their outage


class OutageGate:
    def __init__(self, binding: Binding, rhythm: Rhythm, max_gap: MaxGap | None) -> None:
        self._binding, self._rhythm, self._max_gap = binding, rhythm, max_gap
        self._channels = [j for j, column in enumerate(binding.inputs) if column.is_filled]
        self._open: dict[tuple[int, int], _Outage] = {}  # by channel and series
        self._longest: dict[int, tuple[int, int]] = {}  # rows and line of a channel's longest fill
        self._last_times: dict[int, int] = {}
        self._reason = "outage over --max-gap" if max_gap else "outage too long to vouch for"

    def pass_through(
        self, items: Iterable[tuple[Work, set[int]]]
    ) -> Iterator[tuple[Work, set[int]]]:
        """The same items, each held until every outage in it is known to be short or long."""
        queue: deque[_Held] = deque()
        with tempfile.TemporaryFile() as spool:
            for work, open_series in items:
                held = _Held(work, open_series, self.measure(work, open_series))
                if (
                    sum(
                        other.work.batch.n_rows > 1_000
                        for other in queue
                        if isinstance(other.work, Work)
                    )
                    >= _HELD_IN_MEMORY
                ):
                    held.work = spool.seek(0, 2)
                    pickle.dump(work, spool)  # to a file of ours that has no name
                queue.append(held)
                self._stop_waiting_for_a_slow_pipe()
                yield from self._release(queue, spool)
            self._close(set())
            yield from self._release(queue, spool)

    def judge_all(self, works: Sequence[Work], n_context: int) -> None:
        """For rows in any order, all at hand."""
        timeline = Timeline.join([work.timeline for work in works if work.timeline])
        is_hole = np.concatenate([work.matrix.is_hole for work in works])
        lines = np.concatenate(
            [work.batch.places() * (i >= n_context) for i, work in enumerate(works)]
        )
        is_too_long, doubts = self._judge(is_hole, timeline, lines)
        self._close(set())
        for channel, rows, outage in doubts:
            is_too_long[rows, channel] = outage.is_too_long
        bounds = np.cumsum([work.batch.n_rows for work in works])
        for work, own in list(zip(works, np.split(is_too_long, bounds), strict=False))[n_context:]:
            work.leave(own, self._reason, self._binding.input_positions)

    def measure(
        self, work: Work, open_series: set[int], is_context: bool = False
    ) -> list[tuple[int, np.ndarray, _Outage]]:
        assert work.timeline
        lines = work.batch.places() * (not is_context)
        is_too_long, doubts = self._judge(work.matrix.is_hole, work.timeline, lines)
        self._close(open_series)
        if not is_context:
            work.leave(is_too_long, self._reason, self._binding.input_positions)
        return doubts

    def report(self, outcome: Outcome, longest_scored: int) -> None:
        gaps = [
            Gap(self._binding.inputs[j].name, *found) for j, found in sorted(self._longest.items())
        ]
        outcome.longest_gaps = sorted(gaps, key=lambda gap: -gap.rows)[:_N_LONGEST]
        for gap in outcome.longest_gaps[:1]:
            if gap.rows > longest_scored:
                outcome.warnings.append(
                    f"{gap.column!r}: filled an outage of {count(gap.rows, 'row')} from line {gap.line:,},"
                    f" but the error was measured on none over {longest_scored:,}. --max-gap leaves such outages."
                )

    def _judge(
        self, is_hole: np.ndarray, timeline: Timeline, lines: np.ndarray
    ) -> tuple[np.ndarray, list[tuple[int, np.ndarray, _Outage]]]:
        """The cells of finished outages that are too long, and the outages that may yet grow."""
        order = timeline.order()
        order = order[timeline.series[order] >= 0]
        series, times, step = timeline.series[order], timeline.elapsed[order], self._rhythm.step
        is_first = np.diff(series, prepend=-1) != 0
        is_last = np.append(is_first[1:], True)[: len(order)]
        is_too_long, doubts = np.zeros(is_hole.shape, bool), []
        for channel in self._channels:
            holes = is_hole[order, channel]
            starts = np.flatnonzero(holes & (is_first | ~np.roll(holes, 1)))
            stops = np.flatnonzero(holes & (is_last | ~np.roll(holes, -1))) + 1
            for row in np.flatnonzero(is_first & ~holes).tolist():
                if outage := self._open.pop((channel, int(series[row])), None):
                    self._end(channel, outage, int(times[row]) - step)

            is_inner = ~is_first[starts] & ~is_last[stops - 1]
            inner = starts[is_inner], stops[is_inner]
            n_rows = inner[1] - inner[0]
            too_long = self._exceeds(channel, n_rows, times[inner[1]] - times[inner[0] - 1] - step)
            for start, stop in zip(inner[0][too_long], inner[1][too_long], strict=True):
                is_too_long[order[start:stop], channel] = True
            n_filled = n_rows * (~too_long & (lines[order[inner[1] - 1]] > 0))
            if n_filled.any():
                self._note(
                    channel, int(n_filled.max()), int(lines[order[inner[0][n_filled.argmax()]]])
                )

            for start, stop in zip(
                starts[~is_inner].tolist(), stops[~is_inner].tolist(), strict=True
            ):
                key = channel, int(series[start])
                before = self._open.pop(key, None) if is_first[start] else None
                since = (
                    self._last_times.get(key[1], int(times[start]) - step)
                    if is_first[start]
                    else int(times[start - 1])
                )
                outage = before or _Outage(0, since, 0)
                outage.n_rows += stop - start
                outage.line = outage.line or int(lines[order[start]])
                doubts.append((channel, order[start:stop], outage))
                if not is_last[stop - 1]:
                    self._end(channel, outage, int(times[stop]) - step)
                    continue
                self._open[key] = outage
                if self._exceeds(channel, outage.n_rows, int(times[stop - 1]) - outage.since):
                    outage.is_too_long = True
        self._last_times |= dict(
            zip(series[is_last].tolist(), times[is_last].tolist(), strict=True)
        )
        return is_too_long, doubts

    def _exceeds(
        self, channel: int, n_rows: np.ndarray | int, duration: np.ndarray | int
    ) -> np.ndarray:
        limit = self._max_gap or MaxGap(self._binding.inputs[channel].n_readings, False)
        # A little grace, for a clock that jitters.
        return np.asarray(
            duration > limit.size + self._rhythm.step // 20
            if limit.is_duration
            else n_rows > limit.size
        )

    def _end(self, channel: int, outage: _Outage, last_time: int) -> None:
        outage.is_too_long = outage.is_too_long or bool(
            self._exceeds(channel, outage.n_rows, last_time - outage.since)
        )
        if not outage.is_too_long and outage.line:
            self._note(channel, outage.n_rows, outage.line)

    def _close(self, open_series: set[int]) -> None:
        for channel, series in [key for key in self._open if key[1] not in open_series]:
            self._end(channel, self._open.pop((channel, series)), self._last_times[series])
        self._last_times = {s: t for s, t in self._last_times.items() if s in open_series}

    def _note(self, channel: int, n_rows: int, line: int) -> None:
        known = self._longest.get(channel, (0, 0))
        self._longest[channel] = max(known, (n_rows, line), key=lambda gap: (gap[0], -gap[1]))

    def _stop_waiting_for_a_slow_pipe(self) -> None:
        """Live rows must not wait on a dead channel for longer than the look-ahead."""
        if self._max_gap or not self._binding.table.is_slow():
            return
        for outage in self._open.values():
            if outage.n_rows > self._rhythm.horizon // self._rhythm.step:
                outage.is_too_long = True

    def _release(self, queue: deque[_Held], spool: IO[bytes]) -> Iterator[tuple[Work, set[int]]]:
        while queue:
            held = queue[0]
            undecided = [
                rows.min() for _, rows, outage in held.doubts if outage.is_too_long is None
            ]
            if undecided and not (
                self._binding.table.is_slow() and min(undecided) and isinstance(held.work, Work)
            ):
                return
            if isinstance(held.work, int):
                spool.seek(held.work)
            work = held.work if isinstance(held.work, Work) else pickle.load(spool)
            is_too_long = np.zeros(work.matrix.is_hole.shape, bool)
            for channel, rows, outage in held.doubts:
                is_too_long[rows, channel] = bool(outage.is_too_long)
            work.leave(is_too_long, self._reason, self._binding.input_positions)
            if not undecided:
                yield work, queue.popleft().open_series
                continue
            cut = int(min(undecided))
            work, held.work = work.split(cut)
            held.doubts = [
                (channel, rows[rows >= cut] - cut, outage)
                for channel, rows, outage in held.doubts
                if rows.max() >= cut
            ]
            assert held.work.timeline
            yield work, held.open_series | set(held.work.timeline.series.tolist())
