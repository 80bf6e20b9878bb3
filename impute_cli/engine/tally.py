"""What happened to one column, counted in a way that adds up over batches."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from impute_cli.columns.codec import Codec
from impute_cli.columns.column import Column
from impute_cli.columns.reading import Reading
from impute_cli.columns.rows import Fate, Rows
from impute_cli.rules.contract import Known, Rule
from impute_cli.rules.rulebook import known_of

_MOST_EXAMPLES, _MOST_LINES = 50, 20


@dataclass
class Tally:
    n_holes: int = 0
    n_filled: int = 0
    n_deduced: int = 0  # of those
    left: Counter[Fate] = field(default_factory=Counter)  # holes of a filled column
    markers: Counter[str] = field(default_factory=Counter)
    kept: Counter[str] = field(default_factory=Counter)
    n_odd: int = 0
    odd: list[str] = field(default_factory=list)  # the first few strays or unseen labels
    n_wild: int = 0
    wildest: float = 0.0
    n_values: int = 0
    n_outside: int = 0  # the fit's range
    total: float = 0.0  # of the standardized values
    squares: float = 0.0
    lowest: tuple[float, int] = (np.inf, 0)  # a value, and how often it came
    highest: tuple[float, int] = (-np.inf, 0)

    @classmethod
    def of(cls, column: Column, reading: Reading, fates: np.ndarray) -> Tally:
        values, by_fate = (
            reading.values.compress(~np.isnan(reading.values)),
            np.bincount(fates.compress(reading.is_hole), minlength=len(Fate)),
        )
        tally = cls(
            n_holes=int(np.count_nonzero(reading.is_hole)),
            n_filled=int(by_fate[Fate.FILL] + by_fate[Fate.DEDUCED]),
            n_deduced=int(by_fate[Fate.DEDUCED]),
            left=Counter(
                {Fate(i): int(n) for i, n in enumerate(by_fate) if n and i > Fate.DEDUCED}
            ),
            markers=reading.markers,
            kept=reading.kept,
            n_odd=reading.odd.total(),
            odd=list(reading.odd)[:_MOST_EXAMPLES],
            n_values=len(values),
        )
        if (numbers := column.numbers) and len(values):
            low, high = float(values.min()), float(values.max())
            if low < numbers.low or high > numbers.high:
                tally.n_outside = int(((values < numbers.low) | (values > numbers.high)).sum())
                tally.lowest = low, int((values == low).sum())
                tally.highest = high, int((values == high).sum())
            scaled = ((values - numbers.center) / numbers.scale).clip(-1e6, 1e6)
            tally.total, tally.squares = float(scaled.sum()), float(scaled @ scaled)
        return tally

    def add(self, other: Tally) -> None:
        for name in (
            "n_holes",
            "n_filled",
            "n_deduced",
            "n_odd",
            "n_wild",
            "n_values",
            "n_outside",
            "total",
            "squares",
        ):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.left.update(other.left)
        self.markers.update(other.markers)
        self.kept.update(other.kept)
        self.odd = list(dict.fromkeys(self.odd + other.odd))[:_MOST_EXAMPLES]
        self.wildest = max(self.wildest, other.wildest, key=abs)
        self.lowest = _extreme(min(self.lowest, other.lowest)[0], self.lowest, other.lowest)
        self.highest = _extreme(max(self.highest, other.highest)[0], self.highest, other.highest)


@dataclass
class RuleTally:
    n_rows: int = 0  # that could test it
    n_broken: int = 0
    lines: list[int] = field(default_factory=list)  # of the first few that break it
    n_settled: int = 0
    n_left: int = 0

    @classmethod
    def of(cls, rule: Rule, number: int, known: Known, rows: Rows) -> RuleTally:
        is_tested, is_broken = rule.check(known)
        fates = [rows.fates[own.rule == number, position] for position, own in rows.ruled.items()]
        n_settled = sum(int(np.count_nonzero(own == Fate.DEDUCED)) for own in fates)
        lines = rows.lines[is_broken][:_MOST_LINES].tolist()
        return cls(
            int(is_tested.sum()),
            int(is_broken.sum()),
            lines,
            n_settled,
            sum(map(len, fates)) - n_settled,
        )

    def add(self, other: RuleTally) -> None:
        for name in vars(self):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        del self.lines[_MOST_LINES:]


class Tallies:
    """Of all of a table's columns, and of its rules."""

    def __init__(
        self,
        codec: Codec,
        rules: Sequence[Rule],
        rows: Rows | None = None,
        known: Known | None = None,
    ) -> None:
        self.rules, self.by_rule = rules, [RuleTally() for _ in rules]
        self.n_rows, self.columns = 0, [Tally() for _ in codec.columns]
        if rows is None:
            return
        self.n_rows = len(rows)
        if rules:
            known = known_of(codec, rows) if known is None else known
            self.by_rule = [
                RuleTally.of(rule, number, known, rows) for number, rule in enumerate(rules)
            ]
        self.columns = list(map(Tally.of, codec.columns, rows.readings, rows.fates.T, strict=True))
        for j in np.flatnonzero(rows.matrix.is_wild.any(axis=0)).tolist():
            position = codec.input_positions[j]
            wild = rows.readings[position].values[rows.matrix.is_wild[:, j]]
            self.columns[position].n_wild = len(wild)
            self.columns[position].wildest = float(wild[np.abs(wild).argmax()])

    def add(self, later: Tallies) -> None:
        self.n_rows += later.n_rows
        for total, tally in zip(self.columns, later.columns, strict=True):
            total.add(tally)
        for rule_total, rule_tally in zip(self.by_rule, later.by_rule, strict=True):
            rule_total.add(rule_tally)


def _extreme(value: float, *counted: tuple[float, int]) -> tuple[float, int]:
    return value, sum(n for other, n in counted if other == value)
