"""Where a table's holes lie, counted in a way that adds up over batches."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from impute_cli.columns.codec import Codec
from impute_cli.columns.column import Role
from impute_cli.columns.rows import Rows
from impute_cli.engine.tally import Tallies
from impute_cli.rules.contract import Rule

_MOST_PATTERNS = 20_000


def binned(shares: np.ndarray, n_bins: int) -> np.ndarray:
    """Means over stretches of nearly one length, the longer ones spread evenly."""
    which = np.arange(len(shares)) * n_bins // len(shares)
    return np.bincount(which, shares) / np.bincount(which)


class HoleMap:
    """Of some consecutive rows, out of `n_rows`."""

    def __init__(
        self, codec: Codec, rules: Sequence[Rule], rows: Rows, n_rows: int, n_bins: int
    ) -> None:
        self.tallies = Tallies(codec, rules, rows)
        by_column = np.array([reading.is_hole for reading in rows.readings])
        # Flags and dead channels are in nearly every row's pattern, and would only hide the others.
        is_told = np.array(
            [c.role not in (Role.FLAG, Role.EMPTY, Role.SPARSE) for c in codec.columns]
        )
        packed = np.packbits(by_column & is_told[:, None], axis=0).T.copy()
        kinds, counts = pl.Series(
            packed.view(f"V{packed.shape[1]}").ravel().tolist(), dtype=pl.Binary
        ).value_counts()
        self._patterns = Counter(dict(zip(kinds.to_list(), counts.to_list(), strict=True)))

        which = rows.numbers * n_bins // max(n_rows, 1)
        # (columns, bins) holes in each stretch of the file
        self.bins = np.array(
            [np.bincount(which[own], minlength=n_bins)[:n_bins] for own in by_column]
        )

    def add(self, later: HoleMap) -> None:
        self.tallies.add(later.tallies)
        self._patterns.update(later._patterns)
        if len(self._patterns) > _MOST_PATTERNS:
            self._patterns = Counter(dict(self._patterns.most_common(_MOST_PATTERNS // 4)))
        self.bins += later.bins

    def commonest_patterns(self, n_patterns: int) -> list[tuple[np.ndarray, int]]:
        """The columns that have holes together, and in how many rows."""
        ranked = sorted(self._patterns.items(), key=lambda item: (-item[1], item[0]))[:n_patterns]
        return [
            (np.flatnonzero(np.unpackbits(np.frombuffer(bits, np.uint8))), n) for bits, n in ranked
        ]
