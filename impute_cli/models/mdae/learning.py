"""What the table and the series form of mDAE share in training: the step, its loss and its size."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from impute_cli.models.contract import LEVELS, Run, Shape, Weights
from impute_cli.models.mdae.heads import error_quantiles
from impute_cli.models.mdae.settings import NetworkSettings
from impute_cli.models.nn.devices import training_device
from impute_cli.models.nn.network import trunk
from impute_cli.models.nn.training import (
    Dice,
    MaskedLoss,
    Parameters,
    Schedule,
    quick_dtype,
    train,
)

# In the loss, beside 1 for a corrupted number:
_VISIBLE_WEIGHT, _LABEL_WEIGHT = 0.4, 0.7
STEPS_TO_A_QUANTILE_LOSS = 3  # its many small operations would slow every step by a tenth
_FEW_ROWS = 1_500  # so few are soon learnt by heart, and get this much dropout and weight decay:
_DROPOUT, _DECAY = 0.27, 0.3
_RESUMED_STEPS, _RESUMED_RATE = 0.25, 0.4

ReadOut = Callable[[Parameters, Tensor, Tensor], tuple[Tensor, Tensor]]


class Minibatch(NamedTuple):
    features: Tensor
    guesses: Tensor  # (rows, guesses, n_numbers)
    x: Tensor
    hidden: Tensor  # float masks of the cells that were corrupted
    visible: Tensor  # and of the other cells that count in the loss

    def split(self, n_rows: int) -> list[Minibatch]:
        return [
            Minibatch(*parts) for parts in zip(*(part.split(n_rows) for part in self), strict=True)
        ]


def quantile_loss(quantiles: Tensor, errors: Tensor, levels: Tensor) -> Tensor:
    """Of each cell, in units of its own spread, or sharp columns would learn none."""
    quantiles = quantiles.swapaxes(1, 2)
    misses = errors[:, None] - quantiles
    pinball = (misses * (levels - (misses < 0).float())).sum(1)
    return pinball / ((quantiles[:, -1] - quantiles[:, 0]).detach() + 0.03)


class Trainer:
    def __init__(
        self,
        network: Weights,
        settings: NetworkSettings,
        run: Run,
        n_rows: int,
        n_steps: int,
        is_resumed: bool,
    ) -> None:
        self._network, self._settings, self._run = network, settings, run
        n_steps = settings.steps or n_steps
        n_weights = sum(array.size for array in network.values())
        self.device = training_device(run.device, 3.0 * n_weights * n_steps * 512)
        self.n_batch = settings.batch or int(
            np.clip(n_rows // 256 * 64, 256, 512 if self.device == "cpu:0" else 2_048)
        )
        self.dtype = quick_dtype(self.device)
        self.dice = Dice(run, "resumed" if is_resumed else "corruption", self.device)
        smallness = min(1.0, _FEW_ROWS / n_rows)
        self._dropout = _DROPOUT * smallness**1.5
        self._schedule = Schedule(
            max(1, int(n_steps * _RESUMED_STEPS)) if is_resumed else n_steps,
            settings.rate * (_RESUMED_RATE if is_resumed else 1),
            _DECAY * smallness,
            ("enter", "up", "down"),
            self.dtype,
            makes_batches_aside=True,
        )

    def train(
        self, shape: Shape, chunks: Iterator[Minibatch], read_out: ReadOut, quantile_weight: float
    ) -> Weights:
        """Each chunk holds a whole number of batches."""
        n_batch, rng = self.n_batch, self._run.rng("dropout")
        # Drawing masks at every step would cost as much as the layers: a step takes a random slice.
        draws = self.dice.uniform(
            self._settings.blocks, 5 * n_batch, len(self._network["enter_bias"])
        )
        masks = ((draws >= self._dropout) / (1 - self._dropout)).to(self.dtype)
        levels = torch.tensor(LEVELS, device=self.device)[:, None]

        masked_loss, steps = MaskedLoss(shape, _LABEL_WEIGHT, self.device), count()

        def loss_of(parameters: Parameters, batch: Minibatch) -> Tensor:
            start = int(rng.integers(4 * n_batch))
            dropout = masks[:, start : start + n_batch] if self._dropout > 0.03 else ()
            hidden = trunk(parameters, batch.features, dropout)
            numbers, logits = read_out(parameters, hidden, batch.guesses)
            weight = batch.hidden + _VISIBLE_WEIGHT * batch.visible
            loss = masked_loss(numbers, logits, batch.x, weight)

            if next(steps) % STEPS_TO_A_QUANTILE_LOSS:
                return loss
            some, n = slice(max(n_batch // 2, 1)), shape.n_numbers
            errors = batch.x[some, :n] - numbers[some].detach()
            pinball = quantile_loss(error_quantiles(parameters, hidden[some]), errors, levels)
            return loss + quantile_weight * (
                (pinball * batch.hidden[some, :n]).sum() / len(pinball)
            )

        batches = (chunk.split(n_batch) for chunk in chunks)
        return train(self._network, batches, loss_of, self._schedule, self._run, self.device)
