"""mDAE for a series: the same network, reading each row's neighbours in time."""

import math

import numpy as np

from impute_cli.layout.timeline import Timeline
from impute_cli.models.applying import lone_row, reconstruct_all
from impute_cli.models.arrays import Array, to_device, to_numpy
from impute_cli.models.contract import Model, Task, Weights, under_prefix, with_prefix
from impute_cli.models.mdae.heads import bend_the_line, error_quantiles, new_spread
from impute_cli.models.mdae.settings import SeriesSettings, width_of
from impute_cli.models.mdae.time_context import BEND_PRIOR, Context, TimeContext, fit_time_context
from impute_cli.models.mdae.time_signals import Frame
from impute_cli.models.nn.network import new_layer, new_trunk, trunk, with_probabilities
from impute_cli.models.stacker import blended, fit_blend
from impute_cli.models.stats.neighbours import with_context

_N_GUESSES = 1 + len(BEND_PRIOR)

# Training has seen the readings that it hides, which flatters it most deep inside an outage.
_WIDER_WITH_DEPTH = 0.18
_RISES_TO_A_RESET = 200


def _caution(fills: np.ndarray, guesses: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For another season: a safe fill from the channel's own cycle, and how far to fall back on it.

    Where the network gained little over that fill, its gain will not survive a change of weather.
    """
    misses = np.nan_to_num(truth - guesses[:, 0])
    own_cycle = guesses[:, 1] * ~np.isnan(truth)
    share = ((misses * own_cycle).sum(axis=0) / ((own_cycle**2).sum(axis=0) + 1e-9)).clip(0, 1)
    safe_error = ((misses - share * own_cycle) ** 2).sum(axis=0)
    doubt = (np.nansum((truth - fills) ** 2, axis=0) + 1e-9) / (safe_error + 1e-9)
    return np.array([share, doubt.clip(0, 0.9)], np.float32)


def _is_running_total(task: Task, n_numbers: int) -> np.ndarray:
    """(n_numbers,) whether a channel only ever rises, as a meter's reading does."""
    assert task.timeline
    in_one_series = np.diff(task.timeline.segments) == 0
    changes = np.diff(task.values[:, :n_numbers], axis=0)[in_one_series]
    return (changes > 0).sum(axis=0) >= _RISES_TO_A_RESET * ((changes < 0).sum(axis=0) + 0.1)


class SeriesMdae(Model[SeriesSettings]):
    Settings = SeriesSettings

    def load(self, weights: Weights, device: str = "cpu") -> None:
        assert self.frequency
        self.weights, self._device = weights, device
        self._context = TimeContext(under_prefix("context", weights), self.shape, self.frequency)
        self._network = {k: to_device(w, device) for k, w in under_prefix("net", weights).items()}

    def fit(self, task: Task) -> None:
        assert self.frequency
        n, rng = self.shape.n_numbers, task.run.rng("network")
        width = width_of(self.settings, is_intricate=True, effort=task.run.effort)
        self.load(with_prefix("context", fit_time_context(task, self.shape, self.frequency)))
        network = new_trunk(
            self._unpack(lone_row(self))[0].shape[1], width, self.settings.blocks, rng
        )
        network |= new_layer("out", width, self.shape.width, rng, 0) | new_spread(
            self.shape, width, rng
        )
        network |= new_layer("gates", width, len(BEND_PRIOR) * n, rng, 0) | {
            "prior": np.tile(np.array(BEND_PRIOR, np.float32)[:, None], n)
        }
        alone = {"blend": np.array([[1], [0]], np.float32), "caution": np.zeros((2, n), np.float32)}
        self._train(task, self.weights | with_prefix("net", network) | alone, is_resumed=False)

        inputs, truth = (
            self.inputs(task.values, task.timeline, task.held_out_rows),
            task.held_out[task.held_out_rows],
        )
        fills, guesses = reconstruct_all(self, inputs)[:, :n], self._unpack(inputs)[1].guesses
        blend = fit_blend(self.shape, [fills, guesses[:, 0]], truth, [1, 0], cells_alike=10)
        caution = _caution(fills, guesses, truth[:, :n])
        # A bend could make a total run backwards, which the straight line never does.
        is_total = _is_running_total(task, n)
        blend[:, is_total], caution[:, is_total] = [[0], [1]], 0
        self.load(self.weights | {"blend": blend, "caution": caution})

    def refit(self, task: Task) -> None:
        self._train(task, self.weights, is_resumed=True)

    def inputs(self, values: np.ndarray, timeline: Timeline | None, rows: np.ndarray) -> np.ndarray:
        frequency = self.frequency
        assert timeline and frequency

        def context_of(
            stretch: np.ndarray, keys: np.ndarray, wall: np.ndarray, own: np.ndarray
        ) -> np.ndarray:
            frame = Frame.of(keys, wall, frequency)
            described = self._context.describe(
                np.nan_to_num(stretch), ~np.isnan(stretch), frame, own
            )
            return np.hstack(
                [part.reshape(len(own), math.prod(part.shape[1:])) for part in described]
            )

        return with_context(values, timeline, rows, frequency, context_of)

    def reconstruct(self, inputs: np.ndarray) -> np.ndarray:
        features, context = self._unpack(inputs)
        guesses = to_device(context.guesses, self._device)
        numbers, logits = bend_the_line(self._network, trunk(self._network, features), guesses)
        z, n = to_numpy(with_probabilities(self.shape, numbers, logits)), self.shape.n_numbers
        bent = z[:, :n].clip(context.limits[:, 0], context.limits[:, 1])
        line, own_cycle = context.guesses[:, 0], context.guesses[:, 1]
        fills, (cycle_share, doubt) = (
            blended(self.weights["blend"], [bent, line]),
            self.weights["caution"],
        )
        doubt = 1 - (1 - doubt) * context.liveliness
        z[:, :n] = fills + context.is_new * doubt * (line + cycle_share * own_cycle - fills)
        return z

    def quantiles(self, inputs: np.ndarray) -> np.ndarray:
        features, context = self._unpack(inputs)
        quantiles = to_numpy(error_quantiles(self._network, trunk(self._network, features)))
        return quantiles * np.exp(_WIDER_WITH_DEPTH * self._context.depth(context))[..., None]

    def _unpack(self, inputs: np.ndarray) -> tuple[Array, Context]:
        p, n = self.shape.n_columns, self.shape.n_numbers
        values, guesses, facts, limits, *rest = np.split(
            inputs, [p, p + _N_GUESSES * n, -1 - 3 * n, -1 - n, -1], axis=1
        )
        context = Context(
            guesses.reshape(len(inputs), _N_GUESSES, n),
            facts,
            limits.reshape(len(inputs), 2, n),
            *rest,
        )
        return to_device(self._context.features(context, ~np.isnan(values)), self._device), context

    def _train(self, task: Task, weights: Weights, is_resumed: bool) -> None:
        from impute_cli.models.mdae.series_training import train_on_series

        assert self.frequency
        network = train_on_series(
            task, self.shape, self.frequency, self.settings, weights, is_resumed
        )
        self.load(weights | with_prefix("net", network))
