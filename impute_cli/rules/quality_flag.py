"""A column that says how good a channel's readings are. It has nothing to say of a fill."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Self

import numpy as np

from impute_cli.columns.column import Column, Role
from impute_cli.columns.names import words_of
from impute_cli.columns.rows import Fate
from impute_cli.rules.contract import Known, Rule, Search, are_few, is_beyond_chance

_MOST_CODES = 12
_USUALLY_GOOD = 0.6
_ALONE = {"qc", "qa", "qf", "qaqc"}
_BESIDE_ITS_CHANNEL = _ALONE | {"q", "flag", "flags", "quality", "status", "valid", "attributes"}


class QualityFlag(Rule, frozen=True, tag="quality flag"):
    """It holds a few codes, and is empty just where its channel is.

    A fit with few holes cannot show that, and then the names decide.
    """

    column: str
    channel: str | None
    fate: ClassVar[Fate] = Fate.QUALITY_FLAG

    @classmethod
    def find(cls, search: Search) -> Iterator[Self]:
        known = search.known
        channels = known.names_with(Role.NUMBER)
        for name in known.names_with(
            Role.CATEGORY, Role.BOOLEAN, Role.NUMBER, Role.CONSTANT, Role.FLAG
        ):
            words = set(words_of(name))
            if (
                not (search.clock or words & _BESIDE_ITS_CHANNEL)
                or (share := _commonest_share(known, name)) is None
            ):
                continue
            others = [own for own in channels if own != name]
            namesakes = [
                own
                for own in others
                if set(words_of(own)) < words and words - set(words_of(own)) <= _BESIDE_ITS_CHANNEL
            ]
            if (
                search.clock
                and share >= _USUALLY_GOOD
                and (channel := _empty_together(known, name, others))
            ):
                yield cls(name, channel, n_rows=len(known))
            elif namesakes or (
                search.clock and (words & _ALONE or words in ({"quality"}, {"quality", "flag"}))
            ):
                yield cls(name, next(iter(namesakes), None), n_rows=len(known))

    @property
    def names(self) -> tuple[str, ...]:
        return (self.column,)

    def describe(self, columns: Mapping[str, Column]) -> str:
        return f"{self.column} is a quality flag" + (f" of {self.channel}" if self.channel else "")

    def leave(self, known: Known) -> tuple[str, np.ndarray]:
        return self.column, np.ones(len(known), bool)


def quality_flags(rules: Sequence[Rule]) -> list[str]:
    return [rule.column for rule in rules if isinstance(rule, QualityFlag)]


def _commonest_share(known: Known, name: str) -> float | None:
    """None unless it holds a few codes."""
    values = known.values[name]
    codes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return (
        float(counts.max() / counts.sum())
        if 0 < len(codes) <= _MOST_CODES and not (codes % 1).any()
        else None
    )


def _empty_together(known: Known, name: str, channels: list[str]) -> str | None:
    """Rows in which a whole station is down would tie any two columns."""
    if len(channels) < 2 or not known.is_hole[name].any():
        return None
    is_hole = np.array([known.is_hole[own] for own in channels])
    is_up = ~is_hole.all(axis=0)
    flag = known.is_hole[name][is_up]
    for channel, own in zip(channels, is_hole[:, is_up], strict=True):
        n_outages, n_apart = (
            int((np.diff(own, prepend=False) & own).sum()),
            int((own != flag).sum()),
        )
        if are_few(n_apart, int(own.sum())) and is_beyond_chance(
            n_outages, 0, flag.mean(), len(channels)
        ):
            return channel
    return None
