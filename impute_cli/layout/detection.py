"""Decide whether a table's rows have a clock, and whether they have subjects."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from impute_cli.columns.clock import NO_TIME, ROW_ORDER, Clock
from impute_cli.columns.column import Column, Role
from impute_cli.columns.names import choose
from impute_cli.columns.sample import Sample
from impute_cli.errors import ImputeError, listing
from impute_cli.layout import keys
from impute_cli.layout.autocorrelation import Channels, roughness, share_smooth, zigzags
from impute_cli.layout.frequency import usual_step
from impute_cli.layout.placing import Placer
from impute_cli.layout.segments import MOST_REPEATED, share_repeated
from impute_cli.layout.subjects import (
    codes_of,
    is_a_clock_of,
    likely_subjects,
    paired,
    stated_subjects,
    tells_apart,
    without_a_clock,
)
from impute_cli.options import Options
from impute_cli.tables.date_words import DAY

_FEWEST_ROWS = 24
_MOST_KEYS = 3
_LONGEST_STORY = 60  # rows of a subject in a panel


class Layout(NamedTuple):
    clock: Clock
    by: tuple[str, ...]
    has_clock: bool = True  # or only subjects, whose rows are taken as they come

    def is_panel(self, placer: Placer) -> bool:
        """Whether its subjects have too few rows, and too far apart, to be series of their own."""
        if not (self.by and self.has_clock):
            return bool(self.by)
        timeline = placer.place(self.by)
        is_logged = self.clock.is_calendar and usual_step(timeline) < DAY
        return not is_logged and bool(np.median(np.bincount(timeline.subjects)) < _LONGEST_STORY)


class LayoutFinder:
    def __init__(
        self, sample: Sample, columns: Sequence[Column], channels: Channels, options: Options
    ) -> None:
        self._sample, self._channels, self._options = sample, channels, options
        self._by = choose("--by", options.by, sample.names)
        self._columns = [column for column in columns if column.name not in self._by]
        self._doubts: list[str] = []

    def find(self, needs_a_clock: bool) -> Layout | str:
        """The layout, or why the table has none (nothing, if that needs no saying)."""
        options = self._options
        is_stated = bool(options.time or self._by or needs_a_clock)
        if len(self._sample.rows) < (1 if is_stated else _FEWEST_ROWS):
            return ""
        found = self._series(is_stated) or self._panel(needs_a_clock or bool(options.time))
        if is_stated and not found:
            self._doubts.append(
                "No clock was found. Name its column with --time, or use --time row."
            )
            raise ImputeError(self._doubts[0])
        return found or next(iter(self._doubts), "")

    def clocks(self, candidates: Iterable[list[str]]) -> Iterator[Placer]:
        if self._options.time:
            yield Placer(self._sample, keys.stated_clock(self._sample, self._options.time))
            return
        for names in () if self._options.no_time else candidates:
            try:
                clock = keys.clock_of(self._sample, names)
            except ImputeError as error:
                self._doubts.append(f"Time was not used. {error}")
                continue
            if (
                clock
                and ((placer := Placer(self._sample, clock)).times.elapsed == NO_TIME).mean() < 0.5
            ):
                yield placer

    def stations(
        self, placer: Placer, given: Sequence[str] = (), besides: Sequence[str] = ()
    ) -> list[str]:
        """The columns that put an end to repeated times, or that make the readings smooth."""
        taken, place = {*placer.clock.columns, *given}, cache(placer.place)

        def disorder(by: list[str], *unread: str) -> tuple[float, float]:
            timeline = place((*given, *by))
            return share_repeated(timeline), roughness(
                self._channels.without({*taken, *by, *unread}), timeline
            )

        def is_a_key(column: Column) -> bool:
            codes = codes_of(self._sample, [column.name])
            if codes.max() < min(
                keys.FEW_VALUES if column.role == Role.NUMBER else np.inf, len(codes) / 8
            ):
                return True
            # Any column with values enough would put an end to repeated times.
            together = paired(codes_of(self._sample, [*given, *by]), placer.times.elapsed)
            return tells_apart(together, codes)

        columns = keys.key_columns(self._sample, [c for c in self._columns if c.name not in taken])
        columns = [column for column in columns if column.name not in besides]
        by: list[str] = []
        while len(by) < _MOST_KEYS:
            names = [c.name for c in columns if c.name not in by and is_a_key(c)]
            names = [name for name in names if self._channels.without({*taken, *by, name}).size]
            if not names:
                break
            repeated = disorder(by)[0]
            rough = np.array([disorder(by, name)[1] for name in names])
            repeats, roughs = np.array([disorder([*by, name]) for name in names]).T
            is_named = np.array([keys.is_station_name(name) for name in names])
            if repeated > 0.02:
                best = int(
                    np.where(
                        repeats <= repeats.min() + 0.02, roughs - 0.2 * is_named, np.inf
                    ).argmin()
                )
                helps = repeats[best] < 0.98 * repeated and roughs[best] < 0.8
            else:
                best = int((roughs / rough - 0.6 * is_named).argmin())
                takes_days_in_turn = (
                    placer.clock.is_calendar and usual_step(placer.place([*given, *by])) >= DAY
                )
                is_row_number = not (
                    placer.clock.is_calendar or self._options.time or is_named[best]
                )
                helps = (
                    not (takes_days_in_turn or is_row_number)
                    and roughs[best] < (1.1 if is_named[best] and not by else 0.5) * rough[best]
                )
            if not helps:
                break
            by.append(names[best])
        return by

    def _series(self, is_stated: bool) -> Layout | None:
        for placer in self.clocks(keys.clock_columns(self._sample, self._columns)):
            clock, by = placer.clock, self._by or self.stations(placer)
            timeline, own = placer.place(by), self._channels.without({*clock.columns, *by})
            if share_repeated(timeline) > MOST_REPEATED or (
                not self._by and zigzags(own, timeline)
            ):
                self._doubts.append(
                    f"Times in {listing(clock.columns)} repeat or nearly do, so the rows are not one"
                    " series. If they come from several stations, name the column with --by; for row"
                    " order, use --time row."
                )
                continue
            # A numbered table may just be sorted: the neighbours must add to what a row says itself.
            if own.size and not (
                clock.is_calendar or is_stated or keys.is_clock_name(clock.columns[0])
            ):
                own = self._channels.unexplained({*clock.columns, *by})
            if is_stated or (
                own.size and share_smooth(own, timeline) >= (0.25 if clock.is_calendar else 0.5)
            ):
                return Layout(clock, tuple(by))
        return None

    def _panel(self, needs_a_clock: bool) -> Layout | None:
        sample = self._sample
        likely = (
            [stated_subjects(sample, self._by)]
            if self._by
            else likely_subjects(sample, self._columns, self._channels)
        )
        placers = list(self.clocks(keys.occasion_columns(sample, self._columns))) if likely else []
        # One column that has a clock beats two.
        for subjects, placer in product(sorted(likely[:4], key=lambda own: len(own.by)), placers):
            names = placer.clock.columns
            is_named = placer.clock.is_calendar or all(map(keys.is_occasion_name, names))
            if not {*names} & {*subjects.by} and is_a_clock_of(
                subjects, placer.times.elapsed, is_named
            ):
                return Layout(placer.clock, tuple(subjects.by))
        if not needs_a_clock and (many := without_a_clock(likely)):
            return Layout(ROW_ORDER, tuple(many.by), has_clock=False)
        return None
