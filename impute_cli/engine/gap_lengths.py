"""The longest run of holes in each column, counted within each subject and in the order of time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from impute_cli.columns.rows import Rows
from impute_cli.layout.reordering import by_subject
from impute_cli.layout.segments import Segmenter, Stamps
from impute_cli.layout.series import SeriesSpec

_READING, _HOLE, _ABSENT = range(3)


class GapLengths:
    def __init__(self, n_columns: int, series: SeriesSpec | None) -> None:
        self._series, self.longest = series, np.zeros(n_columns, np.int64)
        self._running = np.zeros((0, n_columns), np.int32)  # of each subject
        self._segmenter = Segmenter(series.clock, series.frequency.step) if series else None

    @property
    def needs_a_sort(self) -> bool:
        return bool(self._segmenter and self._segmenter.n_backward)

    def add(self, rows: Rows, stamps: Stamps | None) -> None:
        """Rows in the file's order."""
        subjects = (
            self._segmenter.place(stamps).subjects
            if self._segmenter and stamps
            else np.zeros(len(rows), int)
        )
        self._add(_cells(rows), subjects)

    def count_sorted(self, stamped: Iterable[tuple[Rows, Stamps]]) -> None:
        assert self._series
        self.longest[:], self._running = 0, self._running[:0]
        marked: Iterator[tuple[Rows, Stamps]] = (
            (replace(rows, fates=_cells(rows)), own) for rows, own in stamped
        )
        for placed in by_subject(marked, self._series, {}):
            self._add(placed.rows.fates, placed.timeline.subjects)

    def _add(self, cells: np.ndarray, subjects: np.ndarray) -> None:
        order = np.argsort(subjects, kind="stable")
        cells, subjects = cells.T[:, order], subjects[order]
        n_new = max(subjects.max(initial=-1) + 1 - len(self._running), 0)
        self._running, is_first = (
            np.pad(self._running, ((0, n_new), (0, 0))),
            np.diff(subjects, prepend=-1) != 0,
        )
        firsts, lasts = np.flatnonzero(is_first), np.flatnonzero(np.roll(is_first, -1))
        for column, own in enumerate(cells if len(subjects) else ()):
            starts = np.flatnonzero(is_first | (own == _READING))
            lengths = np.add.reduceat(own == _HOLE, starts, dtype=np.int64)
            lengths[np.searchsorted(starts, firsts)] += self._running[subjects[firsts], column] * (
                own[firsts] != _READING
            )
            self._running[subjects[lasts], column] = lengths[
                np.searchsorted(starts, lasts, "right") - 1
            ]
            self.longest[column] = max(self.longest[column], lengths.max())


def _cells(rows: Rows) -> np.ndarray:
    cells = np.array([reading.is_hole for reading in rows.readings], np.uint8)
    for position, own in enumerate(cells):
        if rows.batch and (is_absent := rows.batch.absent(position)) is not None:
            own[is_absent] = _ABSENT
    return cells.T
