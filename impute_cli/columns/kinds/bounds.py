"""Limits that the user states. Fills, draws and intervals stay inside them."""

import math
import re

import numpy as np

from impute_cli.columns.kinds.contract import Kind, Use
from impute_cli.errors import UsageError

_END = r"\s*([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,2})?)?\s*"


class Bounds(Kind, frozen=True, tag="bounds"):
    low: float | None
    high: float | None

    @classmethod
    def parse(cls, name: str, text: str, unit: float, within: Bounds | None = None) -> Bounds:
        """The ends move inward to numbers that the column can write, and to any earlier bounds."""
        if not (found := re.fullmatch(rf"{_END}\.\.{_END}", text)) or not any(found.groups()):
            raise UsageError(f"--bounds takes COLUMN=LOW..HIGH, such as rh=0..100, not {text!r}.")
        low, high = float(found[1] or -math.inf), float(found[2] or math.inf)
        if unit > 1e-12:
            low, high = np.ceil(low / unit - 1e-6) * unit, np.floor(high / unit + 1e-6) * unit
        if within:
            low, high = max(low, within.ends[0]), min(high, within.ends[1])
        if low > high:
            raise UsageError(
                f"--bounds: no value of {name!r} can lie within {text.strip()}"
                + " and its other bounds" * bool(within)
                + "."
            )
        return cls(*(float(end) if math.isfinite(end) else None for end in (low, high)))

    @property
    def ends(self) -> tuple[float, float]:
        return (
            -math.inf if self.low is None else self.low,
            math.inf if self.high is None else self.high,
        )

    def describe(self) -> str:
        return "is held within " + "..".join(
            "" if end is None else f"{end:g}" for end in (self.low, self.high)
        )

    def settle(self, values: np.ndarray, gives_way: np.ndarray, use: Use) -> np.ndarray:
        return values.clip(*self.ends)
