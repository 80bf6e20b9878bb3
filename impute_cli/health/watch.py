"""Check a series' rows as they pass, a stretch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from impute_cli.columns.column import Column
from impute_cli.columns.kinds.state import State
from impute_cli.health.attendance import Attendance, Roll
from impute_cli.health.faults import NO_FAULTS, Sign, faults, joined
from impute_cli.health.flats import find_flats
from impute_cli.health.jumps import LASTING, N_AROUND, find_jumps
from impute_cli.health.neighbours import departures
from impute_cli.health.norms import is_dated
from impute_cli.health.seasons import beyond_the_season, seasons_of
from impute_cli.health.stretch import Stretch
from impute_cli.layout.series import Placed, SeriesSpec
from impute_cli.layout.timeline import Timeline
from impute_cli.models.contract import Weights

_CELLS_AT_ONCE = 250_000
_NEARLY, _FAR_APART = 0.7, 3  # times a limit
_LONG_APART = 10  # readings
_NO_CELLS = np.zeros((2, 0), np.int64)


class _Held(NamedTuple):
    values: np.ndarray
    is_hole: np.ndarray
    is_wild: np.ndarray
    numbers: np.ndarray
    is_judged: np.ndarray


class Watch:
    def __init__(
        self,
        norms: Weights,
        spec: SeriesSpec,
        inputs: Sequence[Column],
        own_steps: Sequence[int],
        roll: Roll,
    ) -> None:
        self._norms, self._spec, self._inputs, self.has_norms = (
            norms,
            spec,
            inputs,
            "flats" in norms,
        )
        self._attendance = Attendance(norms, spec, roll, len(inputs), own_steps)
        longest = norms["flats"][:, 0] if self.has_norms else np.zeros(0)
        # How far before and after a reading its checks look.
        n_steps = max(longest[np.isfinite(longest)].max(initial=0), 2 * N_AROUND)
        self._margin = int(n_steps) * max([spec.frequency.step, *own_steps])
        self._held: list[tuple[_Held, Timeline]] = []
        self._n_attended, self._n_cells, self._n_cells_due = 0, 0, _CELLS_AT_ONCE
        self._found, self._unsettled = NO_FAULTS, NO_FAULTS
        # Row numbers and inputs of the flat lines and the spikes.
        self.bad_readings = [_NO_CELLS]

    def over(self, items: Iterable[Placed]) -> Iterator[Placed]:
        for placed in items:
            matrix, timed = placed.rows.matrix, np.flatnonzero(placed.timeline.segments >= 0)
            held = _Held(
                matrix.values[timed],
                matrix.is_hole[timed],
                matrix.is_wild[timed],
                placed.rows.numbers[timed],
                np.zeros(len(timed), bool),
            )
            self._held.append((held, placed.timeline.take(timed)))
            self._n_cells += held.values.size
            yield placed
            if self._n_cells > self._n_cells_due:
                self.look(placed.open_segments)
        self.look(np.zeros(0, np.int64))

    def look(self, open_segments: np.ndarray) -> None:
        """Judge all rows so far. Those near the end of an open segment will be judged again."""
        if not self._n_cells:
            return
        timeline = Timeline.join([own for _, own in self._held])
        order = np.lexsort((timeline.elapsed, timeline.segments, timeline.subjects))
        held = _Held(
            *(
                np.concatenate(same)[order]
                for same in zip(*(own for own, _ in self._held), strict=True)
            )
        )
        timeline = timeline.take(order)
        is_last = np.diff(timeline.segments, append=-1) != 0
        ages = timeline.elapsed[is_last][is_last.cumsum() - is_last] - timeline.elapsed
        is_open = np.isin(timeline.segments, open_segments)
        is_early, is_own = is_open & (ages < self._margin), held.numbers >= 0

        is_fresh = order >= self._n_attended
        self._attendance.add(
            timeline.take(is_fresh),
            ~np.isnan(held.values[is_fresh]),
            held.is_hole[is_fresh],
            is_own[is_fresh],
        )
        stretch, is_due = Stretch(self._inputs, held.values, timeline), is_own & ~held.is_judged
        settled, unsettled = [self._found], [NO_FAULTS]
        for sign, is_marked in [(Sign.WILD, held.is_wild), *self._marks(stretch)]:
            rows, columns = (
                np.nonzero(is_marked & is_due[:, None]) if is_marked.any() else _NO_CELLS
            )
            times, is_settled = timeline.wall[rows], ~is_early[rows]
            found = faults(
                sign, timeline.subjects[rows], columns, times, times, 1, held.values[rows, columns]
            )
            settled.append(found.filter(is_settled))
            unsettled.append(found.filter(~is_settled))
            if sign != Sign.SHIFT:
                self.bad_readings.append(np.array([held.numbers[rows], columns])[:, is_settled])
        self._found, self._unsettled = self._joined(settled), pl.concat(unsettled)
        kept = np.flatnonzero(is_open & (ages < 2 * self._margin))
        tail = _Held(*(part[kept] for part in held._replace(is_judged=~is_early)))
        self._held, self._n_attended = [(tail, timeline.take(kept))], len(kept)
        self._n_cells = tail.values.size
        self._n_cells_due = 3 * self._n_cells + _CELLS_AT_ONCE

    def faults(self) -> pl.DataFrame:
        """As far as the rows have been looked at."""
        is_watched = np.array(list(map(_is_watched, self._inputs)), bool)
        absences = self._attendance.faults(is_watched)
        return pl.concat([self._joined([self._found, self._unsettled]), *absences])

    def _joined(self, parts: list[pl.DataFrame]) -> pl.DataFrame:
        return joined(pl.concat(parts), LASTING * self._spec.frequency.step // 2)

    def _marks(self, stretch: Stretch) -> list[tuple[Sign, np.ndarray]]:
        """Each is (rows, numbers)."""
        norms, frequency, timeline = self._norms, self._spec.frequency, stretch.timeline
        if not self.has_norms:
            return []
        is_flat = find_flats(stretch, norms["flats"])
        is_spike, is_shifted = np.zeros((2, *is_flat.shape), bool)
        distances = departures(stretch, norms, frequency)
        seasons, steps = (
            seasons_of(timeline.wall, is_dated(self._spec)),
            timeline.elapsed / frequency.step,
        )
        for j in np.flatnonzero(np.isfinite(norms["jumps"][:, 0])).tolist():
            channel = stretch.channels[j]
            rows = channel.rows
            departure = distances[rows, j] / norms["departures"][j]
            is_spike[rows, j], has_jumped = find_jumps(
                channel, steps, departure < 0.5, norms["jumps"][j]
            )
            oddness = np.fmax(
                beyond_the_season(stretch.values[rows, j], norms["seasons"][j][seasons[rows]]),
                departure,
            )
            # A plume or a shower passes; a sensor that is only a little off stays so.
            is_off = channel.lasting(oddness > 1, LASTING) & channel.lasting(
                oddness > _NEARLY, _LONG_APART
            )
            is_off |= channel.lasting(oddness > _FAR_APART, LASTING)
            is_shifted[rows, j] = has_jumped | is_off
        return [(Sign.FLAT, is_flat), (Sign.SPIKE, is_spike), (Sign.SHIFT, is_shifted & ~is_flat)]


def _is_watched(column: Column) -> bool:
    """Whether it is a fault for it to be silent."""
    state = column.kind_of(State)
    return column.is_filled and not (state and state.is_logged_on_change)
