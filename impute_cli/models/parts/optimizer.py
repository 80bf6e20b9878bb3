"""Muon for hidden matrices and Adam for the rest, on one flat buffer.

torch.optim would do, but its first use imports the compiler, which takes longer than training
on a small table.
"""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from impute_cli.models.contract import Weights

_MOMENTUM = 0.9
_SQUARE_MOMENTUM = 0.99
_MUON_OVER_ADAM = 7.0
_N_ITERATIONS = 3
_QUINTIC = (3.4445, -4.7750, 2.0315)  # Jordan et al.'s Newton-Schulz coefficients


class Optimizer:
    def __init__(
        self, initial: Weights, muon: tuple[str, ...], device: str, dtype: torch.dtype
    ) -> None:
        def is_muon(name: str) -> bool:
            return name.startswith(muon) and initial[name].ndim == 2

        names = sorted(initial, key=lambda name: (is_muon(name), initial[name].shape, name))
        self._shapes = {name: initial[name].shape for name in names}
        self._sizes = [initial[name].size for name in names]
        self._flat = torch.tensor(
            np.concatenate([initial[n].ravel() for n in names]), device=device
        )
        self._n_adam = sum(initial[name].size for name in names if not is_muon(name))
        self._stacks = [
            (len(list(same)), *shape)
            for shape, same in groupby(filter(is_muon, names), self._shapes.__getitem__)
        ]
        self._momentum = torch.zeros_like(self._flat)
        self._squares = torch.zeros(self._n_adam, device=device)
        self._dtype, self._n_steps = dtype, 0

    def parameters(self, dtype: torch.dtype) -> dict[str, Tensor]:
        parts = zip(self._shapes.items(), self._flat.to(dtype).split(self._sizes), strict=True)
        return {name: part.view(shape).detach().requires_grad_() for (name, shape), part in parts}

    def step(self, gradients: Sequence[Tensor], rate: float, decay: float) -> None:
        """`gradients` are in the order of `parameters`."""
        self._n_steps += 1
        gradient = torch.cat([part.reshape(-1) for part in gradients]).float()
        self._momentum.lerp_(gradient, 1 - _MOMENTUM)

        n = self._n_adam
        self._squares.lerp_(gradient[:n].square(), 1 - _SQUARE_MOMENTUM)
        unbiased = (1 - _SQUARE_MOMENTUM**self._n_steps) ** 0.5 / (1 - _MOMENTUM**self._n_steps)
        self._flat[:n].addcdiv_(
            self._momentum[:n], self._squares.sqrt() + 1e-9, value=-rate * unbiased
        )

        rate *= _MUON_OVER_ADAM
        ahead = gradient[n:].lerp_(self._momentum[n:], _MOMENTUM).to(self._dtype)
        sizes = [int(np.prod(shape)) for shape in self._stacks]
        matrices = self._flat[n:].mul_(1 - rate * decay)
        for shape, stack, update in zip(
            self._stacks, matrices.split(sizes), ahead.split(sizes), strict=True
        ):
            stack.view(shape).sub_(_orthogonalized(update.view(shape)), alpha=rate)


def _orthogonalized(stack: Tensor) -> Tensor:
    """The matrices with their singular values brought near 1."""
    if stack.shape[1] > stack.shape[2]:
        return _orthogonalized(stack.mT).mT
    stack = stack / (torch.linalg.vector_norm(stack, dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(_N_ITERATIONS):
        gram = stack @ stack.mT.contiguous()
        polynomial = torch.baddbmm(gram, gram, gram, beta=_QUINTIC[1], alpha=_QUINTIC[2])
        stack = torch.baddbmm(stack, polynomial, stack, beta=_QUINTIC[0])
    return stack
