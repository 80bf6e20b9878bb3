"""Run any model over any number of rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from impute_cli.layout.timeline import Timeline
from impute_cli.models.blocks import steady_blocks
from impute_cli.models.contract import Model, Shape


def in_blocks(
    model: Model[Any], inputs: np.ndarray, compute: Callable[[np.ndarray], np.ndarray]
) -> Iterator[np.ndarray]:
    if model.block_rows:
        return steady_blocks(inputs, model.block_rows, compute)
    return map(compute, np.array_split(inputs, len(inputs) * model.shape.width // 4_000_000 + 1))


def reconstruct_all(model: Model[Any], inputs: np.ndarray) -> np.ndarray:
    return np.concatenate(list(in_blocks(model, inputs, model.reconstruct)))


def likeliest(shape: Shape, z: np.ndarray) -> np.ndarray:
    """Z in the shape of X: each number, and each column's likeliest label."""
    codes = [z[:, span].argmax(axis=1) for span in shape.label_spans]
    return np.column_stack([z[:, : shape.n_numbers], *codes]).astype(np.float32)


def best_guess(model: Model[Any], inputs: np.ndarray) -> np.ndarray:
    blocks = in_blocks(model, inputs, model.reconstruct)
    return np.concatenate([likeliest(model.shape, z) for z in blocks])


def lone_row(model: Model[Any]) -> np.ndarray:
    """The inputs of a row of holes with no neighbours."""
    zero = np.zeros(1, np.int64)
    holes = np.full((1, model.shape.n_columns), np.nan, np.float32)
    return model.inputs(holes, Timeline(zero, zero, zero), zero)
