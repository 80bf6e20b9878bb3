"""What mDAE sees of a row's neighbours in time.

A fill starts from the straight line across its outage. Each signal that moves with the channel
(other days, other weeks, other channels) offers a bend: its own departure from its straight line
between the same two edges. The network decides how much of each bend to take. All of this is
relative to the nearby readings, so a level that has moved since the fit is followed.
"""

from typing import NamedTuple

import numpy as np

from impute_cli.layout.timeline import Frequency
from impute_cli.models.arrays import Array, cast, namespace, take_rows, to_device
from impute_cli.models.contract import Shape, Task, Weights, under_prefix, with_prefix
from impute_cli.models.mdae.time_signals import Frame, Signals
from impute_cli.models.stats.neighbours import Edges, nearest_readings
from impute_cli.models.stats.normal import Normal, fit_normal

_MOST_SIZES = 6  # that a channel's largest change counts for
_DOUBT = 0.002  # the ridge on how channels move together
# A channel that is still this season gets no storm from the season of the fit.
_MOST_SWINGS, _FEWEST_READINGS, _FAR = 4, 12, 1e6
_LAG_WEIGHTS = (1.0, 0.7, 0.5)  # of the cycles before and after
_MOST_PHASES = 336
BEND_PRIOR = (0.5, 0.1, 0.1, 0.0, 0.7, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


class Context(NamedTuple):
    guesses: Array  # (rows, 1 + bends, n_numbers): the straight line, then each bend
    facts: Array  # (rows, d)
    limits: Array  # (rows, 2, n_numbers) that the nearby readings set on a fill
    liveliness: Array  # (rows, n_numbers) the nearby swing over the fit's, at most 1
    is_new: Array  # (rows, 1) whether a level around the row is unlike any at the fit
    depth: Array  # (rows, n_numbers) grows with the logarithm of the distance to a reading; 0 at 4 steps


def fit_time_context(task: Task, shape: Shape, frequency: Frequency) -> Weights:
    """The usual shape of the long cycle, and how the channels' changes go together."""
    assert task.timeline
    numbers = task.values[:, : shape.n_numbers]
    x, is_known = np.nan_to_num(numbers), ~np.isnan(numbers)
    n_phases = (
        min(frequency.cycles[1] // frequency.step, _MOST_PHASES) if frequency.is_calendar else 1
    )
    lag_weights = np.array(_LAG_WEIGHTS)
    frame = Frame.of(
        task.timeline.keys(frequency), task.timeline.wall, frequency, lag_weights, n_phases
    )
    signals = Signals(x, is_known, nearest_readings(is_known), frame, frequency)

    totals, counts = np.zeros((2, n_phases, x.shape[1]))
    np.add.at(totals, frame.phase, (x - signals.level) * is_known)
    np.add.at(counts, frame.phase, is_known)
    # With few long cycles a phase's mean would be little more than the cell itself.
    profile = totals / (counts + 4) * (counts >= 8) * frequency.is_calendar

    rest = np.where(is_known, signals.rest, np.nan)
    changes = np.concatenate([rest[:0], *(rest[k:] - rest[:-k] for k in (2, 8))])
    size = (
        np.sqrt(np.nansum(changes**2, axis=0) / np.maximum((~np.isnan(changes)).sum(axis=0), 1))
        + 1e-3
    )
    # A channel that seldom moves, such as rain, shows too few events to be trusted about the others.
    size = np.maximum(size, np.nanmax(np.abs(changes), axis=0, initial=0) / _MOST_SIZES)
    together = fit_normal(
        np.vstack([changes / size, size * 0]).astype(np.float32),
        task.run.rng("changes"),
        8,
        1.0 + _DOUBT * len(changes) / max(shape.n_numbers, 1),
    )
    low, high = np.nanmin(numbers, axis=0, initial=0), np.nanmax(numbers, axis=0, initial=0)
    arrays = {
        "profile": profile,
        "size": size,
        "lag_weights": lag_weights,
        "limits": np.array([_MOST_SWINGS, _FEWEST_READINGS]),
        "swing": signals.swing.mean(axis=0) + 1e-6,
        "range": np.array([low, high]),
        "levels": np.array([signals.level.min(axis=0) - 0.25, signals.level.max(axis=0) + 0.25]),
    }
    return {k: v.astype(np.float32) for k, v in arrays.items()} | with_prefix(
        "changes", together.weights()
    )


class TimeContext:
    def __init__(
        self, weights: Weights, shape: Shape, frequency: Frequency, device: str = "cpu"
    ) -> None:
        self._shape, self._frequency = shape, frequency
        self._profile, self._size, self._range, self._levels, self._swing = (
            to_device(weights[k], device) for k in ("profile", "size", "range", "levels", "swing")
        )
        self._lag_weights, self._device = weights["lag_weights"], device
        self._most_swings, self._fewest_readings = weights["limits"].tolist()
        low, high = self._range
        self._heard_range = 3 * low - 2 * high, 3 * high - 2 * low
        # In float64, so that the number of rows in a product cannot show in float32.
        precise = {k: v.astype(np.float64) for k, v in under_prefix("changes", weights).items()}
        self._changes = Normal.load(precise, device)
        self._label_columns = to_device(shape.column_of[shape.n_numbers :], device)
        self._label_codes = to_device(shape.code_of, device)

    def frame(self, keys: np.ndarray, wall: np.ndarray) -> Frame:
        return Frame.of(
            keys, wall, self._frequency, self._lag_weights, len(self._profile), self._device
        )

    def describe(
        self,
        values: Array,
        is_known: Array,
        frame: Frame,
        rows: Array,
    ) -> Context:
        """`values` is like X, with zeros where the boolean `is_known` is false."""
        xp, n, frequency = namespace(values), self._shape.n_numbers, self._frequency
        nearest = nearest_readings(is_known)
        edges = Edges.find(nearest, frame.keys, rows, frequency.horizon, frequency.step)
        x, known = values[:, :n], is_known[:, :n]
        number_nearest = nearest[0][:, :n], nearest[1][:, :n]
        own = Edges(*(part[:, :n] for part in vars(edges).values()))
        signals = Signals(x, known, number_nearest, frame, frequency)

        line = own.across(x) * own.exist
        others = self._from_others(signals.rest)
        # A second pass, in which a channel that is also down has first been mended by the rest.
        mended = xp.where(known, signals.rest, signals.rest + others - signals.near.across(others))
        moving = [
            signals.daily,
            signals.weekly,
            self._profile[frame.phase],
            others,
            self._from_others(mended),
        ]
        bends = [signal[rows] - own.across(signal) for signal in moving]
        usual = (signals.level + signals.daily)[rows] - line
        has_level = signals.roughness[rows] > 0
        bends += [usual * has_level, self._from_others(mended - signals.level)[rows]]
        bends.append((signals.weekly + signals.level)[rows] * has_level - line * has_level)
        for edge, further in zip(
            (own.before, own.after), (signals.near.before, signals.near.after), strict=True
        ):
            bends.append(
                take_rows(signals.rest - take_rows(signals.rest, further), edge) * own.exist
            )
        bends.append(take_rows(x, own.after) - take_rows(x, own.before))

        here = cast(known[rows], xp.float32)
        level = xp.where(known[rows], x[rows], line)
        # Once any channel's level is new, the network is shown all of them as if they were usual.
        is_new = (signals.level[rows] < self._levels[0]) | (signals.level[rows] > self._levels[1])
        is_new = (is_new & has_level).any(1)[:, None]
        level = level - signals.level[rows] * is_new
        facts = [
            cast(is_known[rows], xp.float32) - 0.7,
            (xp.log1p(edges.since) - 1) / 1.5,
            (xp.log1p(edges.until) - 1) / 1.5,
            level.clip(self._range[0], self._range[1]) / 2,
            ((x[rows] - line) * here / self._size).clip(-4, 4),
            xp.log(signals.roughness[rows] / self._size + 0.05) + 1,
            frame.clock[rows],
            *self._labels(values, is_known, edges, rows),
        ]
        slack = self._most_swings * signals.swing[rows] + _FAR * (
            signals.n_readings[rows] < self._fewest_readings
        )
        limits = (
            xp.minimum(line, signals.level[rows]) - slack,
            xp.maximum(line, signals.level[rows]) + slack,
        )
        return Context(
            xp.stack([line, *bends], 1),
            xp.concat(facts, axis=1),
            xp.stack(limits, 1),
            (slack / (self._most_swings * self._swing)).clip(0, 1),
            is_new,
            (xp.log1p(xp.minimum(own.since, own.until)) - 1.6) / 1.5,
        )

    def features(self, context: Context, is_known: Array) -> Array:
        """The network's input: the facts, and the bends of the channels that are down."""
        xp, n = namespace(context.facts), self._shape.n_numbers
        bends = xp.tanh(context.guesses[:, 1:] / (2 * self._size)) * ~is_known[:, None, :n]
        return xp.concat([context.facts, bends.reshape(len(bends), len(BEND_PRIOR) * n)], axis=1)

    def _from_others(self, signal: Array) -> Array:
        """Each channel as the others predict it, by the regression between their changes."""
        scaled = cast(signal.clip(*self._heard_range) / self._size, namespace(signal).float64)
        predicted = (
            scaled - self._changes.times_precision(scaled) / self._changes.precision_diagonal
        )
        return cast(predicted, signal.dtype) * self._size

    def _labels(self, values: Array, is_known: Array, edges: Edges, rows: Array) -> list[Array]:
        """One-hot labels here and at both edges, fainter with distance."""
        if not self._shape.n_labels:
            return []
        xp, columns = namespace(values), self._label_columns
        codes = xp.where(is_known, values, -1)
        parts = [cast(codes[rows][:, columns] == self._label_codes, xp.float32)]
        for edge, distance in ((edges.before, edges.since), (edges.after, edges.until)):
            strength = (edges.exist * (1 + distance / 4) ** -0.5)[:, columns]
            parts.append((take_rows(codes, edge)[:, columns] == self._label_codes) * strength * 2)
        return parts
