"""What the table and the series form of mDAE share in training: the step, its loss and its size."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from impute_cli.models.arrays import Array, cast
from impute_cli.models.contract import Run, Weights
from impute_cli.models.mdae.heads import Reading, through_quantile_loss
from impute_cli.models.mdae.many_labels import ManyLabels
from impute_cli.models.mdae.settings import NetworkSettings
from impute_cli.models.nn.devices import training_device
from impute_cli.models.nn.network import Trunk
from impute_cli.models.nn.training import (
    Batch,
    Dice,
    Gradients,
    MaskedLoss,
    Parameters,
    Schedule,
    in_batches,
    train,
)

# In the loss, beside 1 for a corrupted number:
_VISIBLE_WEIGHT, _LABEL_WEIGHT = 0.4, 0.7
STEPS_TO_A_QUANTILE_LOSS = 3  # its many small operations would slow every step by a tenth
_FEW_ROWS = 1_500  # so few are soon learnt by heart, and get this much dropout and weight decay:
_DROPOUT, _DECAY = 0.27, 0.3
_RESUMED_STEPS, _RESUMED_RATE = 0.25, 0.4

ReadOut = Callable[[Parameters, Array, Array], Reading]


class Minibatch(NamedTuple):
    features: Array
    guesses: Array  # (rows, guesses, n_numbers)
    x: Array
    hidden: Array  # float masks of the cells that were corrupted
    visible: Array  # and of the other cells that count in the loss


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
            np.clip(n_rows // 256 * 64, 256, 512 if self.device == "cpu" else 2_048)
        )
        self.dice = Dice(run, "resumed" if is_resumed else "corruption", self.device)
        smallness = min(1.0, _FEW_ROWS / n_rows)
        self._dropout = _DROPOUT * smallness**1.5
        self._schedule = Schedule(
            max(1, int(n_steps * _RESUMED_STEPS)) if is_resumed else n_steps,
            settings.rate * (_RESUMED_RATE if is_resumed else 1),
            _DECAY * smallness,
            ("enter", "up", "down"),
        )

    def train(
        self,
        many: ManyLabels,
        chunks: Iterator[Minibatch],
        read_out: ReadOut,
        quantile_weight: float,
        steps_to_quantiles: int = STEPS_TO_A_QUANTILE_LOSS,
    ) -> Weights:
        """Each chunk holds a whole number of batches, with its columns in the order of `many`."""
        shape, p = many.narrow, many.narrow.n_columns
        n_batch, rng = self.n_batch, self._run.rng("dropout")
        # Drawing masks at every step would cost as much as the layers: a step takes a random slice.
        draws = self.dice.uniform(
            self._settings.blocks, len(self._network["enter_bias"]), 5 * n_batch
        ).mT
        masks = cast(draws >= self._dropout, draws.dtype) / (1 - self._dropout)
        masked_loss = MaskedLoss(shape, _LABEL_WEIGHT, self.device)
        starts = rng.integers(4 * n_batch, size=self._schedule.n_steps).tolist()

        def gradients_of(parameters: Parameters, arrays: Batch, step: int) -> Gradients:
            batch, gradients = Minibatch(*arrays), Gradients()
            dropout = (
                masks[:, starts[step] : starts[step] + len(batch.x)] if self._dropout > 0.03 else ()
            )
            seen = many.rows_of(batch.x, batch.visible)
            trunk = Trunk(parameters, many.embedded(parameters, batch.features, seen), dropout)
            numbers, logits, back = read_out(parameters, trunk.hidden, batch.guesses)
            weight = batch.hidden + _VISIBLE_WEIGHT * batch.visible
            slopes = back(
                *masked_loss.slopes(numbers, logits, batch.x[:, :p], weight[:, :p]), gradients
            )
            many.add_slopes(
                parameters, trunk.hidden, batch.x, _LABEL_WEIGHT * batch.hidden, slopes, gradients
            )
            if not step % steps_to_quantiles:
                some = np.s_[: max(len(batch.x) // 2, 1), : shape.n_numbers]
                slopes[some[0]] += through_quantile_loss(
                    parameters,
                    trunk.hidden[some[0]],
                    batch.x[some] - numbers[some],
                    quantile_weight * batch.hidden[some],
                    gradients,
                )
            many.back(parameters, seen, trunk.back(slopes, gradients), gradients)
            return gradients

        batches = (in_batches(chunk, n_batch) for chunk in chunks)
        return train(self._network, batches, gradients_of, self._schedule, self._run, self.device)
