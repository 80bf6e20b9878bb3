"""Train the shared network on copies of the table, each with fresh outages like its own."""

from collections.abc import Iterator
from itertools import count

import torch
from torch import Tensor

from impute_cli.models.arrays import to_device
from impute_cli.models.cells.examples import Examples
from impute_cli.models.cells.network import forward
from impute_cli.models.contract import LEVELS, Task, Weights
from impute_cli.models.mdae.heads import error_quantiles
from impute_cli.models.mdae.learning import STEPS_TO_A_QUANTILE_LOSS, quantile_loss
from impute_cli.models.nn.devices import training_device, trains_with_torch
from impute_cli.models.nn.training import Dice, Parameters, Schedule, quick_dtype, train

_BATCH, _BATCHES_AT_ONCE = 1_024, 16
_HUBER = 0.5  # in units of a cell's expected error
_QUANTILE_WEIGHT, _DECAY = 0.1, 0.5


@trains_with_torch
def train_on_cells(
    task: Task, examples: Examples, network: Weights, n_steps: int, rate: float
) -> Weights:
    n_weights = sum(array.size for array in network.values())
    device = training_device(task.run.device, 3.0 * n_weights * n_steps * _BATCH)
    dice, dtype, steps = Dice(task.run, "cells", device), quick_dtype(device), count()
    table = Examples(*(to_device(array, device) for array in examples))
    table = table._replace(features=table.features.to(dtype))
    levels = torch.tensor(LEVELS, device=device)[:, None]

    def chunks() -> Iterator[list[Examples]]:
        while True:
            rows = dice.below(len(table.truth), _BATCH * _BATCHES_AT_ONCE)
            parts = (array.index_select(0, rows).split(_BATCH) for array in table)
            yield [Examples(*own) for own in zip(*parts, strict=True)]

    def loss_of(parameters: Parameters, batch: Examples) -> Tensor:
        fills, hidden = forward(parameters, batch.features, batch.columns, batch.bends)
        loss = torch.nn.functional.huber_loss(fills, batch.truth, delta=_HUBER)
        if next(steps) % STEPS_TO_A_QUANTILE_LOSS:
            return loss
        some = slice(_BATCH // 2)
        errors = (batch.truth[some] - fills[some].detach())[:, None]
        return (
            loss
            + _QUANTILE_WEIGHT
            * quantile_loss(error_quantiles(parameters, hidden[some]), errors, levels).mean()
        )

    schedule = Schedule(
        n_steps, rate, _DECAY, ("enter", "up", "down"), dtype, makes_batches_aside=True
    )
    return train(network, chunks(), loss_of, schedule, task.run, device)
