"""What the shared network sees of one hole.

A fill starts from the two regressions on its peers, each as far as it can be trusted there. Every
other source offers a bend. All is in units of the cell's own expected error, so that one network
serves subjects and channels of any level and scale.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from impute_cli.layout.shared import shared_limits, with_shared
from impute_cli.layout.timeline import Frequency, Timeline
from impute_cli.models.cells.peers import Peers, fit_peers
from impute_cli.models.cells.regression import FADING, Regression
from impute_cli.models.contract import Shape, Subjects, Task, Weights, under_prefix, with_prefix
from impute_cli.models.mdae.time_signals import Frame, Signals
from impute_cli.models.stats.first_guess import choose_dummies, with_dummies
from impute_cli.models.stats.neighbours import Edges, nearest_readings

_LAG_WEIGHTS = np.array([1.0, 0.7, 0.5])
_MOST_DUMMIES = 12
_MOST_STEPS = 3  # usual ones, for peers that have lost half of what they would tell
_MOST_BEND, _MOST_OFFSET = 12, 4  # units, and a regression's deviations


class Description(NamedTuple):
    """Of some holes."""

    start: np.ndarray
    unit: np.ndarray
    bends: np.ndarray  # (holes, bends) in units
    features: np.ndarray
    simple: (
        np.ndarray
    )  # (holes, 4) the line, the regression, the subject's mean, the line with cycles
    distance: np.ndarray  # in steps, to the nearest reading


def fit_description(task: Task, shape: Shape, frequency: Frequency) -> Weights:
    assert task.timeline
    n, timeline = shape.n_numbers, task.timeline
    numbers = task.values[:, :n]
    usual = np.array([_usual_step(own, timeline.segments) for own in numbers.T], np.float32)
    n_stations = (task.subjects or Subjects()).n_stations
    return fit_neighbours(task.values, shape, timeline, frequency, n_stations) | {
        "usual": usual,
        "limits": shared_limits(numbers, timeline, frequency, usual)
        if task.subjects
        else usual[:0],
        "range": np.array(
            [np.nanmin(numbers, axis=0, initial=0), np.nanmax(numbers, axis=0, initial=0)]
        ),
        "lag_weights": _LAG_WEIGHTS,
        "constants": np.array([_MOST_BEND, FADING], np.float32),
    }


def fit_neighbours(
    values: np.ndarray, shape: Shape, timeline: Timeline, frequency: Frequency, n_stations: int
) -> Weights:
    dummies = choose_dummies(values, shape)[:, :_MOST_DUMMIES]
    wide = _with_labels(values, shape.n_numbers, dummies)
    return with_prefix("peers", fit_peers(wide, timeline, frequency, n_stations)) | {
        "dummies": dummies
    }


def peers_of(
    neighbours: Weights,
    values: np.ndarray,
    n_numbers: int,
    timeline: Timeline,
    frequency: Frequency,
) -> Peers:
    wide = _with_labels(values, n_numbers, neighbours["dummies"])
    return Peers(under_prefix("peers", neighbours), wide, timeline, frequency)


def _usual_step(values: np.ndarray, segments: np.ndarray) -> float:
    is_known = ~np.isnan(values)
    steps = np.abs(np.diff(values[is_known]))[np.diff(segments[is_known]) == 0]
    return max(float(steps.mean()), 1e-4) if len(steps) else 1.0


def _with_labels(values: np.ndarray, n_numbers: int, dummies: np.ndarray) -> np.ndarray:
    wide, is_known = with_dummies(values, ~np.isnan(values), n_numbers, dummies)
    return np.ascontiguousarray(np.where(is_known, wide, np.nan))


class _Holes:
    """Reads any signal at some holes, at their edges, and at the next readings beyond those."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray, edges: Edges, near: Edges) -> None:
        width = edges.before.shape[1]
        self.rows, self.columns, self.here = rows, columns, rows * width + columns
        self.edges = Edges(*(part.take(self.here) for part in vars(edges).values()))
        self.before, self.after = (
            own * width + columns for own in (self.edges.before, self.edges.after)
        )
        self.earlier = near.before.take(self.before) * width + columns
        self.later = near.after.take(self.after) * width + columns
        self.span = _span(self.edges)

    def at(self, signal: np.ndarray) -> np.ndarray:
        return signal.take(self.here)

    def across(self, signal: np.ndarray) -> np.ndarray:
        first = signal.take(self.before)
        return first + (signal.take(self.after) - first) * self.edges.share

    def bend(self, signal: np.ndarray) -> np.ndarray:
        """Made of differences alone, which are the same wherever a shared course began."""
        first = signal.take(self.before)
        return (self.at(signal) - first) - (signal.take(self.after) - first) * self.edges.share


def _span(edges: Edges) -> np.ndarray:
    """What the variance of a random walk between the edges is in proportion to."""
    return (2 * edges.since * edges.until / (edges.since + edges.until + 1e-6)).clip(0.5)


class Describer:
    def __init__(
        self,
        weights: Weights,
        shape: Shape,
        frequency: Frequency,
        values: np.ndarray,
        timeline: Timeline,
    ) -> None:
        """Does the work that all holes of these rows have in common."""
        wide = _with_labels(values, shape.n_numbers, weights["dummies"])
        x, is_known, keys = np.nan_to_num(wide), ~np.isnan(wide), timeline.keys(frequency)
        self._weights, self._frequency, self._x = weights, frequency, x
        self._share_down = 1 - is_known.mean(axis=1, dtype=np.float32)
        self._most_bend, fading = weights["constants"].tolist()
        self._frame = Frame.of(keys, timeline.wall, frequency, weights["lag_weights"], 1)
        nearest = nearest_readings(is_known)
        self._edges = Edges.find(
            nearest, keys, np.arange(len(x)), frequency.horizon, frequency.step
        )
        self._signals = Signals(x, is_known, nearest, self._frame, frequency)
        shared = with_shared(values, timeline, frequency, weights["limits"]).shared
        self._shared = (
            np.zeros(x.shape)
            if shared is None
            else np.pad(shared, ((0, 0), (0, x.shape[1] - shared.shape[1])))
        )
        peers = Peers(under_prefix("peers", weights), wide, timeline, frequency)
        self._untold = self._shared if shared is None else peers.unexplained(self._shared)
        self._fit = Regression(peers, x, is_known, self._signals, self._edges, self._frame, fading)

    def describe(self, rows: np.ndarray, columns: np.ndarray) -> Description:
        signals, fit, holes = (
            self._signals,
            self._fit,
            _Holes(rows, columns, self._edges, self._signals.near),
        )
        edges, at, across = holes.edges, holes.at, holes.across
        line = np.where(edges.exist, across(self._x), at(fit.unaided))
        told_line, told = self._between_peers(holes, line)
        line = np.where(edges.exist, line, told_line)
        n_readings, kept = across(signals.n_readings), [1 - at(own) for own in fit.lost]
        trust = ((n_readings - 1) / (n_readings + 1)).clip(0)
        # A regression errs here as it does nearby, and more for each peer that is down.
        by_levels_doubt, by_changes_doubt = (
            (trust * across(own) / across(deviations) + (1 - trust) ** 2 + 0.02) * at(deviations)
            for own, deviations in zip((fit.noise, fit.jitter), fit.deviations, strict=True)
        )
        by_changes_doubt *= np.sqrt(_span(told) + kept[0] * (holes.span - _span(told)))
        reliance = np.where(
            edges.exist, kept[0] / (1 + (by_levels_doubt / by_changes_doubt) ** 3), 1
        )
        by_levels = np.where(edges.exist, at(fit.by_levels), line)
        # Where the close peers are down too, the far ones must not bend the line by much.
        most = np.maximum(across(signals.roughness), self._weights["usual"][columns])
        most *= _MOST_STEPS * np.sqrt(holes.span) * (kept[1] + 1e-3) / (1.001 - kept[1])
        by_changes = told_line + most * np.tanh(kept[1] * (at(fit.by_changes) - told_line) / most)
        # What all subjects share counts as far as the peers do not already tell it.
        shared = holes.bend(self._shared) * edges.exist
        by_changes += shared + kept[1] * (holes.bend(self._untold) * edges.exist - shared)
        start = by_changes + reliance * (by_levels - by_changes)
        unit = (
            1.5 * by_levels_doubt * by_changes_doubt / np.hypot(by_levels_doubt, by_changes_doubt)
        )
        unit = np.where(edges.exist, unit, at(fit.deviations[0]))
        mean = np.where(at(signals.n_readings) > 0, at(signals.level), across(signals.level))
        mean = np.where(edges.exist, mean, line)

        # In another season the levels themselves say nothing that the fit has learnt.
        low, high = self._weights["range"][:, columns]
        is_usual = (
            (mean >= low)
            & (mean <= high)
            & (np.abs(across(fit.slow)) < _MOST_OFFSET * at(fit.deviations[0]))
        )
        bends = np.array(
            [
                (by_levels - by_changes) * kept[0],
                (at(fit.plain) - by_levels) * kept[0] * is_usual,
                across(fit.slow) * is_usual,
                across(fit.lean) * (at(fit.plain) + across(fit.slow) - across(signals.level)),
                line - start,
                mean - start,
                mean + at(signals.daily) - start,
                *(line + holes.bend(own) - start for own in fit.closest),
                *self._bends_in_time(holes),
                *self._bends_of_residuals(holes),
            ],
            np.float32,
        )
        bends = self._most_bend * np.tanh(bends * (edges.exist / (self._most_bend * unit)))
        sizes = [self._weights["usual"][columns], *map(at, fit.deviations)]
        sizes += map(
            across, (signals.roughness, signals.swing, fit.noise, fit.jitter, fit.deviations[0])
        )
        facts = [
            *np.log(np.array(sizes) / unit + 0.02),
            np.log(unit) / 2 + 1,
            *(
                np.log1p(own) / 1.5 - 1
                for own in (edges.since, edges.until, told.since, told.until, n_readings)
            ),
            *(1 / own.clip(0.5) for own in (edges.since, edges.until)),
            *(2 * own - 1 for own in (edges.share, reliance, *kept)),
            edges.before != edges.after,
            edges.exist,
            *(own.clip(low, high) * is_usual for own in (line, start)),
            self._share_down[rows],
            np.log(fit.unrest[rows] + 0.3),
            *self._frame.clock[rows].T,
        ]
        features = np.vstack([np.arcsinh(bends), np.array(facts, np.float32)], dtype=np.float32)
        cycles = holes.bend(signals.daily) + shared
        simple = np.column_stack([line, start, mean, line + cycles])
        return Description(
            start, unit, bends.T, features.T, simple, np.minimum(edges.since, edges.until)
        )

    def _between_peers(self, holes: _Holes, line: np.ndarray) -> tuple[np.ndarray, Edges]:
        """Where nearly all are down, the line between the nearest times at which they were not."""
        fit, frequency = self._fit, self._frequency
        before, after = (holes.at(own)[:, None] for own in fit.told)
        found = Edges.between(
            before, after, self._frame.keys, holes.rows, frequency.horizon, frequency.step
        )
        told = Edges(*(part[:, 0] for part in vars(found).values()))
        first, last = (fit.told_fills[own, holes.columns] for own in (told.before, told.after))
        lost = holes.at(fit.lost[0])
        lost = np.where(holes.edges.exist, lost, lost >= 0.5) * told.exist
        return line + lost * (first + (last - first) * told.share - line), told

    def _bends_in_time(self, holes: _Holes) -> Iterator[np.ndarray]:
        """The channel's own cycles and slopes, what all subjects did, and what its peers did just now."""
        x, shared, keys, edges = self._x, self._shared, self._frame.keys, holes.edges
        yield from map(holes.bend, (self._signals.daily, self._signals.weekly, shared))
        yield x.take(holes.after) - x.take(holes.before)
        yield (shared.take(holes.before) - shared.take(holes.earlier)) + (
            shared.take(holes.after) - shared.take(holes.later)
        )
        for edge, beyond, distance in (
            (holes.before, holes.earlier, edges.since),
            (holes.after, holes.later, edges.until),
        ):
            apart = (
                np.abs(keys[edge // x.shape[1]] - keys[beyond // x.shape[1]]).clip(1)
                / self._frequency.step
            )
            length = np.where(
                edges.before != edges.after, holes.span.clip(0, 3), distance.clip(0, 6)
            )
            yield from (
                (own.take(edge) - own.take(beyond)) * length / apart
                for own in (x, self._fit.steady)
            )
        for rows in ((holes.rows - 1).clip(0), (holes.rows + 1).clip(0, len(x) - 1)):
            is_near = np.abs(keys[rows] - keys[holes.rows]) <= self._frequency.near
            yield (self._fit.smooth[rows, holes.columns] - holes.at(self._fit.smooth)) * is_near

    def _bends_of_residuals(self, holes: _Holes) -> Iterator[np.ndarray]:
        """How the channel has lately departed from what its peers make of it."""
        fit, slow = self._fit, holes.across(self._fit.slow)
        yield from (
            holes.across(fit.recent) - slow,
            holes.at(fit.daily),
            holes.across(fit.daily),
        )
        yield from (
            fit.residuals.take(own) - slow
            for own in (holes.before, holes.after, holes.earlier, holes.later)
        )
        yield holes.at(fit.tamed)
