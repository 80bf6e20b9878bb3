"""Keep track of a run's fills as they pass: what is left and where, broken rules, and expected errors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from impute_cli.bundle import Manifest
from impute_cli.columns.clock import NO_TIME
from impute_cli.columns.codec import Codec
from impute_cli.columns.decoding import difference, in_own_units
from impute_cli.columns.kinds.angle import Angle
from impute_cli.columns.matrix import unstandardize
from impute_cli.columns.rows import MEANT_TO_STAY, Fate, Rows
from impute_cli.engine.decode import Filled
from impute_cli.engine.estimate import chances_of_scoring
from impute_cli.engine.outcome import ExpectedError
from impute_cli.health.faults import NO_FAULTS, Sign, faults, joined
from impute_cli.layout.places import Places
from impute_cli.rules.contract import Rule
from impute_cli.rules.rulebook import known_of


class Setting(NamedTuple):
    manifest: Manifest
    codec: Codec
    rules: Sequence[Rule]
    places: Places


class Observer:
    level: float | None = None  # of the intervals that it needs
    needs_every_error = False

    def begin(self, setting: Setting) -> None:
        """Before each pass over the table."""
        self.setting = setting

    def note(self, filled: Filled) -> Any:
        """What it keeps of a batch. It runs on any thread."""

    def add(self, noted: Any) -> None:
        """In the table's order."""


class Audience(NamedTuple):
    observers: Sequence[Observer] = ()
    warn: Callable[[str], None] = lambda warning: None  # at once, since a live pipe may never end


NOBODY = Audience()


def spots_of(rows: Rows) -> np.ndarray:
    """A plain table is one subject with no time."""
    if rows.spots is not None:
        return rows.spots
    return np.column_stack(np.broadcast_arrays(0, NO_TIME, rows.numbers))


def expected_errors(codec: Codec, filled: Filled, position: int) -> np.ndarray:
    """By row, in the column's units or as the chance of a wrong label; NaN where it was not worked out."""
    column, found, inputs = codec.columns[position], filled.estimate, codec.inputs_of.get(position)
    errors, rows = (
        np.full(len(filled.rows), np.nan),
        np.flatnonzero(filled.rows.to_fill[:, position]),
    )
    if found.errors is None or not inputs:
        return errors
    rows = rows[~np.isnan(found.errors[rows, inputs[0]])]
    z, own = (part[rows][:, inputs] for part in (found.values, found.errors))
    if angle := column.kind_of(Angle):
        errors[rows] = angle.half_width(z, z - own, z + own)
    elif column.numbers:
        errors[rows] = (unstandardize(z + own, column) - unstandardize(z - own, column))[:, 0] / 2
    else:
        errors[rows] = own[:, 0]
    return errors


class ExpectedErrors(Observer):
    """A fill is the best guess, so a line errs by as much again as it lies from the fill."""

    def begin(self, setting: Setting) -> None:
        super().begin(setting)
        self._totals = np.zeros((len(setting.codec.columns), 3))

    def note(self, filled: Filled) -> np.ndarray:
        codec, found, totals = self.setting.codec, filled.estimate, np.zeros_like(self._totals)
        chances = chances_of_scoring(filled.rows.numbers)
        for position in filled.fills:
            errors, column = expected_errors(codec, filled, position), codec.columns[position]
            rows = np.flatnonzero(~np.isnan(errors) & (chances > 0))
            squares = line_squares = errors[rows] ** (2 if column.numbers else 1)
            if column.numbers and found.line is not None and len(rows):
                fills, lines = (
                    in_own_units(np.nan_to_num(part[rows][:, codec.inputs_of[position]]), column)
                    for part in (found.values, found.line)
                )
                line_squares = squares + difference(fills, lines, column) ** 2
            totals[position] = [(own / chances[rows]).sum() for own in (1, squares, line_squares)]
        return totals

    def add(self, noted: np.ndarray) -> None:
        self._totals += noted

    def of(self, position: int) -> ExpectedError | None:
        n_cells, squares, line_squares = self._totals[position].tolist()
        if not n_cells:
            return None
        if not self.setting.codec.columns[position].numbers:
            return ExpectedError(squares / n_cells, None)
        # That model's nearby level is not the line.
        line = (
            None if self.setting.manifest.model == "previous" else (line_squares / n_cells) ** 0.5
        )
        return ExpectedError((squares / n_cells) ** 0.5, line)


class HolesLeft(Observer):
    def begin(self, setting: Setting) -> None:
        super().begin(setting)
        self._found = pl.DataFrame(
            schema=dict.fromkeys(("fate", "subject", "first", "last"), pl.Int64)
        )

    def note(self, filled: Filled) -> pl.DataFrame | None:
        fates = filled.rows.fates
        if filled.rows.spots is None or fates.max(initial=0) <= Fate.DEDUCED.value:
            return None
        rows, columns = np.nonzero(fates > Fate.DEDUCED.value)
        subjects, times, _ = filled.rows.spots[rows].T
        own = {
            "fate": fates[rows, columns].astype(np.int64),
            "subject": subjects,
            "first": times,
            "last": times,
        }
        return pl.DataFrame(own).filter(
            ~pl.col("fate").is_in([*map(int, MEANT_TO_STAY)]), times != NO_TIME
        )

    def add(self, noted: pl.DataFrame | None) -> None:
        if noted is not None:
            groups = pl.concat([self._found, noted]).group_by(
                "fate", "subject", maintain_order=True
            )
            self._found = groups.agg(pl.min("first"), pl.max("last"))

    def where(self, fate: Fate) -> tuple[list[str], str | None, str | None]:
        """The subjects, and the first and the last time."""
        own, places = self._found.filter(fate=int(fate)), self.setting.places
        first, last = (places.times(end)[0] for end in own.select(pl.min("first"), pl.max("last")))
        return places.subjects(own["subject"]).drop_nulls().to_list(), first, last


class BrokenRules(Observer):
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules, self.found = rules, NO_FAULTS

    def note(self, filled: Filled) -> list[pl.DataFrame]:
        known, (subjects, times, _) = (
            known_of(self.setting.codec, filled.rows),
            spots_of(filled.rows).T,
        )
        broken = (rule.check(known)[1] & (times != NO_TIME) for rule in self.rules)
        return [
            faults(Sign.BROKEN_RULE, subjects[own], number, times[own], times[own], 1)
            for number, own in enumerate(broken)
            if own.any()
        ]

    def add(self, noted: list[pl.DataFrame]) -> None:
        if noted and (series := self.setting.manifest.series):
            self.found = joined(pl.concat([self.found, *noted]), series.frequency.cycles[0])
