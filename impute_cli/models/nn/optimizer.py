"""Muon for hidden matrices and Adam for the rest, on one flat buffer, in numpy or torch."""

from collections.abc import Mapping
from itertools import groupby

import numpy as np

from impute_cli.models.arrays import Array, namespace, to_device
from impute_cli.models.contract import Weights

_MOMENTUM = 0.9
_SQUARE_MOMENTUM = 0.99
_MUON_OVER_ADAM = 6.3
_N_ITERATIONS = 3
_QUINTIC = (3.4445, -4.7750, 2.0315)  # Jordan et al.'s Newton-Schulz coefficients
_STEPS_TO_A_WHITENING, _NEW_SHARE = 12, 0.4


class Optimizer:
    def __init__(self, initial: Weights, muon: tuple[str, ...], device: str) -> None:
        def is_muon(name: str) -> bool:
            return name.startswith(muon) and initial[name].ndim == 2

        names = sorted(initial, key=lambda name: (is_muon(name), initial[name].shape, name))
        flat = np.concatenate([initial[name].ravel() for name in names])
        self._flat, self._gradient, self._momentum = (
            to_device(own, device) for own in (flat, flat * 0, flat * 0)
        )
        self._n_adam = sum(initial[name].size for name in names if not is_muon(name))
        self._squares, self._n_steps = self._flat[: self._n_adam] * 0, 0
        self._stacks: list[tuple[_Stack, slice]] = []
        start = self._n_adam
        for shape, same in groupby(filter(is_muon, names), lambda name: initial[name].shape):
            stack = _Stack((len(list(same)), *shape), device)
            self._stacks.append((stack, slice(start, start := start + stack.size)))
        ends = np.cumsum([initial[name].size for name in names]).tolist()
        self.parameters, self._gradients = (
            {
                name: buffer[end - initial[name].size : end].reshape(initial[name].shape)
                for name, end in zip(names, ends, strict=True)
            }
            for buffer in (self._flat, self._gradient)
        )

    def step(self, gradients: Mapping[str, Array], rate: float, decay: float) -> None:
        """A parameter that is left out has a gradient of zero."""
        self._n_steps += 1
        for name, own in self._gradients.items():
            own[...] = gradients.get(name, 0)
        n, gradient, momentum = self._n_adam, self._gradient, self._momentum
        momentum *= _MOMENTUM  # a sum, not a mean: that saves a pass over the weights
        momentum += gradient

        self._squares += (1 - _SQUARE_MOMENTUM) * (gradient[:n] * gradient[:n] - self._squares)
        unbiased = (1 - _SQUARE_MOMENTUM**self._n_steps) ** 0.5 / (1 - _MOMENTUM**self._n_steps)
        sizes = namespace(gradient).sqrt(self._squares) + 1e-9
        self._flat[:n] -= rate * unbiased * (1 - _MOMENTUM) * momentum[:n] / sizes

        rate *= _MUON_OVER_ADAM
        gradient[n:] += _MOMENTUM * momentum[n:]
        self._flat[n:] *= 1 - rate * decay
        is_due = self._n_steps < 8 or self._n_steps % _STEPS_TO_A_WHITENING == 0
        for stack, own in self._stacks:
            self._flat[own] -= stack.orthogonalized(gradient[own], is_due, rate).reshape(-1)


class _Stack:
    """Matrices of one shape.

    Newton-Schulz costs as much as the network's own step. Its iterations amount to one whitening
    matrix, which changes slowly, so that is kept and renewed now and then.
    """

    def __init__(self, shape: tuple[int, ...], device: str) -> None:
        self.shape, self.size = shape, int(np.prod(shape))
        self._identity = to_device(np.eye(min(shape[1:]), dtype=np.float32), device)
        self._gram: Array = None
        self._whitening: Array = None

    def orthogonalized(self, flat: Array, renews: bool, size: float) -> Array:
        """The matrices with their singular values brought near `size`."""
        stack, is_tall = flat.reshape(self.shape), self.shape[1] > self.shape[2]
        if renews:
            self._renew(stack.mT @ stack if is_tall else stack @ stack.mT)
        stack = stack @ self._whitening if is_tall else self._whitening @ stack
        rows = stack.reshape(len(stack), 1, -1)
        stack *= size * min(self.shape[1:]) ** 0.5 / ((rows @ rows.mT) ** 0.5 + 1e-20)
        return stack

    def _renew(self, gram: Array) -> None:
        gram = gram / (gram.diagonal(0, 1, 2).sum(1)[:, None, None] + 1e-20)
        if self._gram is not None:
            gram = self._gram + _NEW_SHARE * (gram - self._gram)
        self._gram = gram
        for iteration in range(_N_ITERATIONS):
            factor = _QUINTIC[0] * self._identity + _QUINTIC[1] * gram + _QUINTIC[2] * gram @ gram
            self._whitening = factor @ self._whitening if iteration else factor
            if iteration < _N_ITERATIONS - 1:
                gram = factor @ gram @ factor
