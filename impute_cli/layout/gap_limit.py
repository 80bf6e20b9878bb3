"""Measure each outage, and leave the ones that are too long wholly unfilled."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from impute_cli.columns.codec import Codec
from impute_cli.columns.rows import Fate
from impute_cli.layout.durations import MaxGap
from impute_cli.layout.series import Placed
from impute_cli.layout.timeline import Frequency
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


class _Ordered(NamedTuple):
    rows: np.ndarray
    segments: np.ndarray
    times: np.ndarray
    is_first: np.ndarray  # of its segment
    is_last: np.ndarray
    is_open: np.ndarray

    @classmethod
    def of(cls, placed: Placed, rows: np.ndarray) -> "_Ordered":
        segments = placed.timeline.segments[rows]
        is_first, is_open = (
            np.diff(segments, prepend=-1) != 0,
            np.isin(segments, placed.open_segments),
        )
        return cls(
            rows, segments, placed.timeline.elapsed[rows], is_first, np.roll(is_first, -1), is_open
        )


class GapLimit:
    def __init__(
        self, codec: Codec, frequency: Frequency, max_gap: MaxGap | None, has_own_steps: bool
    ) -> None:
        self._inputs, self._positions = codec.inputs, codec.input_positions
        self._frequency, self._max_gap, self._has_own_steps = frequency, max_gap, has_own_steps
        self._channels = [j for j, column in enumerate(codec.inputs) if column.is_filled]
        self._open: dict[tuple[int, int], Outage] = {}  # by channel and segment
        self._longest: dict[int, tuple[int, int]] = {}  # rows and line of a channel's longest fill
        self._last_times: dict[int, dict[int, int]] = {}  # by channel and segment
        self._spool: Spool[Placed] = Spool()
        self._held: deque[tuple[int, list[Doubt]]] = deque()  # by their tickets in the spool

    def apply(self, items: Iterable[Placed], is_slow: Callable[[], bool]) -> Iterator[Placed]:
        """Rows are held until each of their outages is known to be short or too long."""
        for placed in items:
            rows, (is_too_long, doubts) = placed.rows, self._judge(placed)
            self._close(set(placed.open_segments.tolist()))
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

    def _judge(self, placed: Placed) -> tuple[np.ndarray, list[Doubt]]:
        """The cells of finished outages that are too long, and the outages that may yet grow."""
        rows, order = placed.rows, placed.timeline.order()
        order = order[placed.timeline.segments[order] >= 0]
        is_too_long, doubts = np.zeros(rows.matrix.is_hole.shape, bool), list[Doubt]()
        lines, every_row = rows.lines * (rows.numbers >= 0), _Ordered.of(placed, order)
        for channel in self._channels:
            own, holes = every_row, rows.matrix.is_hole[order, channel]
            if self._has_own_steps:  # a variable is not down at the times of the others
                is_due = holes | ~np.isnan(rows.matrix.values[order, channel])
                own, holes = _Ordered.of(placed, order[is_due]), holes[is_due]
            is_too_long[own.rows, channel] = self._judge_channel(
                channel, own, holes, lines[own.rows], doubts
            )
        return is_too_long, doubts

    def _judge_channel(
        self,
        channel: int,
        ordered: _Ordered,
        holes: np.ndarray,
        lines: np.ndarray,
        doubts: list[Doubt],
    ) -> np.ndarray:
        order, segments, times, is_first, is_last, is_open = ordered
        step, last_times = self._frequency.step, self._last_times.setdefault(channel, {})
        goes_on = is_first & np.isin(segments, list(last_times))
        starts = np.flatnonzero(holes & (is_first | ~np.roll(holes, 1)))
        ends = np.flatnonzero(holes & (is_last | ~np.roll(holes, -1)))
        for row in np.flatnonzero(goes_on & ~holes).tolist():
            if outage := self._open.pop((channel, int(segments[row])), None):
                self._end(channel, outage, int(times[row]) - step)
        since = np.where(is_first[starts], times[starts] - step, times[starts - 1])
        until = np.where(is_last[ends], times[ends], np.roll(times, -1)[ends] - step)
        is_whole, n_rows = ~goes_on[starts] & ~(is_last & is_open)[ends], ends + 1 - starts
        too_long = is_whole & self._exceeds(channel, n_rows, until - since)
        n_filled = n_rows * (is_whole & ~too_long & (lines[ends] > 0))
        if n_filled.any():
            longest = starts[n_filled == n_filled.max()]
            self._note(channel, int(n_filled.max()), int(lines[longest].min()))
        for i in np.flatnonzero(~is_whole).tolist():
            start, end, segment = int(starts[i]), int(ends[i]), int(segments[starts[i]])
            before = self._open.pop((channel, segment), None) if goes_on[start] else None
            outage = before or Outage(
                0, last_times[segment] if goes_on[start] else int(since[i]), 0
            )
            outage.n_rows += end + 1 - start
            outage.line = outage.line or int(lines[start])
            doubts.append((channel, order[start : end + 1], outage))
            if not is_last[end]:
                self._end(channel, outage, int(until[i]))
                continue
            self._open[channel, segment] = outage
            if self._exceeds(channel, outage.n_rows, int(until[i]) - outage.since):
                outage.is_too_long = True
        is_kept = is_last & (is_open | np.isin(segments, list(last_times)))
        last_times |= dict(zip(segments[is_kept].tolist(), times[is_kept].tolist(), strict=True))
        is_too_long = holes.copy()
        is_too_long[holes] = np.repeat(too_long, n_rows)
        return is_too_long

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
        for channel, last_times in self._last_times.items():
            for segment in last_times.keys() - open_segments:
                last_time = last_times.pop(segment)
                if outage := self._open.pop((channel, segment), None):
                    self._end(channel, outage, last_time)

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
