"""Tell what does not apply from an outage: of a stretch of time, a station or a subject."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from impute_cli.columns.clock import NO_TIME, Clock, find_clock
from impute_cli.columns.column import Role
from impute_cli.columns.number_text import NumberStyle
from impute_cli.errors import ImputeError
from impute_cli.layout.keys import is_clock_name, is_station_name
from impute_cli.layout.segments import subject_names
from impute_cli.layout.subjects import MOST_GROUPS
from impute_cli.layout.timeline import run_lengths
from impute_cli.rules.contract import Known, Search
from impute_cli.rules.lookup import Lookup
from impute_cli.tables.date_words import HOUR


class Occasions(NamedTuple):
    """A stretch of time, or a station, that has no reading is an outage."""

    clock: Clock | None
    order: np.ndarray | None = None  # of the rows in time
    wall: np.ndarray | None = None
    subjects: np.ndarray | None = None  # of each row

    @classmethod
    def of(cls, search: Search) -> Occasions:
        known = search.known
        if search.clock:
            return cls(search.clock if search.clock.is_calendar else None, np.arange(len(known)))
        for name in known.names_with(Role.DATE)[:1]:
            with suppress(ImputeError):
                if known.text(name).count() and (
                    clock := find_clock([name], [known.text(name)], NumberStyle())
                ):
                    wall = clock.read([known.text(name)], NumberStyle())[0]
                    return cls(
                        clock if clock.is_calendar else None, np.argsort(wall, kind="stable"), wall
                    )
        return cls(None)

    def may_decide(self, known: Known, name: str) -> bool:
        if is_station_name(name) or is_clock_name(name):
            return False
        if self.subjects is not None and len(
            np.unique(known.key(name))
        ) == self.subjects.max() == len(np.unique(known.key(name) + 1j * self.subjects)):
            return False  # it is their key
        if self.wall is None or not known.columns[name].labels:
            return True
        # Labels that tell the rows of one time apart are stations.
        n_times = len(np.unique(self.wall))
        n_pairs = len(np.unique(self.wall + 1j * np.nan_to_num(known.values[name], nan=-1)))
        return not (n_times < 0.6 * len(known) and n_pairs > 0.98 * len(known))

    def n_apart(self, is_met: np.ndarray) -> int:
        """How many separate occasions the rows are."""
        if self.subjects is not None:
            return len(np.unique(self.subjects[is_met]))
        return (
            int(is_met.sum()) if self.order is None else len(run_lengths(is_met[self.order, None]))
        )


def subjects_of(search: Search) -> np.ndarray | None:
    """Those of a panel or, for a model that reads none, a key that settles other columns; if many."""
    series, known = search.series, search.known
    lookups = (r for r in search.found if isinstance(r, Lookup) and r.reads_the_file)
    keys = [rule.keys for rule in lookups if len(rule.keys) == 1 and len(rule.targets) > 1]
    for own in [series.by] if series and series.is_panel else keys:
        codes = subject_names(list(map(known.text, own)), len(known)).rank("dense").to_numpy()
        if codes.max() > MOST_GROUPS:
            return codes
    return None


def hours_of(known: Known, clock: Clock) -> np.ndarray:
    wall = clock.read([known.text(name) for name in clock.columns], NumberStyle())[0]
    return np.where(wall == NO_TIME, np.nan, wall // HOUR % 24)


def in_stretches(hours: tuple[float, ...]) -> tuple[float, ...]:
    """A night lasts some hours. An hour or two a day, as for a calibration, is an outage."""
    middles = [hour for hour in hours if {(hour - 1) % 24, (hour + 1) % 24} <= set(hours)]
    return tuple(sorted({(hour + step) % 24 for hour in middles for step in (-1, 0, 1)}))
