"""The residual network of mDAE, as a function of its weights: torch trains it, numpy applies it."""

from collections.abc import Mapping

import numpy as np

from impute_cli.models.arrays import Array, affine, namespace, relu, softmax, unit_scale
from impute_cli.models.contract import Shape, Weights


def new_layer(
    name: str, d_in: int, d_out: int, rng: np.random.Generator, gain: float = 1
) -> Weights:
    weight = rng.standard_normal((d_in, d_out), np.float32) * np.float32(gain / max(d_in, 1) ** 0.5)
    return {name: weight, f"{name}_bias": np.zeros(d_out, np.float32)}


def layer(weights: Mapping[str, Array], name: str, inputs: Array) -> Array:
    return affine(inputs, weights[name], weights[f"{name}_bias"])


def new_trunk(d_in: int, d_hidden: int, n_blocks: int, rng: np.random.Generator) -> Weights:
    weights = new_layer("enter", d_in, d_hidden, rng)
    for block in range(n_blocks):
        weights |= new_layer(f"up{block}", d_hidden, d_hidden, rng)
        weights[f"down{block}"] = new_layer("down", d_hidden, d_hidden, rng, 0.1)["down"]
    return weights


def trunk(weights: Mapping[str, Array], features: Array, dropout: Array = ()) -> Array:
    hidden = layer(weights, "enter", features)
    block = 0
    while f"up{block}" in weights:
        active = relu(layer(weights, f"up{block}", unit_scale(hidden)))
        if len(dropout):
            active = active * dropout[block]
        hidden = affine(active, weights[f"down{block}"], hidden)
        block += 1
    return hidden


def with_probabilities(shape: Shape, numbers: Array, logits: Array) -> Array:
    """Z from a network's numbers and its label logits."""
    start = shape.n_numbers
    shares = [softmax(logits[:, s.start - start : s.stop - start], 1) for s in shape.label_spans]
    return namespace(numbers).concat([numbers, *shares], axis=1)
