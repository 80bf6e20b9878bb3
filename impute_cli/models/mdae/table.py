"""mDAE for a table, one row at a time."""

import numpy as np

from impute_cli.models.applying import in_blocks, likeliest
from impute_cli.models.arrays import to_device, to_numpy
from impute_cli.models.contract import Model, Task, Weights, under_prefix, with_prefix
from impute_cli.models.mdae.features import Encoded, Features, fit_features
from impute_cli.models.mdae.heads import error_quantiles, new_heads, read_out
from impute_cli.models.mdae.settings import MdaeSettings, width_of
from impute_cli.models.nn.devices import while_torch_loads
from impute_cli.models.nn.network import new_trunk, trunk, with_probabilities
from impute_cli.models.stacker import blended, earned_trust, fit_blend

_ROWS_TO_SPARE = 25  # for each column
_MU_CANDIDATES = (0.05, 0.15, 0.25, 0.35, 0.5)


class Mdae(Model[MdaeSettings]):
    Settings = MdaeSettings

    def load(self, weights: Weights, device: str = "cpu") -> None:
        self.weights, self._device = weights, device
        self._features = Features(under_prefix("features", weights), self.shape, device)
        self._network = {k: to_device(w, device) for k, w in under_prefix("net", weights).items()}

    def fit(self, task: Task) -> None:
        with while_torch_loads(task.run.threads):
            features = with_prefix("features", fit_features(task, self.shape))
        mus = _MU_CANDIDATES if self.settings.mu == "auto" else (self.settings.mu,)
        fits = [self._fit_with(task, features, mu) for mu in mus]
        self.load(min(fits, key=lambda fit: fit[0])[1])

    def refit(self, task: Task) -> None:
        self._train(task, self.weights, is_resumed=True)

    def reconstruct(self, inputs: np.ndarray) -> np.ndarray:
        z = self._blended(inputs)
        for _ in range(self.settings.iterations - 1):
            z = self._blended(np.where(np.isnan(inputs), likeliest(self.shape, z), inputs))
        return z

    def quantiles(self, inputs: np.ndarray) -> np.ndarray:
        inside, _ = self._features.guess.beyond_range(inputs)
        hidden = trunk(self._network, self._encode(inside).features)
        return to_numpy(error_quantiles(self._network, hidden))

    def _fit_with(self, task: Task, features: Weights, mu: float) -> tuple[float, Weights]:
        """The held-out error and the weights of a network trained at this μ."""
        self.load(features)
        encoded, rng = self._encode(task.values[:1]), task.run.rng("network")
        width = width_of(self.settings, bool(self.shape.n_labels), task.run.effort)
        network = new_trunk(encoded.features.shape[1], width, self.settings.blocks, rng)
        network |= new_heads(self.shape, width, encoded.guesses.shape[1], rng)
        self._train(
            task, features | with_prefix("net", network) | {"mu": np.array([mu], np.float32)}
        )

        inputs, truth = task.values[task.held_out_rows], task.held_out[task.held_out_rows]
        blocks = in_blocks(self, inputs, lambda block: np.stack(self._members(block)[0], axis=1))
        members = list(np.concatenate(list(blocks)).swapaxes(0, 1))
        # With rows to spare the Gaussian finds the mean by itself, and chance would only flatten the fills.
        n_used = len(members) - (len(task.values) > _ROWS_TO_SPARE * self.shape.n_numbers)
        blend = fit_blend(self.shape, members[:n_used], truth, [1] + [0] * (n_used - 1))
        blend *= earned_trust(blended(blend, members[:n_used]), truth[:, : self.shape.n_numbers])
        self.load(self.weights | {"blend": blend})
        if self.settings.mu != "auto":
            return 0.0, self.weights
        z = np.concatenate(list(in_blocks(self, inputs, self._blended)))
        return float(np.nansum((z - self.shape.spread_out(truth)) ** 2)), self.weights

    def _train(self, task: Task, weights: Weights, is_resumed: bool = False) -> None:
        from impute_cli.models.mdae.table_training import train_on_table

        network = train_on_table(task, self.shape, self.settings, weights, is_resumed)
        self.load(weights | with_prefix("net", network))

    def _encode(self, inputs: np.ndarray) -> Encoded:
        is_known = ~np.isnan(inputs)
        x = np.where(is_known, inputs, np.float32(0))
        arrays = x, self._features.ranks.of(x), is_known.astype(np.float32)
        return self._features.encode(*(to_device(array, self._device) for array in arrays))

    def _members(self, inputs: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """The numbers of the network, of each first guess and of the mean; and the network's Z."""
        encoded = self._encode(inputs)
        hidden = trunk(self._network, encoded.features)
        numbers, logits = read_out(self._network, hidden, encoded.guesses)
        z = to_numpy(with_probabilities(self.shape, numbers, logits))
        own = z[:, : self.shape.n_numbers]
        return [own, *to_numpy(encoded.guesses).swapaxes(0, 1), np.zeros_like(own)], z

    def _blended(self, inputs: np.ndarray) -> np.ndarray:
        inputs, beyond = self._features.guess.beyond_range(inputs)
        members, z = self._members(inputs)
        numbers = blended(self.weights["blend"], members[: len(self.weights["blend"])])
        z[:, : self.shape.n_numbers] = numbers if beyond is None else numbers + beyond
        return z
