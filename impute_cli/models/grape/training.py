"""Train GRAPE on batches of rows, with fresh edges dropped at every step."""

from collections.abc import Callable, Iterator

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy, smooth_l1_loss

from impute_cli.models.arrays import look_up, to_device, to_numpy
from impute_cli.models.contract import Shape, Task, Weights, under_prefix, with_prefix
from impute_cli.models.grape.graph import GrapeSettings, Graph
from impute_cli.models.nn.devices import autograd_device, falls_back_to_the_cpu
from impute_cli.models.nn.ranks import Ranks
from impute_cli.models.nn.training import (
    Dice,
    MaskedLoss,
    Parameters,
    Schedule,
    by_autograd,
    in_batches,
    train,
)

_MEMORY = (
    0.9  # of the running mean that stands for a column's messages from the rows outside a batch
)
_DECAY, _FEW_ROWS = 0.1, 1_500


@falls_back_to_the_cpu
def train_grape(
    task: Task, shape: Shape, settings: GrapeSettings, weights: Weights, share: float
) -> Weights:
    (n_rows, p), run, d = task.values.shape, task.run, settings.width
    n_steps = (
        int(
            share
            * (settings.steps or run.budget * np.clip(400 * (n_rows / 500) ** 0.35, 150, 1_400))
        )
        or 1
    )
    device = autograd_device(run.device, 15.0 * n_steps * 128 * p * d * d)
    n_batch = settings.batch or int(
        np.clip((2_000 if device == "cpu:0" else 40_000) // p, 16, max(n_rows // 4, 64))
    )
    graph, dice = Graph(shape, settings.layers, device), Dice(run, f"edges {share}", device)
    target = np.full(n_rows, np.nan, np.float32) if task.target is None else task.target
    table = [
        to_device(part, device)
        for array in (task.values, target)
        for part in (np.nan_to_num(array), (~np.isnan(array)).astype(np.float32))
    ]
    ranks = to_device(Ranks(weights).of(np.nan_to_num(task.values)), device)
    heard, code = (to_device(weights[name], device) for name in ("heard", "code"))

    masked_loss = MaskedLoss(shape, 0.7, device)

    def gather(i: int, messages: Callable[[], tuple[Tensor, Tensor]]) -> Tensor:
        """The running mean, with the gradient of this batch's mean."""
        total, count = messages()
        mean = total.float() / count.clamp(min=1)
        heard[i] += (1 - _MEMORY) * (count > 0) * (mean.detach() - heard[i])
        return heard[i] + (mean - mean.detach())

    def chunks() -> Iterator[Iterator[list[Tensor]]]:
        while True:
            rows = dice.below(n_rows, 8 * n_batch)
            x, known, label, has_label = (array[rows] for array in table)
            dropped = dice.corruption(
                known,
                0,
                2 * settings.dropout,
                at_least_one=task.target is None and settings.dropout > 0,
            )
            codes = look_up(code, ranks[rows])
            yield in_batches([x, codes, known - dropped, dropped, label, has_label], n_batch)

    def loss_of(parameters: Parameters, batch: list[Tensor]) -> Tensor:
        x, codes, kept, dropped, label, has_label = batch
        numbers, logits = graph.cells(parameters, x, codes, kept, gather)
        loss = masked_loss(numbers, logits, x, dropped + kept)
        if task.target is None:
            return loss
        out = graph.label(parameters, numbers, logits)
        misses = (
            cross_entropy(out, label.long(), reduction="none")
            if task.n_classes
            else smooth_l1_loss(out[:, 0], label, reduction="none", beta=0.3)
        )
        return loss + p * (misses * has_label).mean()

    muon = (
        "message",
        "node",
        "edge_",
        *(f"edge{i}" for i in range(settings.layers)),
        "cell_",
        "label_mid",
    )
    schedule = Schedule(
        n_steps,
        settings.rate * share**0.5,
        _DECAY * min(1, _FEW_ROWS / n_rows),
        muon,
    )
    trained = train(
        under_prefix("net", weights), chunks(), by_autograd(loss_of), schedule, run, device
    )
    return (
        weights
        | with_prefix("net", trained)
        | {"heard": np.zeros(heard.shape, np.float32) if device == "meta" else to_numpy(heard)}
    )
