"""A pile at one value: dry hours, a capped visibility, a top grade."""

from typing import Self

import numpy as np
from msgspec.structs import replace

from impute_cli.columns.kinds.contract import Evidence, Kind, Scored, Use
from impute_cli.columns.kinds.levels import Levels

_LEAST_SHARE = (0.25, 0.05)  # amid the other values, and at one of their ends
_TIMES_ITS_NEIGHBOURS = 4
_FEWEST_IN_A_PILE, _FEWEST_VALUES = 10, 6
_N_KNOTS = 24


class Pile(Kind, frozen=True, tag="pile"):
    value: float
    share: float
    spread: float  # how far the other values lie from it, on average
    knots: tuple[tuple[float, float], ...]  # chances, and the column's quantiles at them
    reach: float = 0.0  # within this of the value, a cell is more likely in the pile than not
    drawn: tuple[float, ...] = ()  # the quantiles of the model's draws, at the same chances

    @classmethod
    def find(cls, evidence: Evidence, is_stated: bool) -> Self | None:
        (values, counts), known = evidence.distinct, evidence.known
        at = int(counts.argmax())
        share, beside = counts[at] / len(known), np.delete(counts, at)[max(at - 2, 0) : at + 2]
        is_large = (
            share >= _LEAST_SHARE[at in (0, len(values) - 1)] and counts[at] >= _FEWEST_IN_A_PILE
        )
        stands_out = (
            len(values) >= _FEWEST_VALUES and counts[at] >= _TIMES_ITS_NEIGHBOURS * beside.mean()
        )
        if at not in (0, len(values) - 1) and Levels.find(evidence, False):
            stands_out = False  # it is just the commonest of a few
        if not (is_stated or (is_large and stands_out)) or len(values) < 2:
            return None
        below, steps = counts[:at].sum() / len(known), np.linspace(0, 1, _N_KNOTS)
        chances = np.unique([*(below * steps), *(1 - (1 - below - share) * steps**2)]).clip(0, 1)
        quantiles = np.quantile(known, chances)
        quantiles[(chances >= below - 1e-9) & (chances <= below + share + 1e-9)] = values[at]
        knots = tuple(zip(chances.tolist(), quantiles.tolist(), strict=True))
        return cls(
            float(values[at]),
            float(share),
            float(np.abs(known - values[at]).mean() / (1 - share)),
            knots,
        )

    def describe(self) -> str:
        ends = {self.knots[0][1]: ", its lowest value", self.knots[-1][1]: ", its highest value"}
        return f"is {self.value:g} in {self.share:.0%} of its readings{ends.get(self.value, '')}"

    def settle(self, values: np.ndarray, gives_way: np.ndarray, use: Use) -> np.ndarray:
        quantiles = np.array(self.knots)[:, 1]
        low, high, settled = quantiles[0], quantiles[-1], values
        if use == "draw" and self.drawn:  # so that draws have the column's own share and total
            settled = np.interp(values, self.drawn, quantiles)
        elif use == "fill":
            settled = np.where(np.abs(values - self.value) <= self.reach, self.value, values)
        settled = settled.clip(
            low if low == self.value else -np.inf, high if high == self.value else np.inf
        )
        return np.where(gives_way, values, settled)

    def tuned(self, scored: Scored) -> Self:
        """The reach takes in as many more cells of the pile than others as it can."""
        distances = np.abs(
            self.settle(scored.fills, np.zeros(len(scored.fills), bool), "bound") - self.value
        )
        order = np.argsort(distances, kind="stable")
        lead = np.cumsum((np.where(scored.truth == self.value, 1, -1) * scored.weights)[order])
        ends = np.append(distances[order], distances.max() + self.spread)
        reach = ends[lead.argmax() : lead.argmax() + 2].mean() if lead.max() > 0 else 0
        reach = min(reach, self.spread / 2)  # a mean that far out is half made of other values
        by_size = np.argsort(scored.draws)
        below = np.resize(scored.weights, len(by_size))[by_size].cumsum()
        drawn = np.interp(np.array(self.knots)[:, 0], below / below[-1], scored.draws[by_size])
        drawn += 1e-9 * self.spread * np.arange(len(drawn))
        return replace(self, reach=float(reach), drawn=tuple(drawn.tolist()))
