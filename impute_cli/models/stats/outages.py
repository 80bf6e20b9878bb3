"""Outages: runs of missing readings, on one channel or on all at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from impute_cli.layout.timeline import run_lengths
from impute_cli.models.arrays import Array, cast, namespace, running_max

_N_LENGTHS = 512
_USUAL_LONGEST = 48
_LONGEST = 400
_LEAST_TOGETHER = 0.08
_MOST_COPIES = 6


def _longest(n_rows: int) -> int:
    return int(np.clip(n_rows // 25, 1, _LONGEST))


def own_step(is_known: np.ndarray) -> int:
    """In rows. A slow channel is read only in every so many, and is not down in between."""
    apart = np.diff(np.flatnonzero(is_known))
    return int(np.bincount(apart).argmax()) if len(apart) else 1


def copied_outages(
    is_hole: np.ndarray, times: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Up to `share` of the cells, in the table's own outages at other times. What failed together does so again."""
    lengths, cells = run_lengths(is_hole), np.nonzero(is_hole.T)
    starts = np.unique(times, return_inverse=True)[1][cells[1][lengths.cumsum() - lengths]]
    starts //= min(_USUAL_LONGEST, starts.max(initial=0) // 50 + 1)
    steps = np.array([own_step(~own) for own in is_hole.T])[cells[0][lengths.cumsum() - lengths]]
    is_usual = (lengths >= steps) & (lengths <= _longest(len(is_hole)))
    n_wanted = share * is_hole.size / max(lengths[is_usual].sum(), 1)
    copies = np.zeros(is_hole.shape, bool)
    for chance in n_wanted - np.arange(min(np.ceil(n_wanted), _MOST_COPIES)):
        is_copied = np.repeat(is_usual & (rng.random(len(times))[starts] < chance), lengths)
        rows = (cells[1][is_copied] + rng.integers(len(is_hole))) % len(is_hole)
        copies[rows, cells[0][is_copied]] = True
    return copies


@dataclass(frozen=True)
class OutagePattern:
    lengths: np.ndarray  # equally likely
    together: float  # the share of hidden cells that are hidden in all channels at once

    @classmethod
    def usual(cls, segments: np.ndarray, together: float = _LEAST_TOGETHER) -> OutagePattern:
        """All short lengths. An outage takes only a part of a subject's rows."""
        sizes = np.unique(segments, return_counts=True)[1]
        longest = min(
            _longest(len(segments)), _USUAL_LONGEST, int(sizes @ sizes) // len(segments) // 8
        )
        shares = (np.arange(_N_LENGTHS) + 0.5) / _N_LENGTHS
        return cls(((max(longest, 1) + 1) ** shares).astype(np.int64), together)

    @classmethod
    def like(cls, is_hole: np.ndarray) -> OutagePattern:
        """Half the cells are in outages as long as the table's own, and the rest in usual ones."""
        lengths, own = cls.usual(np.zeros(len(is_hole))).lengths, run_lengths(is_hole)
        if len(own := np.sort(own[own <= _longest(len(is_hole))])):
            n_own = int(lengths.sum() / own.mean()) + 1
            lengths = np.concatenate(
                [lengths, own[((np.arange(n_own) + 0.5) / n_own * len(own)).astype(int)]]
            )
        is_down = (
            is_hole.mean(axis=1) > 0.6 if is_hole.shape[1] > 1 else np.zeros(len(is_hole), bool)
        )
        return cls(
            lengths,
            float(np.clip(is_hole[is_down].sum() / max(is_hole.sum(), 1), _LEAST_TOGETHER, 0.6)),
        )

    def draw(
        self,
        n_rows: int,
        n_columns: int,
        share: float,
        uniform: Callable[..., Array],
        lengths: Array,
    ) -> Array:
        """A mask that hides about `share` of the cells. `lengths` is ours, on `uniform`'s device."""
        xp, chance = namespace(lengths), share / self.lengths.mean()
        draws = uniform(n_rows, n_columns + 1)
        draws[:, :-1] /= chance * (1 - self.together)
        draws[:, -1] /= chance * self.together + 1e-30
        rows = xp.arange(n_rows, device=lengths.device)[:, None]
        # A draw below 1 starts an outage, and being uniform there it also picks the length.
        picks = cast((draws * len(lengths)).clip(0, len(lengths) - 1), xp.int64)
        is_hidden = running_max((rows + lengths[picks]) * (draws < 1)) > rows
        return is_hidden[:, :-1] | is_hidden[:, -1:]

    def draw_exactly(self, begun: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
        """As `draw`, but no column of a short table gets far more or far less than its share.

        The mask `begun` is topped up.
        """
        is_hidden, shape = begun.copy(), begun.shape
        n_wanted = share * shape[0]
        for columns in (slice(None), *range(shape[1])):
            is_shared = isinstance(columns, slice)
            view = is_hidden[:, columns] if is_shared else is_hidden[:, columns, None]
            goal, n_hidden = (
                round(n_wanted * (self.together if is_shared else 1)),
                view[:, :1].sum(),
            )
            while n_hidden < goal and shape[1]:
                length = min(int(rng.choice(self.lengths)), goal - n_hidden)
                outage = view[(start := rng.integers(shape[0] - length + 1)) : start + length]
                n_hidden += length - outage[:, 0].sum()
                outage[:] = True
        return is_hidden
