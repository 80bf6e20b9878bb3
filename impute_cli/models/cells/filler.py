"""The shared network's fills of the numbers, and the simple fills beside them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from impute_cli.layout.shared import Company, with_shared
from impute_cli.layout.timeline import Frequency, Timeline
from impute_cli.models.arrays import PANEL
from impute_cli.models.blocks import steady_blocks
from impute_cli.models.cells.description import Describer, fit_description
from impute_cli.models.cells.examples import make_examples
from impute_cli.models.cells.habits import columns_with_habits, fit_habits, keep_habit
from impute_cli.models.cells.network import Pass, new_network
from impute_cli.models.cells.peers import blocks_of_stations
from impute_cli.models.cells.training import train_on_cells
from impute_cli.models.contract import (
    LEVELS,
    Inputs,
    Shape,
    Task,
    Weights,
    under_prefix,
    with_prefix,
)
from impute_cli.models.mdae.heads import error_quantiles
from impute_cli.models.mdae.settings import NetworkSettings
from impute_cli.models.stats.neighbours import stretches

_HOLES_AT_ONCE = 6_000
N_CANDIDATES = 5
_WIDTHS, _MANY_EXAMPLES = (48, 128), 150_000
_RESUMED_RATE = 0.6


def fit_cells(
    task: Task, shape: Shape, frequency: Frequency, settings: NetworkSettings, begun: Weights
) -> Weights:
    """Goes on with the network in `begun`, if there is one."""
    network, rate = under_prefix("net", begun), settings.rate
    weights = fit_description(task, shape, frequency)
    examples = make_examples(task, shape, frequency, weights, bool(network))
    (n_examples, n_features), n_bends = examples.features.shape, examples.bends.shape[1]
    n_steps = settings.steps or int(task.run.budget * np.clip(1.2 * n_examples**0.5, 150, 750))
    if network:
        rate *= _RESUMED_RATE
    else:
        width = settings.width or _WIDTHS[n_examples > _MANY_EXAMPLES]
        network = new_network(
            n_features, n_bends, shape.n_numbers, width, settings.blocks, task.run.rng("cells")
        )
    if n_examples:
        network = train_on_cells(task, examples, network, n_steps, rate)
    return (
        weights | with_prefix("net", network) | with_prefix("habits", fit_habits(task, frequency))
    )


class CellFiller:
    def __init__(self, weights: Weights, shape: Shape, frequency: Frequency) -> None:
        self._weights, self._shape, self._frequency = weights, shape, frequency
        self._network = under_prefix("net", weights)
        self.company = Company(
            blocks_of_stations(under_prefix("peers", weights)), weights["limits"]
        )

    def context(self, values: np.ndarray, timeline: Timeline, rows: np.ndarray) -> Weights:
        """For the given rows. A reading is its own fill."""
        known, habits = values[rows, : self._shape.n_numbers], under_prefix("habits", self._weights)
        fills = np.repeat(np.nan_to_num(known)[:, None], N_CANDIDATES, axis=1)
        quantiles, distances = (
            np.zeros((*known.shape, len(LEVELS)), np.float32),
            np.zeros_like(known),
        )
        for asked, describer, places in self._stretches(
            values, timeline, rows, np.isnan(known).any(axis=1)
        ):
            holes = np.array(np.nonzero(np.isnan(known[asked])))
            for own, columns in np.array_split(holes, holes.shape[1] // _HOLES_AT_ONCE + 1, axis=1):
                cells, own = describer.describe(places[own], columns), asked[own]
                inputs = Inputs(cells.features, {"columns": columns, "bends": cells.bends})
                outputs = (
                    np.concatenate(list(steady_blocks(inputs, 6 * PANEL, self._outputs)))
                    * cells.unit[:, None]
                )
                fills[own, :, columns] = np.column_stack(
                    [cells.start + outputs[:, 0], cells.simple]
                )
                quantiles[own, columns], distances[own, columns] = outputs[:, 1:], cells.distance
        # With no reading of its own, only a regression says that a channel has left the fit's range.
        has_edge = distances < self._frequency.horizon // self._frequency.step
        doubt = (quantiles[..., -1] - quantiles[..., 0]) * ~has_edge
        nearby = (
            fills[:, 1].clip(*self._weights["range"]).clip(fills[:, 1] - doubt, fills[:, 1] + doubt)
        )
        context = {
            "cell_fills": fills,
            "cell_quantiles": quantiles,
            "depth": (np.log1p(distances) - 1.6) / 1.5,
            "distance": distances,
            "nearby": nearby,
            "line": fills[:, 1] * has_edge,
        }
        if habits:
            tracks = context["tracks"] = np.full((len(rows), 5, known.shape[1]), np.nan, np.float32)
        for column in columns_with_habits(habits):
            own = np.flatnonzero(np.isnan(known[:, column]))
            kept = keep_habit(
                habits, column, values, timeline, self._frequency, rows[own], fills[own, 0, column]
            )
            is_kept = ~np.isnan(kept.fills)
            tracks[own[is_kept], :, column] = np.column_stack(kept[:5])[is_kept]
            quantiles[own[is_kept], column] = kept.quantiles[is_kept]
            fills[own[is_kept], :, column] = kept.fills[is_kept, None]
        return context

    def _stretches(
        self, values: np.ndarray, timeline: Timeline, rows: np.ndarray, is_asked: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Describer, np.ndarray]]:
        """Some of the rows that are asked for, a describer of all around them, and their places there."""
        frequency, company, asked = self._frequency, self.company, np.flatnonzero(is_asked)
        if not len(asked):
            return
        timeline = with_shared(values, timeline, frequency, company.limits)
        circles = company.circles(timeline)
        order = np.lexsort((timeline.elapsed, circles))
        keys, places = (
            replace(timeline, segments=circles).take(order).keys(frequency),
            np.argsort(order),
        )
        size = int(np.bincount(company.blocks).max(initial=1))
        for own, stretch in stretches(keys, places[rows[asked]], values.shape[1], frequency, size):
            around = np.sort(order[stretch])
            describer = Describer(
                self._weights, self._shape, frequency, values[around], timeline.take(around)
            )
            yield asked[own], describer, np.searchsorted(around, rows[asked[own]])

    def _outputs(self, inputs: Inputs) -> np.ndarray:
        columns, bends = inputs.context["columns"].astype(np.intp), inputs.context["bends"]
        made = Pass(self._network, inputs.values, columns, bends)
        return np.column_stack([made.fills, error_quantiles(self._network, made.hidden)[:, 0]])
