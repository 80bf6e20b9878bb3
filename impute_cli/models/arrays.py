"""The few operations that numpy and torch spell differently, so that each formula is written once."""

import sys
from typing import Any

import numpy as np

Array = Any  # a numpy array or a torch tensor
PANEL = 256  # rows that BLAS takes in one pass


def namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def cast(array: Array, dtype: Any) -> Array:
    return array.astype(dtype, copy=False) if isinstance(array, np.ndarray) else array.to(dtype)


def relu(array: Array) -> Array:
    return np.maximum(array, 0, out=array) if isinstance(array, np.ndarray) else array.relu_()


def times(rows: Array, matrix: Array) -> Array:
    """`rows @ matrix`, in the one form whose rounding `steady_blocks` makes the same for every row."""
    if not isinstance(rows, np.ndarray):
        return rows @ matrix
    if rows.ndim > 2:
        return (rows.astype(np.float64) @ matrix.astype(np.float64)).astype(rows.dtype)
    if len(rows) % PANEL:
        return (matrix.T @ rows.T).T
    n_panels, (d_in, d_out) = len(rows) // PANEL, matrix.shape
    product = np.empty((d_out, n_panels, PANEL), np.result_type(rows, matrix))
    np.matmul(matrix.T, rows.reshape(n_panels, PANEL, d_in).swapaxes(1, 2), product.swapaxes(0, 1))
    return product.reshape(d_out, len(rows)).T


def affine(inputs: Array, weight: Array, bias: Array) -> Array:
    if isinstance(inputs, np.ndarray):
        product = times(inputs, weight)
        product += bias
        return product
    bias = bias.flatten(0, -2) if bias.ndim > 2 else bias
    return bias.addmm(inputs.flatten(0, -2), weight).view(*inputs.shape[:-1], weight.shape[1])


def unit_scale(array: Array) -> Array:
    """Each row with a mean of 0 and a variance of 1."""
    if not isinstance(array, np.ndarray):
        return sys.modules["torch"].nn.functional.layer_norm(array, array.shape[-1:])
    centered = array - (np.einsum("...i->...", array) / array.shape[-1])[..., None]
    variance = np.einsum("...i,...i->...", centered, centered) / array.shape[-1]
    centered *= ((variance + 1e-5) ** -0.5)[..., None]
    return centered


def softmax(logits: Array, axis: int) -> Array:
    xp = namespace(logits)
    scores = xp.exp((logits - xp.amax(logits, axis=axis, keepdims=True)).clip(-60, None))
    return scores / scores.sum(axis=axis, keepdims=True)


def look_up(table: Array, rows: Array) -> Array:
    if isinstance(table, np.ndarray):
        return table.take(rows, axis=0)
    return sys.modules["torch"].nn.functional.embedding(rows, table)


def sums_by_row(values: Array, rows: Array, n_rows: int) -> Array:
    """The gradient of `look_up`: each of `values` is added to the row that it is for."""
    if not isinstance(values, np.ndarray):
        return values.new_zeros(n_rows, values.shape[1]).index_put_(
            (rows,), values, accumulate=True
        )
    width = values.shape[1]
    places = (rows[:, None] * width + np.arange(width)).ravel()
    return np.bincount(places, values.ravel(), n_rows * width).reshape(n_rows, width)


def take_rows(array: Array, rows: Array) -> Array:
    """`array[rows[i, j], j]` for each i and j."""
    if isinstance(array, np.ndarray):
        return array.ravel().take(rows * array.shape[1] + np.arange(array.shape[1]))
    return array.gather(0, rows)


def whole_rows(array: Array, rows: Array) -> Array:
    """`array[rows]`, several times faster."""
    return array.take(rows, 0) if isinstance(array, np.ndarray) else array.index_select(0, rows)


def by_columns(array: Array) -> Array:
    """In the order that `times` leaves: numpy is several times slower on arrays of mixed order."""
    return np.asfortranarray(array) if isinstance(array, np.ndarray) else array


def running_max(array: Array) -> Array:
    return np.maximum.accumulate(array) if isinstance(array, np.ndarray) else array.cummax(0).values


def to_device(array: np.ndarray, device: str) -> Array:
    """The array itself for numpy's `cpu`, else a tensor; `cpu:0` is torch on the CPU."""
    if device == "cpu":
        return array
    import torch

    return torch.tensor(array, device=device)


def to_numpy(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.detach().float().cpu().numpy()
