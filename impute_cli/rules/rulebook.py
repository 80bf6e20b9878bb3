"""Apply a fit's rules to rows: leave and deduce before the model, and reconcile after it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from impute_cli.columns.cells import as_text
from impute_cli.columns.codec import Codec, Use
from impute_cli.columns.column import Column, Role
from impute_cli.columns.decoding import rounded
from impute_cli.columns.kinds.bounds import Bounds
from impute_cli.columns.kinds.levels import Levels
from impute_cli.columns.rows import MEANT_TO_STAY, Fate, Rows, Ruled
from impute_cli.rules.contract import Deduction, Guesses, Known, Rule
from impute_cli.rules.stated import Derived

_N_SWEEPS = 6


def known_of(
    codec: Codec,
    rows: Rows,
    text: Callable[[int], pl.Series] | None = None,
    with_deduced: bool = False,
) -> Known:
    """The observed cells. Wild readings count as unknown."""
    positions, batch = codec.positions, rows.batch
    values = {name: rows.readings[position].values for name, position in positions.items()}
    for j in np.flatnonzero(rows.matrix.is_wild.any(axis=0)).tolist():
        name = codec.inputs[j].name
        values[name] = np.where(rows.matrix.is_wild[:, j], np.nan, values[name])
    ruled = {
        codec.columns[position].name: own for position, own in rows.ruled.items() if with_deduced
    }
    values |= {name: own.values for name, own in ruled.items()}

    @cache
    def text_of(name: str) -> pl.Series:
        if text:
            return text(positions[name])
        assert batch
        return as_text(batch.cells(positions[name]))

    return Known(
        {name: codec.columns[position] for name, position in positions.items()},
        values,
        {name: rows.readings[position].is_hole for name, position in positions.items()},
        text_of,
        rows.numbers,
        {name: own.slack for name, own in ruled.items()},
    )


class Rulebook:
    def __init__(self, rules: Sequence[Rule], undeduced: Collection[str] = ()) -> None:
        """In the `undeduced` columns the model did better than the rules that were found."""
        self.rules, self._undeduced = list(rules), undeduced
        self.names = list(dict.fromkeys(name for rule in rules for name in rule.names))

    def apply(self, codec: Codec, rows: Rows) -> Rows:
        """The model reads what was deduced, and takes neither that nor what does not apply for an outage."""
        if not self.rules:
            return rows
        known, fates, is_empty = known_of(codec, rows), rows.fates.copy(), rows.is_empty
        is_wanted = {}
        for name in self.names:
            position = codec.positions[name]
            # A column that the model does not fill may still be settled, except in an empty row.
            may_settle = (fates[:, position] == Fate.FILL) | (
                (fates[:, position] == Fate.NOTHING) & ~is_empty
            )
            is_wanted[name] = (
                known.is_hole[name] & may_settle & (codec.uses[position] is Use.AS_FITTED)
            )
        # What does not apply is not deduced; and a condition may itself have been deduced.
        left = self.left(known, is_wanted, MEANT_TO_STAY)
        known, ruled = self.deduce(
            known, {name: own & (left.get(name, -1) < 0) for name, own in is_wanted.items()}
        )
        for name, own in ruled.items():
            fates[own.rule >= 0, codec.positions[name]] = Fate.DEDUCED
        rows = replace(
            rows, fates=fates, ruled={codec.positions[name]: own for name, own in ruled.items()}
        )
        is_open = {name: fates[:, codec.positions[name]] == Fate.FILL for name in self.names}
        rows = self.leaving(codec, rows, known, is_open)
        if not (rows.ruled and rows.batch):
            return rows
        readings = list(rows.readings)
        for position, own in rows.ruled.items():
            reading = readings[position]
            values = np.where(reading.is_hole, own.values, reading.values)
            readings[position] = replace(
                reading, values=values, is_hole=reading.is_hole & (own.rule < 0)
            )
        return replace(rows, matrix=codec.to_matrix(readings, rows.batch.cells))

    def leaving(
        self, codec: Codec, rows: Rows, known: Known, is_open: Mapping[str, np.ndarray]
    ) -> Rows:
        if not (left := self.left(known, is_open)):
            return rows
        fates, ruled, why = (
            rows.fates.copy(),
            dict(rows.ruled),
            np.array([rule.fate for rule in self.rules]),
        )
        for name, by in left.items():
            position = codec.positions[name]
            own = ruled.get(position, Ruled(by, known.values[name], np.zeros(len(by))))
            ruled[position] = own._replace(rule=np.maximum(own.rule, by))
            fates[by >= 0, position] = why[by[by >= 0]]
        return replace(rows, fates=fates, ruled=ruled)

    def informed_by(self, known: Known) -> Rulebook:
        """Ready for a table that is all in these rows."""
        rules = [
            rule.informed([rule.study(known)])[0] if rule.reads_the_file else rule
            for rule in self.rules
        ]
        return Rulebook(rules, self._undeduced)

    def left(
        self,
        known: Known,
        is_wanted: Mapping[str, np.ndarray],
        fates: Collection[Fate] = tuple(Fate),
    ) -> dict[str, np.ndarray]:
        """By column, the number of the rule that leaves each wanted hole, or -1."""
        by: dict[str, np.ndarray] = {}
        for number, rule in enumerate(self.rules):
            if (
                rule.fate in fates
                and (left := rule.leave(known))
                and (is_left := left[1] & is_wanted[left[0]]).any()
            ):
                own = by.setdefault(left[0], np.full(len(known), -1, np.int16))
                own[is_left & (own < 0)] = number
        return by

    def deduce(
        self,
        known: Known,
        is_wanted: Mapping[str, np.ndarray],
        changed: Iterable[str] | None = None,
    ) -> tuple[Known, dict[str, Ruled]]:
        """Chain the rules until they settle no more of the wanted cells."""
        values, slack, is_wanted = dict(known.values), dict(known.slack), dict(is_wanted)
        known, due = (
            replace(known, values=values, slack=slack),
            set(self.names if changed is None else changed),
        )
        ruled: dict[str, Ruled] = {}
        while due:
            tried, due = due, set()
            for number, rule in enumerate(self.rules):
                if tried.isdisjoint(rule.names) or not any(
                    is_wanted[name].any() for name in rule.names
                ):
                    continue
                for found in rule.deduce(known):
                    name, column = found.name, known.columns[found.name]
                    settled = _as_written(found, column)
                    is_new = is_wanted[name] & (
                        ~np.isnan(settled)
                        if found.cells is None
                        else found.cells.is_not_null().to_numpy()
                    )
                    is_new &= (
                        column.is_filled
                        or column.role == Role.IDENTIFIER
                        or found.cells is not None
                    ) and (rule.is_stated or name not in self._undeduced)
                    if is_new.any():
                        values[name] = np.where(is_new, settled, values[name])
                        slack[name] = np.where(is_new, found.slack, slack.get(name, 0))
                        by = np.where(is_new, number, ruled[name].rule if name in ruled else -1)
                        ruled[name] = Ruled(by, values[name], slack[name], found.cells)
                        is_wanted[name] = is_wanted[name] & ~is_new
                        due.add(name)
        return known, ruled

    def reconcile(
        self,
        known: Known,
        fills: Mapping[str, np.ndarray],
        errors: Mapping[str, float],
        settle: Callable[[str, np.ndarray, np.ndarray], np.ndarray],
    ) -> dict[str, np.ndarray]:
        """Fills, by row and NaN where there is none, that obey the rules together.

        They are first moved to where the rules hold. Then one column at a time takes values that it
        can hold, by `settle(name, rows, values)`, and the rules work out what follows from those.
        """
        asked = np.flatnonzero(~np.isnan(np.array(list(fills.values()))).all(axis=0))
        whole, known, fills = (
            known,
            known.take(asked),
            {name: own[asked] for name, own in fills.items()},
        )
        is_open = {
            name: ~np.isnan(fills.get(name, np.full(len(known), np.nan))) for name in self.names
        }
        values = {
            name: np.where(is_open[name], fills.get(name, np.nan), known.values[name])
            for name in self.names
        }
        guesses = Guesses(values, is_open, dict(is_open), errors, known.columns)
        for rule in self.rules * _N_SWEEPS:
            rule.adjust(guesses)
        for name in sorted(
            (name for name in self.names if name in fills),
            key=lambda name: self._turn(known.columns[name]),
        ):
            if not len(rows := np.flatnonzero(is_open[name])):
                continue
            for rule in (rule for rule in self.rules if name in rule.names):
                rule.adjust(guesses)
            values[name][rows], is_open[name] = (
                settle(name, asked[rows], values[name][rows]),
                np.zeros(len(known), bool),
            )
            known = replace(known, values={**known.values, name: values[name]})
            known, ruled = self.deduce(known, is_open, [name])
            for other, own in ruled.items():
                is_set = own.rule >= 0
                values[other][is_set], is_open[other] = own.values[is_set], is_open[other] & ~is_set
        settled = {name: whole.values[name].copy() for name in fills}
        for name in settled:
            settled[name][asked] = values[name]
        return settled

    def _turn(self, column: Column) -> tuple[bool, bool, float]:
        """Those with the fewest values go first, and what is stated to follow from others last."""
        levels = column.kind_of(Levels)
        is_derived = any(
            isinstance(rule, Derived) and rule.column == column.name for rule in self.rules
        )
        fineness = column.numbers.scale / column.numbers.precision.unit if column.numbers else 0
        return is_derived, bool(column.numbers and not levels), fineness


def _as_written(found: Deduction, column: Column) -> np.ndarray:
    """A deduced value outranks its kind, unless rounding is all that parts them, or a bound was stated."""
    if not column.numbers:
        return found.values
    values, nowhere = found.values, np.zeros(len(found.values), bool)
    if np.any(found.slack):
        levels = column.kind_of(Levels)
        usual = (
            levels.settle(np.nan_to_num(values), nowhere, "fill")
            if levels
            else values.clip(0 if column.numbers.low >= 0 else -np.inf)
        )
        values = rounded(np.where(np.abs(usual - values) <= found.slack, usual, values), column)
    elif found.cells is None:
        values = rounded(values, column)
    if bounds := column.kind_of(Bounds):
        values = bounds.settle(values, nowhere, "fill")
    return values
