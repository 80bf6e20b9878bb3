"""Train mDAE on a series: cut fresh outages into it, and learn to fill them."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle

import numpy as np

from impute_cli.layout.timeline import Frequency
from impute_cli.models.arrays import cast, namespace, to_device, whole_rows
from impute_cli.models.contract import Shape, Task, Weights, under_prefix
from impute_cli.models.mdae.heads import bend_the_line
from impute_cli.models.mdae.learning import Minibatch, Trainer
from impute_cli.models.mdae.many_labels import ManyLabels
from impute_cli.models.mdae.settings import SeriesSettings
from impute_cli.models.mdae.time_context import TimeContext
from impute_cli.models.nn.devices import falls_back_to_the_cpu
from impute_cli.models.stats.outages import OutagePattern

_CELLS_IN_A_STRETCH = 120_000
_ROWS_USED = 0.7  # of those that one set of outages touches
_DEAD_CHANNELS = 0.015
_ROWS_TO_A_CUT = 601


@falls_back_to_the_cpu
def train_on_series(
    task: Task,
    shape: Shape,
    frequency: Frequency,
    settings: SeriesSettings,
    weights: Weights,
    is_resumed: bool,
) -> Weights:
    assert task.timeline
    (n_rows, p), keys = task.values.shape, task.timeline.keys(frequency)
    n_steps = int(task.run.budget * np.clip(240 * (n_rows / 1_000) ** 0.52, 100, 1_400))
    network = under_prefix("net", weights)
    trainer = Trainer(network, settings, task.run, n_rows, n_steps, is_resumed)
    device, dice = trainer.device, trainer.dice
    context = TimeContext(under_prefix("context", weights), shape, frequency, device)
    pattern = OutagePattern.like(np.isnan(task.values))
    lengths = to_device(pattern.lengths, device)

    # A short series is laid end to end, each copy with its own outages; a long one is cut up.
    length = int(np.clip(_CELLS_IN_A_STRETCH // p, 2_000, 12_000))
    n_copies = -(-length // n_rows)
    rows = np.tile(np.arange(n_rows), n_copies)
    keys = keys[rows] + np.repeat(np.arange(n_copies), n_rows) * (
        keys[-1] + 2 * frequency.lookahead
    )
    # Some outages run into the end of a segment, as they do on a live pipe.
    is_cut = np.arange(len(rows)) % _ROWS_TO_A_CUT == 0
    keys += 2 * frequency.lookahead * is_cut.cumsum()
    stretches = [
        (
            to_device(np.nan_to_num(task.values[rows[own]]), device),
            to_device(~np.isnan(task.values[rows[own]]), device),
            context.frame(keys[own], task.timeline.wall[rows[own]]),
        )
        for own in np.array_split(np.arange(len(rows)), max(len(rows) // length, 1))
    ]
    share_hit = 1 - (1 - settings.mu) ** p

    def chunks() -> Iterator[Minibatch]:
        for values, is_known, frame in cycle(stretches):
            is_hidden = pattern.draw(len(values), p, settings.mu, dice.uniform, lengths)
            is_hidden = (is_hidden | (dice.uniform(1, p) < _DEAD_CHANNELS * (p > 1))) & is_known
            n_batches = max(int(_ROWS_USED * share_hit * len(values)) // trainer.n_batch, 1)
            scores = dice.uniform(len(values)) + is_hidden.any(1)
            picks = dice.below(
                min(n_batches * trainer.n_batch, len(values)), n_batches * trainer.n_batch
            )
            chosen = (-scores).argsort()[picks]
            is_seen = is_known & ~is_hidden
            described = context.describe(
                values * is_seen,
                is_seen,
                frame,
                chosen,
            )
            features = cast(context.features(described, is_seen[chosen]), values.dtype)
            hidden = cast(is_hidden[chosen], values.dtype)
            yield Minibatch(
                features, cast(described.guesses, values.dtype), values[chosen], hidden, 0 * hidden
            )

    def mixed() -> Iterator[Minibatch]:
        """Rows of several stretches in each batch, so that no season has a run of steps to itself."""
        source = chunks()
        while True:
            parts = [next(source) for _ in range(min(len(stretches), 4))]
            order = dice.uniform(sum(len(part.x) for part in parts)).argsort()
            yield Minibatch(
                *(
                    whole_rows(namespace(order).concat(same), order)
                    for same in zip(*parts, strict=True)
                )
            )

    order = task.run.rng("stretches").permutation(len(stretches))
    stretches = [stretches[i] for i in order]
    return trainer.train(
        ManyLabels(shape, np.inf),
        mixed(),
        partial(bend_the_line, weights["output_steps"]),
        quantile_weight=0.2,
    )
