"""Who reported when: silent channels, absent stations, and rows that a regular clock skipped."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from impute_cli.health.faults import EVERY_CHANNEL, Sign, faults
from impute_cli.health.stretch import Stretch, quantile
from impute_cli.layout.frequency import months_in
from impute_cli.layout.series import SeriesSpec
from impute_cli.layout.timeline import Frequency, Timeline
from impute_cli.models.contract import Weights
from impute_cli.tables.date_words import DAY, HOUR

_NEVER = np.iinfo(np.int64).min // 2
_FEWEST_STEPS = 5
_REGULAR = 0.9  # of the steps are whole multiples of the usual one
_FEWEST_CYCLES = 3  # to know the times at which no row is due


def fit_attendance(stretch: Stretch, spec: SeriesSpec, is_roll_call: bool) -> Weights:
    """`is_roll_call` is whether every station is in the sample, and in each of its files."""
    timeline, frequency = stretch.timeline, spec.frequency
    is_read, n_stations = ~np.isnan(stretch.values.T), timeline.subjects.max() + 1
    apart = [timeline.take(np.flatnonzero(own)).steps() * 1.0 for own in is_read]
    firsts, lasts = np.full(n_stations, -_NEVER), np.full(n_stations, _NEVER)
    np.minimum.at(firsts, timeline.subjects, timeline.stamped)
    np.maximum.at(lasts, timeline.subjects, timeline.stamped)
    is_active = lasts >= lasts.max() - frequency.cycles[0]
    # Patients and engines end when they do. A network's stations go on together.
    go_together = spec.clock.is_calendar and 2 * is_active.sum() >= len(is_active)
    firsts[firsts <= firsts.min() + frequency.cycles[0]], lasts[is_active] = _NEVER, -_NEVER
    n_known = len(spec.stations)
    return {
        "silences": np.array([2 * quantile(own, 0.99, 0) for own in apart]),
        "timetable": _timetable(timeline, frequency),
        "habits": np.array([go_together, go_together and is_roll_call]),
        "lifetimes": np.array([firsts, lasts])[:, :n_known],
        "has_channel": np.array(
            [
                np.bincount(timeline.subjects[own], minlength=n_stations)[:n_known] > 0
                for own in is_read
            ]
        ).T,
    }


def _timetable(timeline: Timeline, frequency: Frequency) -> np.ndarray:
    """For each step of a cycle, whether a row is due: an office has none at weekends."""
    steps = timeline.steps() / frequency.step
    steps = steps[steps > 0]
    if not len(steps) or (np.abs(steps - np.rint(steps).clip(1)) < 0.2).mean() < _REGULAR:
        return np.zeros(1, bool)
    ticks = np.unique(frequency.ticks(timeline.wall))
    for cycle in (7 * DAY, DAY):
        n_phases, rest = divmod(cycle, frequency.step)
        if frequency.is_calendar and not rest and 0 < _FEWEST_CYCLES * n_phases <= np.ptp(ticks):
            counts = np.bincount(ticks % n_phases, minlength=n_phases)
            return counts * 4 > counts.max()
    return np.ones(1, bool)


class Roll:
    """The stations that a file should hold."""

    def __init__(self, norms: Weights, spec: SeriesSpec, is_new_data: bool) -> None:
        self._norms, self.is_new_data = norms, is_new_data
        usual = np.array([spec.clock.is_calendar and not spec.is_panel, False])
        self.go_together, is_whole = norms.get("habits", usual).tolist()
        self.is_called = is_whole and is_new_data

    def expected(self, start: int) -> np.ndarray:
        """In a file that begins then."""
        if not self.is_called:
            return np.zeros(0, np.int64)
        firsts, lasts = self._norms["lifetimes"]
        return np.flatnonzero((firsts <= start) & (lasts == -_NEVER))

    def channels_of(self, subjects: np.ndarray, n_inputs: int) -> np.ndarray:
        """(subjects, inputs). Not every station has every sensor."""
        fitted, found = self._norms.get("has_channel", ()), np.ones((len(subjects), n_inputs), bool)
        if (is_known := (subjects < len(fitted)) & self.is_new_data).any():
            found[is_known] = self._norms["has_channel"][subjects[is_known]]
        return found


class Attendance:
    """Takes each row once, a subject's in the order of time."""

    def __init__(
        self,
        norms: Weights,
        spec: SeriesSpec,
        roll: Roll,
        n_inputs: int,
        own_steps: Sequence[int],
    ) -> None:
        """`own_steps` are those of the inputs, where each has rows of its own."""
        self._spec, self._frequency, self._own_steps = spec, spec.frequency, own_steps
        self._silences = norms.get("silences", np.zeros(n_inputs))
        self._timetable = norms.get("timetable", np.zeros(1, bool))
        self._roll = roll
        # Of each subject: its first and last own row, and its clock's offset.
        self._firsts, self._lasts, self._offsets = np.zeros((3, 0), np.int64)
        self._read_at = np.zeros((0, n_inputs), np.int64)
        self._due_at = np.zeros((0, len(own_steps) or 1), np.int64)
        self._has_context = np.zeros(0, bool)
        self._skips: list[pl.DataFrame] = []

    def add(
        self, timeline: Timeline, is_read: np.ndarray, is_hole: np.ndarray, is_own: np.ndarray
    ) -> None:
        subjects, times = timeline.subjects, timeline.stamped
        self._make_room(subjects.max(initial=-1) + 1)
        own = np.flatnonzero(is_own)
        np.minimum.at(self._firsts, subjects[own], times[own])
        np.maximum.at(self._lasts, subjects[own], times[own])
        self._has_context[subjects[~is_own]] = True
        self._offsets[subjects] = timeline.wall - times
        for j, column in enumerate(is_read.T):
            rows = np.flatnonzero(column)
            rows = rows[np.diff(subjects[rows], append=-1) != 0]
            np.maximum.at(self._read_at[:, j], subjects[rows], times[rows])
        for j, step in enumerate(self._own_steps):
            rows = np.flatnonzero(is_read[:, j] | is_hole[:, j])
            self._find_skips(timeline.take(rows), is_own[rows], j, step)
        if not self._own_steps:
            self._find_skips(timeline, is_own, EVERY_CHANNEL, self._frequency.step)

    def faults(self, is_watched: np.ndarray) -> Iterator[pl.DataFrame]:
        """As if the rows ended here."""
        yield from self._skips
        here, step = np.flatnonzero(self._lasts > _NEVER), self._frequency.step
        if not len(here):
            return
        firsts, lasts, offsets = self._firsts[here], self._lasts[here], self._offsets[here]
        start, end, slack = firsts.min(), lasts.max(), (_FEWEST_STEPS - 1) * step
        quarter = max(self._frequency.cycles[0] // 4, _FEWEST_STEPS * step) - step // 2
        if self._roll.go_together:
            own = np.flatnonzero(
                end - lasts >= np.maximum(quarter, self._silences.min(initial=np.inf))
            )
            yield faults(
                Sign.NO_ROWS,
                here[own],
                EVERY_CHANNEL,
                (lasts + step + offsets)[own],
                end + offsets[own],
            )
        if self._roll.is_called:
            start, end, offset = int(start), int(end), int(offsets[0])
            expected = self._roll.expected(start)
            absent, new = np.setdiff1d(expected, here), here >= len(self._spec.stations)
            if end - start >= slack:
                yield faults(Sign.ABSENT, absent, EVERY_CHANNEL, start + offset, end + offset)
            yield faults(
                Sign.NEW, here[new], EVERY_CHANNEL, (firsts + offsets)[new], (lasts + offsets)[new]
            )
            own = np.flatnonzero(
                (firsts - start >= quarter) & np.isin(here, expected) & ~self._has_context[here]
            )
            yield faults(
                Sign.NO_ROWS,
                here[own],
                EVERY_CHANNEL,
                start + offsets[own],
                (firsts - step + offsets)[own],
            )
        read_at, is_due = (
            self._read_at[here],
            is_watched & self._roll.channels_of(here, len(is_watched)),
        )
        since = np.where(read_at > _NEVER, read_at + step, firsts[:, None])
        is_unread, silence = read_at < firsts[:, None], lasts[:, None] - since
        is_due &= silence + step >= np.maximum(
            self._silences, np.where(is_unread, slack + step, quarter)
        )
        for sign, cells in ((Sign.NO_READINGS, is_unread), (Sign.SILENT, ~is_unread)):
            own, columns = np.nonzero(is_due & cells)
            yield faults(
                sign, here[own], columns, since[own, columns] + offsets[own], (lasts + offsets)[own]
            )

    def _make_room(self, n_subjects: int) -> None:
        blanks = dict.fromkeys(("_lasts", "_offsets", "_read_at", "_due_at"), _NEVER)
        for name, blank in (blanks | {"_firsts": -_NEVER, "_has_context": False}).items():
            old = getattr(self, name)
            new = np.full((max(n_subjects - len(old), 0), *old.shape[1:]), blank)
            setattr(self, name, np.concatenate([old, new]))

    def _find_skips(self, timeline: Timeline, is_own: np.ndarray, column: int, step: int) -> None:
        subjects, times, due_at = (
            timeline.subjects,
            timeline.stamped,
            self._due_at[:, max(column, 0)],
        )
        before = np.where(np.diff(subjects, prepend=-1) == 0, np.roll(times, 1), due_at[subjects])
        due_at[subjects] = times
        rows = np.flatnonzero(is_own & (before > _NEVER) & (2 * (times - before) > 3 * step))
        last, apart = timeline.wall[rows] - step, times[rows] - before[rows]
        first = last + 2 * step - apart
        n_rows = np.rint(apart / step).astype(np.int64) - 1
        if step == self._frequency.step and not months_in(np.array(step)):
            n_rows = self._n_due(last + step) - self._n_due(first)
        n_rows *= self._timetable.any()
        if self._spec.clock.is_calendar:  # the hour that is lost in spring, on a Sunday's night
            is_night = (first // DAY % 7 == 3) & (first % DAY <= 3 * HOUR) & (first % HOUR < step)
            is_local = timeline.wall[rows] == times[rows]
            n_rows[is_night & is_local & (np.abs(apart - step - HOUR) < step / 2)] = 0
        if len(own := np.flatnonzero(n_rows > 0)):
            self._skips.append(
                faults(
                    Sign.SKIPPED, subjects[rows[own]], column, first[own], last[own], n_rows[own]
                )
            )

    def _n_due(self, wall: np.ndarray) -> np.ndarray:
        """The rows that were due before each time."""
        cycles, phases = np.divmod(self._frequency.ticks(wall), len(self._timetable))
        return cycles * self._timetable.sum() + (self._timetable.cumsum() - self._timetable)[phases]
