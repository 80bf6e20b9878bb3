"""A cell's peers: its subject's other channels, and those of the neighbouring stations.

There are two regressions on them: between the channels' levels, and between their changes.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Literal

import numpy as np

from impute_cli.layout.timeline import Frequency, Timeline
from impute_cli.models.cells.grouping import MOST_CHANNELS, in_blocks, neighbouring_stations
from impute_cli.models.cells.joint import Grid, Joint, fit_joint, holes_of, steadied, variances_of
from impute_cli.models.contract import Weights, under_prefix, with_prefix
from impute_cli.models.stats.outages import own_step

Space = Literal["levels", "changes"]
N_CLOSEST = 4
_MOST_LINES = 20_000
_DOUBT: dict[Space, float] = {"levels": 0.1, "changes": 1.0}
_MOST_CHANGE, _AGREEMENT, _FAR = 5, 3, 4  # deviations
_LEAST_SHARED = 0.5  # of its variance, for one channel to vouch for another


def fit_peers(
    values: np.ndarray, timeline: Timeline, frequency: Frequency, n_stations: int
) -> Weights:
    """`values` holds numbers only. A very wide table is cut into parts of its closest columns."""
    changes = np.column_stack([_changes(own, timeline.segments) for own in values.T])
    sizes = np.sqrt(np.nansum(changes**2, axis=0) / (~np.isnan(changes)).sum(axis=0).clip(1)) + 1e-9
    changes = changes.clip(-_MOST_CHANGE * sizes, _MOST_CHANGE * sizes)
    usual = np.nan_to_num(changes / sizes)
    parts = in_blocks(usual[:_MOST_LINES].T, MOST_CHANNELS)
    rows = np.flatnonzero((timeline.subjects < n_stations) & (timeline.segments >= 0))
    stations, ticks = timeline.subjects[rows], frequency.ticks(timeline.stamped[rows])
    slots, size = neighbouring_stations(usual[rows], stations, ticks, n_stations)
    weights = {"slots": slots, "size": np.array([size, len(parts)])}
    for index, columns in enumerate(np.sort(own[own >= 0]) for own in parts):
        weights[f"{index}.columns"] = columns
        grids = {str(index): Grid.alone(np.arange(0, len(values), len(values) // _MOST_LINES + 1))}
        if len(slots):
            grids["stations"] = Grid.of(rows, slots[stations], ticks, size)
        for name, grid in grids.items():
            levels = fit_joint(grid.lay(values[:, columns]), grid, _DOUBT["levels"])
            together = fit_joint(grid.lay(changes[:, columns]), grid, _DOUBT["changes"])
            own = {
                "means": levels.means,
                "levels": steadied(levels, together),
                "changes": together.precisions,
            }
            own = {key: array.astype(np.float32) for key, array in own.items()}
            weights |= with_prefix(name, own | _closest(own["levels"]))
    return weights


def _changes(values: np.ndarray, segments: np.ndarray) -> np.ndarray:
    lag, changes = own_step(~np.isnan(values)), np.full_like(values, np.nan)
    changes[lag:] = np.where(
        segments[lag:] == segments[:-lag], values[lag:] - values[:-lag], np.nan
    )
    return changes


def blocks_of_stations(weights: Weights) -> np.ndarray:
    return weights["slots"] // weights["size"][0]


def closest_channels(weights: Weights, station: int, column: int) -> list[tuple[int, int]]:
    """The stations and columns that track one channel, the closest first."""
    if not weights:
        return []
    slots, (size, n_parts) = weights["slots"].tolist(), weights["size"].tolist()
    part = next(i for i in range(n_parts) if column in weights[f"{i}.columns"])
    columns, name = (
        weights[f"{part}.columns"].tolist(),
        "stations" if station < len(slots) else part,
    )
    block, place = divmod(slots[station], size) if name == "stations" else (0, 0)
    own = block, slice(None), place * len(columns) + columns.index(column)
    found = weights[f"{name}.closest"][own][np.abs(weights[f"{name}.slopes"][own]) > _LEAST_SHARED]
    return [
        (slots.index(block * size + other) if name == "stations" else station, columns[j])
        for other, j in (divmod(channel, len(columns)) for channel in found.tolist())
    ]


def _closest(precisions: np.ndarray) -> Weights:
    """(blocks, ranks, width) the channels that each correlates with most, and its slope on them."""
    covariances, width = np.linalg.inv(precisions.astype(np.float64)), precisions.shape[1]
    deviations = np.sqrt(np.einsum("bii->bi", covariances))
    correlations = covariances / deviations[:, None] / deviations[..., None] * (1 - np.eye(width))
    ranks = np.arange(N_CLOSEST).clip(0, width - 1)
    closest = np.argsort(-np.abs(correlations), axis=1, kind="stable")[:, ranks]
    slopes = np.take_along_axis(
        correlations * deviations[:, None] / deviations[..., None], closest, 1
    )
    return {"closest": closest.astype(np.int16), "slopes": slopes.astype(np.float32)}


class _Part:
    """Some columns of some rows."""

    def __init__(
        self, weights: Weights, columns: np.ndarray, grid: Grid, values: np.ndarray
    ) -> None:
        self.weights, self.grid, self.means = weights, grid, grid.by_line(weights["means"])
        self.columns = slice(None) if len(columns) == values.shape[1] else columns
        laid = self.lay(values) - self.means
        self.is_hole = np.isnan(laid)
        self.laid = np.where(self.is_hole, 0, laid)

    @cached_property
    def joints(self) -> dict[Space, Joint]:
        holes = holes_of(self.is_hole, self.grid.blocks)
        return {space: Joint(self.weights[space], self.grid, holes) for space in _DOUBT}

    def departures(self) -> np.ndarray:
        blocks, deviations = (
            self.grid.blocks,
            np.sqrt(variances_of(self.weights["levels"], self.grid)),
        )
        found = np.full(self.laid.shape, np.nan, np.float32)
        slopes, closest = self.weights["slopes"], self.weights["closest"].astype(np.intp)
        theirs = np.take_along_axis(deviations[:, None], closest, axis=2)
        shares = (slopes * theirs / deviations[:, None]) ** 2
        # A station's channels go wrong together, so they vouch only where no other station can.
        n_columns, vouches = closest.shape[2] // self.grid.size, shares >= _LEAST_SHARED
        is_foreign = closest // n_columns != np.arange(closest.shape[2]) // n_columns
        vouches &= is_foreign | ~(vouches & is_foreign).any(axis=1, keepdims=True)
        # Two quantities part with the seasons, and then neither can be blamed.
        vouches &= is_foreign | (vouches.sum(axis=1, keepdims=True) > 1)
        noise = np.where(vouches, deviations[:, None] * np.sqrt(1.002 - shares), np.nan)
        lines, columns = np.nonzero(~self.is_hole & self.grid.by_line(vouches.any(axis=1)))
        for rank in range(N_CLOSEST):
            own = blocks[lines], rank, columns
            others = self.laid[lines, closest[own]]
            # A relation holds less well far from where it was learnt.
            doubt = noise[own] * np.sqrt(1 + (others / theirs[own] / _FAR) ** 2)
            distances = np.abs(self.laid[lines, columns] - others * slopes[own]) / doubt
            distances[self.is_hole[lines, closest[own]]] = np.nan
            found[lines, columns] = distances = np.fmin(found[lines, columns], distances)
            lines, columns = (part[~(distances < _AGREEMENT)] for part in (lines, columns))
        return found

    def lay(self, values: np.ndarray) -> np.ndarray:
        return self.grid.lay(values[:, self.columns])

    def everywhere(self, signal: np.ndarray) -> np.ndarray:
        """A signal that all subjects share, laid also where a station has no row."""
        by_line = np.empty((len(self.grid.blocks), len(self.weights["means"][0]) // self.grid.size))
        by_line[self.grid.lines] = signal[self.grid.rows][:, self.columns]
        return np.tile(by_line, self.grid.size)


class Peers:
    """Keeps a fill of every hole, and improves it step by step. All results are by the table's rows."""

    def __init__(
        self, weights: Weights, values: np.ndarray, timeline: Timeline, frequency: Frequency
    ) -> None:
        slots, (size, n_parts) = weights["slots"], weights["size"].tolist()
        is_station = (timeline.subjects < len(slots)) & (timeline.segments >= 0)
        alone, rows = Grid.alone(np.flatnonzero(~is_station)), np.flatnonzero(is_station)
        grids = [
            (str(i), weights[f"{i}.columns"], alone) for i in range(n_parts) if len(alone.rows)
        ]
        if len(rows):
            grid = Grid.of(
                rows, slots[timeline.subjects[rows]], frequency.ticks(timeline.stamped[rows]), size
            )
            grids.append(("stations", weights["0.columns"], grid))
        self._shape = values.shape
        self._parts = [
            _Part(under_prefix(name, weights), columns, grid, values)
            for name, columns, grid in grids
        ]

    def residuals(self, space: Space) -> np.ndarray:
        return self._lifted(lambda part: part.joints[space].residuals(part.laid))

    def unexplained(self, signal: np.ndarray) -> np.ndarray:
        """What the peers' changes do not tell of a signal that every cell has, in float64."""
        return self._lifted(
            lambda part: part.joints["changes"].residuals(part.everywhere(signal)), np.float64
        )

    def doubts(self, space: Space) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's deviation, and the share of its peers' knowledge that is lost to their own holes."""
        found = {part: part.joints[space].doubts() for part in self._parts}
        return self._lifted(lambda part: found[part][0]), self._lifted(lambda part: found[part][1])

    def explained(self) -> np.ndarray:
        """The share of each hole's variance that the readings of its time explain."""

        def of(part: _Part) -> np.ndarray:
            whole = variances_of(part.weights["levels"], part.grid)[part.grid.blocks]
            return 1 - part.joints["levels"].doubts()[0] ** 2 / whole

        return self._lifted(of)

    def departures(self) -> np.ndarray:
        """In deviations, how far each reading is from what its closest channels make of it.

        One that agrees is enough. NaN where none that tracks it has a reading.
        """
        return self._lifted(_Part.departures)

    def closest(self, rank: int) -> np.ndarray:
        """What each channel's closest other one, or its next closest, makes of it, but for a constant."""

        def of(part: _Part) -> np.ndarray:
            others, slopes = (
                part.grid.by_line(part.weights[k][:, rank]) for k in ("closest", "slopes")
            )
            own = (
                part.laid[:, others[0]]
                if len(others) == 1
                else np.take_along_axis(part.laid, others, 1)
            )
            return own * slopes

        return self._lifted(of)

    def means(self) -> np.ndarray:
        return self._lifted(lambda part: np.broadcast_to(part.means, part.laid.shape))

    def without(self, excess: np.ndarray) -> np.ndarray:
        """How the fills would change if each reading were lower by its excess."""

        def change(part: _Part) -> np.ndarray:
            joint, lower = part.joints["levels"], part.lay(-excess)
            lower[np.isnan(lower)] = 0
            return joint.moved(lower, -joint.residuals(lower))

        return self._lifted(change)

    def state(self) -> list[np.ndarray]:
        return [part.laid for part in self._parts]

    def start_from(self, state: list[np.ndarray], fills: np.ndarray) -> None:
        """A cell that has no fill or no row moves from that state as its closest channel does."""
        for part, before in zip(self._parts, state, strict=True):
            moves = part.lay(fills) - part.means - before
            lines, columns = np.nonzero(np.isnan(moves))
            own, followed = part.grid.blocks[lines], np.zeros(len(lines))
            for rank in reversed(range(N_CLOSEST)):
                theirs = moves[lines, part.weights["closest"][own, rank, columns]]
                slopes = part.weights["slopes"][own, rank, columns]
                followed = np.where(np.isnan(theirs), followed, slopes * theirs)
            moves[lines, columns] = followed
            part.laid = np.where(part.is_hole, before + moves, before)

    def fill(self, space: Space, residuals: np.ndarray) -> np.ndarray:
        """So that each hole has the given residual, or keeps its own where that is NaN."""
        for part in self._parts:
            joint, wanted = part.joints[space], part.lay(residuals)
            if space == "levels":  # a station that has no row is where the others put it
                wanted[np.isnan(wanted)] = 0
            part.laid = joint.moved(part.laid, wanted - joint.residuals(part.laid))
        return self._lifted(lambda part: part.laid + part.means)

    def _lifted(
        self, compute: Callable[[_Part], np.ndarray], dtype: type = np.float32
    ) -> np.ndarray:
        if len(self._parts) == 1:
            return np.ascontiguousarray(self._parts[0].grid.lift(compute(self._parts[0])), dtype)
        lifted: np.ndarray = np.empty(self._shape, dtype)
        for part in self._parts:
            columns = np.arange(self._shape[1])[part.columns]
            lifted[part.grid.rows[:, None], columns] = part.grid.lift(compute(part))
        return lifted
