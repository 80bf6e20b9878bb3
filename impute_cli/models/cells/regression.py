"""Regress each channel on its peers, and carry what is left over into its outages from their edges.

Until the last steps only near readings count, or a fill would depend on what is beyond the horizon.
"""

import numpy as np

from impute_cli.models.arrays import take_rows
from impute_cli.models.cells.peers import N_CLOSEST, Peers
from impute_cli.models.mdae.time_signals import Frame, Signals
from impute_cli.models.stats.neighbours import Edges, nearest_readings

FADING = 0.6  # of a residual, in a step
_SHORT_GAP = 4  # steps between the edges
_USUAL_NOISE = 2  # times the mean size of a channel's residuals
_N_LAGS = 4  # two cycles before, and two after


class Regression:
    """Every array is like `x`, which has zeros in its holes."""

    def __init__(
        self,
        peers: Peers,
        x: np.ndarray,
        is_known: np.ndarray,
        signals: Signals,
        edges: Edges,
        frame: Frame,
        fading: float,
    ) -> None:
        near, known, self._fading = signals.near, is_known.astype(np.float32), fading
        around, near_line = signals.around, signals.near_line
        self.deviations, self.lost = zip(
            peers.doubts("levels"), peers.doubts("changes"), strict=True
        )
        self.plain = peers.fill("levels", x * 0)
        # With no reading to correct it by, a regression on all peers drifts in another season.
        closest = peers.means() + (peers.closest(0) + peers.closest(1)) / 2
        self.unaided = (self.plain + closest) / 2
        residuals = peers.residuals("levels")
        rough = peers.fill("levels", self._carried(residuals, around(residuals), near))
        consistent = peers.state()
        rough += self.lost[0] * near.exist * (near_line - rough)

        self.residuals = residuals = peers.residuals("levels")
        self.slow, self.recent = around(residuals), signals.lately(residuals)
        quick = (residuals - self.slow) * known
        self.noise = around(np.abs(quick))
        # (rows,) how far the other channels of each row are from their own peers just now
        self.unrest = (np.abs(quick) / (self.noise + 1e-3)).sum(axis=1) / known.sum(axis=1).clip(1)
        self.daily = (
            Signals.average(residuals * known, known, frame.lags[:_N_LAGS], self.slow) - self.slow
        )
        self.tamed = peers.without(
            quick - quick.clip(-_USUAL_NOISE * self.noise, _USUAL_NOISE * self.noise)
        )
        predicted = x - quick - signals.level
        self.lean = around((quick * predicted).clip(-9, 9)) / (
            around((predicted**2).clip(0, 9)) + 0.05
        )
        slow = np.where(is_known, self.slow, edges.across(self.slow) * edges.exist)
        self.by_levels = peers.fill("levels", self._carried(residuals, slow, edges))

        is_short = near.since + near.until <= _SHORT_GAP
        starts = np.where(is_short, near_line, np.where(near.exist, rough, np.nan))
        peers.start_from(consistent, np.where(is_known, x, starts))
        near_fills = self._by_changes(peers, peers.residuals("changes"), near)
        self.closest = [peers.closest(rank) for rank in range(N_CLOSEST)]
        self.smooth, self.steady = (
            near_fills - peers.residuals("levels"),
            peers.residuals("changes"),
        )
        self.by_changes = self._by_changes(peers, self.steady, edges)
        self.jitter = around(np.abs(self.steady - near.across(self.steady)))

        # When all are down, the last times at which enough peers were up are better edges.
        self.told, self.told_fills = (
            nearest_readings(is_known | (self.lost[0] < 0.5)),
            np.where(is_known, x, rough),
        )

    @staticmethod
    def _by_changes(peers: Peers, residuals: np.ndarray, edges: Edges) -> np.ndarray:
        return peers.fill("changes", np.where(edges.exist, edges.across(residuals), np.nan))

    def _carried(self, residuals: np.ndarray, slow: np.ndarray, edges: Edges) -> np.ndarray:
        """From both edges, as a bridge that fades to the slow part."""
        rate = np.float32(np.log(self._fading))
        first, last = (np.exp(rate * own.clip(0.5, 30)) for own in (edges.since, edges.until))
        before, after = (take_rows(residuals - slow, own) for own in (edges.before, edges.after))
        bridge = before * first * (1 - last**2) + after * last * (1 - first**2)
        return slow + bridge / (1 - (first * last) ** 2) * edges.exist
