"""A counter through an outage: at its usual pace for each hour, and from zero again where it resets."""

import numpy as np

from impute_cli.layout.timeline import Frequency, Timeline
from impute_cli.models.contract import Weights
from impute_cli.models.mdae.time_signals import WindowMean
from impute_cli.models.stats.neighbours import Edges

_HOUR = 3_600_000
_MONTH, _YEAR = -1, -12  # as periods: in months
_PERIODS = (_HOUR, 24 * _HOUR, 7 * 24 * _HOUR, _MONTH, _YEAR)
_MOST_PHASES, _FEWEST_CYCLES = 336, 4
_LEAST_RESETS = 0.8  # of a period's ends
_TIMES_TOO_FAST = 30  # a rise so far beyond the pace is another meter's reading


def fit_meter(values: np.ndarray, timeline: Timeline, frequency: Frequency, zero: float) -> Weights:
    """Of a channel's readings."""
    steps, rises, wall = np.diff(timeline.elapsed), np.diff(values), timeline.wall
    is_pair = (np.diff(timeline.segments) == 0) & (steps > 0)
    is_step = is_pair & (steps < 1.5 * np.median(steps[is_pair])) if is_pair.any() else is_pair
    own = np.flatnonzero(is_step & (rises >= 0))
    paces, subjects = (
        rises[own] / steps[own],
        np.unique(timeline.segments[own], return_inverse=True)[1],
    )
    paces = paces.clip(0, _TIMES_TOO_FAST * np.median(paces[paces > 0]) if paces.any() else 0)
    usual = paces.sum() / max(len(paces), 1) + 1e-30
    paces /= (np.bincount(subjects, paces) / np.bincount(subjects).clip(1))[subjects] + 1e-30
    short, long = frequency.cycles
    cycle = long if steps[own].sum() >= _FEWEST_CYCLES * long else short
    n_phases = min(cycle // frequency.step, _MOST_PHASES) if frequency.is_calendar else 1
    phases = (wall[own] + steps[own] // 2) % cycle * n_phases // cycle
    profile = (np.bincount(phases, paces, n_phases) + 0.01) / (
        np.bincount(phases, minlength=n_phases) + 0.01
    )
    roughness = np.abs(paces - profile[phases]).sum() / max(len(paces), 1)
    resets = (
        _usual_reset(wall, is_step & (values[:-1] > zero), rises < 0)
        if frequency.is_calendar
        else (0, 0)
    )
    return {
        "profile": np.append([0], profile.cumsum() * cycle / n_phases),
        "numbers": np.array([zero, usual, roughness]),
        "times": np.array([cycle, *resets]),
    }


def _usual_reset(wall: np.ndarray, can_tell: np.ndarray, falls: np.ndarray) -> tuple[int, int]:
    """A period, and the time within it, at which the counter mostly starts again."""
    first_times = wall[1:][can_tell & falls]
    for period in _PERIODS if len(first_times) > 1 else ():
        phases, counts = np.unique(
            first_times - _period_start(first_times, period, 0), return_counts=True
        )
        ends = can_tell & (
            np.diff(_period_start(wall, period, phase := phases[counts.argmax()])) > 0
        )
        if (ends & falls).sum() >= max(_LEAST_RESETS * ends.sum(), len(first_times) / 2, 2):
            return period, int(phase)
    return 0, 0


def _period_start(wall: np.ndarray, period: int, phase: int) -> np.ndarray:
    if period > 0:
        return wall - (wall - phase) % period
    unit = "M8[M]" if period == _MONTH else "M8[Y]"
    return (wall - phase).astype("M8[ms]").astype(unit).astype("M8[ms]").astype(np.int64) + phase


class Meter:
    def __init__(
        self,
        weights: Weights,
        x: np.ndarray,
        timeline: Timeline,
        keys: np.ndarray,
        frequency: Frequency,
    ) -> None:
        self._x, self._timeline, self._step, self._profile = (
            x,
            timeline,
            frequency.step,
            weights["profile"],
        )
        self._zero, usual, self._roughness = weights["numbers"].tolist()
        self._usual = usual
        self._cycle, self._period, self._phase = weights["times"].tolist()
        rises, shares, readings = (
            np.zeros((len(x), 1)),
            np.zeros((len(x), 1)),
            np.flatnonzero(~np.isnan(x)),
        )
        earlier, later = readings[:-1], readings[1:]
        is_step = (keys[later] - keys[earlier] <= frequency.near) & (x[later] >= x[earlier])
        earlier, later = earlier[is_step], later[is_step]
        rises[later, 0] = (x[later] - x[earlier]) / (usual * self._step)
        shares[later, 0] = (
            self._progress(timeline.wall[earlier], timeline.wall[later]).clip(0) / self._step
        )
        reach = frequency.cycles[1] // 2
        window = np.searchsorted(keys, keys - reach), np.searchsorted(keys, keys + reach, "right")
        around = WindowMean(np.ones_like(rises), window)
        rises, shares = (around(own.clip(0, 1e6))[:, 0] for own in (rises, shares))
        self._pace = usual * np.where(shares > 0, rises / shares.clip(1e-9), 1)

    def across(self, rows: np.ndarray, edges: Edges) -> tuple[np.ndarray, ...]:
        """The fills, the reading that each starts from, where it heads, and its sway."""
        elapsed, zero, step = self._timeline.elapsed, self._zero, self._step
        first, last, pace = self._x[edges.before], self._x[edges.after], self._pace
        start = self._timeline.wall[edges.before]
        now, stop = (start + elapsed[own] - elapsed[edges.before] for own in (rows, edges.after))
        has_before, has_after = edges.before < rows, edges.after > rows
        # A stretch is the hole's own period, where the counter resets. Its first reading is a step in.
        turn, first_turn, last_turn = (
            _period_start(own, self._period, self._phase) if self._period else 0 * own
            for own in (now, start, stop)
        )
        is_reset = (~has_before | (turn != first_turn)) & bool(self._period)
        has_before, has_after = has_before | is_reset, has_after & (turn == last_turn)
        first, start = np.where(is_reset, zero, first), np.where(is_reset, turn - step, start)
        done, left = self._progress(start, now), self._progress(now, stop)
        onward, backward = first + pace[edges.before] * done, last - pace[edges.after] * left
        expected = np.maximum(pace[edges.before], pace[edges.after]).clip(self._usual) * (
            done + left
        ).clip(step)
        is_one_meter = (last >= first) & (last - first <= _TIMES_TOO_FAST * expected)
        is_between = has_before & has_after & is_one_meter
        # A new meter came when it would have read zero or, if it never did, halfway.
        starts_at_zero = last - pace[edges.after] * (done + left) < zero
        is_new = has_after & (~has_before | np.where(starts_at_zero, backward >= zero, left < done))
        lowest = np.where(last >= zero, zero, -np.inf)
        fills = np.where(is_new, np.maximum(backward, lowest), onward)
        fills = np.where(is_between, first + (last - first) * done / (done + left + 1e-9), fills)
        anchor = np.where(is_new & ~is_between, last, first)
        goal = np.where(is_between, last, np.where(is_new, lowest, np.inf))
        sway = np.where(is_between, 0.3 + 3 / np.sqrt(((done + left) / step).clip(1)), 0.7)
        return fills, anchor, goal, np.minimum(self._roughness * sway, 1.5)

    def _progress(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """The time between, as the usual profile counts it."""
        knots = np.linspace(0, self._cycle, len(self._profile))
        within = [np.interp(own % self._cycle, knots, self._profile) for own in (start, stop)]
        return (stop // self._cycle - start // self._cycle) * self._profile[-1] + (
            within[1] - within[0]
        )
