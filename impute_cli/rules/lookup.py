"""One column, or a pair, settles others: a postcode its town, a product its price."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, Self

import numpy as np
import polars as pl
from msgspec.structs import replace

from impute_cli.columns.column import Column, Role
from impute_cli.layout.subjects import MOST_GROUPS
from impute_cli.rules.contract import (
    FILLABLE,
    Deduction,
    Guesses,
    Known,
    Rule,
    Search,
    are_few,
    is_beyond_chance,
)

_MOST_COLUMNS, _MOST_PAIRED, _MOST_ROWS, _MOST_COMPARED = 100, 12, 20_000, 1_500
_ROWS_OF_A_GROUP = 12  # with fewer to a key, a table of keys would be one of people
_MOST_STORED = 300


class Lookup(Rule, frozen=True, tag="lookup"):
    keys: tuple[str, ...]
    targets: tuple[str, ...]
    # A row for each key: its values, and then the targets'. None if it is read from each file.
    table: Any = None
    is_stored: bool = False

    @classmethod
    def find(cls, search: Search) -> Iterator[Self]:
        known = search.known
        targets = [
            name
            for name in known.names_with(*FILLABLE, Role.IDENTIFIER)
            if known.columns[name].is_input
        ][:_MOST_COLUMNS]
        holding: dict[
            tuple[str, ...], dict[str, int]
        ] = {}  # by keys and target, the rows that break it
        keyed = (
            FILLABLE
            if search.clock
            else (*FILLABLE, Role.IDENTIFIER, Role.TEXT, Role.TIME, Role.GROUP)
        )
        rows = slice(_MOST_ROWS)
        codes = {
            name: _dense(known.key(name)[rows]) for name in known.names_with(*keyed)[:_MOST_COLUMNS]
        }
        codes = {name: own for name, own in codes.items() if 0 < own.max() < 0.6 * (own >= 0).sum()}
        values = known.matrix(targets)[rows]
        base = np.array([commonest_share(own) for own in values.T])
        agreement: dict[tuple[str, ...], tuple[np.ndarray, float]] = {
            (name,): _agreement(own, values) for name, own in codes.items()
        }
        paired = sorted(
            codes, key=lambda name: -np.nansum((agreement[name,][0] - base).clip(0) ** 2)
        )[:_MOST_PAIRED]
        n_tried = (len(codes) + len(paired) ** 2 / 2) * len(targets)
        settled = [set(rule.names) for rule in search.found]
        # A subject's own values need no other key.
        own = {name for rule in search.found if rule.reads_the_file for name in rule.names}
        for keys in [*agreement, *combinations(sorted(paired, key=list(codes).index), 2)]:
            chance = base
            if len(keys) == 2:
                first, second = (codes[name] for name in keys)
                agreement[keys] = _agreement(
                    np.where((first < 0) | (second < 0), -1, first * (second.max() + 1) + second),
                    values,
                )
                chance = np.fmax(base, np.fmax(agreement[keys[:1]][0], agreement[keys[1:]][0]))
            likely = np.flatnonzero(
                (1 - agreement[keys][0] <= 0.12 * (1 - chance))
                & (chance < 0.97)
                & (agreement[keys][1] > 0.3)
            )
            tried = [
                j
                for j in likely.tolist()
                if targets[j] not in (*keys, *own)
                and not any({targets[j], *keys} <= names for names in settled)
            ]
            for j in tried:
                if (
                    n_broken := cls._n_broken(search, keys, targets[j], float(chance[j]), n_tried)
                ) is not None:
                    holding.setdefault(keys, {})[targets[j]] = n_broken
        # Where another rule settles a column without fail, a near miss is its shadow.
        exact = {name for own in holding.values() for name, n_broken in own.items() if not n_broken}
        exact.update(name for rule in search.found if not rule.n_broken for name in rule.names)
        for keys, broken in holding.items():
            kept = tuple(
                name for name, n_broken in broken.items() if n_broken <= 1 or name not in exact
            )
            if kept and (rule := cls(keys, kept)._completed(search)):
                yield rule

    @classmethod
    def _n_broken(
        cls, search: Search, keys: tuple[str, ...], target: str, chance: float, n_tried: float
    ) -> int | None:
        """None unless the keys settle the target."""
        rule, known = cls(keys, (target,)), search.known
        _, n_rows, n_broken = rule.informed([rule.study(known)])
        is_keyed = ~np.isnan(sum(map(known.key, keys)))
        n_apart, chance = n_rows, max(chance, commonest_share(known.values[target][is_keyed]))
        if search.clock:  # in a series, rows that merely repeat the one before are no news
            cells = np.column_stack([*map(known.key, keys), known.values[target]])
            cells = cells[~np.isnan(cells).any(axis=1)]
            n_apart = (
                int(np.diff(cells, axis=0).any(axis=1).sum())
                + 1
                - len(np.unique(cells[:, :-1], axis=0))
            )
        holds = are_few(n_broken, n_rows) and is_beyond_chance(
            min(n_apart, n_rows), n_broken, chance, n_tried
        )
        return n_broken if holds else None

    def _completed(self, search: Search) -> Self | None:
        rule, n_rows, n_broken = self.informed([self.study(search.known)])
        is_of_groups = len(rule.table) <= min(_MOST_STORED, len(search.known) / _ROWS_OF_A_GROUP)
        is_of_groups &= all(
            len(np.unique(own)) <= MOST_GROUPS for own in rule.table.T[: len(self.keys)]
        )
        if is_of_groups and all(search.known.columns[name].role in FILLABLE for name in self.keys):
            table = [
                [None if np.isnan(cell) else cell for cell in row] for row in rule.table.tolist()
            ]
            return replace(
                self, table=table, is_stored=True, n_rows=n_rows + len(table), n_broken=n_broken
            )
        return (
            None
            if search.clock
            else replace(self, n_rows=n_rows + len(rule.table), n_broken=n_broken)
        )

    @property
    def names(self) -> tuple[str, ...]:
        return self.keys + self.targets

    def describe(self, columns: Mapping[str, Column]) -> str:
        return f"{' and '.join(self.keys)} settle{'s' * (len(self.keys) == 1)} {', '.join(self.targets)}"

    @property
    def reads_the_file(self) -> bool:
        return not self.is_stored

    @property
    def n_keys(self) -> int:
        return len(self.keys)

    def keys_of(self, known: Known) -> np.ndarray:
        return np.column_stack([known.key(name) for name in self.keys])

    def values_of(self, known: Known) -> np.ndarray:
        return known.matrix(self.targets)

    def study(self, known: Known) -> Any:
        if self.is_stored:
            return super().study(known)
        keys = {f"key{i}": own for i, own in enumerate(self.keys_of(known).T)}
        cells = [
            pl.DataFrame(keys | {"target": j, "value": own})
            for j, own in enumerate(self.values_of(known).T)
        ]
        return pl.concat(cells).drop_nans().group_by(pl.all()).len()

    def informed(self, studied: Sequence[Any]) -> tuple[Self, int, int]:
        """Each key's value is that of most of its rows. The first of them tests nothing."""
        if self.is_stored:
            return super().informed(studied)
        keys = [f"key{i}" for i in range(self.n_keys)]
        counts = (
            pl.concat(studied)
            .group_by(*keys, "target", "value")
            .agg(pl.col("len").sum().cast(pl.Int64))
        )
        usual = counts.group_by(*keys, "target").agg(
            pl.col("value").sort_by("len").last(), most=pl.max("len"), n=pl.sum("len")
        )
        tested = usual.group_by("target").agg(
            (pl.col("n") - 1).sum(), broken=(pl.col("n") - pl.col("most")).sum()
        )
        clear = usual.filter(2 * pl.col("most") > pl.col("n"))
        places = _dense(_combined(clear.select(keys).to_numpy()))
        table = np.full((places.max(initial=-1) + 1, self.n_keys + len(self.targets)), np.nan)
        table[places, : len(keys)] = clear.select(keys).to_numpy()
        table[places, len(keys) + clear["target"].to_numpy().astype(int)] = clear[
            "value"
        ].to_numpy()
        n_rows, n_broken = (int(tested[name].to_numpy().max(initial=0)) for name in ("n", "broken"))
        return replace(self, table=table), n_rows, n_broken

    def deduce(self, known: Known) -> Iterator[Deduction]:
        return map(Deduction, self.targets, self._looked_up(known).T, strict=True)

    def check(self, known: Known) -> tuple[np.ndarray, np.ndarray]:
        misses = self._looked_up(known) - self.values_of(known)
        return ~np.isnan(misses).all(axis=1), (np.abs(misses) > 0).any(axis=1)

    def adjust(self, guesses: Guesses) -> None:
        """A key that is open takes the table's row that is nearest to all that is known or guessed."""
        rows = np.flatnonzero(np.any([guesses.is_open[name] for name in self.keys], axis=0))
        if not (self.is_stored and len(rows)):
            return
        distances = np.zeros((len(rows), len(self._table)), np.float32)
        for name, listed in zip(self.names, self._table.T, strict=True):
            apart = np.abs(guesses.values[name][rows, None] - listed)
            size = (
                (apart / guesses.errors[name]) ** 2
                if guesses.columns[name].numbers
                else 4.0 * (apart > 0)
            )
            distances += np.nan_to_num(
                np.where(guesses.is_open[name][rows, None], size.clip(0, 1e4), 1e6 * (apart > 0))
            )
        is_possible, nearest = distances.min(axis=1) < 1e6, self._table[distances.argmin(axis=1)]
        for name, own in zip(self.names, nearest.T, strict=True):
            is_set = is_possible & guesses.is_open[name][rows] & ~np.isnan(own)
            guesses.values[name][rows[is_set]] = own[is_set]

    @cached_property
    def _table(self) -> np.ndarray:
        table = np.array([] if self.table is None else self.table, float).reshape(
            -1, self.n_keys + len(self.targets)
        )
        return table[np.argsort(_combined(table[:, : self.n_keys]), kind="stable")]

    def _looked_up(self, known: Known) -> np.ndarray:
        if not len(self._table):
            return np.full((len(known), len(self.targets)), np.nan)
        keys, n = self.keys_of(known), self.n_keys
        found = self._table[
            np.searchsorted(_combined(self._table[:, :n]), _combined(keys)).clip(
                0, len(self._table) - 1
            )
        ]
        return np.where((found[:, :n] == keys).all(axis=1, keepdims=True), found[:, n:], np.nan)


def _combined(keys: np.ndarray) -> np.ndarray:
    """One or two keys as one number that sorts."""
    return keys[:, 0] if keys.shape[1] == 1 else keys[:, 0] + 1j * keys[:, 1]


def _dense(keys: np.ndarray) -> np.ndarray:
    """Codes from 0, and -1 where unknown."""
    return np.where(np.isnan(keys), -1, np.unique(keys, return_inverse=True)[1])


def commonest_share(values: np.ndarray) -> float:
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    return float(counts.max() / counts.sum()) if len(counts) else 1.0


def _agreement(codes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
    """For each column, how often two rows of one key agree; and the share of rows that have a fellow."""
    order = np.random.default_rng(0).permutation(np.flatnonzero(codes >= 0))
    order = order[np.argsort(codes[order], kind="stable")]
    pairs = np.flatnonzero(np.diff(codes[order]) == 0)
    some = pairs[:: len(pairs) // _MOST_COMPARED + 1]
    misses = values[order[some]] - values[order[some + 1]]
    return (misses == 0).sum(axis=0) / (~np.isnan(misses)).sum(axis=0).clip(1), len(pairs) / max(
        len(order), 1
    )
