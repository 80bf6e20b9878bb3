"""The training loop of every network. Nothing in a step waits for the device."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from impute_cli.errors import ImputeError
from impute_cli.models.arrays import to_numpy
from impute_cli.models.contract import Run, Shape, Weights
from impute_cli.models.nn.optimizer import Optimizer
from impute_cli.threads import ahead

Parameters = dict[str, Tensor]
_WARM_UP = 0.05
_COLUMNS_AT_ONCE = 64
_MOST_THREADS = 4  # on matrices this small, more only wait for each other


@dataclass(frozen=True)
class Schedule:
    n_steps: int
    rate: float  # Adam's; Muon's is a fixed multiple of it
    decay: float = 0.0
    muon: tuple[str, ...] = ()  # the matrices whose names start with one of these
    dtype: torch.dtype = torch.float32
    makes_batches_aside: bool = False


def quick_dtype(device: str) -> torch.dtype:
    """bfloat16 where the CPU has instructions for it; elsewhere it is far slower than float32."""
    has_bfloat16 = device.startswith("cpu") and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if has_bfloat16 else torch.float32


class Dice:
    """Seeded random numbers, drawn on the device."""

    def __init__(self, run: Run, purpose: str, device: str) -> None:
        self.device = device
        self._generator = torch.Generator("cpu" if device == "meta" else device)
        self._generator.manual_seed(int(run.rng(purpose).integers(2**62)))

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self._generator, device=self.device)

    def below(self, n: int, *shape: int) -> Tensor:
        return torch.randint(n, shape, generator=self._generator, device=self.device)

    def corruption(self, is_known: Tensor, low: float, high: float, at_least_one: bool) -> Tensor:
        """A float mask of the known cells to hide: in each row a share between low and high."""
        draws = self.uniform(*is_known.shape) + 2 * (1 - is_known)
        is_hidden = draws < low + (high - low) * self.uniform(len(draws), 1)
        if at_least_one:
            is_hidden |= draws == draws.amin(dim=1, keepdim=True)
        return is_hidden * is_known


class MaskedLoss:
    """Has the gradient of squared error and cross-entropy, each cell times its weight."""

    def __init__(self, shape: Shape, label_weight: float, device: str) -> None:
        self._n, self._label_weight = shape.n_numbers, label_weight
        starts = [span.start - self._n for span in shape.label_spans]
        self._starts = torch.tensor(starts, device=device)
        # A product sums the labels of many columns at once; a loop would cost more than the layers.
        groups = [
            shape.n_labels[i : i + _COLUMNS_AT_ONCE]
            for i in range(0, len(starts), _COLUMNS_AT_ONCE)
        ]
        self._sums = [
            torch.tensor(np.eye(len(n), dtype=np.float32).repeat(n, 0), device=device)
            for n in groups
        ]

    def __call__(self, numbers: Tensor, logits: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        """`x` has no NaN."""
        n = self._n
        loss = ((numbers - x[:, :n]).square() * weight[:, :n]).sum()
        if len(self._starts):
            slopes = self._label_slopes(logits.detach(), x[:, n:], weight[:, n:])
            loss = loss + self._label_weight * (logits * slopes).sum()
        return loss / len(x)

    def _label_slopes(self, logits: Tensor, codes: Tensor, weight: Tensor) -> Tensor:
        """Cross-entropy's gradient, the probabilities less the truth; autograd's is far slower."""
        slopes = logits.clamp(-60, 60).exp_()
        scores = slopes.split([len(sums) for sums in self._sums], 1)
        weights = weight.split(_COLUMNS_AT_ONCE, 1)
        for own, sums, own_weight in zip(scores, self._sums, weights, strict=True):
            own.mul_((own_weight / (own @ sums)) @ sums.T)
        return slopes.scatter_add_(1, self._starts + codes.long(), -weight)


def train[BatchT](
    initial: Weights,
    chunks: Iterator[Iterable[BatchT]],
    loss_of: Callable[[Parameters, BatchT], Tensor],
    schedule: Schedule,
    run: Run,
    device: str,
) -> Weights:
    """`chunks` gives batches a few at a time. On the CPU a second thread makes them."""
    is_shared = run.threads > 1 and device.startswith("cpu") and schedule.makes_batches_aside
    torch.set_num_threads(
        min(max(run.threads // 2, 1) if is_shared else run.threads, _MOST_THREADS)
    )
    batches = chain.from_iterable(ahead(chunks, 2) if is_shared else chunks)
    optimizer = Optimizer(initial, schedule.muon, device, schedule.dtype)
    parameters, n_steps = optimizer.parameters, schedule.n_steps
    for step, batch in zip(range(n_steps), batches, strict=False):
        gradients = torch.autograd.grad(
            loss_of(parameters, batch), list(parameters.values()), materialize_grads=True
        )
        share = min(
            (step + 1) / (_WARM_UP * n_steps), (n_steps - step) / ((1 - _WARM_UP) * n_steps)
        )
        optimizer.step(gradients, schedule.rate * min(share, 1), schedule.decay)
        run.progress("Training", (step + 1) / n_steps)
    trained = optimizer.weights()
    if device == "meta":  # shapes without values: the way to check a step without a GPU
        return initial
    if not all(tensor.isfinite().all() for tensor in trained.values()):
        raise ImputeError("Training diverged. Try a lower --set rate.")
    return {name: to_numpy(tensor).copy() for name, tensor in trained.items()}
