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
_MUON_OVER_ADAM = 6.3
_N_ITERATIONS = 3
_QUINTIC = (3.4445, -4.7750, 2.0315)  # Jordan et al.'s Newton-Schulz coefficients
_STEPS_TO_A_WHITENING, _NEW_SHARE = 12, 0.4


class Optimizer:
    def __init__(
        self, initial: Weights, muon: tuple[str, ...], device: str, dtype: torch.dtype
    ) -> None:
        """`parameters` are a working copy of the weights, in `dtype`."""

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
            _Stack((len(list(same)), *shape))
            for shape, same in groupby(filter(is_muon, names), self._shapes.__getitem__)
        ]
        self._momentum = torch.zeros_like(self._flat)
        self._squares = torch.zeros(self._n_adam, device=device)
        self._n_steps = 0
        # Buffers of this size cost more to allocate than to fill.
        self._gradient = torch.empty_like(self._flat)
        self._working = self._flat.to(dtype, copy=True)
        self._scratch = torch.empty_like(self._working)
        self.parameters = {
            name: part.detach().requires_grad_() for name, part in self._by_name(self._working)
        }

    def weights(self) -> dict[str, Tensor]:
        return dict(self._by_name(self._flat))

    def _by_name(self, flat: Tensor) -> list[tuple[str, Tensor]]:
        parts = zip(self._shapes.items(), flat.split(self._sizes), strict=True)
        return [(name, part.view(shape)) for (name, shape), part in parts]

    def step(self, gradients: Sequence[Tensor], rate: float, decay: float) -> None:
        """`gradients` are in the order of `parameters`."""
        self._n_steps += 1
        torch.cat([part.reshape(-1) for part in gradients], out=self._scratch)
        gradient = self._gradient.copy_(self._scratch)
        self._momentum.lerp_(gradient, 1 - _MOMENTUM)

        n = self._n_adam
        self._squares.lerp_(gradient[:n].square(), 1 - _SQUARE_MOMENTUM)
        unbiased = (1 - _SQUARE_MOMENTUM**self._n_steps) ** 0.5 / (1 - _MOMENTUM**self._n_steps)
        self._flat[:n].addcdiv_(
            self._momentum[:n], self._squares.sqrt() + 1e-9, value=-rate * unbiased
        )

        rate *= _MUON_OVER_ADAM
        ahead = self._scratch[n:].copy_(gradient[n:].lerp_(self._momentum[n:], _MOMENTUM))
        sizes = [stack.size for stack in self._stacks]
        is_due = self._n_steps < 8 or self._n_steps % _STEPS_TO_A_WHITENING == 0
        for stack, update in zip(self._stacks, ahead.split(sizes), strict=True):
            update.view(stack.shape).copy_(stack.orthogonalized(update, is_due))
        self._flat[n:].mul_(1 - rate * decay).sub_(gradient[n:].copy_(ahead), alpha=rate)
        self._working.copy_(self._flat)


class _Stack:
    """Matrices of one shape.

    Newton-Schulz costs as much as the network's own step. Its iterations amount to one whitening
    matrix, which changes slowly, so that is kept and renewed now and then.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.size = shape, int(np.prod(shape))
        self._gram: Tensor | None = None

    def orthogonalized(self, flat: Tensor, renews: bool) -> Tensor:
        """The matrices with their singular values brought near 1."""
        stack, is_tall = flat.view(self.shape), self.shape[1] > self.shape[2]
        if renews:
            self._renew(stack.mT @ stack if is_tall else stack @ stack.mT)
        stack = stack @ self._whitening if is_tall else self._whitening @ stack
        norms = torch.linalg.vector_norm(stack, dim=(1, 2), keepdim=True)
        return stack.mul_(min(self.shape[1:]) ** 0.5 / (norms + 1e-20))

    def _renew(self, gram: Tensor) -> None:
        gram = gram / (gram.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-20)
        self._gram = gram = gram if self._gram is None else self._gram.lerp_(gram, _NEW_SHARE)
        for iteration in range(_N_ITERATIONS):
            factor = torch.baddbmm(gram, gram, gram, beta=_QUINTIC[1], alpha=_QUINTIC[2])
            factor.diagonal(dim1=1, dim2=2).add_(_QUINTIC[0])
            self._whitening: Tensor = factor @ self._whitening if iteration else factor
            if iteration < _N_ITERATIONS - 1:
                gram = factor @ gram @ factor
