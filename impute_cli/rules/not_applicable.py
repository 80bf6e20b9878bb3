"""Where rows of some sort have no reading at all, there is nothing to learn a fill from."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from impute_cli.columns.clock import NO_TIME, Clock, find_clock
from impute_cli.columns.column import Column, Role
from impute_cli.columns.kinds.levels import Levels
from impute_cli.columns.number_text import NumberStyle
from impute_cli.errors import ImputeError, listing
from impute_cli.layout.keys import is_clock_name, is_station_name
from impute_cli.layout.timeline import run_lengths
from impute_cli.rules.contract import FILLABLE, Guesses, Known, Rule, Search, is_beyond_chance
from impute_cli.rules.lookup import MOST_GROUPS, Lookup
from impute_cli.tables.date_words import HOUR

_STRAYS = 0.01
_FEWEST_ROWS = 3
_LENIENCE = 10  # a hole that stays does less harm than a wrong fill
_MOST_SORTS = 20  # a column with more labels names subjects
_MOST_COLUMNS, _MOST_ROWS, _MOST_CONDITIONS = 150, 20_000, 3
Test = Literal["among", "below", "above", "given", "hours"]


class NotApplicable(Rule, frozen=True, tag="not applicable"):
    column: str
    by: str
    test: Test
    values: tuple[float, ...] = ()  # the labels' codes, the threshold or the hours
    clock: Clock | None = None
    otherwise: float | None = None  # a value of `by` with which it does apply

    @classmethod
    def find(cls, search: Search) -> Iterator[Self]:
        known, time = search.known, _Time.of(search)._replace(subjects=_subjects(search))
        has_any = ~np.all([known.is_hole[name] for name in known.names_with(*FILLABLE)], axis=0)
        has_any |= bool(search.clock)  # in a series, the night may leave nothing but the time
        targets = [
            name
            for name in known.names_with(*FILLABLE)
            if known.is_hole[name].sum() >= _FEWEST_ROWS
        ]
        targets = targets[:_MOST_COLUMNS]
        if not targets:
            return
        is_hole = np.array([known.is_hole[name] for name in targets]).T
        rows = np.flatnonzero(has_any)[:_MOST_ROWS]
        deciders = [
            name
            for name in known.names_with(*FILLABLE, Role.FLAG, Role.SPARSE)
            if time.may_decide(known, name)
        ]
        proposed: list[list[Self]] = [[] for _ in targets]
        for name in deciders[:_MOST_COLUMNS]:
            for j, test, values in _conditions(known, name, targets, is_hole[rows], rows):
                proposed[j].append(cls(targets[j], name, test, values))
        if time.clock:
            for j, hours in _pure_sorts(_hours(known, time.clock)[rows], is_hole[rows]):
                proposed[j].append(
                    cls(targets[j], time.clock.columns[0], "hours", hours, time.clock)
                )
        # A label that marks exactly a column's holes had few rivals: those of the very same size.
        sizes = Counter(
            size for name in deciders[:_MOST_COLUMNS] for size in _sizes_of_sorts(known, name)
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
        time: "_Time",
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
                    n_rows < _FEWEST_ROWS
                    or (own & ~is_hole).sum() > _STRAYS * n_rows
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
                    chance = max(chance, others[np.argsort(distances)[: 4 * n_rows]].mean())
                is_exact = (
                    rule.test in ("among", "given")
                    and len(rule.values) < 2
                    and np.array_equal(is_met, is_hole)
                )
                n_apart = time.n_apart(own)
                if n_apart >= _FEWEST_ROWS and is_beyond_chance(
                    n_apart, 0, chance, n_tried[is_exact] / _LENIENCE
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
                ~np.isnan(guesses.values[self.column]) & ~guesses.is_open[self.column],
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
        return self._holds_for(_hours(known, self.clock) if self.clock else known.values[self.by])

    def _holds_for(self, values: np.ndarray) -> np.ndarray:
        if self.test in ("below", "above"):
            return values <= self.values[0] if self.test == "below" else values >= self.values[0]
        return np.isin(values, self.values)


class _Time(NamedTuple):
    """A stretch of time, or a station, that has no reading is an outage."""

    clock: Clock | None
    order: np.ndarray | None = None  # of the rows in time
    wall: np.ndarray | None = None
    subjects: np.ndarray | None = None  # of each row

    @classmethod
    def of(cls, search: Search) -> "_Time":
        known = search.known
        if search.clock:
            return cls(search.clock if search.clock.is_calendar else None, np.arange(len(known)))
        for name in known.names_with(Role.DATE)[:1]:
            with suppress(ImputeError):
                if known.text(name).count() and (
                    clock := find_clock([name], [known.text(name)], NumberStyle())
                ):
                    wall = clock.read([known.text(name)], NumberStyle())[0]
                    return cls(
                        clock if clock.is_calendar else None, np.argsort(wall, kind="stable"), wall
                    )
        return cls(None)

    def may_decide(self, known: Known, name: str) -> bool:
        if is_station_name(name) or is_clock_name(name):
            return False
        if self.subjects is not None and np.array_equal(
            known.key(name), self.subjects, equal_nan=True
        ):
            return False
        if self.wall is None or not known.columns[name].labels:
            return True
        # Labels that tell the rows of one time apart are stations.
        n_times = len(np.unique(self.wall))
        n_pairs = len(np.unique(self.wall + 1j * np.nan_to_num(known.values[name], nan=-1)))
        return not (n_times < 0.6 * len(known) and n_pairs > 0.98 * len(known))

    def n_apart(self, is_met: np.ndarray) -> int:
        """How many separate occasions the rows are."""
        if self.subjects is not None:
            return len(np.unique(self.subjects[is_met]))
        return (
            int(is_met.sum()) if self.order is None else len(run_lengths(is_met[self.order, None]))
        )


def _subjects(search: Search) -> np.ndarray | None:
    """A key with many values that settles other columns names the rows' subjects."""
    lookups = (r for r in search.found if isinstance(r, Lookup) and r.reads_the_file)
    keys = [search.known.key(r.keys[0]) for r in lookups if len(r.keys) == 1 and len(r.targets) > 1]
    return next((own for own in keys if len(np.unique(own)) > MOST_GROUPS), None)


def _hours(known: Known, clock: Clock) -> np.ndarray:
    wall = clock.read([known.text(name) for name in clock.columns], NumberStyle())[0]
    return np.where(wall == NO_TIME, np.nan, wall // HOUR % 24)


def _conditions(
    known: Known, name: str, targets: list[str], is_hole: np.ndarray, rows: np.ndarray
) -> Iterator[tuple[int, Test, tuple[float, ...]]]:
    """For each target, the conditions on one column under which it has hardly a reading."""
    column, values = known.columns[name], known.values[name][rows]
    levels = column.kind_of(Levels)
    n_sorts = (
        len(column.labels.names) if column.labels else len(levels.values) if levels else math.inf
    )
    if n_sorts <= _MOST_SORTS and column.role != Role.FLAG:
        yield from ((j, "among", sorts) for j, sorts in _pure_sorts(values, is_hole))
    if column.numbers:
        order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
        yield from ((j, "below", (end,)) for j, end in _pure_ends(values[order], is_hole[order]))
        yield from (
            (j, "above", (end,)) for j, end in _pure_ends(values[order[::-1]], is_hole[order[::-1]])
        )
    # A result and the remark that there is none rule each other out. Two numbers may be a design.
    is_given = ~known.is_hole[name][rows]
    for j in np.flatnonzero((~is_hole[is_given]).sum(axis=0) <= _STRAYS * is_given.sum()).tolist():
        if not (column.numbers and known.columns[targets[j]].numbers):
            yield j, "given", ()


def _sizes_of_sorts(known: Known, name: str) -> list[int]:
    values = known.values[name][:_MOST_ROWS]
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1].tolist()
    return [*counts * (1 < len(counts) <= _MOST_SORTS), int((~known.is_hole[name]).sum())]


def _pure_sorts(values: np.ndarray, is_hole: np.ndarray) -> Iterator[tuple[int, tuple[float, ...]]]:
    sorts = np.unique(values[~np.isnan(values)])
    members = (values == sorts[:, None]).astype(np.float32)
    n_rows, n_read = members.sum(axis=1, keepdims=True), members @ (~is_hole).astype(np.float32)
    # A rare sort joins in only if chance would seldom have left it without a reading.
    is_pure = (n_read <= _STRAYS * n_rows) & (
        is_hole.mean(axis=0) ** n_rows < 0.1 / max(len(sorts), 1)
    )
    for j in np.flatnonzero(is_pure.any(axis=0)).tolist():
        yield j, tuple(sorts[is_pure[:, j]].tolist())


def _pure_ends(values: np.ndarray, is_hole: np.ndarray) -> Iterator[tuple[int, float]]:
    """`values` are sorted. The end is where the holes stop, and do so sharply."""
    lasts = np.flatnonzero(np.diff(values))
    if not len(lasts):
        return
    for j in np.flatnonzero(is_hole[:20].mean(axis=0) >= 0.25).tolist():
        own = is_hole[:, j]
        scores = np.where(own, 1, -0.5 / _STRAYS).cumsum()[lasts]
        n_rows = lasts[scores.argmax()] + 1
        beside, beyond = own[n_rows : n_rows + max(n_rows // 4, 10)], own[n_rows:]
        if scores.max() >= _FEWEST_ROWS and beside.mean() < (1 + beyond.mean()) / 2:
            yield j, float(values[n_rows - 1])
