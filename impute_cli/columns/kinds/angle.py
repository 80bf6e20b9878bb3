"""Directions and longitudes, which wrap round. The model learns a point on the circle."""

import re
from typing import Self

import numpy as np
import polars as pl

from impute_cli.columns.kinds.contract import Evidence, Feature, Kind, Use
from impute_cli.columns.names import words_of

_CIRCLES = ((0.0, 2 * np.pi), (-np.pi, 2 * np.pi), (0.0, 360.0), (-180.0, 360.0))  # start, and turn
_WIDEST_OPENING = 0.13  # of a turn, as between two of eight compass points
_MOST_ERROR = (
    0.75,
    1.1,
)  # on the circle over that on a line: without a telling name or range, and with
_NAMED = re.compile(
    r"w?dir(ection)?|wd|bearing|heading|course|azimuth|aspect|angle|lon(g|gitude)?|lng"
)
_FEWEST_READINGS = 40
_RADIUS = 2**0.5  # which gives each coordinate a variance of 1


class Angle(Kind, frozen=True, tag="angle"):
    start: float
    turn: float
    unit: float
    ends_high: bool  # north is written 360, not 0

    @classmethod
    def find(cls, evidence: Evidence, is_stated: bool) -> Self | None:
        values = evidence.distinct[0]
        for start, turn in _CIRCLES:
            if (
                not start - evidence.unit / 2
                <= values[0]
                <= values[-1]
                <= start + turn + evidence.unit / 2
            ):
                continue
            angle = cls(
                start, turn, evidence.unit, bool(values[-1] >= start + turn and values[0] > start)
            )
            is_closed = np.ptp(values) >= (1 - _WIDEST_OPENING) * turn and len(values) >= 8
            is_closed &= evidence.unit < turn / 100 and len(evidence.known) >= _FEWEST_READINGS
            if is_stated or (is_closed and angle._predicts_better(evidence)):
                return angle
        return None

    def describe(self) -> str:
        return f"is an angle: it wraps round from {self.start + self.turn:.4g} to {self.start:.4g}"

    def features(self) -> tuple[Feature, ...]:
        return Feature("sine"), Feature("cosine")

    def encode(self, values: np.ndarray, cells: pl.Series | None = None) -> list[np.ndarray]:
        radians = values * (2 * np.pi / self.turn)
        return [_RADIUS * np.sin(radians), _RADIUS * np.cos(radians)]

    def decode(self, points: np.ndarray) -> np.ndarray:
        return np.arctan2(points[:, 0], points[:, 1], dtype=float) * self.turn / (2 * np.pi)

    def half_width(self, points: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Of an interval, from those of a point's coordinates. Near the centre it is all round."""
        radius = np.hypot(*points.T) + 1e-9
        across = np.hypot(*((upper - lower) / 2 * points[:, ::-1] / radius[:, None]).T)
        return np.minimum(across / radius / (2 * np.pi), 0.49) * self.turn

    def difference(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The shorter way round."""
        return (first - second + self.turn / 2) % self.turn - self.turn / 2

    def settle(self, values: np.ndarray, gives_way: np.ndarray, use: Use) -> np.ndarray:
        first = self.start + (self.unit if self.ends_high else -self.unit) / 2
        return (values - first) % self.turn + first

    def _predicts_better(self, evidence: Evidence) -> bool:
        truth = evidence.values[evidence.scored_rows]
        points = np.column_stack([evidence.predicted(own) for own in self.encode(evidence.values)])
        on_the_circle, on_a_line = (
            np.mean(self.difference(fills, truth) ** 2)
            for fills in (self.decode(points), evidence.predicted(evidence.values))
        )
        is_named = any(map(_NAMED.fullmatch, words_of(evidence.name)))
        values = evidence.distinct[0]
        is_exact_fit = self.turn - np.ptp(values) <= 1.01 * np.median(
            np.diff(values)
        )  # to its last step
        twelfths = np.histogram(evidence.known, 12)[
            0
        ]  # an amount may reach 360, but thins out before it
        is_exact_fit &= twelfths[[0, -1]].min() >= twelfths.mean() / 3
        return bool(on_the_circle < _MOST_ERROR[bool(is_named or is_exact_fit)] * on_a_line)
