"""What is read off the network's last layer: numbers, label logits, and each number's spread."""

from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from impute_cli.models.arrays import Array, cast, namespace
from impute_cli.models.contract import LEVELS, Shape, Weights
from impute_cli.models.nn.network import layer, new_layer, through_layer

# Outages give noisy gradients, and the network learns faster when its outputs move in small steps.
OUTPUT_STEPS = (0.03, 0.1)  # of the gates, and of the shift
_MIDDLE = len(LEVELS) // 2


def new_heads(shape: Shape, d_hidden: int, n_guesses: int, rng: np.random.Generator) -> Weights:
    gates = np.zeros((n_guesses, shape.n_numbers), np.float32)
    return (
        {"gates": gates}
        | new_layer("out", d_hidden, shape.width, rng, 0)
        | new_spread(shape, d_hidden, rng)
    )


def new_spread(shape: Shape, d_hidden: int, rng: np.random.Generator) -> Weights:
    return new_layer("spread", d_hidden, shape.n_numbers * len(LEVELS), rng, 0)


class Reading(NamedTuple):
    numbers: Array
    logits: Array
    # From the loss's slopes in those two to the ones in the last layer; it adds its own gradients.
    back: Callable[[Array, Array, Weights], Array]


def read_out(weights: Mapping[str, Array], hidden: Array, guesses: Array) -> Reading:
    xp, out, n = namespace(hidden), layer(weights, "out", hidden), guesses.shape[2]

    def back(of_numbers: Array, of_logits: Array, gradients: Weights) -> Array:
        gradients["gates"] = xp.einsum("rn,rgn->gn", of_numbers, guesses)
        slopes = xp.concat([of_numbers, of_logits], axis=1)
        return through_layer(weights, "out", hidden, slopes, gradients)

    return Reading(out[:, :n] + (weights["gates"] * guesses).sum(1), out[:, n:], back)


def bend_the_line(
    steps: np.ndarray, weights: Mapping[str, Array], hidden: Array, guesses: Array
) -> Reading:
    n, (gate_step, shift_step) = guesses.shape[2], steps.tolist()
    out, bends = layer(weights, "out", hidden), guesses[:, 1:]
    gates = layer(weights, "gates", hidden).reshape(bends.shape)

    def back(of_numbers: Array, of_logits: Array, gradients: Weights) -> Array:
        of_gates = of_numbers[:, None] * bends
        gradients["prior"] = of_gates.sum(0)
        of_gates = gate_step * of_gates.reshape(len(hidden), bends.shape[1] * n)
        of_out = namespace(hidden).concat([shift_step * of_numbers, of_logits], axis=1)
        slopes = through_layer(weights, "gates", hidden, of_gates, gradients)
        slopes += through_layer(weights, "out", hidden, of_out, gradients)
        return slopes

    bent = ((gate_step * gates + weights["prior"]) * bends).sum(1)
    return Reading(guesses[:, 0] + bent + shift_step * out[:, :n], out[:, n:], back)


def error_quantiles(weights: Mapping[str, Array], hidden: Array) -> Array:
    """(rows, n_numbers, levels)"""
    return _Spread(weights, hidden).quantiles.swapaxes(1, 2)


class _Spread:
    """Quantiles from the logarithms of the steps between them, so that none cross."""

    def __init__(self, weights: Mapping[str, Array], hidden: Array) -> None:
        xp, raw = namespace(hidden), layer(weights, "spread", hidden)
        raw = raw.reshape(len(hidden), len(LEVELS), raw.shape[1] // len(LEVELS))
        self.offset, self.steps = raw[:, 0] / 8, xp.exp((raw[:, 1:] - 1).clip(-12, 3))
        edges = xp.zeros_like(raw)
        for level in range(1, len(LEVELS)):  # numpy's cumsum is slow across so short an axis
            edges[:, level] = edges[:, level - 1] + self.steps[:, level - 1]
        self.width = edges[:, -1]
        self.quantiles = edges + (self.offset * self.width - edges[:, _MIDDLE])[:, None]


def through_quantile_loss(
    weights: Mapping[str, Array], hidden: Array, errors: Array, weight: Array, gradients: Weights
) -> Array:
    """The slopes in the last layer of the pinball loss, as a mean over the rows.

    Each cell's is in units of its own spread, or sharp columns would learn none.
    """
    xp, spread = namespace(hidden), _Spread(weights, hidden)
    weight = weight / ((spread.width + 0.03) * len(hidden))
    of_levels = [
        (cast(errors < spread.quantiles[:, i], weight.dtype) - level) * weight
        for i, level in enumerate(LEVELS)
    ]
    total, *above = reversed(list(accumulate(reversed(of_levels))))
    of_steps = [
        (own + total * (spread.offset - float(i < _MIDDLE))) * spread.steps[:, i]
        for i, own in enumerate(above)
    ]
    slopes = xp.concat([total * spread.width / 8, *of_steps], axis=1)
    return through_layer(weights, "spread", hidden, slopes, gradients)
