"""Channels that are read at one time as a joint Gaussian: each is regressed on all the others.

The channels lie in a grid, a line for each block of neighbours at each time. A subject with no
neighbours is a block by itself.
"""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

_ENTRIES_AT_ONCE = 500_000
_N_ROUNDS = 4
_LEAST_SIZE = 0.01  # of a direction, in the first guess at the correlations
_SHARES, _N_FOLDS, _MOST_BLOCKS_TRIED = (0.0, 0.03, 0.1, 0.3, 0.6, 1.0), 4, 30


class Grid(NamedTuple):
    rows: np.ndarray  # of the table
    lines: np.ndarray  # of each of those
    places: np.ndarray  # and its subject's place in the block
    blocks: np.ndarray  # of each line, in order
    size: int  # subjects in a block

    @classmethod
    def alone(cls, rows: np.ndarray) -> Grid:
        return cls(rows, np.arange(len(rows)), rows * 0, rows * 0, 1)

    @classmethod
    def of(cls, rows: np.ndarray, slots: np.ndarray, ticks: np.ndarray, size: int) -> Grid:
        """A row's slot is its block times `size`, plus its place."""
        times, moments = np.unique(ticks, return_inverse=True)
        pairs, lines = np.unique(slots // size * len(times) + moments, return_inverse=True)
        return cls(rows, lines, slots % size, pairs // len(times), size)

    def lay(self, values: np.ndarray) -> np.ndarray:
        """(lines, size × columns), with NaN where no row is."""
        own = values if len(self.rows) == len(values) else values[self.rows]
        if self.size == 1:
            return own.astype(np.float64)
        laid = np.full((len(self.blocks), self.size, values.shape[1]), np.nan)
        laid[self.lines, self.places] = own
        return laid.reshape(len(laid), -1)

    def lift(self, laid: np.ndarray) -> np.ndarray:
        if self.size == 1:
            return laid
        return laid.reshape(len(laid) * self.size, -1).take(self.lines * self.size + self.places, 0)

    def spans(self) -> Iterator[tuple[int, slice]]:
        starts = np.flatnonzero(np.diff(self.blocks, prepend=-1)).tolist()
        for start, stop in pairwise([*starts, len(self.blocks)]):
            yield int(self.blocks[start]), slice(start, stop)

    def by_line(self, by_block: np.ndarray) -> np.ndarray:
        is_one = self.blocks[0] == self.blocks[-1]
        return by_block[self.blocks[:1] if is_one else self.blocks]


class Holes(NamedTuple):
    """Lines that have the same number of holes."""

    cells: np.ndarray  # (lines, holes) in the flattened grid
    patterns: np.ndarray  # of each line
    blocks: np.ndarray  # of each pattern
    columns: np.ndarray  # (patterns, holes)

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.blocks[:, None, None], self.columns[:, :, None], self.columns[:, None, :]


def holes_of(is_hole: np.ndarray, blocks: np.ndarray) -> list[Holes]:
    """Lines with the same pattern of holes are solved for once."""
    counts, width = is_hole.sum(axis=1), is_hole.shape[1]
    marks = np.random.default_rng(0).integers(2**64, size=width + 1, dtype=np.uint64)
    found = []
    for count in np.unique(counts[counts > 0]).tolist():
        alike = np.flatnonzero(counts == count)
        for lines in np.array_split(alike, len(alike) * count**2 // _ENTRIES_AT_ONCE + 1):
            columns = np.nonzero(is_hole[lines])[1].reshape(len(lines), count)
            hashes = marks[columns].sum(axis=1) + marks[-1] * blocks[lines].astype(np.uint64)
            _, firsts, patterns = np.unique(hashes, return_index=True, return_inverse=True)
            found.append(
                Holes(
                    lines[:, None] * width + columns,
                    patterns,
                    blocks[lines[firsts]],
                    columns[firsts],
                )
            )
    return found


def variances_of(precisions: np.ndarray, grid: Grid) -> np.ndarray:
    """(blocks, width); 1 in the blocks that the grid lacks."""
    variances, present = np.ones(precisions.shape[:2]), np.unique(grid.blocks)
    variances[present] = np.einsum("bii->bi", np.linalg.inv(precisions[present].astype(np.float64)))
    return variances


class Joint:
    """One precision matrix for each block, and the holes of one grid.

    The sums are in float64, so that the number of lines in a product cannot show in float32.
    """

    def __init__(self, precisions: np.ndarray, grid: Grid, holes: list[Holes]) -> None:
        self._precisions, self._grid, self._holes = precisions, grid, holes
        self._diagonal = np.einsum("bii->bi", precisions).astype(np.float64)
        self._inverses = [
            np.linalg.inv(precisions[own.entries()].astype(np.float64)) for own in holes
        ]
        self._moves = [
            inverses * self._diagonal[own.blocks[:, None], own.columns][:, None]
            for own, inverses in zip(holes, self._inverses, strict=True)
        ]

    def residuals(self, laid: np.ndarray) -> np.ndarray:
        """Each channel less what the others predict of it."""
        residuals = np.empty(laid.shape)
        for block, lines in self._grid.spans():
            np.matmul(
                laid[lines], self._precisions[block] / self._diagonal[block], out=residuals[lines]
            )
        return residuals

    def moved(self, laid: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """With the holes moved together, so that their residuals change by so much. NaN is no change."""
        laid = laid.copy(order="C")
        for own, moves in zip(self._holes, self._moves, strict=True):
            wanted = changes.take(own.cells)
            wanted[np.isnan(wanted)] = 0
            laid.ravel()[own.cells] += np.einsum("lij,lj->li", moves[own.patterns], wanted)
        return laid

    def doubts(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's deviation given the readings of its line; and the share that is lost of what
        all the others would tell about it.
        """
        least, whole = 1 / self._diagonal, variances_of(self._precisions, self._grid)
        deviations = np.sqrt(least)[self._grid.blocks]
        lost = np.zeros(deviations.shape)
        for own, inverses in zip(self._holes, self._inverses, strict=True):
            variances, cells = np.einsum("pii->pi", inverses), (own.blocks[:, None], own.columns)
            shares = (variances - least[cells]) / (1.01 * whole[cells] - least[cells])
            deviations.ravel()[own.cells] = np.sqrt(variances)[own.patterns]
            lost.ravel()[own.cells] = shares.clip(0, 1)[own.patterns]
        return deviations, lost

    def unseen_scatter(self) -> np.ndarray:
        """(blocks, width, width) what filling the holes with their expectations leaves out."""
        shape, scatter = self._precisions.shape, np.zeros(self._precisions.size)
        for own, inverses in zip(self._holes, self._inverses, strict=True):
            weighted = inverses * np.bincount(own.patterns)[:, None, None]
            np.add.at(scatter, np.ravel_multi_index(own.entries(), shape).ravel(), weighted.ravel())
        return scatter.reshape(shape)


class Fitted(NamedTuple):
    means: np.ndarray  # (blocks, width)
    precisions: np.ndarray
    completed: np.ndarray  # the lines that had any reading, less their means
    grid: Grid


def fit_joint(laid: np.ndarray, grid: Grid, doubt: float) -> Fitted:
    """By EM. `doubt` is the ridge, in lines for each channel."""
    has_any, width, n_blocks = ~np.isnan(laid).all(axis=1), laid.shape[1], grid.blocks[-1] + 1
    laid, grid = laid[has_any], grid._replace(blocks=grid.blocks[has_any])
    is_hole, n_lines = np.isnan(laid), np.bincount(grid.blocks, minlength=n_blocks).clip(1)[:, None]

    def sums(values: np.ndarray) -> np.ndarray:
        totals = np.zeros((n_blocks, width))
        for block, lines in grid.spans():
            totals[block] = values[lines].sum(axis=0)
        return totals

    def products(values: np.ndarray) -> np.ndarray:
        totals = np.zeros((n_blocks, width, width))
        for block, lines in grid.spans():
            totals[block] = values[lines].T @ values[lines]
        return totals

    counts = sums(~is_hole)
    means = sums(np.nan_to_num(laid)) / counts.clip(1)
    laid = np.nan_to_num(laid - means[grid.blocks])
    squares = sums(laid**2)
    variances = np.where(counts > 2, squares / counts.clip(1), 1) + 1e-10
    ridge = np.eye(width) * (variances * (doubt * width / n_lines + 1e-4))[:, None]
    # EM is slow where most cells are holes, so it starts from the pairs that were read together.
    known = (~is_hole).astype(float)
    paired = (
        products(laid)
        / products(known).clip(1)
        / np.sqrt(variances[:, None] * variances[..., None])
    )
    sizes, axes = np.linalg.eigh(paired * (1 - np.eye(width)) + np.eye(width))
    covariances = (axes * sizes.clip(_LEAST_SIZE)[:, None]) @ axes.swapaxes(1, 2)
    precisions = np.linalg.inv(
        covariances * np.sqrt(variances[:, None] * variances[..., None]) + ridge
    )
    holes = holes_of(is_hole, grid.blocks)
    for _ in range(_N_ROUNDS):
        joint = Joint(precisions, grid, holes)
        laid = joint.moved(laid, -joint.residuals(laid))
        shift = sums(laid) / n_lines
        means, laid = means + shift, laid - shift[grid.blocks]
        precisions = np.linalg.inv(
            (products(laid) + joint.unseen_scatter()) / n_lines[..., None] + ridge
        )
    return Fitted(means, precisions, laid, grid)


def steadied(levels: Fitted, changes: Fitted) -> np.ndarray:
    """The levels' precisions, drawn toward the correlations of the changes as far as other times bear out.

    Slow channels that have nothing to do with each other look related over a short time.
    """
    own, theirs = np.linalg.inv(levels.precisions), np.linalg.inv(changes.precisions)
    ratios = np.sqrt(np.einsum("bii->bi", own) / np.einsum("bii->bi", theirs))
    theirs *= ratios[:, None] * ratios[..., None]
    shares, losses = np.array(_SHARES)[:, None, None], np.zeros(len(_SHARES))
    for block, lines in islice(levels.grid.spans(), _MOST_BLOCKS_TRIED):
        for fold in np.array_split(levels.completed[lines], _N_FOLDS):
            n_lines, scatter = lines.stop - lines.start, fold.T @ fold
            rest = (own[block] * n_lines - scatter) / max(n_lines - len(fold), 1)
            precisions = np.linalg.inv((1 - shares) * rest + shares * theirs[block])
            weights = precisions / np.einsum("sii->si", precisions)[:, None]
            losses += np.log(((scatter @ weights) * weights).sum(axis=1) + 1e-12).sum(axis=1)
    share = _SHARES[losses.argmin()]
    return np.linalg.inv((1 - share) * own + share * theirs)
