"""The training loop of every network, in numpy or torch. Nothing in a step waits for the device."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

import numpy as np

from impute_cli.errors import ImputeError
from impute_cli.models.arrays import Array, cast, namespace, to_device, to_numpy
from impute_cli.models.contract import Run, Shape, Weights
from impute_cli.models.nn.optimizer import Optimizer
from impute_cli.threads import ahead

Parameters = Mapping[str, Array]
Gradients = dict[str, Array]
Batch = list[Array]
GradientsOf = Callable[[Parameters, Batch, int], Gradients]  # at that step, as a mean over the rows
_WARM_UP = 0.05
_COLUMNS_AT_ONCE = 64


@dataclass(frozen=True)
class Schedule:
    n_steps: int
    rate: float  # Adam's; Muon's is a fixed multiple of it
    decay: float = 0.0
    muon: tuple[str, ...] = ()  # the matrices whose names start with one of these
    halves_batches: bool = False  # where they cost little to make


class Dice:
    """Seeded random numbers, drawn on the device."""

    def __init__(self, run: Run, purpose: str, device: str) -> None:
        self._device, self._rng = device, run.rng(purpose)
        if device != "cpu":
            import torch

            self._generator = torch.Generator("cpu" if device == "meta" else device)
            self._generator.manual_seed(int(self._rng.integers(2**62)))

    def uniform(self, *shape: int) -> Array:
        if self._device == "cpu":
            return self._rng.random(shape, np.float32)
        import torch

        return torch.rand(
            shape, generator=self._generator, device=self._device, dtype=torch.float32
        )

    def below(self, n: int, *shape: int) -> Array:
        if self._device == "cpu":
            return self._rng.integers(n, size=shape)
        import torch

        return torch.randint(n, shape, generator=self._generator, device=self._device)

    def corruption(self, is_known: Array, low: float, high: float, at_least_one: bool) -> Array:
        """A float mask of the known cells to hide: in each row a share between low and high."""
        draws = self.uniform(*is_known.shape[::-1]).T + 2 * (1 - is_known)
        is_hidden = draws < low + (high - low) * self.uniform(len(draws), 1)
        if at_least_one:
            is_hidden |= draws == namespace(draws).amin(draws, axis=1, keepdims=True)
        return is_hidden * is_known


def in_batches(arrays: Sequence[Array], n_rows: int) -> Iterator[Batch]:
    for start in range(0, len(arrays[0]), n_rows):
        yield [array[start : start + n_rows] for array in arrays]


class MaskedLoss:
    """Squared error and cross-entropy, each cell times its weight, as a mean over the rows."""

    def __init__(self, shape: Shape, label_weight: float, device: str) -> None:
        self._n, self._label_weight = shape.n_numbers, label_weight
        starts = np.array([span.start - self._n for span in shape.label_spans], np.int64)
        self._starts = to_device(starts, device)
        # A product sums the labels of many columns at once; a loop would cost more than the layers.
        self._groups: list[tuple[slice, slice, Array]] = []
        for first in range(0, len(starts), _COLUMNS_AT_ONCE):
            columns = slice(first, first + _COLUMNS_AT_ONCE)
            sizes = shape.n_labels[columns]
            sums = to_device(np.eye(len(sizes), dtype=np.float32).repeat(sizes, 0), device)
            self._groups.append((columns, slice(starts[first], starts[first] + len(sums)), sums))

    def slopes(self, numbers: Array, logits: Array, x: Array, weight: Array) -> tuple[Array, Array]:
        """Its gradient in the numbers and in the logits. `x` has no NaN."""
        xp, n, weight = namespace(x), self._n, weight / len(x)
        chances, label_weight = xp.exp(logits.clip(-30, 60)), self._label_weight * weight[:, n:]
        for columns, labels, sums in self._groups:
            own = chances[:, labels]
            own *= (sums @ (label_weight[:, columns].T / (sums.T @ own.T))).T
        rows = xp.arange(len(x), device=x.device)[:, None]
        chances[rows, self._starts + cast(x[:, n:], xp.int64)] -= label_weight
        return 2 * (numbers - x[:, :n]) * weight[:, :n], chances

    def __call__(self, numbers: Array, logits: Array, x: Array, weight: Array) -> Array:
        """For autograd: a tensor that has this gradient. Its own way to it is far slower."""
        of_numbers, of_logits = self.slopes(numbers.detach(), logits.detach(), x, weight)
        return (numbers * of_numbers).sum() + (logits * of_logits).sum()


def by_autograd(loss_of: Callable[[Parameters, Batch], Array]) -> GradientsOf:
    import torch

    def gradients_of(parameters: Parameters, batch: Batch, step: int) -> Gradients:
        watched = {name: own.detach().requires_grad_() for name, own in parameters.items()}
        gradients = torch.autograd.grad(
            loss_of(watched, batch), list(watched.values()), materialize_grads=True
        )
        return dict(zip(watched, gradients, strict=True))

    return gradients_of


def train(
    initial: Weights,
    chunks: Iterator[Iterable[Batch]],
    gradients_of: GradientsOf,
    schedule: Schedule,
    run: Run,
    device: str,
) -> Weights:
    """`chunks` gives batches a few at a time. With numpy a second thread makes them, or takes half of each."""
    batches = chain.from_iterable(
        ahead(chunks, 2)
        if run.threads > 1 and device == "cpu" and not schedule.halves_batches
        else chunks
    )
    optimizer, n_steps = Optimizer(initial, schedule.muon, device), schedule.n_steps

    @np.errstate(all="ignore")  # divergence is reported below
    def of_part(part: Batch, step: int) -> Gradients:
        return gradients_of(optimizer.parameters, part, step)

    with ThreadPoolExecutor(1) as pool, np.errstate(all="ignore"):
        for step, batch in zip(range(n_steps), batches, strict=False):
            if device == "cpu" and schedule.halves_batches:
                # In halves on one thread too, so that a fit does not depend on their number.
                first, second = in_batches(batch, -(-len(batch[0]) // 2))
                aside = pool.submit(of_part, second, step) if run.threads > 1 else None
                gradients = of_part(first, step)
                for name, own in (aside.result() if aside else of_part(second, step)).items():
                    gradients[name] += own  # the optimizer takes no notice of their scale
            else:
                gradients = of_part(batch, step)
            share = min(
                (step + 1) / (_WARM_UP * n_steps), (n_steps - step) / ((1 - _WARM_UP) * n_steps)
            )
            optimizer.step(gradients, schedule.rate * min(share, 1), schedule.decay)
            run.progress("Training", (step + 1) / n_steps)
    if device == "meta":  # shapes without values: the way to check a step without a GPU
        return initial
    trained = {name: to_numpy(own).copy() for name, own in optimizer.parameters.items()}
    if not all(np.isfinite(own).all() for own in trained.values()):
        raise ImputeError("Training diverged. Try a lower --set rate.")
    return trained
