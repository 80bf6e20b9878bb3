"""Read a column's cells by its stored role: which are holes, and what the others are worth."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from impute_cli.columns.column import Column, Role
from impute_cli.columns.labels import coder, is_true_or_false
from impute_cli.columns.profile import as_text
from impute_cli.tables.hole_words import USUAL_HOLES, is_conventional

_VALUE, _HOLE, _BARE_HOLE, _ODD = range(4)


@dataclass
class Reading:
    values: np.ndarray  # float64: a number or a label's code; NaN for a hole or an unknown
    is_hole: np.ndarray
    markers: Counter[str] = field(default_factory=Counter)  # the holes that were not empty
    odd: Counter[str] = field(default_factory=Counter)  # strays among numbers, unseen labels

    @classmethod
    def join(cls, parts: Sequence["Reading"]) -> "Reading":
        values, is_hole, markers, odd = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(
            np.concatenate(values),
            np.concatenate(is_hole),
            sum(markers, Counter()),
            sum(odd, Counter()),
        )

    def take(self, rows: slice) -> "Reading":
        """What has been counted goes with the first rows."""
        counted = () if rows.start else (self.markers, self.odd)
        return Reading(self.values[rows], self.is_hole[rows], *counted)


class ColumnReader:
    def __init__(self, column: Column, file_markers: Sequence[float]) -> None:
        self.column, self._file_markers = column, file_markers
        self._code_of = coder(column.labels) if column.labels else None
        match = column.labels.match if column.labels else None
        # Among words the usual spellings may be meant; elsewhere they cannot be.
        is_worded = match in ("text", "truth") and column.role != Role.FLAG
        is_worded &= not (column.labels and is_true_or_false(column.labels.names))
        self._takes_usual = column.holes.guess and not is_worded and column.role != Role.TEXT
        self.needs_numbers = bool(column.numbers or column.holes.markers or match == "number")

    def read(
        self, cells: pl.Series, numbers: np.ndarray | None, quoted: Callable[[], np.ndarray]
    ) -> Reading:
        """`numbers` holds the cells' values, if `needs_numbers`, and is used up."""
        if cells.dtype.is_float():
            cells = cells.fill_nan(None)
        values = np.full(len(cells), np.nan) if numbers is None else numbers
        reading = Reading(values, _nulls(cells, numbers))
        if numbers is not None:
            self._read_markers(reading)
        unread = ~reading.is_hole if self._code_of else ~reading.is_hole & np.isnan(values)
        if unread.any() and (cells.dtype == pl.String or self.column.numbers or self._code_of):
            self._read_words(reading, cells, np.flatnonzero(unread), quoted)
        return reading

    def _read_markers(self, reading: Reading) -> None:
        values, markers = reading.values, list(self.column.holes.markers)
        if self.column.holes.guess and self.column.role != Role.EXCLUDED:
            markers += self._late_markers(values)
        for marker in markers:
            is_marker = values == marker
            if is_marker.any():
                reading.markers[f"{marker:.10g}"] = int(is_marker.sum())
                reading.is_hole |= is_marker
                values[is_marker] = np.nan

    def _late_markers(self, values: np.ndarray) -> list[float]:
        """Markers that the column did not hold at the fit count once they lie far below it."""
        numbers = self.column.numbers
        floor = min(2 * numbers.low - numbers.high, 0) if numbers else 0
        return [
            value
            for value in sorted(set(values[values < min(floor, -98)].tolist()))
            if value in self._file_markers or is_conventional(value)
        ]

    def _read_words(
        self, reading: Reading, cells: pl.Series, rows: np.ndarray, quoted: Callable[[], np.ndarray]
    ) -> None:
        """Judge each distinct spelling once."""
        words = cells if len(rows) == len(cells) else cells.gather(rows)
        if not (self.column.numbers or self._code_of):  # free text: only short cells can be holes
            is_short = (words.str.len_bytes() < 24) & ~words.str.contains("[0-9].*[0-9].*[0-9]")
            is_short |= words.is_in(self.column.holes.spellings)
            words, rows = words.filter(is_short), rows[is_short.to_numpy()]
        firsts = words.arg_unique().to_numpy()
        distinct = words.gather(firsts)
        spellings = as_text(distinct).fill_null("").to_list()
        judged = list(map(self._judge, spellings, reading.values[rows[firsts]].tolist()))
        if not judged:
            return
        which = words.replace_strict(distinct, np.arange(len(distinct))).to_numpy()
        kinds, codes = (np.array(part)[which] for part in zip(*judged, strict=True))
        if (kinds == _BARE_HOLE).any():
            kinds = np.where(kinds == _BARE_HOLE, np.where(quoted()[rows], _VALUE, _HOLE), kinds)
        reading.is_hole[rows] = kinds == _HOLE
        reading.values[rows] = np.where(kinds == _VALUE, codes, np.nan)
        for kind, tally in ((_HOLE, reading.markers), (_ODD, reading.odd)):
            counts = np.bincount(which[kinds == kind])
            for index in np.flatnonzero(counts).tolist():
                if spellings[index]:
                    tally[spellings[index]] += int(counts[index])

    def _judge(self, spelling: str, number: float) -> tuple[int, float]:
        holes = self.column.holes
        code = self._code_of(spelling, number) if self._code_of else None
        value = np.nan if code is None else float(code)
        if not spelling or spelling in holes.spellings:
            return _HOLE, np.nan
        if spelling in holes.bare_spellings:
            return _BARE_HOLE, value
        if code is not None:
            return _VALUE, value
        if self._takes_usual and USUAL_HOLES.fullmatch(spelling):
            return _HOLE, np.nan
        return (_ODD if self.column.numbers or self._code_of else _VALUE), np.nan


def _nulls(cells: pl.Series, numbers: np.ndarray | None) -> np.ndarray:
    if numbers is not None and np.count_nonzero(is_nan := np.isnan(numbers)) == cells.null_count():
        return is_nan  # much quicker than unpacking polars' bits
    return cells.is_null().to_numpy(writable=True)
