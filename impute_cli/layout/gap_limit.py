"""Measure each outage, and leave the ones that are too long wholly unfilled."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from msgspec import Struct

from impute_cli.columns.codec import Codec
from impute_cli.columns.rows import Fate
from impute_cli.layout.durations import MaxGap
from impute_cli.layout.series import Placed
from impute_cli.layout.timeline import Frequency, Timeline
from impute_cli.scratch import Spool


class Gap(Struct):
    column: str
    rows: int
    line: int


@dataclass
class Outage:
    """One that reaches the end of the rows seen so far."""

    n_rows: int
    since: int  # the time of the reading before it
    line: int
    is_too_long: bool | None = None  # None until that is known


Doubt = tuple[int, np.ndarray, Outage]  # a channel, some of its rows, and their outage


class GapLimit:
    def __init__(self, codec: Codec, frequency: Frequency, max_gap: MaxGap | None) -> None:
        self._inputs, self._positions = codec.inputs, codec.input_positions
        self._frequency, self._max_gap = frequency, max_gap
        self._channels = [j for j, column in enumerate(codec.inputs) if column.is_filled]
        self._open: dict[tuple[int, int], Outage] = {}  # by channel and segment
        self._longest: dict[int, tuple[int, int]] = {}  # rows and line of a channel's longest fill
        self._last_times: dict[int, int] = {}
        self._spool: Spool[Placed] = Spool()
        self._held: deque[tuple[int, list[Doubt]]] = deque()  # by their tickets in the spool

    def apply(self, items: Iterable[Placed], is_slow: Callable[[], bool]) -> Iterator[Placed]:
        """Rows are held until each of their outages is known to be short or too long."""
        for placed in items:
            rows = placed.rows
            lines = rows.lines * (rows.numbers >= 0)
            is_too_long, doubts = self._judge(rows.matrix.is_hole, placed.timeline, lines)
            self._close(placed.open_segments)
            self._held.append(
                (self._spool.put(self._leaving(placed, is_too_long), rows.fates.size), doubts)
            )
            if is_slow():
                self._stop_waiting()
            yield from self._release(may_split=is_slow())
        self._close(set())
        yield from self._release(may_split=False)

    def longest_filled(self) -> list[Gap]:
        longest = {
            self._inputs[j].source or self._inputs[j].name: own
            for j, own in sorted(self._longest.items())
        }
        gaps = [Gap(name, *found) for name, found in longest.items()]
        return sorted(gaps, key=lambda gap: -gap.rows)

    def _release(self, may_split: bool) -> Iterator[Placed]:
        while self._held:
            ticket, doubts = self._held[0]
            undecided = (
                int(rows.min()) for _, rows, outage in doubts if outage.is_too_long is None
            )
            cut = min(undecided, default=None)
            if cut is not None and not (cut and may_split):
                return
            self._held.popleft()
            placed = self._spool.take(ticket)
            is_too_long = np.zeros(placed.rows.matrix.is_hole.shape, bool)
            for channel, rows, outage in doubts:
                is_too_long[rows, channel] = bool(outage.is_too_long)
            placed = self._leaving(placed, is_too_long)
            if cut is not None:
                placed, rest = placed.split(cut)
                later = [
                    (j, rows[rows >= cut] - cut, outage)
                    for j, rows, outage in doubts
                    if rows.max() >= cut
                ]
                self._held.appendleft((self._spool.put(rest, rest.rows.fates.size), later))
            yield placed

    def _leaving(self, placed: Placed, is_too_long: np.ndarray) -> Placed:
        why = Fate.OVER_MAX_GAP if self._max_gap else Fate.OUTAGE_TOO_LONG
        return replace(placed, rows=placed.rows.leaving(is_too_long, why, self._positions))

    def _judge(
        self, is_hole: np.ndarray, timeline: Timeline, lines: np.ndarray
    ) -> tuple[np.ndarray, list[Doubt]]:
        """The cells of finished outages that are too long, and the outages that may yet grow."""
        order = timeline.order()
        order = order[timeline.segments[order] >= 0]
        segments, times, step = (
            timeline.segments[order],
            timeline.elapsed[order],
            self._frequency.step,
        )
        is_first = np.diff(segments, prepend=-1) != 0
        is_last = np.append(is_first[1:], True)[: len(order)]
        is_too_long, doubts = np.zeros(is_hole.shape, bool), []
        for channel in self._channels:
            holes = is_hole[order, channel]
            starts = np.flatnonzero(holes & (is_first | ~np.roll(holes, 1)))
            stops = np.flatnonzero(holes & (is_last | ~np.roll(holes, -1))) + 1
            for row in np.flatnonzero(is_first & ~holes).tolist():
                if outage := self._open.pop((channel, int(segments[row])), None):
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
                key = channel, int(segments[start])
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
            zip(segments[is_last].tolist(), times[is_last].tolist(), strict=True)
        )
        return is_too_long, doubts

    def _exceeds(
        self, channel: int, n_rows: np.ndarray | int, duration: np.ndarray | int
    ) -> np.ndarray:
        limit = self._max_gap or MaxGap(self._inputs[channel].n_readings, False)
        # A little grace, for a clock that jitters.
        return np.asarray(
            duration > limit.size + self._frequency.step // 20
            if limit.is_duration
            else n_rows > limit.size
        )

    def _end(self, channel: int, outage: Outage, last_time: int) -> None:
        outage.is_too_long = outage.is_too_long or bool(
            self._exceeds(channel, outage.n_rows, last_time - outage.since)
        )
        if not outage.is_too_long and outage.line:
            self._note(channel, outage.n_rows, outage.line)

    def _close(self, open_segments: set[int]) -> None:
        for channel, segment in [key for key in self._open if key[1] not in open_segments]:
            self._end(channel, self._open.pop((channel, segment)), self._last_times[segment])
        self._last_times = {s: t for s, t in self._last_times.items() if s in open_segments}

    def _note(self, channel: int, n_rows: int, line: int) -> None:
        known = self._longest.get(channel, (0, 0))
        self._longest[channel] = max(known, (n_rows, line), key=lambda gap: (gap[0], -gap[1]))

    def _stop_waiting(self) -> None:
        """Live rows must not wait on a dead channel for longer than the look-ahead."""
        if self._max_gap:
            return
        for outage in self._open.values():
            if outage.n_rows > self._frequency.horizon // self._frequency.step:
                outage.is_too_long = True
