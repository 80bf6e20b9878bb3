"""Columns of 0 and 1, of which exactly one is set in each row."""

from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np

from impute_cli.columns.column import Column, Role
from impute_cli.errors import listing
from impute_cli.rules.contract import (
    Deduction,
    Guesses,
    Known,
    Rule,
    Search,
    are_few,
    is_beyond_chance,
    some_rows,
)

_MOST_COLUMNS = 400


class OneHot(Rule, frozen=True, tag="one-hot"):
    members: tuple[str, ...]

    @classmethod
    def find(cls, search: Search) -> Iterator[Self]:
        known = search.known
        names = [
            n
            for n in known.names_with(Role.NUMBER)
            if (own := known.columns[n].numbers) and own.is_binary
        ]
        is_set = (
            known.matrix(names := names[:_MOST_COLUMNS])[some_rows(len(known), 20_000)] == 1
        ).astype(np.float32)
        together = is_set.T @ is_set
        n_set, free = together.diagonal(), list(range(len(names)))
        excludes = together <= 0.02 * np.minimum.outer(n_set, n_set) + (
            np.minimum.outer(n_set, n_set) >= 25
        )
        while free:
            group = [free.pop(0)]
            for j in free:
                group += [j] * bool(excludes[j, group].all())
            # Such columns stand together, and a rare one of the next group may seem to belong.
            for size in range(len(group), 1, -1):
                if rule := cls._verified(known, [names[j] for j in group[:size]], len(names)):
                    free = [j for j in free if j not in group[:size]]
                    yield rule
                    break

    @classmethod
    def _verified(cls, known: Known, members: list[str], n_columns: int) -> Self | None:
        n_rows, n_broken = np.sum(cls(tuple(members)).check(known), axis=1).tolist()
        shares = np.nanmean(known.matrix(members), axis=0).clip(1e-9, 1 - 1e-9)
        chance = float((1 - shares).prod() * (shares / (1 - shares)).sum())
        last_alone = known.values[members[-1]] == 1
        is_last_needed = (
            np.nansum(known.matrix(members[:-1])[last_alone], axis=1) == 0
        ).mean() > 0.5
        if (
            is_last_needed
            and are_few(n_broken, n_rows)
            and is_beyond_chance(n_rows, n_broken, chance, n_columns**2)
        ):
            return cls(tuple(members), n_rows=n_rows, n_broken=n_broken)
        return None

    @property
    def names(self) -> tuple[str, ...]:
        return self.members

    def describe(self, columns: Mapping[str, Column]) -> str:
        return f"exactly one of {listing(self.members)} is 1"

    def deduce(self, known: Known) -> Iterator[Deduction]:
        values = known.matrix(self.members)
        is_last = np.isnan(values).sum(axis=1) == 1
        settled = np.where((values == 1).any(axis=1), 0, np.where(is_last, 1, np.nan))
        return (Deduction(name, settled) for name in self.members)

    def adjust(self, guesses: Guesses) -> None:
        values, is_open = (
            np.column_stack([own[name] for name in self.members])
            for own in (guesses.values, guesses.is_open)
        )
        chosen = np.where(is_open, values, np.where(values == 1, np.inf, -np.inf)).argmax(axis=1)
        for j, name in enumerate(self.members):
            guesses.values[name][is_open[:, j]] = (chosen == j)[is_open[:, j]]

    def check(self, known: Known) -> tuple[np.ndarray, np.ndarray]:
        totals = known.matrix(self.members).sum(axis=1)
        return ~np.isnan(totals), np.abs(totals - 1) > 0
