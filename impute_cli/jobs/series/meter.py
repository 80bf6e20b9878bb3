"""Measure each outage, and leave the ones that are too long wholly unfilled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from impute_cli.errors import count
from impute_cli.jobs.binding import Binding, Work
from impute_cli.jobs.outcome import Gap, Outcome
from impute_cli.jobs.series.durations import MaxGap
from impute_cli.models.timeline import Rhythm, Timeline

_N_LONGEST = 3


@dataclass
class Outage:
    """One that reaches the end of the rows seen so far."""

    n_rows: int
    since: int  # the time of the reading before it
    line: int
    is_too_long: bool | None = None  # None until that is known


Doubt = tuple[int, np.ndarray, Outage]  # a channel, some of its rows, and their outage


class OutageMeter:
    def __init__(self, binding: Binding, rhythm: Rhythm, max_gap: MaxGap | None) -> None:
        self._binding, self._rhythm, self._max_gap = binding, rhythm, max_gap
        self._channels = [j for j, column in enumerate(binding.inputs) if column.is_filled]
        self._open: dict[tuple[int, int], Outage] = {}  # by channel and series
        self._longest: dict[int, tuple[int, int]] = {}  # rows and line of a channel's longest fill
        self._last_times: dict[int, int] = {}
        self._reason = "outage over --max-gap" if max_gap else "outage too long to vouch for"

    def judge_all(self, works: Sequence[Work], n_context: int) -> None:
        """For rows in any order, all at hand."""
        timeline = Timeline.join([work.timeline for work in works if work.timeline])
        is_hole = np.concatenate([work.matrix.is_hole for work in works])
        lines = np.concatenate(
            [work.batch.places() * (i >= n_context) for i, work in enumerate(works)]
        )
        is_too_long, doubts = self._judge(is_hole, timeline, lines)
        self.close(set())
        for channel, rows, outage in doubts:
            is_too_long[rows, channel] = outage.is_too_long
        bounds = np.cumsum([work.batch.n_rows for work in works])
        for work, own in list(zip(works, np.split(is_too_long, bounds), strict=False))[n_context:]:
            self.leave(work, own)

    def measure(self, work: Work, open_series: set[int], is_context: bool = False) -> list[Doubt]:
        assert work.timeline
        lines = work.batch.places() * (not is_context)
        is_too_long, doubts = self._judge(work.matrix.is_hole, work.timeline, lines)
        self.close(open_series)
        if not is_context:
            self.leave(work, is_too_long)
        return doubts

    def leave(self, work: Work, is_too_long: np.ndarray) -> None:
        work.leave(is_too_long, self._reason, self._binding.input_positions)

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
    ) -> tuple[np.ndarray, list[Doubt]]:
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
                outage = before or Outage(0, since, 0)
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

    def _end(self, channel: int, outage: Outage, last_time: int) -> None:
        outage.is_too_long = outage.is_too_long or bool(
            self._exceeds(channel, outage.n_rows, last_time - outage.since)
        )
        if not outage.is_too_long and outage.line:
            self._note(channel, outage.n_rows, outage.line)

    def close(self, open_series: set[int]) -> None:
        for channel, series in [key for key in self._open if key[1] not in open_series]:
            self._end(channel, self._open.pop((channel, series)), self._last_times[series])
        self._last_times = {s: t for s, t in self._last_times.items() if s in open_series}

    def _note(self, channel: int, n_rows: int, line: int) -> None:
        known = self._longest.get(channel, (0, 0))
        self._longest[channel] = max(known, (n_rows, line), key=lambda gap: (gap[0], -gap[1]))

    def stop_waiting(self) -> None:
        """Live rows must not wait on a dead channel for longer than the look-ahead."""
        if self._max_gap:
            return
        for outage in self._open.values():
            if outage.n_rows > self._rhythm.horizon // self._rhythm.step:
                outage.is_too_long = True
