"""Each key has a label of its own, as a chemical has its number, so another key's would be wrong."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Self

import numpy as np

from impute_cli.columns.column import Column, Role
from impute_cli.columns.rows import Fate
from impute_cli.rules.contract import Known, Rule, Search
from impute_cli.rules.lookup import Lookup

_FEWEST_LABELS = 6
_LEAST_SHARE = 0.75  # of labels to keys


class OwnLabel(Rule, frozen=True, tag="own label"):
    column: str
    key: str
    fate: ClassVar[Fate] = Fate.NO_MATCH

    @classmethod
    def find(cls, search: Search) -> Iterator[Self]:
        known, taken = search.known, set()
        for lookup in (r for r in search.found if isinstance(r, Lookup) and len(r.keys) == 1):
            keys = known.key(lookup.keys[0])
            for name in (n for n in lookup.targets if known.columns[n].role == Role.CATEGORY):
                is_pair = ~np.isnan(keys + known.values[name])
                n_keys, n_labels = (
                    len(np.unique(own[is_pair])) for own in (keys, known.values[name])
                )
                has_gaps = (~np.isnan(keys) & ~np.isin(keys, keys[is_pair])).any()
                if (
                    has_gaps
                    and name not in taken
                    and n_labels >= max(_FEWEST_LABELS, _LEAST_SHARE * n_keys)
                ):
                    taken.add(name)
                    yield cls(name, lookup.keys[0], n_rows=int(is_pair.sum()))

    @property
    def names(self) -> tuple[str, ...]:
        return self.column, self.key

    def describe(self, columns: Mapping[str, Column]) -> str:
        return f"each {self.key} has its own {self.column}"

    def leave(self, known: Known) -> tuple[str, np.ndarray]:
        return self.column, ~known.is_hole[self.key]
