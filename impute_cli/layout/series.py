"""What a fit finds out about a series, and its rows once they are placed in time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np

from impute_cli.columns.clock import Clock
from impute_cli.columns.rows import Rows
from impute_cli.layout.timeline import Frequency, Timeline


class SeriesSpec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    clock: Clock
    by: tuple[str, ...]
    n_groups: int
    frequency: Frequency
    longest_scored: int = 0  # rows in the longest outage that the held-out error covers
    spare_keys: tuple[str, ...] = ()  # keep stations apart too, in a file that has them
    spare_values: tuple[str, ...] = ()  # at the fit
    has_clock: bool = True
    is_panel: bool = False  # many short stories, or rows with subjects and no clock
    stations: tuple[str, ...] = ()  # the subjects that the fit knows by name


@dataclass(frozen=True)
class Placed:
    rows: Rows
    timeline: Timeline
    open_segments: np.ndarray  # those that may yet get rows
    overdue_line: int = -1  # on a live pipe, the rows up to this one can wait no longer

    def split(self, n_rows: int) -> tuple[Placed, Placed]:
        first, rest = self.rows.split(n_rows)
        later = self.timeline.take(slice(n_rows, None))
        still_open = np.union1d(self.open_segments, later.segments)
        earlier = self.timeline.take(slice(n_rows))
        return (
            replace(self, rows=first, timeline=earlier, open_segments=still_open),
            replace(self, rows=rest, timeline=later),
        )


class Neighbourhood(NamedTuple):
    """All that some rows' fills depend on, in order of segment and time."""

    values: np.ndarray
    timeline: Timeline
    places: np.ndarray  # of the rows themselves
