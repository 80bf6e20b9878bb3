"""A subject's own values: constant, as a year of birth, or in step with the clock, as an age."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Self

import numpy as np
from msgspec.structs import replace

from impute_cli.columns.clock import NO_TIME, Clock
from impute_cli.columns.column import Column
from impute_cli.columns.number_text import NumberStyle
from impute_cli.columns.rows import Fate
from impute_cli.layout.segments import names_no_one, subject_names
from impute_cli.rules.contract import FILLABLE, Deduction, Known, Search, are_few, is_beyond_chance
from impute_cli.rules.lookup import Lookup, commonest_share

_DECIMALS = 6  # of a value less its time


class OwnValues(Lookup, frozen=True, tag="own values"):
    """A lookup by the subject. It is read from each file, so a bundle holds no one's."""

    is_of_a_panel: bool = True
    clock: Clock | None = None
    rates: tuple[float, ...] = ()  # of the targets in a millisecond, if they move
    fate: ClassVar[Fate] = Fate.NO_MATCH

    @classmethod
    def find(cls, search: Search) -> Iterator[Self]:
        known, series = search.known, search.series
        if not (series and series.by):
            return
        names = [n for n in known.names_with(*FILLABLE) if n not in series.by]
        blank = cls(series.by, (), is_of_a_panel=series.is_panel)
        subjects = blank.keys_of(known)[:, 0]
        times = (
            _times(known, series.clock)
            if series.clock.columns and series.is_panel
            else subjects * 0
        )
        order = np.lexsort((times, subjects))
        constants, rates = [], {}
        for name in names:
            rows = order[~np.isnan((known.values[name] + times + subjects)[order])]
            pairs = np.flatnonzero(np.diff(subjects[rows]) == 0)
            changes, steps = (np.diff(own[rows])[pairs] for own in (known.values[name], times))
            if _nearly_all(changes == 0):
                constants += [name] * replace(blank, targets=(name,))._holds(known, len(names))
            elif known.columns[name].numbers and steps.any():
                rate = float(np.median(changes[steps > 0] / steps[steps > 0]))
                rule = replace(blank, targets=(name,), clock=series.clock, rates=(rate,))
                if _nearly_all(np.isclose(changes, rate * steps)) and rule._holds(
                    known, len(names)
                ):
                    rates[name] = rate
        # In a series a station's constant may have to stay empty, and a rule leaves one column.
        groups = [tuple(constants)] if series.is_panel else [(name,) for name in constants]
        rules = [replace(blank, targets=own) for own in groups]
        rules.append(
            replace(blank, targets=tuple(rates), clock=series.clock, rates=tuple(rates.values()))
        )
        for rule in (rule for rule in rules if rule.targets):
            informed, n_rows, n_broken = rule.informed([rule.study(known)])
            yield replace(rule, n_rows=n_rows + len(informed.table), n_broken=n_broken)

    def _holds(self, known: Known, n_tried: int) -> bool:
        """A series' state may change once in a thousand rows, so there no row may differ."""
        _, n_rows, n_broken = self.informed([self.study(known)])
        chance = commonest_share(self.values_of(known)[:, 0])
        is_kept = are_few(n_broken, n_rows) if self.is_of_a_panel else not n_broken
        return is_kept and is_beyond_chance(n_rows, n_broken, chance, n_tried / 100)

    @property
    def names(self) -> tuple[str, ...]:
        return super().names + (self.clock.columns if self.clock else ())

    @property
    def n_keys(self) -> int:
        return 1

    def rates_by_name(self) -> dict[str, float]:
        return dict(zip(self.targets, self.rates or [0.0] * len(self.targets), strict=True))

    def describe(self, columns: Mapping[str, Column]) -> str:
        subject, is_one = " and ".join(self.keys), len(self.targets) == 1
        if self.clock:
            return f"for each {subject}, {', '.join(self.targets)} move{'s' * is_one} in step with {self.clock.columns[0]}"
        return f"each {subject} keeps its {', '.join(self.targets)}"

    def keys_of(self, known: Known) -> np.ndarray:
        names = subject_names([known.text(name) for name in self.keys], len(known))
        hashes = names.hash().to_numpy() >> np.uint64(12)
        return np.where(names_no_one(names), np.nan, hashes)[:, None]

    def values_of(self, known: Known) -> np.ndarray:
        values = super().values_of(known)
        return (values - self._moved(known)).round(_DECIMALS) if self.clock else values

    def deduce(self, known: Known) -> Iterator[Deduction]:
        return map(
            Deduction, self.targets, (self._looked_up(known) + self._moved(known)).T, strict=True
        )

    def leave(self, known: Known) -> tuple[str, np.ndarray] | None:
        """A station's height is not to be guessed from its weather."""
        return (
            None if self.is_of_a_panel else (self.targets[0], ~np.isnan(self.keys_of(known)[:, 0]))
        )

    def _moved(self, known: Known) -> np.ndarray | float:
        return _times(known, self.clock)[:, None] * self.rates if self.clock else 0


def _times(known: Known, clock: Clock) -> np.ndarray:
    elapsed = clock.read([known.text(name) for name in clock.columns], NumberStyle())[1]
    return np.where(elapsed == NO_TIME, np.nan, elapsed)


def _nearly_all(is_true: np.ndarray) -> bool:
    return bool(len(is_true) and is_true.mean() > 0.9)
