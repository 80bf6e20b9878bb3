"""Train mDAE on a table: hide fresh cells at every step, and learn to give them back."""

from collections.abc import Iterator

import numpy as np

from impute_cli.models.arrays import by_columns, to_device, whole_rows
from impute_cli.models.contract import Task, Weights, under_prefix
from impute_cli.models.mdae.features import Features
from impute_cli.models.mdae.heads import read_out
from impute_cli.models.mdae.learning import Minibatch, Trainer
from impute_cli.models.mdae.many_labels import ManyLabels
from impute_cli.models.mdae.settings import MdaeSettings
from impute_cli.models.nn.devices import falls_back_to_the_cpu


@falls_back_to_the_cpu
def train_on_table(
    task: Task, many: ManyLabels, settings: MdaeSettings, weights: Weights, is_resumed: bool
) -> Weights:
    network, n_rows = under_prefix("net", weights), len(task.values)
    # Labels go on gaining long after numbers have settled.
    growth, most = (0.3, 900) if len(many.order) > many.narrow.n_numbers else (0.14, 480)
    # Longer training would learn a small table by heart.
    budget = min(task.run.budget, task.run.budget**0.5) if task.is_small else task.run.budget
    n_steps = int(budget * np.clip(220 * (n_rows / 300) ** growth, 150, most))
    trainer = Trainer(network, settings, task.run, n_rows, n_steps, is_resumed)
    features = Features(under_prefix("features", weights), many.narrow, trainer.device)
    ordered, p = task.values[:, many.order], many.narrow.n_columns
    values, is_known = np.nan_to_num(ordered), (~np.isnan(ordered)).astype(np.float32)
    arrays = values, features.ranks.of(values), is_known
    table = [to_device(np.ascontiguousarray(array), trainer.device) for array in arrays]
    mu = float(weights["mu"][0])
    n_at_once = min(4_000_000 // len(network["enter"]), 2_048)

    def chunks() -> Iterator[Minibatch]:
        while True:
            rows = trainer.dice.below(
                n_rows, max(n_at_once // trainer.n_batch, 1) * trainer.n_batch
            )
            x, ranks, known = (by_columns(whole_rows(array, rows)) for array in table)
            hidden = trainer.dice.corruption(known, max(0.0, 2 * mu - 1), min(2 * mu, 1.0), mu > 0)
            encoded = features.encode(x[:, :p], ranks, (known - hidden)[:, :p])
            yield Minibatch(encoded.features, encoded.guesses, x, hidden, known - hidden)

    return trainer.train(many, chunks(), read_out, quantile_weight=2.0, steps_to_quantiles=1)
