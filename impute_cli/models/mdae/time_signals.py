"""Split a series' channels into their level, their cycles and the rest."""

from dataclasses import dataclass

import numpy as np

from impute_cli.layout.timeline import Frequency
from impute_cli.models.arrays import Array, cast, namespace, to_device
from impute_cli.models.stats.neighbours import Edges

_FIXED_POINT = 2.0**16  # sums of integers are exact, wherever a batch begins


@dataclass(frozen=True)
class Frame:
    """What depends on the times alone: row numbers of lags and windows, and the phase."""

    keys: Array
    lags: list[tuple[Array, Array]]  # rows, and a weight that is 0 where there is no such row
    long_lags: list[tuple[Array, Array]]
    windows: list[tuple[Array, Array]]  # a short and a long cycle around each row
    phase: Array
    clock: Array  # (rows, 6) sines and cosines of the cycles

    @classmethod
    def of(
        cls,
        keys: np.ndarray,
        wall: np.ndarray,
        frequency: Frequency,
        lag_weights: np.ndarray,
        n_phases: int,
        device: str = "cpu",
    ) -> "Frame":
        short, long = frequency.cycles

        def moved(*arrays: np.ndarray) -> tuple[Array, Array]:
            return to_device(arrays[0], device), to_device(arrays[1], device)

        def lag(shift: int, weight: float) -> tuple[Array, Array]:
            rows = np.searchsorted(keys, keys + shift - frequency.step // 2).clip(0, len(keys) - 1)
            is_there = np.abs(keys[rows] - keys - shift) <= frequency.step // 2
            return moved(rows, (is_there * weight).astype(np.float32)[:, None])

        windows = [
            moved(
                np.searchsorted(keys, keys - c // 2), np.searchsorted(keys, keys + c // 2, "right")
            )
            for c in (short, long)
        ]
        angles = (
            2
            * np.pi
            * np.column_stack(
                [wall % short / short, 2 * (wall % short) / short, wall % long / long]
            )
        )
        clock = (
            np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32) * frequency.is_calendar
        )
        phase = (wall + frequency.step // 4) % long * n_phases // long
        return cls(
            to_device(keys, device),
            [
                lag(sign * k * short, weight)
                for k, weight in enumerate(lag_weights.tolist(), 1)
                for sign in (-1, 1)
            ],
            [lag(sign * long, 1.0) for sign in (-1, 1)],
            windows,
            *moved(phase, clock),
        )


def window_mean(signal: Array, weight: Array, window: tuple[Array, Array]) -> tuple[Array, Array]:
    """The mean of the known cells, 0 where there are none, and their number."""
    xp, n = namespace(signal), signal.shape[1]
    both = xp.concat(
        [cast(signal * weight * _FIXED_POINT, xp.int64), cast(weight, xp.int64)], axis=1
    )
    sums = xp.concat([both[:1] * 0, both.cumsum(0)])
    inside = cast(sums[window[1]] - sums[window[0]], xp.float32)
    return inside[:, :n] / (inside[:, n:].clip(1, None) * _FIXED_POINT), inside[:, n:]


class Signals:
    """The channels split into level, cycles and the rest, with a value in every row."""

    def __init__(
        self,
        x: Array,
        is_known: Array,
        nearest: tuple[Array, Array],
        frame: Frame,
        frequency: Frequency,
    ) -> None:
        xp, self._is_known = namespace(x), is_known
        known = cast(is_known, xp.float32)
        every_row = xp.arange(len(x), device=x.device)
        self.near = Edges.find(nearest, frame.keys, every_row, frequency.near, frequency.step)
        short_level, self.level = (window_mean(x, known, window)[0] for window in frame.windows)
        self.daily = self.average((x - short_level) * known, known, frame.lags)
        self.weekly = self.average((x - self.level) * known, known, frame.long_lags, self.daily)
        self.rest = self.bridged(x - self.daily, self.level)
        self.swing, self.n_readings = window_mean(abs(x - self.level), known, frame.windows[1])
        has_line = known * self.near.exist
        self.roughness, _ = window_mean(abs(x - self.near.across(x)), has_line, frame.windows[1])

    def bridged(self, signal: Array, otherwise: Array) -> Array:
        xp = namespace(signal)
        return xp.where(
            self._is_known, signal, xp.where(self.near.exist, self.near.across(signal), otherwise)
        )

    @staticmethod
    def average(
        signal: Array, known: Array, lags: list[tuple[Array, Array]], otherwise: Array = 0
    ) -> Array:
        total = sum(signal[rows] * weight for rows, weight in lags)
        return (total + 0.1 * otherwise) / (
            sum(known[rows] * weight for rows, weight in lags) + 0.1
        )
