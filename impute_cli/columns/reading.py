"""Read a column's cells by its stored role: which are holes, and what the others are worth."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from impute_cli.columns.cells import as_text
from impute_cli.columns.column import Column, Role, Schema
from impute_cli.columns.labels import coder, is_true_or_false
from impute_cli.columns.number_text import NumberStyle, parse
from impute_cli.columns.scaling import WILD_RANGES
from impute_cli.columns.stated import numbers_among
from impute_cli.tables.hole_words import OVERFLOWS, is_conventional

_VALUE, _HOLE, _BARE_HOLE, _ODD, _KEPT = range(5)
_LIMIT = r"^\s*([<>≤≥])=?\s*(-?[\d.,]*\d)"


@dataclass
class Reading:
    values: np.ndarray  # float64: a number or a label's code; NaN for a hole or an unknown
    is_hole: np.ndarray
    markers: Counter[str] = field(default_factory=Counter)  # the holes that were not empty
    odd: Counter[str] = field(default_factory=Counter)  # strays among numbers, unseen labels
    kept: Counter[str] = field(default_factory=Counter)  # codes, and results such as <0.5
    limits: np.ndarray | None = None  # (rows, 2) what such a result lies between; else NaN

    @classmethod
    def join(cls, parts: Sequence[Reading]) -> Reading:
        values, is_hole, *counted, _ = zip(*(vars(part).values() for part in parts), strict=True)
        markers, odd, kept = (sum(own, Counter[str]()) for own in counted)
        return cls(np.concatenate(values), np.concatenate(is_hole), markers, odd, kept)

    def take(self, rows: slice) -> Reading:
        """What has been counted goes with the first rows."""
        counted = Reading(self.values, self.is_hole) if rows.start else self
        limits = None if self.limits is None else self.limits[rows]
        return replace(counted, values=self.values[rows], is_hole=self.is_hole[rows], limits=limits)


class ColumnReader:
    def __init__(self, column: Column, schema: Schema, style: NumberStyle) -> None:
        self.column, self._file_markers, self._style = column, schema.markers, style
        self._reads_limits, self._codes = (
            schema.reads_limits and column.numbers,
            numbers_among(column.holes.kept),
        )
        self._code_of = coder(column.labels) if column.labels else None
        match = column.labels.match if column.labels else None
        # Among words the usual spellings may be meant; elsewhere they cannot be.
        is_worded = match in ("text", "truth") and column.role not in (Role.FLAG, Role.IDENTIFIER)
        is_worded &= not (column.labels and is_true_or_false(column.labels.names))
        self._takes_usual = column.holes.guess and not is_worded and column.role != Role.TEXT
        self.needs_numbers = bool(
            column.numbers or column.holes.markers or self._codes or match == "number"
        )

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
        if self._codes:
            is_code = np.isin(values, self._codes)
            reading.kept.update(
                {
                    f"{v:.10g}": int(n)
                    for v, n in zip(*np.unique(values[is_code], return_counts=True), strict=True)
                }
            )
            unread &= ~is_code
        if unread.any() and (cells.dtype == pl.String or self.column.numbers or self._code_of):
            self._read_words(reading, cells, np.flatnonzero(unread), quoted)
        if unread.any() and self._reads_limits and cells.dtype == pl.String:
            self._read_limits(reading, cells, np.flatnonzero(unread))
        if self._codes:
            reading.values[is_code] = np.nan
        return reading

    def _read_limits(self, reading: Reading, cells: pl.Series, rows: np.ndarray) -> None:
        sign, limit = cells.gather(rows).str.extract_groups(_LIMIT).struct.unnest()
        if not sign.count():
            return
        limits, is_below = (
            parse(limit, self._style, takes_either_mark=True),
            sign.is_in(["<", "≤"]).fill_null(False).to_numpy(),
        )
        reading.limits = np.full((len(cells), 2), np.nan)
        reading.limits[rows, is_below.astype(int)] = limits
        for word in [word for word in reading.odd if re.match(_LIMIT, word)]:
            reading.kept[word] = reading.odd.pop(word)

    def _read_markers(self, reading: Reading) -> None:
        values, markers = reading.values, list(self.column.holes.markers)
        if self.column.holes.guess and self.column.role != Role.EXCLUDED:
            markers += [value for value in self._late_markers(values) if value not in self._codes]
        for marker in markers:
            is_marker = values == marker
            if is_marker.any():
                reading.markers[f"{marker:.10g}"] = int(is_marker.sum())
                reading.is_hole |= is_marker
                values[is_marker] = np.nan

    def _late_markers(self, values: np.ndarray) -> list[float]:
        """Markers that the column did not hold at the fit count once they lie far outside it."""
        numbers = self.column.numbers
        floor = min(2 * numbers.low - numbers.high, 0) if numbers else 0
        above: set[float] = set()
        if numbers and numbers.low < numbers.high:
            ceiling = numbers.high + WILD_RANGES * (numbers.high - numbers.low)
            above = set(values[values > ceiling].tolist()) - set(numbers.suspects)
        return [value for value in OVERFLOWS if value in above] + [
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
        judged = list(
            map(self._judge, spellings, reading.values[rows[firsts]].tolist(), strict=True)
        )
        if not judged:
            return
        which = words.replace_strict(distinct, np.arange(len(distinct))).to_numpy()
        kinds, codes = (np.array(part)[which] for part in zip(*judged, strict=True))
        if (kinds == _BARE_HOLE).any():
            kinds = np.where(kinds == _BARE_HOLE, np.where(quoted()[rows], _VALUE, _HOLE), kinds)
        reading.is_hole[rows] = kinds == _HOLE
        reading.values[rows] = np.where(kinds == _VALUE, codes, np.nan)
        for kind, tally in ((_HOLE, reading.markers), (_ODD, reading.odd), (_KEPT, reading.kept)):
            counts = np.bincount(which[kinds == kind])
            for index in np.flatnonzero(counts).tolist():
                if spellings[index]:
                    tally[spellings[index]] += int(counts[index])

    def _judge(self, spelling: str, number: float) -> tuple[int, float]:
        holes = self.column.holes
        code = self._code_of(spelling, number) if self._code_of else None
        value = np.nan if code is None else float(code)
        if spelling in holes.kept:
            return _KEPT, np.nan
        if not spelling or spelling in holes.spellings:
            return _HOLE, np.nan
        if spelling in holes.bare_spellings:
            return _BARE_HOLE, value
        if code is not None:
            return _VALUE, value
        if self._takes_usual and self.column.hole_words.fullmatch(spelling):
            return _HOLE, np.nan
        is_odd = self.column.numbers or (self._code_of and self.column.role != Role.IDENTIFIER)
        return (_ODD if is_odd else _VALUE), np.nan


def _nulls(cells: pl.Series, numbers: np.ndarray | None) -> np.ndarray:
    if numbers is not None and np.count_nonzero(is_nan := np.isnan(numbers)) == cells.null_count():
        return is_nan  # much quicker than unpacking polars' bits
    return cells.is_null().to_numpy(writable=True)
