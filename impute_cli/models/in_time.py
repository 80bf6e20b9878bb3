"""The baselines of a series: a straight line across each outage, and the reading before it."""

import numpy as np

from impute_cli.layout.timeline import Timeline
from impute_cli.models.arrays import take_rows
from impute_cli.models.contract import Inputs, Task, Weights
from impute_cli.models.mean import Mean
from impute_cli.models.stats.neighbours import Edges, nearest_readings, with_context

_NEIGHBOURS_CHANCE = 0.7  # of being a hole's label too


class Interpolate(Mean):
    """A label takes the nearer edge's. With no reading in sight, both models give the mean."""

    reads_other_channels = False

    def fit(self, task: Task) -> None:
        super().fit(task)
        self.weights["neighbours_chance"] = np.array([_NEIGHBOURS_CHANCE], np.float32)

    def inputs(self, values: np.ndarray, timeline: Timeline | None, rows: np.ndarray) -> Inputs:
        frequency, n = self.frequency, self.shape.n_numbers
        assert timeline and frequency

        def context_of(
            stretch: np.ndarray, keys: np.ndarray, _: np.ndarray, own: np.ndarray
        ) -> Weights:
            nearest = nearest_readings(~np.isnan(stretch))
            edges = Edges.find(nearest, keys, own, frequency.horizon, frequency.step)
            fills, distances = self._from_edges(stretch, edges)
            fills = np.where(edges.exist, fills, np.nan)
            return {"fills": fills, "nearby": fills[:, :n], "depth": np.log1p(distances[:, :n])}

        return with_context(values, timeline, rows, frequency, context_of)

    def reconstruct(self, inputs: Inputs) -> np.ndarray:
        n, usual = self.shape.n_numbers, super().reconstruct(inputs)
        z, chance = (
            self.shape.spread_out(inputs.context["fills"]),
            self.weights["neighbours_chance"],
        )
        z[:, n:] = chance * z[:, n:] + (1 - chance) * usual[:, n:]
        return np.where(np.isnan(z), usual, z)

    def _from_edges(self, values: np.ndarray, edges: Edges) -> tuple[np.ndarray, np.ndarray]:
        nearer = take_rows(values, np.where(edges.share <= 0.5, edges.before, edges.after))
        is_number = np.arange(values.shape[1]) < self.shape.n_numbers
        fills = np.where(is_number, np.asarray(edges.across(values)), np.asarray(nearer))
        return fills, np.minimum(edges.since, edges.until)


class Previous(Interpolate):
    def _from_edges(self, values: np.ndarray, edges: Edges) -> tuple[np.ndarray, np.ndarray]:
        return take_rows(values, edges.before), edges.since
