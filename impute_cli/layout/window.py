"""Hold rows back until all that their fills depend on has been read, and no longer."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from impute_cli.columns.rows import Rows
from impute_cli.layout.series import Neighbourhood, Placed
from impute_cli.layout.timeline import Frequency, Timeline


class Window:
    def __init__(self, n_inputs: int, frequency: Frequency) -> None:
        self._frequency = frequency
        self._values = np.zeros((0, n_inputs), np.float32)  # rows that went on, then pending ones
        self._timeline = Timeline.join([])
        self._pending: list[Rows] = []

    def apply(
        self, items: Iterable[Placed], is_slow: Callable[[], bool]
    ) -> Iterator[tuple[Rows, Neighbourhood]]:
        for placed in items:
            self._values = np.concatenate([self._values, placed.rows.matrix.values])
            self._timeline = Timeline.join([self._timeline, placed.timeline])
            self._pending.append(placed.rows)
            yield from self._release(placed.open_segments, may_split=is_slow())
        yield from self._release(set(), may_split=False)

    def _release(
        self, open_segments: set[int], may_split: bool
    ) -> Iterator[tuple[Rows, Neighbourhood]]:
        order = self._timeline.order()
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        values, timeline = self._values[order], self._timeline.take(order)
        first = len(order) - sum(map(len, self._pending))
        is_settled = self._is_settled(values, timeline, open_segments)[places]

        while self._pending:
            rows = self._pending[0]
            waits = rows.to_fill.any(axis=1) & ~is_settled[first : first + len(rows)]
            if not waits.any():
                self._pending.pop(0)
            elif waits[0] or not may_split:
                break
            else:
                rows, self._pending[0] = rows.split(int(waits.argmax()))
            yield rows, Neighbourhood(values, timeline, places[first : first + len(rows)])
            first += len(rows)
        self._forget(first, open_segments)

    def _is_settled(
        self, values: np.ndarray, timeline: Timeline, open_segments: set[int]
    ) -> np.ndarray:
        """A fill needs each channel's next reading, within the horizon, and the reach beyond that."""
        is_settled = np.ones(len(values), bool)
        for segment in open_segments:
            own = slice(*np.searchsorted(timeline.segments, [segment, segment + 1]))
            times = timeline.elapsed[own]
            if not len(times):
                continue
            latest = times[-1] - self._frequency.reach
            recent = slice(*np.searchsorted(times, [latest - self._frequency.horizon, latest]))
            read_at = np.where(
                np.isnan(values[own][recent]), latest - self._frequency.horizon, times[recent, None]
            )
            is_settled[own] = times < read_at.max(
                axis=0, initial=latest - self._frequency.horizon
            ).min(initial=latest)
        return is_settled

    def _forget(self, first_pending: int, open_segments: set[int]) -> None:
        """Drop the rows that no pending or future row can look back to."""
        segments, elapsed = self._timeline.segments, self._timeline.elapsed
        names, which = np.unique(segments, return_inverse=True)
        earliest = np.full(len(names), np.iinfo(np.int64).min)
        np.maximum.at(earliest, which, elapsed)
        earliest[~np.isin(names, list(open_segments))] = np.iinfo(np.int64).max
        np.minimum.at(earliest, which[first_pending:], elapsed[first_pending:])
        kept = np.flatnonzero(elapsed >= earliest[which] - self._frequency.lookahead)
        self._values, self._timeline = self._values[kept], self._timeline.take(kept)
