"""Place the rows of a sample in time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from impute_cli.columns.clock import Clock
from impute_cli.columns.number_text import NumberStyle
from impute_cli.columns.sample import Sample
from impute_cli.layout.frequency import usual_step
from impute_cli.layout.segments import (
    MOST_REPEATED,
    Stamps,
    place_all,
    share_repeated,
    subject_names,
)
from impute_cli.layout.timeline import Timeline


class Placer:
    """Reads the clock once, for any choice of subjects."""

    def __init__(self, sample: Sample, clock: Clock) -> None:
        self._sample, self.clock = sample, clock
        style = sample.profile(clock.columns[0]).style if clock.columns else NumberStyle()
        parts = [
            Stamps.read(
                clock,
                [sample.cells(name)[i] for name in clock.columns],
                [],
                table.cells.n_rows,
                style,
            )
            for i, table in enumerate(sample.tables)
        ]
        self.times = Stamps.join(parts)
        self._tables = np.repeat(np.arange(len(parts)), [len(part.wall) for part in parts])

    def names(self, by: Sequence[str]) -> pl.Series:
        return subject_names([self._sample.profile(name).text for name in by], len(self._tables))

    def place(self, by: Sequence[str], is_panel: bool = False) -> Timeline:
        """Subjects are numbered in the order of their names."""
        stamps = replace(self.times, groups=self.names(by))
        stamps = stamps.without_strangers() if is_panel else stamps
        subjects = stamps.groups.rank("dense").cast(pl.Int64) - 1
        timeline = self._place(replace(stamps, groups=subjects))
        is_one_clock = self.clock.is_calendar or is_panel
        if self._tables.any() and (share_repeated(timeline) > MOST_REPEATED or not is_one_clock):
            # A file a station, or a file a run.
            apart = (
                (subjects * len(self._sample.tables) + self._tables).rank("dense").cast(pl.Int64)
            )
            return replace(self._place(replace(stamps, groups=apart)), subjects=timeline.subjects)
        return timeline

    def _place(self, stamps: Stamps) -> Timeline:
        return place_all(self.clock, usual_step(place_all(self.clock, 1, stamps)), stamps)
