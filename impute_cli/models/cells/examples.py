"""Examples for the shared network: readings that were hidden in a copy of the table."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from impute_cli.layout.shared import Company
from impute_cli.layout.timeline import Frequency, Timeline
from impute_cli.models.arrays import Array
from impute_cli.models.cells.description import Describer
from impute_cli.models.cells.peers import blocks_of_stations
from impute_cli.models.contract import Shape, Task, Weights, under_prefix
from impute_cli.models.stats.outages import OutagePattern, copied_outages
from impute_cli.threads import ordered_map

_CELLS_IN_A_COPY = 320_000
_N_EXAMPLES, _MOST_COPIES = 450_000, 12
_SHARE, _COPIED = 0.22, 0.2  # of the cells: hidden, and at most so in the table's own outages
_STRANGERS = 0.04  # of the stations in a copy, which are filled as if the fit had not known them
_DEAD_CHANNELS = 0.005
_FURTHEST = 30  # units
_PIECES = (24, 168)  # steps: a night's file, and what a live pipe remembers
_DOWN_AT_THE_END = 0.4


class Examples(NamedTuple):
    features: Array
    columns: Array
    bends: Array
    truth: Array  # the departure from the start, in units


def make_examples(
    task: Task,
    shape: Shape,
    frequency: Frequency,
    weights: Weights,
    is_resumed: bool,
) -> Examples:
    """Of a large table, each copy is some subjects or a stretch of time."""
    assert task.timeline
    whole, (n, p) = task.timeline, (shape.n_numbers, shape.n_columns)
    blocks = blocks_of_stations(under_prefix("peers", weights))
    order = np.lexsort((whole.elapsed, Company(blocks).circles(whole)))
    n_rows = min(len(order), max(_CELLS_IN_A_COPY // p, 1_000))
    pattern = OutagePattern.usual(whole.segments)

    def copy(number: int) -> Examples:
        rng = task.run.rng(f"copy {number} {is_resumed}")
        rows = np.sort(np.roll(order, rng.integers(len(order)))[:n_rows])
        values, timeline = task.values[rows], whole.take(rows)
        chances = rng.random((timeline.subjects.max() + 1, 1 + p))[timeline.subjects]
        is_hidden = copied_outages(np.isnan(values), timeline.stamped, _COPIED, rng)
        share = max(_SHARE - float(is_hidden.mean()), _SHARE / 4)
        is_hidden |= pattern.draw(n_rows, p, share, lambda *size: rng.random(size), pattern.lengths)
        is_hidden |= chances[:, 1:] < _DEAD_CHANNELS * (p > 1)
        if number == n_copies:
            timeline, is_hidden = _cut_short(timeline, frequency, p, pattern, rng)
        timeline = replace(
            timeline, subjects=timeline.subjects + len(blocks) * (chances[:, 0] < _STRANGERS)
        )
        describer = Describer(
            weights, shape, frequency, np.where(is_hidden, np.nan, values), timeline
        )
        cells = np.nonzero((is_hidden & ~np.isnan(values))[:, :n])
        own = describer.describe(*cells)
        truth = ((values[cells] - own.start) / own.unit).clip(-_FURTHEST, _FURTHEST)
        made = own.features, cells[1], own.bends, truth.astype(np.float32)
        return Examples(*map(np.ascontiguousarray, made))

    n_in_a_copy = _SHARE * n_rows * n * (~np.isnan(task.values[:, :n])).mean() + 1
    n_copies = round(np.clip(_N_EXAMPLES / n_in_a_copy, 2, _MOST_COPIES) * task.run.budget**0.5)
    is_series = not (
        task.subjects and task.subjects.is_panel
    )  # which gets a copy that is cut short
    copies = ordered_map(copy, range(n_copies + is_series), task.run.threads)
    return Examples(*map(np.concatenate, zip(*copies, strict=True)))


def _cut_short(
    timeline: Timeline,
    frequency: Frequency,
    n_columns: int,
    pattern: OutagePattern,
    rng: np.random.Generator,
) -> tuple[Timeline, np.ndarray]:
    """The series in pieces, with outages that last to a piece's end, as on a live pipe."""
    ticks = np.unique(frequency.ticks(timeline.stamped), return_inverse=True)[1]
    ends = rng.choice(_PIECES, ticks.max() // min(_PIECES) + 1).cumsum()
    pieces = np.searchsorted(ends, ticks, "right")
    segments = np.cumsum(
        (np.diff(pieces, prepend=0) != 0) | (np.diff(timeline.segments, prepend=0) != 0)
    )
    shape = segments[-1] + 1, n_columns
    lengths = rng.choice(pattern.lengths, shape) * (rng.random(shape) < _DOWN_AT_THE_END)
    is_down = (ends[pieces] - ticks)[:, None] <= lengths[segments]
    return replace(timeline, segments=np.where(timeline.segments < 0, -1, segments)), is_down
