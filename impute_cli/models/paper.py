"""The network of Dupuy, Chavent and Dubois under its two switches: AE, DAE, mAE and mDAE."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from impute_cli.models.arrays import Array, relu, to_device, to_numpy
from impute_cli.models.contract import Inputs, Model, NoSettings, Task, Weights
from impute_cli.models.mdae.settings import Rate, Share, Steps
from impute_cli.models.nn.devices import autograd, autograd_device, falls_back_to_the_cpu
from impute_cli.models.nn.network import layer, new_layer, with_probabilities
from impute_cli.models.nn.training import (
    Dice,
    MaskedLoss,
    Parameters,
    Schedule,
    by_autograd,
    in_batches,
    train,
)

_EXTRA_UNITS = (0, 7, 21, 7, 0)
_BATCH = 128
_WIDEST = 2_000


class PlainSettings(NoSettings, frozen=True):
    steps: Steps = 0
    rate: Rate = 0.01


class DenoisingSettings(PlainSettings, frozen=True):
    mu: Annotated[
        Share, Meta(description="Share of the observed cells zeroed afresh at each step")
    ] = 0.1


def forward(weights: Mapping[str, Array], x: Array) -> Array:
    for depth in range(len(_EXTRA_UNITS) - 2):
        x = relu(layer(weights, f"layer{depth}", x))
    return layer(weights, f"layer{len(_EXTRA_UNITS) - 2}", x)


class PaperAe(Model[PlainSettings]):
    """A hole enters as zero, the column's mean. Without the masked loss it is a target of zero too."""

    Settings: ClassVar[type[PlainSettings]] = PlainSettings
    masks_loss = False

    def load(self, weights: Weights, device: str = "cpu") -> None:
        self.weights, self._device = weights, device
        self._network = {name: to_device(array, device) for name, array in weights.items()}

    def fit(self, task: Task) -> None:
        p, rng = self.shape.width, task.run.rng("network")
        widths = [p, *(min(p, _WIDEST) + extra for extra in _EXTRA_UNITS[1:-1]), p]
        weights: Weights = {}
        for depth, (d_in, d_out) in enumerate(pairwise(widths)):
            weights |= new_layer(f"layer{depth}", d_in, d_out, rng)
        self._train(task, weights, share=1.0)

    def refit(self, task: Task) -> None:
        self._train(task, self.weights, share=0.3)

    def _train(self, task: Task, weights: Weights, share: float) -> None:
        with autograd(task.run.threads):
            self.load(_trained(task, self, weights, share))

    def reconstruct(self, inputs: Inputs) -> np.ndarray:
        x = to_device(np.nan_to_num(self.shape.spread_out(inputs.values)), self._device)
        out, n = forward(self._network, x), self.shape.n_numbers
        return to_numpy(with_probabilities(self.shape, out[:, :n], out[:, n:]))


@falls_back_to_the_cpu
def _trained(task: Task, model: PaperAe, weights: Weights, share: float) -> Weights:
    import torch

    shape, n, mu = model.shape, model.shape.n_numbers, getattr(model.settings, "mu", 0.0)
    n_steps = int(share * (model.settings.steps or 1_200 * task.run.budget)) or 1
    device = autograd_device(
        task.run.device, 3.0 * n_steps * _BATCH * sum(w.size for w in weights.values())
    )
    dice = Dice(task.run, f"corruption {share}", device)
    arrays = (
        np.nan_to_num(task.values),
        (~np.isnan(task.values)).astype(np.float32),
        shape.column_of,
        shape.code_of,
    )
    values, is_known, column_of, code_of = (to_device(array, device) for array in arrays)

    masked_loss = MaskedLoss(shape, 1.0, device)

    def chunks() -> Iterator[Iterator[list[Array]]]:
        while True:
            rows = dice.below(len(values), 8 * _BATCH)
            x, known = values[rows], is_known[rows]
            seen = known - dice.corruption(known, mu, mu, at_least_one=False)
            inputs = torch.cat([x[:, :n], x[:, column_of[n:]] == code_of], 1) * seen[:, column_of]
            weight = known.clone()
            if not model.masks_loss:  # a missing label has no zero to be a target
                weight[:, :n] = 1
            yield in_batches([inputs, x, weight], _BATCH)

    def loss_of(parameters: Parameters, batch: list[Array]) -> torch.Tensor:
        out = forward(parameters, batch[0])
        return masked_loss(out[:, :n], out[:, n:], batch[1], batch[2])

    return train(
        weights,
        chunks(),
        by_autograd(loss_of),
        Schedule(n_steps, model.settings.rate * share),
        task.run,
        device,
    )


class PaperDae(PaperAe):
    Settings = DenoisingSettings


class PaperMae(PaperAe):
    masks_loss = True


class PaperMdae(PaperDae):
    masks_loss = True
