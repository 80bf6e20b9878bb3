"""The residual network of mDAE, as a function of its weights, and its gradient.

The gradient is spelt out, since loading torch for it takes longer than training on most tables.
"""

from collections.abc import Mapping

import numpy as np

from impute_cli.models.arrays import Array, affine, namespace, relu, softmax, times, unit_scale
from impute_cli.models.contract import Shape, Weights


def new_layer(
    name: str, d_in: int, d_out: int, rng: np.random.Generator, gain: float = 1
) -> Weights:
    weight = rng.standard_normal((d_in, d_out), np.float32) * np.float32(gain / max(d_in, 1) ** 0.5)
    return {name: weight, f"{name}_bias": np.zeros(d_out, np.float32)}


def layer(weights: Mapping[str, Array], name: str, inputs: Array) -> Array:
    return affine(inputs, weights[name], weights[f"{name}_bias"])


def through_layer(
    weights: Mapping[str, Array], name: str, inputs: Array, slopes: Array, gradients: Weights
) -> Array:
    """From the loss's slopes in a layer's outputs to those in its inputs. Its own go into `gradients`."""
    gradients[name], gradients[f"{name}_bias"] = inputs.T @ slopes, slopes.sum(0)
    return times(slopes, weights[name].T)


def new_trunk(d_in: int, d_hidden: int, n_blocks: int, rng: np.random.Generator) -> Weights:
    weights = new_layer("enter", d_in, d_hidden, rng)
    for block in range(n_blocks):
        weights |= new_layer(f"up{block}", d_hidden, d_hidden, rng)
        weights[f"down{block}"] = new_layer("down", d_hidden, d_hidden, rng, 0.1)["down"]
    return weights


def trunk(weights: Mapping[str, Array], features: Array) -> Array:
    return Trunk(weights, features).hidden


class Trunk:
    """One pass, with what it takes to go back through it."""

    def __init__(self, weights: Mapping[str, Array], features: Array, dropout: Array = ()) -> None:
        self._weights, self._features, self._dropout = weights, features, dropout
        self._blocks: list[tuple[Array, Array, Array]] = []
        hidden = layer(weights, "enter", features)
        while f"up{(block := len(self._blocks))}" in weights:
            scaled = unit_scale(hidden)
            active = relu(layer(weights, f"up{block}", scaled))
            if len(dropout):
                active = active * dropout[block]
            self._blocks.append((hidden, scaled, active))
            hidden = affine(active, weights[f"down{block}"], hidden)
        self.hidden = hidden

    def back(self, slopes: Array, gradients: Weights) -> Array:
        """From the loss's slopes in the last layer to those in the first, which overwrite them."""
        weights, dot, width = self._weights, namespace(slopes).einsum, slopes.shape[1]
        for block, (hidden, scaled, active) in reversed(list(enumerate(self._blocks))):
            gradients[f"down{block}"] = active.T @ slopes
            inner = times(slopes, weights[f"down{block}"].T)
            inner *= active > 0
            if len(self._dropout):
                inner *= self._dropout[block]
            inner = through_layer(weights, f"up{block}", scaled, inner, gradients)
            inner -= scaled * (dot("ij,ij->i", inner, scaled) / width)[:, None]
            inner -= (dot("ij->i", inner) / width)[:, None]
            inner *= (width / (dot("ij,ij->i", hidden, scaled) + 1e-3))[:, None]
            slopes += inner
        gradients["enter"], gradients["enter_bias"] = self._features.T @ slopes, slopes.sum(0)
        return slopes


def with_probabilities(shape: Shape, numbers: Array, logits: Array) -> Array:
    """Z from a network's numbers and its label logits."""
    start = shape.n_numbers
    shares = [softmax(logits[:, s.start - start : s.stop - start], 1) for s in shape.label_spans]
    return namespace(numbers).concat([numbers, *shares], axis=1)
