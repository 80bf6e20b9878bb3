"""Where rows of some sort have no reading at all, there is nothing to learn a fill from."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
from msgspec.structs import replace

from impute_cli.columns.clock import Clock
from impute_cli.columns.column import Column, Role
from impute_cli.errors import listing
from impute_cli.rules.conditions import (
    FEWEST_ROWS,
    STRAYS,
    Test,
    conditions_on,
    pure_sorts,
    sizes_of_sorts,
)
from impute_cli.rules.contract import FILLABLE, Guesses, Known, Rule, Search, is_beyond_chance
from impute_cli.rules.occasions import Occasions, hours_of, in_stretches, subjects_of

_N_THRESHOLDS = 20  # what the choice among all of a column's is worth, as separate tries
_LENIENCE = 10  # a hole that stays does less harm than a wrong fill
_MOST_COLUMNS, _MOST_ROWS, _MOST_CONDITIONS = 150, 20_000, 3


class NotApplicable(Rule, frozen=True, tag="not applicable"):
    column: str
    by: str
    test: Test
    values: tuple[float, ...] = ()  # the labels' codes, the threshold or the hours
    clock: Clock | None = None
    otherwise: float | None = None  # a value of `by` with which it does apply

    @classmethod
    def find(cls, search: Search) -> Iterator[Self]:
        known, time = search.known, Occasions.of(search)._replace(subjects=subjects_of(search))
        has_any = ~np.all([known.is_hole[name] for name in known.names_with(*FILLABLE)], axis=0)
        has_any |= bool(search.clock)  # in a series, the night may leave nothing but the time
        targets = [
            name for name in known.names_with(*FILLABLE) if known.is_hole[name].sum() >= FEWEST_ROWS
        ]
        targets = targets[:_MOST_COLUMNS]
        if not targets:
            return
        is_hole = np.array([known.is_hole[name] for name in targets]).T
        rows = np.flatnonzero(has_any)[:_MOST_ROWS]
        deciders = [
            name
            for name in known.names_with(*FILLABLE, Role.FLAG, Role.SPARSE, Role.TIME)
            if time.may_decide(known, name)
            and (known.columns[name].role != Role.TIME or known.columns[name].numbers)
        ]
        proposed: list[list[Self]] = [[] for _ in targets]
        for name in deciders[:_MOST_COLUMNS]:
            for j, test, values in conditions_on(known, name, targets, is_hole[rows], rows):
                proposed[j].append(cls(targets[j], name, test, values))
        if time.clock:
            for j, hours in pure_sorts(hours_of(known, time.clock)[rows], is_hole[rows]):
                if hours := in_stretches(hours):
                    proposed[j].append(
                        cls(targets[j], time.clock.columns[0], "hours", hours, time.clock)
                    )
        # A label that marks exactly a column's holes had few rivals: those of the very same size.
        sizes = Counter(
            size for name in deciders[:_MOST_COLUMNS] for size in sizes_of_sorts(known, name)
        )
        n_tried = (
            len(targets) * (len(deciders) + 1),
            sum(sizes[n] for n in is_hole.sum(axis=0).tolist()),
        )
        for own in proposed:
            yield from cls._chosen(own, known, has_any, time, n_tried)

    @classmethod
    def _chosen(
        cls,
        proposed: list[Self],
        known: Known,
        is_open: np.ndarray,
        time: Occasions,
        n_tried: tuple[int, int],
    ) -> Iterator[Self]:
        """The one that explains the most holes, and then any that explain many more."""
        meets = [(rule, rule._meets(known)) for rule in proposed]
        for _ in range(_MOST_CONDITIONS):
            meets.sort(key=lambda pair: (-(pair[1] & is_open).sum(), pair[0].test != "among"))
            for rule, is_met in meets:
                is_hole, own = known.is_hole[rule.column], is_met & is_open
                n_rows, others = int(own.sum()), is_hole[is_open & ~is_met]
                if (
                    n_rows < FEWEST_ROWS
                    or (own & ~is_hole).sum() > STRAYS * n_rows
                    or not len(others)
                ):
                    continue
                # Where it marks the holes all but exactly, the rows with a reading bear it out too.
                chance = (
                    (n_rows + others.sum())
                    / (n_rows + len(others))
                    * (0.4 if others.mean() < 0.02 else 1)
                )
                if rule.test in ("below", "above"):  # holes may merely thicken toward one end
                    distances = np.abs(known.values[rule.by][is_open & ~is_met] - rule.values[0])
                    chance = max(
                        chance,
                        *(others[np.argsort(distances)[: k * n_rows]].mean() for k in (1, 2, 4)),
                    )
                is_exact = (
                    rule.test in ("among", "given")
                    and len(rule.values) < 2
                    and np.array_equal(is_met, is_hole)
                )
                n_apart = time.n_apart(own)
                if n_apart >= FEWEST_ROWS and is_beyond_chance(
                    n_apart,
                    0,
                    chance,
                    n_tried[is_exact]
                    * (_N_THRESHOLDS if rule.test in ("below", "above") else 1 / _LENIENCE),
                ):
                    yield replace(
                        rule._with_otherwise(known),
                        n_rows=int(is_met.sum()),
                        n_broken=int((is_met & ~is_hole).sum()),
                    )
                    is_open = is_open & ~is_met
                    break
            else:
                return

    @property
    def names(self) -> tuple[str, ...]:
        return self.column, *(self.clock.columns if self.clock else [self.by])

    def describe(self, columns: Mapping[str, Column]) -> str:
        labels = columns[self.by].labels
        named = (
            listing(labels.names[int(code)] for code in self.values)
            if labels and self.test == "among"
            else ", ".join(f"{value:g}" for value in self.values)
        )
        condition = {
            "among": f"{self.by} is {named}",
            "below": f"{self.by} ≤ {named}",
            "above": f"{self.by} ≥ {named}",
            "given": f"{self.by} is given",
            "hours": f"the hour is {named}",
        }
        return f"{self.column} is empty where {condition[self.test]}"

    def leave(self, known: Known) -> tuple[str, np.ndarray]:
        return self.column, self._meets(known)

    def adjust(self, guesses: Guesses) -> None:
        """A row that has the reading is not of the sort that has none."""
        if self.otherwise is not None:
            own, has_reading = (
                guesses.values[self.by],
                ~np.isnan(guesses.values[self.column]) & ~guesses.is_fill[self.column],
            )
            is_met = self._holds_for(own.round() if self.test == "among" else own)
            own[guesses.is_open[self.by] & has_reading & is_met] = self.otherwise

    def _with_otherwise(self, known: Known) -> Self:
        values = known.values[self.by][~known.is_hole[self.column] & ~self._meets(known)]
        values, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        place = {"among": counts.argmax() if len(counts) else 0, "below": 0, "above": -1}.get(
            self.test
        )
        return (
            self
            if place is None or not len(values)
            else replace(self, otherwise=float(values[place]))
        )

    def check(self, known: Known) -> tuple[np.ndarray, np.ndarray]:
        is_met = self._meets(known)
        return is_met, is_met & ~np.isnan(known.values[self.column])

    def _meets(self, known: Known) -> np.ndarray:
        if self.test == "given":
            return ~known.is_hole[self.by]
        return self._holds_for(hours_of(known, self.clock) if self.clock else known.values[self.by])

    def _holds_for(self, values: np.ndarray) -> np.ndarray:
        if self.test in ("below", "above"):
            return values <= self.values[0] if self.test == "below" else values >= self.values[0]
        return np.isin(values, self.values)
