"""Measure each outage, and leave it wholly unfilled if it is too long or lacks an edge."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import repeat
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from impute_cli.columns.codec import Codec
from impute_cli.columns.column import Role
from impute_cli.columns.names import statements
from impute_cli.columns.rows import Fate
from impute_cli.errors import UsageError
from impute_cli.layout.durations import Span, read_span
from impute_cli.layout.series import Placed, SeriesSpec
from impute_cli.layout.timeline import Frequency
from impute_cli.options import Options
from impute_cli.scratch import Spool


class Gap(Struct):
    column: str
    rows: int
    line: int


class Limits(NamedTuple):
    max_gaps: Mapping[int, Span]  # by the table's columns
    only_inside: bool
    needs_a_reading: bool  # of the channel itself, or of one that tracks it

    @classmethod
    def of(cls, options: Options, codec: Codec, spec: SeriesSpec) -> Limits:
        """What is said of one column wins over what is said of all."""
        names, spans = codec.table.names, dict[int, Span]()
        for text in sorted(options.max_gap, key=lambda text: "=" in text):
            stated = (
                statements("--max-gap", [text], "=", names)
                if "=" in text
                else zip(names, repeat(text))
            )
            spans |= {names.index(name): read_span("--max-gap", limit) for name, limit in stated}
        if any(span.is_duration for span in spans.values()) and not spec.clock.is_calendar:
            raise UsageError("This clock has no unit, so --max-gap takes a number of rows.")
        return cls(spans, options.only_inside, not (spec.is_panel or options.fill_all))


@dataclass
class Outage:
    """One that reaches the end of the rows seen so far."""

    n_rows: int
    since: int  # the time of the reading before it
    line: int
    has_start: bool  # whether there is such a reading
    why_left: int | None = None  # a fate, or 0 if it is filled; None until that is known


Doubt = tuple[int, np.ndarray, Outage]  # a channel, some of its rows, and their outage


class _Ordered(NamedTuple):
    rows: np.ndarray
    segments: np.ndarray
    times: np.ndarray
    is_first: np.ndarray  # of its segment
    is_last: np.ndarray
    is_open: np.ndarray

    @classmethod
    def of(cls, placed: Placed, rows: np.ndarray) -> _Ordered:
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
        self, codec: Codec, frequency: Frequency, limits: Limits, has_own_steps: bool
    ) -> None:
        self._inputs, self._positions = codec.inputs, codec.input_positions
        self._frequency, self._limits, self._has_own_steps = frequency, limits, has_own_steps
        self._channels = [j for j, column in enumerate(codec.inputs) if column.is_filled]
        self._open: dict[tuple[int, int], Outage] = {}  # by channel and segment
        self._longest: dict[int, tuple[int, int]] = {}  # rows and line of a channel's longest fill
        self._last_times: dict[int, dict[int, int]] = {}  # by channel and segment
        self._spool: Spool[Placed] = Spool()
        self._held: deque[tuple[int, list[Doubt]]] = deque()  # by their tickets in the spool

    def apply(self, items: Iterable[Placed], is_slow: Callable[[], bool]) -> Iterator[Placed]:
        """Rows are held until it is known what becomes of each of their outages."""
        for placed in items:
            why_left, doubts = self._judge(placed)
            self._close(set(placed.open_segments.tolist()))
            ticket = self._spool.put(self._leaving(placed, why_left), placed.rows.fates.size)
            self._held.append((ticket, doubts))
            yield from self._release(placed.overdue_line, is_slow() or placed.overdue_line >= 0)
        self._close(set())
        yield from self._release(-1, may_split=False)

    def longest_filled(self) -> list[Gap]:
        longest = {
            self._inputs[j].source or self._inputs[j].name: own
            for j, own in sorted(self._longest.items())
        }
        gaps = [Gap(name, *found) for name, found in longest.items()]
        return sorted(gaps, key=lambda gap: -gap.rows)

    def _release(self, overdue_line: int, may_split: bool) -> Iterator[Placed]:
        while self._held:
            ticket, doubts = self._held[0]
            undecided = [rows for _, rows, outage in doubts if outage.why_left is None]
            if undecided and not may_split:
                return
            n_overdue = (
                (self._spool.look(ticket).rows.lines <= overdue_line).sum() if undecided else 0
            )
            waiting = (rows[rows >= n_overdue] for rows in undecided)
            cut = min((int(rows.min()) for rows in waiting if len(rows)), default=None)
            if cut == 0:
                break
            self._held.popleft()
            placed = self._spool.take(ticket)
            why_left = np.zeros(placed.rows.matrix.is_hole.shape, np.uint8)
            for channel, rows, outage in doubts:
                own = rows if cut is None else rows[rows < cut]
                why_left[own, channel] = self._so_far(channel, outage)
            placed = replace(self._leaving(placed, why_left), overdue_line=overdue_line)
            if cut is not None:
                placed, rest = placed.split(cut)
                later = [
                    (j, rows[rows >= cut] - cut, outage)
                    for j, rows, outage in doubts
                    if rows.max() >= cut
                ]
                self._held.appendleft((self._spool.put(rest, rest.rows.fates.size), later))
            yield placed
        if self._held and overdue_line >= 0:  # rows that went on before may be overdue by now
            none = self._spool.look(self._held[0][0]).split(0)[0]
            yield replace(none, overdue_line=overdue_line)

    def _so_far(self, channel: int, outage: Outage) -> int:
        """As if the rows ended here. A reading that is out of sight is none."""
        if outage.why_left is not None:
            return outage.why_left
        is_near = outage.n_rows <= self._frequency.horizon // self._frequency.step
        return int(self._why_left(channel, 0, 0, outage.has_start and is_near, False))

    def _leaving(self, placed: Placed, why_left: np.ndarray) -> Placed:
        return replace(placed, rows=placed.rows.leaving(why_left > 0, why_left, self._positions))

    def _judge(self, placed: Placed) -> tuple[np.ndarray, list[Doubt]]:
        """The fates of finished outages' cells, and the outages that may yet grow."""
        rows, order = placed.rows, placed.timeline.order()
        order = order[placed.timeline.segments[order] >= 0]
        why_left, doubts = np.zeros(rows.matrix.is_hole.shape, np.uint8), list[Doubt]()
        lines, every_row = rows.lines * (rows.numbers >= 0), _Ordered.of(placed, order)
        for channel in self._channels:
            own, holes = every_row, rows.matrix.is_hole[order, channel]
            if self._has_own_steps:  # a variable is not down at the times of the others
                is_due = holes | ~np.isnan(rows.matrix.values[order, channel])
                own, holes = _Ordered.of(placed, order[is_due]), holes[is_due]
            why_left[own.rows, channel] = self._judge_channel(
                channel, own, holes, lines[own.rows], doubts
            )
        return why_left, doubts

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
                self._end(channel, outage, int(times[row]) - step, has_end=True)
        since = np.where(is_first[starts], times[starts] - step, times[starts - 1])
        until = np.where(is_last[ends], times[ends], np.roll(times, -1)[ends] - step)
        is_whole, n_rows = ~goes_on[starts] & ~(is_last & is_open)[ends], ends + 1 - starts
        whys = is_whole * self._why_left(
            channel, n_rows, until - since, ~is_first[starts], ~is_last[ends]
        )
        n_filled = n_rows * (is_whole & (whys == 0) & (lines[ends] > 0))
        if n_filled.any():
            longest = starts[n_filled == n_filled.max()]
            self._note(channel, int(n_filled.max()), int(lines[longest].min()))
        for i in np.flatnonzero(~is_whole).tolist():
            start, end, segment = int(starts[i]), int(ends[i]), int(segments[starts[i]])
            before = self._open.pop((channel, segment), None) if goes_on[start] else None
            outage = before or Outage(
                0,
                last_times[segment] if goes_on[start] else int(since[i]),
                0,
                bool(goes_on[start] or not is_first[start]),
            )
            outage.n_rows += end + 1 - start
            outage.line = outage.line or int(lines[start])
            doubts.append((channel, order[start : end + 1], outage))
            if not is_last[end]:
                self._end(channel, outage, int(until[i]), has_end=True)
                continue
            self._open[channel, segment] = outage
            # Whatever comes, it may be too long by now.
            why = self._why_left(
                channel, outage.n_rows, int(until[i]) - outage.since, outage.has_start, True
            )
            outage.why_left = int(why) or None
        is_kept = is_last & (is_open | np.isin(segments, list(last_times)))
        last_times |= dict(zip(segments[is_kept].tolist(), times[is_kept].tolist(), strict=True))
        why_left = np.zeros(len(holes), np.uint8)
        why_left[holes] = np.repeat(whys, n_rows)
        return why_left

    def _why_left(
        self,
        channel: int,
        n_rows: np.ndarray | int,
        duration: np.ndarray | int,
        has_start: np.ndarray | bool,
        has_end: np.ndarray | bool,
    ) -> np.ndarray:
        column, stated = self._inputs[channel], self._limits.max_gaps.get(self._positions[channel])
        limit = stated or Span(column.n_readings, False)
        # A little grace, for a clock that jitters.
        is_too_long = (
            duration > limit.size + self._frequency.step // 20
            if limit.is_duration
            else n_rows > limit.size
        )
        needs_a_reading = self._limits.needs_a_reading and column.role != Role.CONSTANT
        is_unread = np.logical_not(has_start | has_end) & needs_a_reading
        is_outside = np.logical_not(has_start & has_end) & self._limits.only_inside
        too_long = Fate.OVER_MAX_GAP if stated else Fate.OUTAGE_TOO_LONG
        return np.where(
            is_outside, Fate.OUTSIDE, np.where(is_too_long, too_long, is_unread * Fate.UNTRACKED)
        )

    def _end(self, channel: int, outage: Outage, last_time: int, has_end: bool) -> None:
        why = self._why_left(
            channel, outage.n_rows, last_time - outage.since, outage.has_start, has_end
        )
        outage.why_left = outage.why_left or int(why)
        if not outage.why_left and outage.line:
            self._note(channel, outage.n_rows, outage.line)

    def _close(self, open_segments: set[int]) -> None:
        for channel, last_times in self._last_times.items():
            for segment in last_times.keys() - open_segments:
                last_time = last_times.pop(segment)
                if outage := self._open.pop((channel, segment), None):
                    self._end(channel, outage, last_time, has_end=False)

    def _note(self, channel: int, n_rows: int, line: int) -> None:
        known = self._longest.get(channel, (0, 0))
        self._longest[channel] = max(known, (n_rows, line), key=lambda gap: (gap[0], -gap[1]))
