"""Decide whether a table is a series: its clock, its groups, and whether neighbours tell anything."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import polars as pl

from impute_cli.bundle import SeriesSpec
from impute_cli.columns.clock import NO_TIME, ROW_ORDER, Clock, find_clock
from impute_cli.columns.column import Column, Role, Schema
from impute_cli.columns.names import choose, locate, words_of
from impute_cli.columns.profile import as_text
from impute_cli.columns.roles import TIME_WORDS
from impute_cli.errors import ImputeError, UsageError, listing
from impute_cli.jobs.sample import Sample
from impute_cli.jobs.series.placing import place_sample, read_times
from impute_cli.jobs.series.rhythm import find_rhythm
from impute_cli.jobs.series.timekeeper import MOST_REPEATED, Stamps, share_repeated
from impute_cli.models.contract import Timeline
from impute_cli.models.registry import entry
from impute_cli.options import Options
from impute_cli.tables.base import Table

_CLOCK_WORDS = TIME_WORDS | {
    "t",
    "seconds",
    "sec",
    "ms",
    "elapsed",
    "step",
    "tick",
    "record",
    "cycle",
}
_PERIOD_WORDS = {"year", "month", "week", "day", "hour", "minute", "second"}
_GROUP_NAME = re.compile(
    r"station|device|site|sensor|logger|node|location|machine|unit|meter|plant|well|city|country"
    r"|store|host|patient|subject|room|id"
)
_FEWEST_ROWS = 24

Found = tuple[SeriesSpec, Timeline, np.ndarray]  # with the sample's rows in the timeline's order


def has_clock(table: Table, options: Options) -> bool:
    """A quick look at the first rows, to know whether a sample needs runs of neighbours."""

    def looks_like_time(position: int) -> bool:
        text = as_text(table.head.cells(position))
        numbers = text.cast(pl.Float64, strict=False)
        is_rising = numbers.count() > 1 and not numbers.has_nulls() and (numbers.diff() > 0).all()
        is_named = bool(
            (_CLOCK_WORDS | _PERIOD_WORDS).intersection(words_of(table.names[position]))
        )
        return is_named or is_rising or text.str.contains(r"\d[-/:.]\w+[-/:. ]\d").any()

    return bool(options.time or options.by) or any(
        map(looks_like_time, range(min(len(table.names), 500)))
    )


def find_series(
    sample: Sample, schema: Schema, values: np.ndarray, options: Options
) -> Found | str:
    """The series, or why the table is none (nothing, if that needs no saying)."""
    search = _Search(sample, schema, values, choose("--by", options.by, sample.names))
    is_stated = bool(
        options.time or options.by or (options.model and not entry(options.model).table)
    )
    if not len(sample.rows) or (not is_stated and len(sample.rows) < _FEWEST_ROWS):
        return ""
    why_not = ""
    for clock in [search.stated_clock(options.time)] if options.time else search.clocks():
        if isinstance(clock, str):
            why_not = why_not or clock
            continue
        by = search.by or search.groups(clock)
        timeline = search.timeline(clock, by)
        if share_repeated(timeline) > MOST_REPEATED or (
            not search.by and _zigzags(search.channels(clock, by), timeline)
        ):
            why_not = why_not or (
                f"Times in {listing(clock.columns)} repeat or nearly do, so the rows are not one series. If they"
                " come from several stations, name the column with --by; for row order, use --time row."
            )
        elif is_stated or search.depends_on_neighbours(clock, by, timeline):
            order = timeline.order()
            timeline = timeline.take(order)
            rhythm = find_rhythm(clock, timeline, search.channels(clock, by)[order])
            n_groups = len(np.unique(timeline.series[timeline.series >= 0]))
            return (
                SeriesSpec(
                    clock, tuple(by), n_groups, rhythm, rhythm.lookahead, 0, search.lone_stations()
                ),
                timeline,
                order,
            )
    if is_stated:
        raise ImputeError(
            why_not or "No clock was found. Name its column with --time, or use --time row."
        )
    return why_not


@dataclass
class _Search:
    sample: Sample
    schema: Schema
    values: np.ndarray
    by: list[str]

    def __post_init__(self) -> None:
        self._stamps: dict[Clock, list[Stamps]] = {}

    def stated_clock(self, option: Sequence[str]) -> Clock:
        if list(option) == ["row"] and not locate(["row"], self.sample.names):
            return ROW_ORDER
        names = choose("--time", option, self.sample.names)
        if len(names) > 5:
            raise UsageError("--time takes one column, a date and a time, or year,month,day,hour.")
        if clock := self._clock(names):
            return clock
        example = self._cells(names[0]).drop_nulls().head(1).to_list()
        raise ImputeError(
            f"--time: {listing(names)} does not read as a time ({listing(map(str, example))})."
        )

    def clocks(self) -> Iterator[Clock | str]:
        """The likeliest first: dates with times of day, dates, and then bare numbers."""
        columns = [c for c in self.schema.columns if c.name not in self.by]
        dates = [column.name for column in columns if column.role == Role.DATE][:4]
        times = [name for name in dates if self._is_time_of_day(name)]
        hours = [
            c.name
            for c in columns
            if c.is_filled and words_of(c.name) in (["hour"], ["time"], ["hr"])
        ]
        days = [name for name in dates if name not in times]
        bare = [column.name for column in columns if self._is_bare_clock(column)]
        pairs = [[day, time] for day in days for time in times + hours]
        named = {"".join(words_of(column.name)): column.name for column in columns}
        parts = [
            named[part]
            for part in takewhile(named.__contains__, ("year", "month", "day", "hour", "minute"))
        ]
        for names in [
            *pairs,
            *[parts] * (len(parts) > 2),
            *([name] for name in days + times + bare[:3]),
        ]:
            try:
                clock = self._clock(names)
            except ImputeError as error:
                yield f"Time was not used. {error}"
                continue
            if clock and (Stamps.join(self._read(clock)).elapsed != NO_TIME).mean() > 0.5:
                yield clock

    def timeline(self, clock: Clock, by: Sequence[str]) -> Timeline:
        return place_sample(self.sample, clock, by, self._read(clock))

    def groups(self, clock: Clock) -> list[str]:
        """The columns that tell stations apart: they end repeated times, or make readings smooth."""
        candidates = [
            c.name
            for c in self.schema.columns
            if self._may_group(c) and c.name not in clock.columns
        ]
        candidates.sort(key=lambda name: (not _is_group_name(name), self._cells(name).n_unique()))
        del candidates[6:]
        by: list[str] = []
        while candidates and len(by) < 3:
            repeated, rough = self._disorder(clock, by)
            merits = {name: self._disorder(clock, [*by, name]) for name in candidates}
            if repeated > 0.02:
                fewest = min(merit[0] for merit in merits.values())
                best = next(name for name in candidates if merits[name][0] <= fewest + 0.02)
                helps = merits[best][0] < 0.9 * repeated and merits[best][1] < 0.8
            else:
                best = min(
                    candidates,
                    key=lambda name: merits[name][1] - 0.6 * rough * _is_group_name(name),
                )
                helps = merits[best][1] < (1.1 if _is_group_name(best) else 0.5) * rough
            if not helps:
                break
            by.append(best)
            candidates.remove(best)
        return by

    def lone_stations(self) -> tuple[str, ...]:
        """Columns that name the fit's one station. A later file may hold others."""
        names = [
            c.name for c in self.schema.columns if _is_group_name(c.name) and c.role != Role.EMPTY
        ]
        return tuple(name for name in names if self._cells(name).n_unique() == 1)

    def channels(self, clock: Clock, by: Sequence[str]) -> np.ndarray:
        """The numbers, and whether each label column has its commonest label, as ranks."""
        kept = []
        for column, values in zip(self.schema.inputs, self.values.T, strict=True):
            if (
                column.name not in (*clock.columns, *by)
                and column.role != Role.FLAG
                and (column.numbers or not self._has_numbers(clock))
            ):
                cells = pl.Series(values).fill_nan(None)
                kept.append(
                    (cells if column.numbers else cells == cells.drop_nulls().mode().min()).rank()
                )
        ranks = (
            np.array([cells.cast(pl.Float64).to_numpy() for cells in kept])
            .reshape(len(kept), len(self.values))
            .T
        )
        return (ranks - np.nanmean(ranks, axis=0)) / (np.nanstd(ranks, axis=0) + 1e-9)

    def depends_on_neighbours(self, clock: Clock, by: Sequence[str], timeline: Timeline) -> bool:
        channels = self.channels(clock, by)
        if not channels.size:
            return False
        if not clock.is_calendar and not _is_clock_name(clock.columns[0]):
            # A numbered table may just be sorted: the neighbours must add to what a row says itself.
            channels = self._unexplained(channels)
        likeness, n_pairs = _likeness_of_neighbours(channels, timeline)
        is_alike = likeness > np.maximum(0.35, 3.5 / np.sqrt(n_pairs + 1))
        return bool(is_alike.mean() >= (0.25 if clock.is_calendar else 0.5))

    def _has_numbers(self, clock: Clock) -> bool:
        return any(c.numbers and c.name not in clock.columns for c in self.schema.inputs)

    def _unexplained(self, channels: np.ndarray) -> np.ndarray:
        labels = self.values[:, [not column.numbers for column in self.schema.inputs]]
        one_hot = (labels[:, :20, None] == np.arange(12)).reshape(len(labels), -1)
        known = np.column_stack([np.nan_to_num(channels[:, :200]), one_hot, np.ones(len(labels))])
        precision = np.linalg.inv(known.T @ known + np.eye(known.shape[1]))
        residuals = (known @ precision)[:, : min(channels.shape[1], 200)]
        return np.where(np.isnan(channels[:, :200]), np.nan, residuals)

    def _disorder(self, clock: Clock, by: list[str]) -> tuple[float, float]:
        """The share of repeated times, and how unlike neighbours are (1 is unrelated)."""
        timeline = self.timeline(clock, by)
        steps = _neighbours(self.channels(clock, by), timeline)
        squares = (steps[0] - steps[1]) ** 2
        return share_repeated(timeline), float(
            np.nansum(squares) / 2 / max((~np.isnan(squares)).sum(), 1)
        )

    def _may_group(self, column: Column) -> bool:
        if column.role not in (
            Role.CATEGORY,
            Role.IDENTIFIER,
            Role.TEXT,
            Role.BOOLEAN,
            Role.NUMBER,
        ):
            return False
        text = self.sample.profile(column.name).text
        is_period = bool(_PERIOD_WORDS.intersection(words_of(column.name)))
        is_complete = text.null_count() <= (0.2 if _is_group_name(column.name) else 0.01) * len(
            text
        )
        return (
            is_complete
            and not is_period
            and 1 < text.n_unique() <= min(len(text) / 8, 50 if column.kind == "number" else np.inf)
        )

    def _is_bare_clock(self, column: Column) -> bool:
        if column.role not in (Role.NUMBER, Role.IDENTIFIER):
            return False
        numbers = self.sample.profile(column.name).numbers
        known = numbers[~np.isnan(numbers)]
        if len(known) < 0.98 * len(numbers):
            return False
        steps = np.diff(known)
        is_ordered = max((steps > 0).mean(), (steps < 0).mean()) > 0.98
        # A quantity that the rows were sorted by does not move in even steps.
        steps = np.diff(np.unique(known))
        is_even = (
            len(steps) >= _FEWEST_ROWS - 1
            and np.isclose(steps, np.median(steps), rtol=0.05).mean() > 0.8
        )
        is_time_name = bool(TIME_WORDS.intersection(words_of(column.name)))
        return bool(
            (is_ordered and (is_even or is_time_name))
            or (is_even and _is_clock_name(column.name) and column.name != "T")
        )

    def _is_time_of_day(self, name: str) -> bool:
        return (
            self._cells(name).drop_nulls().head(50).str.contains(r"^\d\d?(:|\.\d\d\.\d\d$)").all()
        )

    def _cells(self, name: str) -> pl.Series:
        return self.sample.profile(name).text

    def _clock(self, names: Sequence[str]) -> Clock | None:
        is_typed = (
            len(self.sample.parts) == 1 and self.sample.cells(names[0])[0].dtype == pl.Duration
        )
        cells = [self.sample.cells(name)[0] if is_typed else self._cells(name) for name in names]
        return find_clock(names, cells, self.sample.profile(names[0]).style)

    def _read(self, clock: Clock) -> list[Stamps]:
        if clock not in self._stamps:
            self._stamps[clock] = read_times(self.sample, clock)
        return self._stamps[clock]


def _is_clock_name(name: str) -> bool:
    words = words_of(name)
    return bool(_CLOCK_WORDS.intersection(words)) or (len(words) == 1 and words[0] in _PERIOD_WORDS)


def _is_group_name(name: str) -> bool:
    return any(map(_GROUP_NAME.fullmatch, words_of(name)))


def _zigzags(channels: np.ndarray, timeline: Timeline) -> bool:
    """Whether stations take turns: rows come in bunches, each more like the last bunch's than its neighbour."""
    order = timeline.order()
    steps = np.diff(timeline.elapsed[order])[np.diff(timeline.series[order]) == 0]
    if len(steps) < _FEWEST_ROWS or (steps < np.quantile(steps, 0.97) / 10).mean() < 0.3:
        return False
    ordered = channels[order[:20_000], :20]
    unlike = [
        np.nansum((ordered[lag:] - ordered[:-lag]) ** 2) / (len(ordered) - lag)
        for lag in range(1, min(len(ordered) // 3, 33))
    ]
    return bool(min(unlike) < unlike[0] / 3)


def _neighbours(channels: np.ndarray, timeline: Timeline) -> tuple[np.ndarray, np.ndarray]:
    order = timeline.order()
    pairs = np.flatnonzero(np.diff(timeline.series[order]) == 0)
    return channels[order[pairs]], channels[order[pairs + 1]]


def _likeness_of_neighbours(
    channels: np.ndarray, timeline: Timeline
) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's correlation with its next reading, within groups, and the pairs behind it."""
    frame = pl.DataFrame(channels, orient="row").fill_nan(None)
    centered = frame.select(
        pl.all() - pl.all().mean().over(pl.lit(pl.Series(timeline.series)))
    ).to_numpy()
    first, second = _neighbours(centered, timeline)
    is_pair = ~np.isnan(first + second)
    spread = np.where(is_pair, first**2 + second**2, 0).sum(axis=0) / 2
    return np.nansum(first * second, axis=0) / (spread + 1e-30), is_pair.sum(axis=0)
