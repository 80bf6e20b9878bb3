"""Fills as a patch of the holes, P_Ω(X) + P_Ω⊥(Z), with the columns that say how sure they are."""

import numpy as np
import polars as pl

from impute_cli.engine.decode import ColumnFills, Filled
from impute_cli.engine.estimate import Request
from impute_cli.engine.fill import Filler
from impute_cli.tables.base import Fill, Patch

_NO_FILLS = ColumnFills(np.zeros(0, int), np.zeros(0))


def numbering(draw: int | None, numbers: np.ndarray) -> list[pl.Series]:
    return [] if draw is None else [pl.Series(np.full_like(numbers, draw)), pl.Series(numbers + 1)]


class FillPatcher:
    def __init__(self, filler: Filler, draw: int | None) -> None:
        codec, options = self._codec, self._options = filler.codec, filler.options
        self.request = Request(options.interval, options.max_uncertainty, draw, options.seed)
        # In the bundle's order and under its names, so that every file gets the same columns.
        positions = (codec.positions.get(column.name) for column in codec.schema.columns)
        filled = [p for p in positions if p is not None and codec.columns[p].is_filled]
        self.parts = [(position, part) for position in filled for part in self._parts(position)]
        self.numbering_names = [".imp", ".id"] if options.draws else []
        self.added_names = [
            f"{codec.columns[p].name}_{part}" for p, part in self.parts
        ] + self.numbering_names

    def patch(self, filled: Filled) -> Patch:
        added = [*self.added(filled).values(), *numbering(self.request.draw, filled.rows.numbers)]
        named = zip(added, self.added_names, strict=True)
        return Patch(self.fills(filled), [column.alias(name) for column, name in named])

    def fills(self, filled: Filled) -> dict[int, Fill]:
        fills = {p: Fill(own.rows, self._spelt(p, own)) for p, own in filled.fills.items()}
        if self._options.with_original:
            fills |= _with_the_other_holes_emptied(filled, fills)
        return fills

    def added(self, filled: Filled) -> dict[tuple[int, str], pl.Series]:
        added = []
        for position in dict.fromkeys(position for position, _ in self.parts):
            if self._options.indicator:
                added.append(pl.Series(filled.rows.is_written[:, position]))
            if self._options.interval:
                added += self._interval(filled, position)
        return dict(zip(self.parts, added, strict=True))

    def _spelt(self, position: int, fills: ColumnFills) -> pl.Series:
        codec = self._codec
        is_text = codec.table.head.cells(position).dtype == pl.String
        if fills.cells is None or (codec.columns[position].is_filled and not is_text):
            return codec.spell(position, fills.values)
        if not fills.cells.has_nulls():
            return fills.cells.cast(codec.table.head.cells(position).dtype)
        return fills.cells.fill_null(codec.spell(position, np.nan_to_num(fills.values)))

    def _parts(self, position: int) -> list[str]:
        interval = ["lower", "upper"] if self._codec.columns[position].numbers else ["probability"]
        return ["imputed"] * self._options.indicator + (interval if self._options.interval else [])

    def _interval(self, filled: Filled, position: int) -> list[pl.Series]:
        """An observed cell is its own bounds, and certain; a cell that stays unknown has none."""
        codec, reading = self._codec, filled.rows.readings[position]
        own = filled.fills.get(position, _NO_FILLS)
        if not codec.columns[position].numbers:
            probability = np.where(reading.is_hole, np.nan, 1.0)
            probability[own.rows] = 1 if own.probability is None else own.probability
            return [codec.spell_share(probability)]
        cells = filled.batch.cells(position)
        observed = (
            cells.str.strip_chars() if cells.dtype == pl.String else pl.Series(reading.values)
        )
        observed = observed.set(pl.Series(np.isnan(reading.values)), None)
        ends = own.bounds or (own.values, own.values)
        return [observed.clone().scatter(own.rows, codec.spell(position, end)) for end in ends]


def _with_the_other_holes_emptied(filled: Filled, fills: dict[int, Fill]) -> dict[int, Fill]:
    """mice would take a marker such as -999 for a reading."""
    emptied, to_fill = {}, filled.rows.is_written
    for position, reading in enumerate(filled.rows.readings):
        cells = filled.batch.cells(position)
        rows = np.flatnonzero(
            reading.is_hole & cells.is_not_null().to_numpy() & ~to_fill[:, position]
        )
        if len(rows):
            own = fills.get(position, Fill(rows[:0], cells.clear()))
            values = own.values.clone().extend_constant(None, len(rows))
            all_rows = np.concatenate([own.rows, rows])
            emptied[position] = Fill(np.sort(all_rows), values.gather(np.argsort(all_rows)))
    return emptied
