"""Weigh a model's candidates against each other, by column and situation, on held-out cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from impute_cli.models.contract import Candidates, Inputs, Model, Task, Weights

_N_FOLDS, _N_TURNS = 5, 4
_SHARED_FREEDOM = 0.8  # how far the weights are expected to lie from the prior
_OWN_FREEDOM = 0.15  # and a column's from the table's, or a situation's from its column's
_N_SWEEPS = 20


@dataclass(frozen=True)
class HeldOut:
    """The rows that have held-out cells. A row may come several times, for different cells."""

    rows: np.ndarray
    inputs: Inputs
    truth: np.ndarray  # like X, and NaN but for the held-out cells
    weights: np.ndarray  # like X: how many of its column's cells each stands for, 1 on average

    @classmethod
    def of(
        cls, model: Model[Any], task: Task, weights: np.ndarray, groups: np.ndarray | None = None
    ) -> HeldOut:
        """Held-out cells would be more holes to each other than the table has, so columns take turns.

        A table with hardly a hole needs them as examples, and rows that are wholly down stay so.
        Columns with one number in `groups` take their turn together.
        """
        is_held_out, whole = weights > 0, task.whole().values
        n_turns = _N_TURNS if 2 * np.isnan(whole).sum() > is_held_out.sum() else 1
        is_down = np.isnan(task.values).all(axis=1, keepdims=True) & bool(task.timeline)
        groups = np.arange(whole.shape[1]) if groups is None else groups
        turns = [is_held_out & (groups % n_turns == turn) for turn in range(n_turns)]
        rows = [np.flatnonzero(cells.any(axis=1)) for cells in turns]
        inputs = [
            model.inputs(np.where(cells | is_down, np.nan, whole), task.timeline, own)
            for cells, own in zip(turns, rows, strict=True)
        ]
        is_scored = np.concatenate([cells[own] for cells, own in zip(turns, rows, strict=True)])
        joined = np.concatenate(rows)
        return cls(
            joined,
            Inputs.join(inputs),
            np.where(is_scored, whole[joined], np.nan),
            weights[joined] * is_scored,
        )

    @cached_property
    def outages(self) -> np.ndarray:
        """Like X: down each column, a number for each run of cells. Cells of one run err together."""
        is_cell = ~np.isnan(self.truth)
        follows = np.roll(is_cell, 1, axis=0) & (np.diff(self.rows, prepend=-2) == 1)[:, None]
        return (is_cell & ~follows).cumsum(axis=0)

    @cached_property
    def independence(self) -> np.ndarray:
        """(columns,) what one cell counts for as evidence."""
        return self.outages.max(axis=0, initial=0) / np.maximum(
            (~np.isnan(self.truth)).sum(axis=0), 1
        )


class Stack:
    """A model with the weights of its candidates.

    `numbers` is (situations, candidates, n_numbers), and `labels` (1, candidates, label columns).
    """

    def __init__(self, model: Model[Any], weights: Weights) -> None:
        self.model, self.shape, self.weights = model, model.shape, weights

    def blocks(self, inputs: Inputs) -> Iterator[np.ndarray]:
        """Z, for any number of rows."""
        return self.model.in_blocks(inputs, self.reconstruct)

    def best_guess(self, inputs: Inputs) -> np.ndarray:
        return np.concatenate([self.shape.likeliest(z) for z in self.blocks(inputs)])

    def confidence(self, inputs: Inputs, fills: np.ndarray) -> np.ndarray:
        """(rows, label columns) the probability of each label in `fills`, which is like X."""
        shape, parts, start = self.shape, [], 0
        if not shape.n_labels:
            return np.zeros((len(inputs), 0), np.float32)
        places = fills[:, shape.n_numbers :].astype(int) + [
            span.start for span in shape.label_spans
        ]
        for z in self.blocks(inputs):
            parts.append(np.take_along_axis(z, places[start : start + len(z)], axis=1))
            start += len(z)
        return np.concatenate(parts)

    def blend(self, offered: Candidates) -> np.ndarray:
        by_situation = [_weighed(weights, offered.numbers) for weights in self.weights["numbers"]]
        numbers = (
            _weighed(offered.situations, by_situation) if offered.situations else by_situation[0]
        )
        if not self.shape.n_labels:
            return numbers
        by_label = self.weights["labels"][0].repeat(self.shape.n_labels, axis=1)
        return np.hstack([numbers, _weighed(by_label, offered.labels)])

    def reconstruct(self, inputs: Inputs) -> np.ndarray:
        """Z, for one block."""
        z = self.blend(self.model.candidates(inputs))
        for _ in range(self.model.n_passes - 1):
            completed = np.where(np.isnan(inputs.values), self.shape.likeliest(z), inputs.values)
            z = self.blend(self.model.candidates(replace(inputs, values=completed)))
        return z


def fit_stack(model: Model[Any], held_out: HeldOut) -> tuple[Stack, np.ndarray]:
    """Also gives the fills of the held-out cells, each by weights that its own fold had no say in."""
    shape, n = model.shape, model.shape.n_numbers
    offered, truth = model.all_candidates(held_out.inputs), shape.spread_out(held_out.truth)
    folds = held_out.outages % _N_FOLDS
    # (folds + 1, rows, columns) the cells that teach each fold's weights, and then the final ones
    teaching = (folds != np.arange(_N_FOLDS + 1)[:, None, None]) * (
        held_out.weights * held_out.independence
    )

    def weights_of(
        fills: list[np.ndarray],
        columns: slice,
        cells: slice,
        prior: list[float],
        situations: list[np.ndarray],
        units: np.ndarray | float,
    ) -> np.ndarray:
        errors = np.nan_to_num(np.stack(fills, axis=-1) - truth[:, cells, None]).astype(np.float64)
        errors /= np.asarray(units)[..., None]
        shares = np.array([teaching[..., columns] * share for share in situations or [np.ones(1)]])
        column_of = shape.column_of[cells] - (columns.start or 0)
        return _fit_weights(
            errors,
            shares,
            column_of,
            np.array(prior),
            model.caution,
            model.doubt if cells.start is None else 0,
        )

    numbers, labels = (
        weights_of(
            offered.numbers,
            slice(n),
            slice(n),
            model.prior()[0],
            offered.situations,
            _units(model, held_out),
        ),
        weights_of(offered.labels, slice(n, None), slice(n, None), model.prior()[1], [], 1),
    )
    *by_fold, final = (
        Stack(model, {"numbers": a, "labels": b}) for a, b in zip(numbers, labels, strict=True)
    )
    fills = [
        stack.best_guess(held_out.inputs)
        if model.n_passes > 1
        else shape.likeliest(stack.blend(offered))
        for stack in by_fold
    ]
    return final, np.choose(folds, fills)


def _units(model: Model[Any], held_out: HeldOut) -> np.ndarray | float:
    """Where errors differ vastly in size, a few cells in the dark would set the weights of all."""
    if not model.has_uneven_errors:
        return 1
    quantiles = np.concatenate(list(model.in_blocks(held_out.inputs, model.quantiles)))
    return np.sqrt(np.ptp(quantiles, axis=2) + 1e-6)


def _weighed(weights: Sequence[np.ndarray] | np.ndarray, parts: Sequence[np.ndarray]) -> np.ndarray:
    total: np.ndarray = weights[0] * parts[0]
    for weight, part in zip(weights[1:], parts[1:], strict=True):
        total += weight * part
    return total


def _fit_weights(
    errors: np.ndarray,
    shares: np.ndarray,
    column_of: np.ndarray,
    prior: np.ndarray,
    caution: Sequence[float],
    n_doubted: float,
) -> np.ndarray:
    """(folds, situations, candidates, columns) weights that sum to 1 over the candidates.

    `errors` is (rows, cells, candidates), and `shares` (situations, folds, rows, columns).
    """
    n_situations, n_folds, _, n_columns = shares.shape
    if len(prior) == 1 or not n_columns:
        return np.ones((n_folds, n_situations, len(prior), n_columns), np.float32)
    grams = np.zeros((n_columns, n_situations, n_folds, len(prior), len(prior)))
    for cell, column in enumerate(column_of):
        grams[column] += (errors[:, cell].T * shares[..., None, :, column]) @ errors[:, cell]
    counts = np.moveaxis(shares.sum(axis=2), -1, 0)

    def by_column(candidates: slice, prior: np.ndarray) -> np.ndarray:
        own, n_cells = grams[..., candidates, candidates].sum(axis=1), counts.sum(axis=1)
        shared = least_error(
            own.sum(axis=0), n_cells.sum(axis=0), prior / prior.sum(), _SHARED_FREEDOM
        )
        weights = least_error(own, n_cells, shared, _OWN_FREEDOM)
        # A column that pulls far from the others may well lie further yet.
        freedom = np.hypot(_OWN_FREEDOM, np.abs(weights - shared).max(axis=-1))
        weights = least_error(own, n_cells, shared, freedom)
        if n_doubted:
            weights += (shared - weights) / (1 + n_cells / n_doubted)[..., None]
        return weights[:, None]

    weights = by_column(slice(None), prior)
    if n_situations > 1:
        safe = np.insert(by_column(slice(1, None), np.ones(len(prior) - 1)), 0, 0, axis=-1)
        # Where the first candidate gained little, its gain will not survive a change.
        best, without = (
            _squared_error(grams.sum(axis=1, keepdims=True), w) + 1e-9 for w in (weights, safe)
        )
        doubt = (np.array(caution)[:, None] * best / without).clip(0, 1)
        weights = least_error(grams, counts, weights, _OWN_FREEDOM)
        weights += doubt[..., None] * (safe - weights)
    return np.ascontiguousarray(weights.transpose(2, 1, 3, 0), np.float32)


def _squared_error(grams: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.einsum("...a,...ab,...b->...", weights, grams, weights)


def least_error(
    grams: np.ndarray, n_cells: np.ndarray, prior: np.ndarray, freedom: np.ndarray | float
) -> np.ndarray:
    """Minimize wᵀGw plus a pull toward the prior over the simplex, trading weight pair by pair."""
    weights = np.broadcast_to(prior, grams.shape[:-1]).copy()
    variance = _squared_error(grams, weights) / np.maximum(n_cells, 1e-9)
    pull = variance / freedom**2 + 1e-12
    for a, b in [*combinations(range(weights.shape[-1]), 2)] * _N_SWEEPS:
        slope = np.einsum("...ab,...b->...a", grams, weights) + pull[..., None] * (weights - prior)
        curve = grams[..., a, a] + grams[..., b, b] - 2 * grams[..., a, b] + 2 * pull
        trade = ((slope[..., b] - slope[..., a]) / curve).clip(-weights[..., a], weights[..., b])
        weights[..., a] += trade
        weights[..., b] -= trade
    return weights
