"""GRAPE as a model."""

import numpy as np

from impute_cli.models.arrays import (
    Array,
    softmax,
    to_device,
    to_numpy,
)
from impute_cli.models.contract import (
    Inputs,
    Model,
    Task,
    Weights,
    under_prefix,
    with_prefix,
)
from impute_cli.models.grape.graph import N_WAVES, GrapeSettings, Graph
from impute_cli.models.nn.devices import autograd
from impute_cli.models.nn.network import with_probabilities
from impute_cli.models.nn.ranks import Ranks, fit_ranks


class Grape(Model[GrapeSettings]):
    Settings = GrapeSettings
    learns_the_label = True

    def load(self, weights: Weights, device: str = "cpu") -> None:
        self.weights, self._device = weights, device
        self.block_rows = 128 if self.shape.n_columns < 200 else 48
        self._graph = Graph(self.shape, self.settings.layers, device)
        self._ranks = Ranks(weights)
        self._heard = to_device(weights["heard"], device)
        self._network = {k: to_device(w, device) for k, w in under_prefix("net", weights).items()}

    def fit(self, task: Task) -> None:
        n_outputs = 0 if task.target is None else task.n_classes or 1
        shape, n_layers, d = self.shape, self.settings.layers, self.settings.width
        network = Graph(shape, n_layers, "cpu").new_weights(d, n_outputs, task.run.rng("network"))
        heard = {"heard": np.zeros((n_layers, shape.n_columns, d), np.float32)}
        ranks = fit_ranks(task.values[:, : shape.n_numbers], N_WAVES)
        self._train(task, with_prefix("net", network) | heard | ranks, 1.0)

    def refit(self, task: Task) -> None:
        self._train(task, self.weights, 0.25)

    def reconstruct(self, inputs: Inputs) -> np.ndarray:
        return to_numpy(with_probabilities(self.shape, *self._cells(inputs)))

    def predict_label(self, inputs: Inputs) -> np.ndarray:
        out = self._graph.label(self._network, *self._cells(inputs))
        return to_numpy(softmax(out, 1) if out.shape[1] > 1 else out)

    def _cells(self, inputs: Inputs) -> tuple[Array, Array]:
        x = np.nan_to_num(inputs.values)
        arrays = (
            x,
            self.weights["code"][self._ranks.of(x)],
            (~np.isnan(inputs.values)).astype(np.float32),
        )
        x, codes, is_known = (to_device(array, self._device) for array in arrays)
        return self._graph.cells(self._network, x, codes, is_known, lambda i, _: self._heard[i])

    def _train(self, task: Task, weights: Weights, share: float) -> None:
        from impute_cli.models.grape.training import train_grape

        with autograd(task.run.threads):
            self.load(train_grape(task, self.shape, self.settings, weights, share))
