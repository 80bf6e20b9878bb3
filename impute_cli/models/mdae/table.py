"""mDAE for a table, one row at a time."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from impute_cli.models.arrays import Array, to_device, to_numpy
from impute_cli.models.contract import (
    Candidates,
    Inputs,
    Model,
    Task,
    Weights,
    under_prefix,
    with_prefix,
)
from impute_cli.models.mdae.features import Encoded, Features, fit_features
from impute_cli.models.mdae.heads import error_quantiles, new_heads, read_out
from impute_cli.models.mdae.leaves import grow_leaves, with_leaves
from impute_cli.models.mdae.many_labels import MANY, ManyLabels
from impute_cli.models.mdae.settings import MdaeSettings, width_of
from impute_cli.models.mdae.table_training import train_on_table
from impute_cli.models.nn.network import new_trunk, trunk, with_probabilities

_ROWS_TO_SPARE = 25  # to a column
_TRUST_IN_TREES = 0.5  # beside 1 in the network
_MU_CANDIDATES = (0.05, 0.15, 0.25, 0.35, 0.5)


class Mdae(Model[MdaeSettings]):
    Settings = MdaeSettings

    def load(self, weights: Weights, device: str = "cpu") -> None:
        self.weights, self._device, self.n_passes = weights, device, self.settings.iterations
        self._many = ManyLabels(self.shape, weights.get("many", np.array([np.inf]))[0])
        self._features = Features(under_prefix("features", weights), self._many.narrow, device)
        self._network = {k: to_device(w, device) for k, w in under_prefix("net", weights).items()}
        self._leaves = under_prefix("leaves", weights)

    def fit(self, task: Task) -> None:
        many = ManyLabels(self.shape, MANY)
        own = many.order[: many.narrow.n_columns]
        narrow = replace(task, values=task.values[:, own], held_out=task.held_out[:, own])
        features = with_prefix("features", fit_features(narrow, many.narrow)) | {
            "many": np.array([MANY])
        }
        # With rows to spare the Gaussian finds the mean by itself, and chance would only flatten the fills.
        has_spare_rows = len(task.values) > _ROWS_TO_SPARE * self.shape.n_numbers
        features["last_resort"] = np.array([has_spare_rows], np.float32)
        mus = _MU_CANDIDATES if self.settings.mu == "auto" else (self.settings.mu,)
        fits = [self._fit_with(task, features, mu) for mu in mus]
        self.load(
            min(fits, key=lambda weights: self._held_out_error(task, weights))
            if fits[1:]
            else fits[0]
        )
        self._grow(task)

    def refit(self, task: Task) -> None:
        self._train(task, self.weights, is_resumed=True)
        if self._leaves:
            self._grow(task, self._leaves)

    def candidates(self, inputs: Inputs) -> Candidates:
        """The network, each first guess, as a last resort the mean, and any trees."""
        inside, beyond, encoded, _ = self._passed(inputs)
        z, n = self._read(inputs), self.shape.n_numbers
        fills, labels = [z[:, :n], *to_numpy(encoded.guesses).swapaxes(0, 1)], [z[:, n:]]
        fills.append(fills[1] * self.weights.get("last_resort", np.float32(0)))
        if self._leaves:
            z = with_leaves(self._leaves, self.shape, inside, z)
            fills, labels = [*fills, z[:, :n]], [*labels, z[:, n:]]
        return Candidates(fills if beyond is None else [own + beyond for own in fills], labels)

    def prior(self) -> tuple[list[float], list[float]]:
        trees = [_TRUST_IN_TREES] * bool(self._leaves)
        return [1.0] + [0.0] * (3 if self._features.guess.mixture else 2) + trees, [1.0, *trees]

    def quantiles(self, inputs: Inputs) -> np.ndarray:
        return to_numpy(error_quantiles(self._network, self._passed(inputs)[-1]))

    def _fit_with(self, task: Task, features: Weights, mu: float) -> Weights:
        self.load(features)
        (encoded, _), rng = self._encode(task.values[:1]), task.run.rng("network")
        width = width_of(self.settings, bool(self.shape.n_labels), task)
        n_features = encoded.features.shape[1] + self._many.n_features
        network = new_trunk(n_features, width, self.settings.blocks, rng)
        network |= new_heads(self._many.narrow, width, encoded.guesses.shape[1], rng)
        network |= self._many.new(width, rng)
        self._train(
            task, features | with_prefix("net", network) | {"mu": np.array([mu], np.float32)}
        )
        return self.weights

    def _held_out_error(self, task: Task, weights: Weights) -> float:
        self.load(weights)
        offered = self.all_candidates(Inputs(task.values[task.held_out_rows]))
        truth = self.shape.spread_out(task.held_out[task.held_out_rows])
        return float(np.nansum((np.hstack([offered.numbers[0], offered.labels[0]]) - truth) ** 2))

    def _train(self, task: Task, weights: Weights, is_resumed: bool = False) -> None:
        network = train_on_table(task, self._many, self.settings, weights, is_resumed)
        self.load(weights | with_prefix("net", network))

    def _grow(self, task: Task, earlier: Weights | None = None) -> None:
        def network(values: np.ndarray) -> Iterator[np.ndarray]:
            return self.in_blocks(Inputs(values), self._read)

        leaves = grow_leaves(task, self.shape, network, self.settings.trees, earlier)
        self.load(self.weights | with_prefix("leaves", leaves))

    def _passed(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray | None, Encoded, Array]:
        """The rows inside the fit's range, what the rest adds, and the network's first and last layer."""
        if self not in inputs.memo:
            inside, beyond = self._features.guess.beyond_range(inputs.values)
            encoded, seen = self._encode(inside)
            features = self._many.embedded(self._network, encoded.features, seen)
            inputs.memo[self] = inside, beyond, encoded, trunk(self._network, features)
        return inputs.memo[self]

    def _read(self, inputs: Inputs) -> np.ndarray:
        *_, encoded, hidden = self._passed(inputs)
        numbers, logits, _ = read_out(self._network, hidden, encoded.guesses)
        z = with_probabilities(self._many.narrow, numbers, logits)
        return to_numpy(self._many.whole(self._network, hidden, z))

    def _encode(self, values: np.ndarray) -> tuple[Encoded, Array]:
        """Also gives the rows of the embeddings."""
        values, p = values[:, self._many.order], self._many.narrow.n_columns
        is_known = ~np.isnan(values)
        filled = np.where(is_known, values, np.float32(0))
        arrays = filled, self._features.ranks.of(filled), is_known.astype(np.float32)
        x, ranks, known = (to_device(array, self._device) for array in arrays)
        return self._features.encode(x[:, :p], ranks, known[:, :p]), self._many.rows_of(x, known)
