"""What a fit learns of each channel's habits, to judge later readings by."""

from dataclasses import replace

import numpy as np

from impute_cli.columns.column import Column, Role
from impute_cli.columns.kinds.counter import Counter
from impute_cli.columns.kinds.state import State
from impute_cli.health.attendance import fit_attendance
from impute_cli.health.flats import fit_flats
from impute_cli.health.jumps import fit_jumps
from impute_cli.health.neighbours import fit_departures
from impute_cli.health.seasons import fit_seasons
from impute_cli.health.stretch import Stretch
from impute_cli.layout.series import SeriesSpec
from impute_cli.models.cells.description import fit_neighbours
from impute_cli.models.cells.grouping import MOST_CHANNELS
from impute_cli.models.contract import Shape, Weights
from impute_cli.tables.date_words import DAY


def is_dated(spec: SeriesSpec) -> bool:
    return spec.clock.is_calendar and spec.clock.turn != DAY


def fit_norms(
    stretch: Stretch, spec: SeriesSpec, shape: Shape, neighbours: Weights, is_roll_call: bool
) -> Weights:
    """`neighbours` are the model's, if it has learnt any."""
    timed = np.flatnonzero(stretch.timeline.segments >= 0)
    if not (len(timed) and stretch.inputs):
        return {}
    stretch = replace(stretch, values=stretch.values[timed], timeline=stretch.timeline.take(timed))
    norms = fit_attendance(stretch, spec, is_roll_call)
    if not shape.n_numbers:
        return norms
    if not neighbours:
        n_stations = len(spec.stations) * (len(spec.stations) * shape.n_numbers <= MOST_CHANNELS)
        neighbours = fit_neighbours(
            stretch.values, shape, stretch.timeline, spec.frequency, n_stations
        )
        norms |= neighbours
    norms |= {
        "flats": fit_flats(stretch),
        "jumps": np.array(list(map(fit_jumps, stretch.channels))),
        "seasons": fit_seasons(stretch, is_dated(spec)),
        "departures": fit_departures(stretch, neighbours, spec.frequency),
    }
    is_measured = np.array(list(map(_is_measured, stretch.inputs[: shape.n_numbers])))
    norms["flats"][~is_measured, 0] = norms["jumps"][~is_measured, 0] = np.inf
    # What comes in bursts, as rain does, has no usual level either.
    has_no_level = np.isinf(norms["jumps"][:, 0])
    norms["seasons"][has_no_level], norms["departures"][has_no_level] = (-np.inf, np.inf), np.inf
    return norms


def _is_measured(column: Column) -> bool:
    """A setpoint may stand still or leap, and a meter grows for ever."""
    return column.role == Role.NUMBER and not (column.kind_of(State) or column.kind_of(Counter))
