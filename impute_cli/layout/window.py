"""Hold rows back until all that their fills depend on has been read, and no longer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from impute_cli.columns.rows import Fate, Rows
from impute_cli.layout.series import Neighbourhood, Placed
from impute_cli.layout.timeline import Frequency, Timeline

_NEVER, _ALWAYS = np.iinfo(np.int64).max // 2, np.iinfo(np.int64).min // 2


class Window:
    def __init__(self, frequency: Frequency, circles_of: Callable[[Timeline], np.ndarray]) -> None:
        """The rows of a circle inform each other's fills: a segment, or several stations."""
        self._frequency, self._circles_of = frequency, circles_of
        self._held: list[tuple[np.ndarray, Timeline]] = []  # rows that went on, then pending ones
        self._pending: list[Rows] = []

    def apply(
        self, items: Iterable[Placed], may_split: Callable[[], bool]
    ) -> Iterator[tuple[Rows, Neighbourhood]]:
        for placed in items:
            self._held.append((placed.rows.matrix.values, placed.timeline))
            self._pending.append(placed.rows)
            yield from self._release(placed.open_segments, placed.overdue_line, may_split())
        if self._pending:
            yield from self._release(np.zeros(0, np.int64), -1, may_split=False)

    def _release(
        self, open_segments: np.ndarray, overdue_line: int, may_split: bool
    ) -> Iterator[tuple[Rows, Neighbourhood]]:
        arrived, times = (
            np.concatenate([x for x, _ in self._held]),
            Timeline.join([t for _, t in self._held]),
        )
        order, is_open = times.order(), np.isin(times.segments, open_segments[open_segments >= 0])
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        values, timeline = arrived[order], times.take(order)
        circles = np.unique(self._circles_of(times), return_inverse=True)[1]
        own = np.flatnonzero(is_open[order])
        settled_until = np.full(len(order), _NEVER)
        np.minimum.at(
            settled_until, circles[order[own]], self._settled_until(values, timeline, own)
        )
        is_settled = times.elapsed < settled_until[circles]
        first = len(order) - sum(map(len, self._pending))
        while self._pending:
            rows = self._pending[0]
            may_be_filled = (rows.to_fill | (rows.fates == Fate.UNTRACKED.value)).any(axis=1)
            is_early = may_be_filled & ~is_settled[first : first + len(rows)]
            waits = is_early & (rows.lines > overdue_line)
            if not waits.any():
                self._pending.pop(0)
            elif waits[0] or not (may_split or is_early[~waits].any()):
                break
            else:
                rows, self._pending[0] = rows.split(int(waits.argmax()))
            if is_early[: len(rows)].any():
                rows = replace(rows, is_hurried=is_early[: len(rows)])
            yield rows, Neighbourhood(values, timeline, places[first : first + len(rows)])
            first += len(rows)
        starts = self._starts(times.elapsed, circles, is_open, first)
        edges = self._earliest_edges(values, timeline, starts[circles[order]])
        np.minimum.at(starts, circles[order], edges)
        kept = np.flatnonzero(times.elapsed >= starts[circles] - self._frequency.reach)
        self._held = [(arrived[kept], times.take(kept))]

    def _settled_until(
        self, values: np.ndarray, timeline: Timeline, rows: np.ndarray
    ) -> np.ndarray:
        """For these rows' segments. A fill needs each channel's next reading, and the reach beyond that."""
        times, is_first = timeline.elapsed[rows], np.diff(timeline.segments[rows], prepend=-1) != 0
        which = is_first.cumsum() - 1
        latest = times[np.roll(is_first, -1)] - self._frequency.reach
        earliest = latest - self._frequency.horizon
        recent = np.flatnonzero((times >= earliest[which]) & (times < latest[which]))
        read_at = np.where(np.isnan(values[rows[recent]]), _ALWAYS, times[recent, None])
        starts, until = np.flatnonzero(np.diff(which[recent], prepend=-1)), earliest.copy()
        until[which[recent[starts]]] = np.maximum.reduceat(read_at, starts).min(
            axis=1, initial=_NEVER
        )
        return until.clip(earliest, latest)[which]

    def _starts(
        self, elapsed: np.ndarray, circles: np.ndarray, is_open: np.ndarray, first_pending: int
    ) -> np.ndarray:
        """For each circle, the earliest time of a pending or future row."""
        latest, earliest = np.full(len(circles), _ALWAYS), np.full(len(circles), _NEVER)
        np.maximum.at(latest, circles[is_open], elapsed[is_open])
        earliest[latest > _ALWAYS] = latest[latest > _ALWAYS]
        np.minimum.at(earliest, circles[first_pending:], elapsed[first_pending:])
        return earliest

    def _earliest_edges(
        self, values: np.ndarray, timeline: Timeline, starts: np.ndarray
    ) -> np.ndarray:
        """For each row's segment. A fill needs each channel's last reading before its circle's start."""
        times, is_first = timeline.elapsed, np.diff(timeline.segments, prepend=-2) != 0
        if not len(times):
            return times
        read_at = np.where(np.isnan(values) | (times >= starts)[:, None], _ALWAYS, times[:, None])
        edges = np.maximum.reduceat(read_at, np.flatnonzero(is_first)).min(axis=1, initial=_NEVER)
        return np.maximum(edges[is_first.cumsum() - 1], starts - self._frequency.horizon)
