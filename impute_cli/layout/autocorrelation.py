"""How much a sample's rows have in common with their neighbours in time."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from impute_cli.columns.column import Column, Role
from impute_cli.layout.timeline import Timeline

_MOST_CHANNELS, _MOST_LABELS = 200, 12
_FEWEST_STEPS = 24


class Channels:
    def __init__(self, columns: Sequence[Column], values: np.ndarray) -> None:
        """Of a model's inputs, and its X."""
        self._columns, self._values = columns, values
        self._ranks: dict[int, np.ndarray] = {}

    def take(self, rows: np.ndarray) -> Channels:
        return Channels(self._columns, self._values[rows])

    def without(self, names: Collection[str]) -> np.ndarray:
        """The standardized ranks of the numbers or, failing those, of having the commonest label."""
        kept = self._others(names)
        ranks = [self._rank(j) for j in [j for j in kept if self._columns[j].numbers] or kept]
        return np.array(ranks).reshape(len(ranks), len(self._values)).T

    def unexplained(self, names: Collection[str], given: Collection[str] = ()) -> np.ndarray:
        """What is left of each of those once the rest of its row has had its say, with what is `given`."""
        channels, others = self.without(names), self._others(names)
        keys = [j for j, column in enumerate(self._columns) if column.name in given]
        has_numbers = any(self._columns[j].numbers for j in others)
        labels = self._values[
            :, keys + [j for j in others if has_numbers and not self._columns[j].numbers]
        ]
        one_hot = (labels[:, :20, None] == np.arange(_MOST_LABELS)).reshape(len(labels), -1)
        amounts = [
            self._rank(j) ** power for j in keys if self._columns[j].numbers for power in (1, 2)
        ]
        terms = [channels, *amounts, one_hot[:, one_hot.any(axis=0)], np.ones(len(labels))]
        known = np.nan_to_num(np.column_stack(terms))
        precision = np.linalg.inv(known.T @ known + np.eye(known.shape[1]))
        return np.where(np.isnan(channels), np.nan, known @ precision[:, : channels.shape[1]])

    def agreement(self, pairs: np.ndarray, names: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
        """For each other column, the share of the pairs of rows that are equal, and of how many."""
        first, second = self._values[pairs][..., self._others(names)]
        n_compared = (~np.isnan(first + second)).sum(axis=0)
        return (first == second).sum(axis=0) / n_compared.clip(1), n_compared

    def _others(self, names: Collection[str]) -> list[int]:
        kept = [
            j
            for j, column in enumerate(self._columns)
            if column.name not in names and column.role != Role.FLAG
        ]
        return kept[:_MOST_CHANNELS]

    def _rank(self, j: int) -> np.ndarray:
        if j not in self._ranks:
            cells = pl.Series(self._values[:, j]).fill_nan(None)
            cells = cells if self._columns[j].numbers else cells == cells.drop_nulls().mode().min()
            ranks = cells.rank().cast(pl.Float64)
            self._ranks[j] = ((ranks - ranks.mean()) / (ranks.std(ddof=0) or 1)).to_numpy()
        return self._ranks[j]


def roughness(channels: np.ndarray, timeline: Timeline) -> float:
    """How unlike neighbours are: 0 is equal, and 1 unrelated."""
    first, second = _neighbours(channels, timeline)
    squares = (first - second) ** 2
    return float((np.nansum(squares) / 2 + 1) / ((~np.isnan(squares)).sum() + 1))


def share_smooth(channels: np.ndarray, timeline: Timeline) -> float:
    """Of the channels, those that clearly correlate with their next reading within a series."""
    series = pl.lit(pl.Series(timeline.segments))
    frame = pl.DataFrame(channels, orient="row").fill_nan(None)
    centered = frame.select(pl.all() - pl.all().mean().over(series)).to_numpy()
    first, second = _neighbours(centered, timeline)
    is_pair = ~np.isnan(first + second)
    spread = np.where(is_pair, first**2 + second**2, 0).sum(axis=0) / 2
    correlation = np.nansum(first * second, axis=0) / (spread + 1e-30)
    return float((correlation > np.maximum(0.35, 3.5 / np.sqrt(is_pair.sum(axis=0) + 1))).mean())


def zigzags(channels: np.ndarray, timeline: Timeline) -> bool:
    """Whether stations take turns: rows come in bunches, each most like one of the bunch before."""
    steps = timeline.steps()
    if len(steps) < _FEWEST_STEPS or (steps < np.quantile(steps, 0.97) / 10).mean() < 0.3:
        return False
    ordered = channels[timeline.order()[:20_000], :20]
    lags = range(1, min(len(ordered) // 3, 33))
    unlike = [
        np.nansum((ordered[lag:] - ordered[:-lag]) ** 2) / (len(ordered) - lag) for lag in lags
    ]
    return bool(min(unlike) < unlike[0] / 3)


def _neighbours(channels: np.ndarray, timeline: Timeline) -> tuple[np.ndarray, np.ndarray]:
    order = timeline.order()
    pairs = np.flatnonzero(np.diff(timeline.segments[order]) == 0)
    return channels[order[pairs]], channels[order[pairs + 1]]
