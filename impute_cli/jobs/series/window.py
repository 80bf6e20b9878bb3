"""Hold rows back until all that their fills depend on has been read, and no longer."""

from collections.abc import Iterator, Sequence

import numpy as np

from impute_cli.jobs.binding import Binding, Work
from impute_cli.models.timeline import Rhythm, Timeline


def concatenate(works: Sequence[Work]) -> tuple[np.ndarray, Timeline]:
    timelines = [work.timeline for work in works if work.timeline]
    return np.concatenate([work.matrix.values for work in works]), Timeline.join(timelines)


class Window:
    def __init__(self, binding: Binding, rhythm: Rhythm) -> None:
        self._rhythm, self._is_slow = rhythm, binding.table.is_slow
        self._values = np.zeros(
            (0, len(binding.inputs)), np.float32
        )  # remembered, then pending rows
        self._timeline = Timeline.join([])
        self._pending: list[Work] = []

    def remember(self, work: Work) -> None:
        values, timeline = concatenate([work])
        self._values = np.concatenate([self._values, values])
        self._timeline = Timeline.join([self._timeline, timeline])

    def push(self, work: Work, open_series: set[int]) -> Iterator[Work]:
        self.remember(work)
        self._pending.append(work)
        return self._release(open_series)

    def flush(self) -> Iterator[Work]:
        return self._release(set())

    def _release(self, open_series: set[int]) -> Iterator[Work]:
        order = self._timeline.order()
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        values, timeline = self._values[order], self._timeline.take(order)
        first = len(order) - sum(work.batch.n_rows for work in self._pending)
        is_settled = self._is_settled(values, timeline, open_series)[places]

        while self._pending:
            work = self._pending[0]
            waits = work.wanted.any(axis=1) & ~is_settled[first : first + work.batch.n_rows]
            if not waits.any():
                self._pending.pop(0)
            elif waits[0] or not self._is_slow():
                break
            else:
                work, self._pending[0] = work.split(int(waits.argmax()))
            work.neighbourhood = values, timeline, places[first : first + work.batch.n_rows]
            first += work.batch.n_rows
            yield work
        self._forget(first, open_series)

    def _is_settled(
        self, values: np.ndarray, timeline: Timeline, open_series: set[int]
    ) -> np.ndarray:
        """A fill needs each channel's next reading, within the horizon, and the reach beyond that."""
        is_settled = np.ones(len(values), bool)
        for series in open_series:
            own = slice(*np.searchsorted(timeline.series, [series, series + 1]))
            times = timeline.elapsed[own]
            if not len(times):
                continue
            latest = times[-1] - self._rhythm.reach
            recent = slice(*np.searchsorted(times, [latest - self._rhythm.horizon, latest]))
            read_at = np.where(
                np.isnan(values[own][recent]), latest - self._rhythm.horizon, times[recent, None]
            )
            is_settled[own] = times < read_at.max(
                axis=0, initial=latest - self._rhythm.horizon
            ).min(initial=latest)
        return is_settled

    def _forget(self, first_pending: int, open_series: set[int]) -> None:
        """Drop the rows that no pending or future row can look back to."""
        series, elapsed = self._timeline.series, self._timeline.elapsed
        names, which = np.unique(series, return_inverse=True)
        earliest = np.full(len(names), np.iinfo(np.int64).min)
        np.maximum.at(earliest, which, elapsed)
        earliest[~np.isin(names, list(open_series))] = np.iinfo(np.int64).max
        np.minimum.at(earliest, which[first_pending:], elapsed[first_pending:])
        kept = np.flatnonzero(elapsed >= earliest[which] - self._rhythm.lookahead)
        self._values, self._timeline = self._values[kept], self._timeline.take(kept)
