"""Decide whether a table is a series, by which clock, and with which stations."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from impute_cli.columns.clock import NO_TIME, Clock
from impute_cli.columns.column import Column, Schema
from impute_cli.columns.names import choose
from impute_cli.columns.sample import Sample
from impute_cli.errors import ImputeError, listing
from impute_cli.layout import keys
from impute_cli.layout.autocorrelation import Channels, roughness, share_smooth, zigzags
from impute_cli.layout.frequency import find_frequency
from impute_cli.layout.placing import place_sample, read_times
from impute_cli.layout.segments import MOST_REPEATED, Stamps, share_repeated
from impute_cli.layout.series import SeriesSpec
from impute_cli.layout.timeline import Timeline
from impute_cli.options import Options

_FEWEST_ROWS = 24
_MOST_KEYS = 3


class Series(NamedTuple):
    spec: SeriesSpec
    timeline: Timeline
    order: np.ndarray  # the sample's rows in the timeline's order


def find_series(
    sample: Sample, schema: Schema, values: np.ndarray, options: Options, is_needed: bool
) -> Series | str:
    """The series, or why the table is none (nothing, if that needs no saying)."""
    stated_by = choose("--by", options.by, sample.names)
    is_stated = bool(options.time or stated_by or is_needed)
    if len(sample.rows) < (1 if is_stated else _FEWEST_ROWS):
        return ""
    channels = Channels(schema, values)
    doubts: list[str] = []
    columns = [column for column in schema.columns if column.name not in stated_by]
    for clock in _clocks(sample, columns, options.time, doubts):
        times = read_times(sample, clock)
        if not options.time and (Stamps.join(times).elapsed == NO_TIME).mean() >= 0.5:
            continue
        by = stated_by or _find_stations(sample, columns, channels, clock, times)
        timeline, own = (
            place_sample(sample, clock, by, times),
            channels.without({*clock.columns, *by}),
        )
        if share_repeated(timeline) > MOST_REPEATED or (not stated_by and zigzags(own, timeline)):
            doubts.append(
                f"Times in {listing(clock.columns)} repeat or nearly do, so the rows are not one"
                " series. If they come from several stations, name the column with --by; for row"
                " order, use --time row."
            )
        elif is_stated or _depends_on_neighbours(channels, own, clock, timeline):
            order = timeline.order()
            timeline = timeline.take(order)
            frequency = find_frequency(clock, timeline, own[order])
            n_groups = len(np.unique(timeline.segments[timeline.segments >= 0]))
            spare_keys = keys.lone_stations(sample, columns)
            spec = SeriesSpec(clock, tuple(by), n_groups, frequency, 0, spare_keys)
            return Series(spec, timeline, order)
    if is_stated:
        raise ImputeError(
            next(
                iter(doubts), "No clock was found. Name its column with --time, or use --time row."
            )
        )
    return next(iter(doubts), "")


def _clocks(
    sample: Sample, columns: Sequence[Column], stated: Sequence[str], doubts: list[str]
) -> Iterator[Clock]:
    if stated:
        yield keys.stated_clock(sample, stated)
        return
    for names in keys.clock_columns(sample, columns):
        try:
            if clock := keys.clock_of(sample, names):
                yield clock
        except ImputeError as error:
            doubts.append(f"Time was not used. {error}")


def _find_stations(
    sample: Sample, columns: Sequence[Column], channels: Channels, clock: Clock, times: list[Stamps]
) -> list[str]:
    """The columns that put an end to repeated times, or that make the readings smooth."""

    def disorder(by: list[str]) -> tuple[float, float]:
        timeline = place_sample(sample, clock, by, times)
        return share_repeated(timeline), roughness(
            channels.without({*clock.columns, *by}), timeline
        )

    names = keys.station_columns(sample, [c for c in columns if c.name not in clock.columns])
    names = [
        name for name in names if channels.without({*clock.columns, name}).size
    ]  # not the only readings
    by: list[str] = []
    while names and len(by) < _MOST_KEYS:
        repeated, rough = disorder(by)
        repeats, roughs = np.array([disorder([*by, name]) for name in names]).T
        is_named = np.array([keys.is_station_name(name) for name in names])
        if repeated > 0.02:
            best = int((repeats <= repeats.min() + 0.02).argmax())
            helps = repeats[best] < 0.9 * repeated and roughs[best] < 0.8
        else:
            best = int((roughs - 0.6 * rough * is_named).argmin())
            helps = roughs[best] < (1.1 if is_named[best] else 0.5) * rough
        if not helps:
            break
        by.append(names.pop(best))
    return by


def _depends_on_neighbours(
    channels: Channels, own: np.ndarray, clock: Clock, timeline: Timeline
) -> bool:
    if not own.size:
        return False
    if clock.is_calendar:
        return share_smooth(own, timeline) >= 0.25
    # A numbered table may just be sorted: the neighbours must add to what a row says itself.
    is_named = keys.is_clock_name(clock.columns[0])
    return share_smooth(own if is_named else channels.unexplained(own), timeline) >= 0.5
