"""What is read off the network's last layer: numbers, label logits, and each number's spread."""

from collections.abc import Mapping

import numpy as np

from impute_cli.models.arrays import Array, cast, namespace
from impute_cli.models.contract import LEVELS, Shape, Weights
from impute_cli.models.nn.network import layer, new_layer

# Outages give noisy gradients, and the network learns faster when its outputs move in small steps.
OUTPUT_STEPS = (0.03, 0.1)  # of the gates, and of the shift


def new_heads(shape: Shape, d_hidden: int, n_guesses: int, rng: np.random.Generator) -> Weights:
    gates = np.zeros((n_guesses, shape.n_numbers), np.float32)
    return (
        {"gates": gates}
        | new_layer("out", d_hidden, shape.width, rng, 0)
        | new_spread(shape, d_hidden, rng)
    )


def new_spread(shape: Shape, d_hidden: int, rng: np.random.Generator) -> Weights:
    return new_layer("spread", d_hidden, shape.n_numbers * len(LEVELS), rng, 0)


def read_out(weights: Mapping[str, Array], hidden: Array, guesses: Array) -> tuple[Array, Array]:
    out, n = cast(layer(weights, "out", hidden), guesses.dtype), guesses.shape[2]
    return out[:, :n] + (weights["gates"] * guesses).sum(1), out[:, n:]


def bend_the_line(
    steps: np.ndarray, weights: Mapping[str, Array], hidden: Array, guesses: Array
) -> tuple[Array, Array]:
    """The numbers and the label logits."""
    n, (gate_step, shift_step) = guesses.shape[2], steps.tolist()
    out = cast(layer(weights, "out", hidden), guesses.dtype)
    gates = cast(layer(weights, "gates", hidden), guesses.dtype).reshape(
        len(hidden), guesses.shape[1] - 1, n
    )
    bent = ((gate_step * gates + weights["prior"]) * guesses[:, 1:]).sum(1)
    return guesses[:, 0] + bent + shift_step * out[:, :n], out[:, n:]


def error_quantiles(weights: Mapping[str, Array], hidden: Array) -> Array:
    """(rows, n_numbers, levels) from the logarithms of the steps between them, so none cross."""
    xp, middle = namespace(hidden), len(LEVELS) // 2
    raw = cast(layer(weights, "spread", hidden), xp.float32)
    raw = raw.reshape(len(hidden), len(LEVELS), raw.shape[1] // len(LEVELS))
    steps = xp.exp((raw[:, 1:] - 1).clip(-12, 3))
    edges = xp.concat([steps[:, :1] * 0, steps.cumsum(1)], axis=1)
    median = raw[:, :1] * edges[:, -1:] / 8
    return (edges - edges[:, middle : middle + 1] + median).swapaxes(1, 2)
