"""Amounts that span several sizes are learnt in logarithms, so that small ones are as right as large."""

from typing import Self

import numpy as np

from impute_cli.columns.kinds.contract import Evidence, Kind, Use

_LEAST_SKEW = 1.0
_LEAST_GAIN = 0.2  # in the log likelihood of a held-out cell
_FEWEST_READINGS = 30


class Skewed(Kind, frozen=True, tag="skewed"):
    """The model learns (log(x + shift) - center) / scale."""

    shift: float
    center: float
    scale: float
    least: float  # below this x + shift, the scale runs straight on
    highest: float

    @classmethod
    def find(cls, evidence: Evidence, is_stated: bool) -> Self | None:
        known = evidence.known
        if known.min() < 0 or known.min() == known.max():
            return None
        unit = known.max()  # cubes of 1e200 would leave float64
        skew = (((known - known.mean()) / unit / (known / unit).std()) ** 3).mean()
        if not is_stated and (skew < _LEAST_SKEW or len(known) < _FEWEST_READINGS):
            return None
        shifts = [0.0] * bool(known.min() > 0) + np.quantile(known[known > 0], [0.1, 0.5]).tolist()
        gains = np.array([_log_likelihood(evidence, shift) for shift in shifts]) - _log_likelihood(
            evidence, None
        )
        if max(gains) < _LEAST_GAIN and not is_stated:
            return None
        shift = shifts[int(np.argmax(gains))]
        logs = np.log(known + shift)
        return cls(
            shift,
            float(logs.mean()),
            float(logs.std()),
            float(known.min() + shift) / 2,
            float(known.max()),
        )

    def describe(self) -> str:
        return "is skewed, and is better predicted on a log scale"

    def settle(self, values: np.ndarray, gives_way: np.ndarray, use: Use) -> np.ndarray:
        """A small overshoot in logarithms is a vast one in units."""
        return (
            values
            if use == "bound"
            else np.where(gives_way, values, values.clip(None, self.highest))
        )

    def standardize(self, values: np.ndarray) -> np.ndarray:
        shifted = values + self.shift
        logs = np.log(np.maximum(shifted, self.least)) + np.minimum(shifted / self.least - 1, 0)
        return (logs - self.center) / self.scale

    def unstandardize(self, z: np.ndarray) -> np.ndarray:
        return np.exp((z * self.scale + self.center).clip(None, 700)) - self.shift


def _log_likelihood(evidence: Evidence, shift: float | None) -> float:
    """Of a held-out cell in its own units, with errors that are Laplace's on this scale."""
    values = evidence.values / evidence.known.max()
    signal = values if shift is None else np.log(values + shift / evidence.known.max())
    own = signal[evidence.scored_rows]
    error = np.abs(own - evidence.predicted(signal)).mean() + 1e-12
    return float(-np.log(error) - (0 if shift is None else own.mean()))
