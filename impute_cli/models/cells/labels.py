"""The labels that a subject has in its other rows."""

import numpy as np

from impute_cli.layout.timeline import Frequency, Timeline
from impute_cli.models.arrays import take_rows
from impute_cli.models.contract import Shape
from impute_cli.models.mdae.time_signals import WindowMean
from impute_cli.models.stats.neighbours import Edges, nearest_readings, with_context


def fellow_labels(
    values: np.ndarray, timeline: Timeline, rows: np.ndarray, shape: Shape, frequency: Frequency
) -> np.ndarray:
    """(rows, 3, labels) the last before, the nearer of those on either side, and the shares of all.

    NaN where the subject has none.
    """
    labels = Shape(0, shape.n_labels)

    def context_of(
        codes: np.ndarray, keys: np.ndarray, _: np.ndarray, own: np.ndarray
    ) -> dict[str, np.ndarray]:
        edges = Edges.find(
            nearest_readings(~np.isnan(codes)), keys, own, frequency.horizon, frequency.step
        )
        before, after = (
            labels.spread_out(np.where(edges.exist, take_rows(codes, edge), np.nan))
            for edge in (edges.before, edges.after)
        )
        between = before + (after - before) * edges.share[:, labels.column_of]
        reach, wide = frequency.cycles[1] // 2, labels.spread_out(codes)
        window = (
            np.searchsorted(keys, keys[own] - reach),
            np.searchsorted(keys, keys[own] + reach, "right"),
        )
        around = WindowMean((~np.isnan(wide)).astype(np.float32), window)
        shares, counts = around(np.nan_to_num(wide)), around.counts
        return {
            "fellows": np.stack([before, between, np.where(counts > 0, shares, between)], axis=1)
        }

    return with_context(
        values[:, shape.n_numbers :], timeline, rows, frequency, context_of, labels.width
    ).context["fellows"]
