"""Say how sure each fill is: indicators, intervals, a threshold, and draws in place of best fills."""

import numpy as np
import polars as pl

from impute_cli.jobs.binding import Binding, Work
from impute_cli.jobs.merge import Estimate, spelled
from impute_cli.models.calibration import Calibration, confidence_of
from impute_cli.models.draws import draw_in_time, draw_rows
from impute_cli.options import Options

_ONE_DEVIATION = 0.6827


class Uncertainty:
    def __init__(self, calibration: Calibration | None, binding: Binding, options: Options) -> None:
        self._calibration, self._binding, self._options = calibration, binding, options
        # In the bundle's order and under its names, so that every file gets the same columns.
        positions = (
            binding.positions.get(column.name) for column in binding.manifest.schema.columns
        )
        self._filled = [p for p in positions if p is not None and binding.columns[p].is_filled]
        self.names = [
            f"{binding.columns[p].name}_{part}" for p in self._filled for part in self._parts(p)
        ]
        self.names += [".imp", ".id"] if options.draws else []

    def apply(self, work: Work, estimate: Estimate | None, draw: int | None) -> list[pl.Series]:
        """The added columns. Also drops unsure fills from `work`, and puts draws into `estimate`."""
        options, calibration = self._options, self._calibration
        bounds = confidence = None
        if estimate and calibration and len(estimate.rows):
            if options.interval or options.max_uncertainty is not None:
                confidence = confidence_of(calibration.model, estimate.inputs, estimate.values)
            if options.max_uncertainty is not None and confidence is not None:
                low, high = calibration.bounds(estimate.inputs, estimate.values, _ONE_DEVIATION)
                is_unsure = np.zeros(work.matrix.values.shape, bool)
                is_unsure[estimate.rows] = (
                    np.hstack([(high - low) / 2, 1 - confidence]) > options.max_uncertainty
                )
                work.leave(is_unsure, "too uncertain", self._binding.input_positions)
            if options.interval:
                bounds = calibration.bounds(estimate.inputs, estimate.values, options.interval)
            if draw:
                estimate.values = self._drawn(calibration, work, estimate, draw)
            if draw and bounds:  # what is said of a fill must be true of the one that is written
                drawn = estimate.values[:, : bounds[0].shape[1]]
                bounds = np.minimum(bounds[0], drawn), np.maximum(bounds[1], drawn)
                confidence = confidence_of(calibration.model, estimate.inputs, estimate.values)

        added = []
        for position in self._filled if options.indicator or options.interval else ():
            if options.indicator:
                added.append(pl.Series(work.wanted[:, position]))
            if options.interval:
                added += self._interval(work, position, estimate, bounds, confidence)
        if draw is not None:
            rows = work.first_row + 1 + np.arange(work.batch.n_rows)
            added += [pl.Series(np.full_like(rows, draw)), pl.Series(rows)]
        return [column.alias(name) for column, name in zip(added, self.names, strict=True)]

    def _parts(self, position: int) -> list[str]:
        interval = (
            ["lower", "upper"] if self._binding.columns[position].numbers else ["probability"]
        )
        return ["imputed"] * self._options.indicator + (interval if self._options.interval else [])

    def _drawn(
        self, calibration: Calibration, work: Work, estimate: Estimate, draw: int
    ) -> np.ndarray:
        seed = self._options.seed
        if work.timeline:
            timeline = work.timeline.take(estimate.rows)
            return draw_in_time(calibration, estimate.inputs, timeline, seed, draw)
        return draw_rows(calibration, estimate.inputs, work.first_row + estimate.rows, seed, draw)

    def _interval(
        self,
        work: Work,
        position: int,
        estimate: Estimate | None,
        bounds: tuple[np.ndarray, np.ndarray] | None,
        confidence: np.ndarray | None,
    ) -> list[pl.Series]:
        """An observed cell is its own bounds, and certain; a cell that stays unknown has none."""
        binding, reading = self._binding, work.readings[position]
        rows, j = np.flatnonzero(work.wanted[:, position]), binding.input_of.get(position)
        if not binding.columns[position].numbers:
            sure = np.where(reading.is_hole, np.nan, 1.0)
            sure[rows] = 1
            if estimate and confidence is not None and j is not None:
                sure[rows] = confidence[
                    work.wanted[estimate.rows, position], j - len(binding.inputs)
                ]
            return [binding.spell_share(sure)]
        cells = work.batch.cells(position)
        own = cells.str.strip_chars() if cells.dtype == pl.String else pl.Series(reading.values)
        own = own.set(pl.Series(np.isnan(reading.values)), None)
        ends = [
            spelled(binding, work, position, estimate, bound) for bound in bounds or (None, None)
        ]
        return [own.clone().scatter(rows, end) for end in ends]
