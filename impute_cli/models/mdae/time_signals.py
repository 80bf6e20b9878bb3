"""Split a series' channels into their level, their cycles and the rest."""

from dataclasses import dataclass

import numpy as np

from impute_cli.layout.timeline import Frequency
from impute_cli.models.arrays import Array, cast, namespace, to_device, whole_rows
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
    ) -> Frame:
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


class WindowMean:
    """The mean of the known cells around each row, and 0 where there are none."""

    def __init__(self, weight: Array, window: tuple[Array, Array]) -> None:
        self._weight, self._window = weight * _FIXED_POINT, window
        self.counts = self._sums(weight)
        self._divisor = self.counts.clip(1, None) * _FIXED_POINT

    def __call__(self, signal: Array) -> Array:
        return self._sums(signal * self._weight) / self._divisor

    def _sums(self, values: Array) -> Array:
        xp = namespace(values)
        sums = cast(xp.concat([values[:1] * 0, values]), xp.int64).cumsum(0)
        return cast(
            whole_rows(sums, self._window[1]) - whole_rows(sums, self._window[0]), xp.float32
        )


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
        self.lately, self.around = (WindowMean(known, window) for window in frame.windows)
        short_level, self.level = self.lately(x), self.around(x)
        self.daily = self.average((x - short_level) * known, known, frame.lags)
        self.weekly = self.average((x - self.level) * known, known, frame.long_lags, self.daily)
        self.rest = self.bridged(x - self.daily, self.level)
        self.swing, self.n_readings = self.around(abs(x - self.level)), self.around.counts
        has_line = known * self.near.exist
        self.near_line = self.near.across(x)
        self.roughness = WindowMean(has_line, frame.windows[1])(abs(x - self.near_line))

    def bridged(self, signal: Array, otherwise: Array) -> Array:
        xp = namespace(signal)
        return xp.where(
            self._is_known, signal, xp.where(self.near.exist, self.near.across(signal), otherwise)
        )

    @staticmethod
    def average(
        signal: Array, known: Array, lags: list[tuple[Array, Array]], otherwise: Array = 0
    ) -> Array:
        total = sum(whole_rows(signal, rows) * weight for rows, weight in lags)
        return (total + 0.1 * otherwise) / (
            sum(whole_rows(known, rows) * weight for rows, weight in lags) + 0.1
        )
