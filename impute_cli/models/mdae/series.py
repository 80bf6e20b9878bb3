"""mDAE for a series: the same network, reading each row's neighbours in time."""

import numpy as np

from impute_cli.layout.timeline import Timeline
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
from impute_cli.models.mdae.heads import OUTPUT_STEPS, bend_the_line, error_quantiles, new_spread
from impute_cli.models.mdae.series_training import train_on_series
from impute_cli.models.mdae.settings import SeriesSettings, width_of
from impute_cli.models.mdae.time_context import BEND_PRIOR, Context, TimeContext, fit_time_context
from impute_cli.models.nn.network import new_layer, new_trunk, trunk, with_probabilities
from impute_cli.models.stats.neighbours import with_context


class SeriesMdae(Model[SeriesSettings]):
    """Its situations: near an outage's edge, deep inside it, and at a level that the fit never saw,
    with the channel as lively as then or still. No held-out cell can vouch for the last two.
    """

    Settings = SeriesSettings
    caution = (0.0, 0.0, 1.0, np.inf)

    def load(self, weights: Weights, device: str = "cpu") -> None:
        assert self.frequency
        self.weights, self._device = weights, device
        self._context = TimeContext(under_prefix("context", weights), self.shape, self.frequency)
        self._network = {k: to_device(w, device) for k, w in under_prefix("net", weights).items()}

    def fit(self, task: Task) -> None:
        assert self.frequency
        n, rng = self.shape.n_numbers, task.run.rng("network")
        width = width_of(self.settings, is_intricate=True, task=task)
        self.load(with_prefix("context", fit_time_context(task, self.shape, self.frequency)))
        network = new_trunk(
            self._features(self.lone_row()).shape[1], width, self.settings.blocks, rng
        )
        network |= new_layer("out", width, self.shape.width, rng, 0)
        network |= new_spread(self.shape, width, rng)
        network |= new_layer("gates", width, len(BEND_PRIOR) * n, rng, 0)
        network["prior"] = np.tile(np.array(BEND_PRIOR, np.float32)[:, None], n)
        fixed = {"output_steps": np.array(OUTPUT_STEPS)}
        self._train(task, self.weights | with_prefix("net", network) | fixed, is_resumed=False)

    def refit(self, task: Task) -> None:
        self._train(task, self.weights, is_resumed=True)

    def inputs(self, values: np.ndarray, timeline: Timeline | None, rows: np.ndarray) -> Inputs:
        assert timeline and self.frequency

        def context_of(
            stretch: np.ndarray, keys: np.ndarray, wall: np.ndarray, own: np.ndarray
        ) -> Weights:
            frame = self._context.frame(keys, wall)
            context = self._context.describe(np.nan_to_num(stretch), ~np.isnan(stretch), frame, own)
            return context._asdict() | {"nearby": context.guesses[:, 0]}

        return with_context(values, timeline, rows, self.frequency, context_of)

    def candidates(self, inputs: Inputs) -> Candidates:
        """The network, the straight line, and the line bent by the channel's own cycle."""
        context, n = _context_of(inputs), self.shape.n_numbers
        hidden, guesses = self._hidden(inputs), to_device(context.guesses, self._device)
        numbers, logits, _ = bend_the_line(
            self.weights["output_steps"], self._network, hidden, guesses
        )
        z = to_numpy(with_probabilities(self.shape, numbers, logits))
        line, own_cycle = context.guesses[:, 0], context.guesses[:, 1]
        fills = [z[:, :n].clip(context.limits[:, 0], context.limits[:, 1]), line, line + own_cycle]
        is_deep, is_usual = (context.depth + 0.5).clip(0, 1), 1 - context.is_new
        situations = [is_usual * (1 - is_deep), is_usual * is_deep]
        situations += [
            context.is_new * context.liveliness,
            context.is_new * (1 - context.liveliness),
        ]
        return Candidates(fills, [z[:, n:]], situations)

    def prior(self) -> tuple[list[float], list[float]]:
        return [1.0, 0.0, 0.0], [1.0]

    def quantiles(self, inputs: Inputs) -> np.ndarray:
        return to_numpy(error_quantiles(self._network, self._hidden(inputs)))

    def _hidden(self, inputs: Inputs) -> Array:
        if self not in inputs.memo:
            inputs.memo[self] = trunk(self._network, self._features(inputs))
        return inputs.memo[self]

    def _features(self, inputs: Inputs) -> Array:
        features = self._context.features(_context_of(inputs), ~np.isnan(inputs.values))
        return to_device(features, self._device)

    def _train(self, task: Task, weights: Weights, is_resumed: bool) -> None:
        assert self.frequency
        network = train_on_series(
            task, self.shape, self.frequency, self.settings, weights, is_resumed
        )
        self.load(weights | with_prefix("net", network))


def _context_of(inputs: Inputs) -> Context:
    return Context(*(inputs.context[name] for name in Context._fields))
