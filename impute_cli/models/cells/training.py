"""Train the shared network on copies of the table, each with fresh outages like its own."""

from collections.abc import Iterator

from impute_cli.models.arrays import to_device, whole_rows
from impute_cli.models.cells.examples import Examples
from impute_cli.models.cells.network import Pass
from impute_cli.models.contract import Task, Weights
from impute_cli.models.mdae.heads import through_quantile_loss
from impute_cli.models.mdae.learning import STEPS_TO_A_QUANTILE_LOSS
from impute_cli.models.nn.devices import falls_back_to_the_cpu, training_device
from impute_cli.models.nn.training import (
    Batch,
    Dice,
    Gradients,
    Parameters,
    Schedule,
    in_batches,
    train,
)

_BATCH, _BATCHES_AT_ONCE = 1_024, 16
_HUBER = 0.5  # in units of a cell's expected error
_QUANTILE_WEIGHT, _DECAY = 0.1, 0.5


@falls_back_to_the_cpu
def train_on_cells(
    task: Task, examples: Examples, network: Weights, n_steps: int, rate: float
) -> Weights:
    n_weights = sum(array.size for array in network.values())
    device = training_device(task.run.device, 3.0 * n_weights * n_steps * _BATCH)
    dice = Dice(task.run, "cells", device)
    table = Examples(*(to_device(array, device) for array in examples))

    def chunks() -> Iterator[Iterator[Batch]]:
        while True:
            rows = dice.below(len(table.truth), _BATCH * _BATCHES_AT_ONCE)
            yield in_batches([whole_rows(own, rows) for own in table], _BATCH)

    def gradients_of(parameters: Parameters, arrays: Batch, step: int) -> Gradients:
        batch = Examples(*arrays)
        made, gradients = Pass(parameters, batch.features, batch.columns, batch.bends), Gradients()
        errors = batch.truth - made.fills
        slopes = made.back_to_hidden(errors.clip(-_HUBER, _HUBER) / -len(errors), gradients)
        if not step % STEPS_TO_A_QUANTILE_LOSS:
            some = slice(len(errors) // 2)
            slopes[some] += through_quantile_loss(
                parameters, made.hidden[some], errors[some, None], _QUANTILE_WEIGHT, gradients
            )
        made.back(slopes, gradients)
        return gradients

    schedule = Schedule(n_steps, rate, _DECAY, ("enter", "up", "down"), halves_batches=True)
    return train(network, chunks(), gradients_of, schedule, task.run, device)
