"""From a sample of cells to the schema and the arrays that a model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from impute_cli.bundle import Manifest, shape_of
from impute_cli.columns.codec import Codec
from impute_cli.columns.column import Role, Schema
from impute_cli.columns.matrix import Matrix, Wild
from impute_cli.columns.names import choose
from impute_cli.columns.profile import has_decimal_commas
from impute_cli.columns.reading import Reading
from impute_cli.columns.rows import Rows
from impute_cli.columns.sample import Sample
from impute_cli.columns.stated import Seen, Stated, read_na_option
from impute_cli.columns.survey import Choices, survey
from impute_cli.engine.sampling import draw_sample
from impute_cli.errors import UsageError
from impute_cli.layout.detection import find_series
from impute_cli.layout.frequency import find_frequency
from impute_cli.layout.keys import has_clock
from impute_cli.layout.placing import place_sample
from impute_cli.layout.series import SeriesSpec
from impute_cli.layout.timeline import Timeline
from impute_cli.models.contract import Progress, Shape
from impute_cli.options import Options
from impute_cli.tables.source import Source


@dataclass(frozen=True)
class Prepared:
    sample: Sample
    codec: Codec  # of the sample's first table
    rows: Rows
    notes: list[str] = field(default_factory=list)
    series: SeriesSpec | None = None
    timeline: Timeline | None = None
    order: np.ndarray | None = None  # the sample's rows in the timeline's order

    @property
    def schema(self) -> Schema:
        return self.codec.schema

    @property
    def shape(self) -> Shape:
        return shape_of(self.schema.inputs)

    @property
    def matrix(self) -> Matrix:
        return self.rows.matrix

    def reading(self, name: str) -> Reading:
        return self.rows.readings[self.codec.positions[name]]

    def in_order(self, array: np.ndarray) -> np.ndarray:
        """The sample's rows as a model takes them."""
        return array if self.order is None else array[self.order]

    def in_file_order(self, array: np.ndarray) -> np.ndarray:
        return array if self.order is None else array[np.argsort(self.order)]


def prepare(
    sources: Sequence[Source],
    options: Options,
    progress: Progress,
    may_use_time: bool,
    needs_time: bool = False,
) -> Prepared:
    sample = draw_sample(
        sources, options, lambda table: may_use_time and has_clock(table, options), progress
    )
    choices = _choices(sample, options)
    if not may_use_time:
        return _surveyed(sample, choices)
    stretches = _surveyed(sample.stretches or sample, choices)
    found = find_series(
        stretches.sample, stretches.schema, stretches.matrix.values, options, needs_time
    )
    if isinstance(found, str):
        table = _surveyed(sample, choices) if sample.stretches else stretches
        return replace(table, notes=[found] if found else [])
    spec, timeline, order = found
    reserved = dict.fromkeys(spec.clock.columns, Role.TIME) | dict.fromkeys(spec.by, Role.GROUP)
    series = _surveyed(stretches.sample, replace(choices, reserved=reserved, is_series=True))
    return replace(series, series=spec, timeline=timeline, order=order)


def prepare_like(prepared: Prepared, sample: Sample, options: Options) -> Prepared:
    """Survey the same rows afresh, with other cells hidden, keeping only their place in time."""
    series, timeline = prepared.series, prepared.timeline
    reserved = {
        c.name: c.role for c in prepared.schema.columns if c.role in (Role.TIME, Role.GROUP)
    }
    choices = replace(_choices(sample, options), reserved=reserved, is_series=bool(series))
    fresh = replace(_surveyed(sample, choices), timeline=timeline, order=prepared.order)
    if not (series and timeline):
        return fresh
    channels = fresh.in_order(fresh.matrix.values)[:, : fresh.shape.n_numbers]
    frequency = find_frequency(series.clock, timeline, channels)
    return replace(fresh, series=msgspec.structs.replace(series, frequency=frequency))


def prepare_for(manifest: Manifest, sample: Sample) -> Prepared:
    """The sample as a bundle sees it."""
    prepared = encoded(sample, manifest.schema, manifest.wild)
    if not (series := manifest.series):
        return prepared
    own = {name: sample.names[position] for name, position in prepared.codec.positions.items()}
    clock = msgspec.structs.replace(
        series.clock, columns=tuple(own[name] for name in series.clock.columns)
    )
    timeline = place_sample(sample, clock, [own[name] for name in series.by])
    order = timeline.order()
    return replace(prepared, series=series, timeline=timeline.take(order), order=order)


def encoded(sample: Sample, schema: Schema, wild: Wild, is_surveyed: bool = False) -> Prepared:
    """A sample is only some batches, and takes the same codec."""
    options = Options(decimal=sample.decimal)  # type: ignore[arg-type]
    styles = sample.styles if is_surveyed else [None] * len(sample.tables)
    codecs = [
        Codec(schema, t, options, wild, own) for t, own in zip(sample.tables, styles, strict=True)
    ]
    return Prepared(
        sample, codecs[0], Rows.join([codec.encode(codec.table.head) for codec in codecs])
    )


def stated_markers(sample: Sample, options: Options) -> dict[str, Stated]:
    def seen_in(name: str) -> Seen:
        profile = sample.profile(name)
        return Seen(profile.numbers, has_decimal_commas(profile.text, profile.style))

    return read_na_option(options.na, sample.names, seen_in)


def _choices(sample: Sample, options: Options) -> Choices:
    names = sample.names
    named: dict[str, Any] = {
        option: frozenset(choose(f"--{option}", getattr(options, option), names))
        for option in ("columns", "exclude", "categorical")
    }
    targets = choose("--target", [options.target] if options.target else [], names)
    if len(targets) > 1:
        raise UsageError("--target takes one column.")
    if both := named["exclude"] & {*named["columns"], *named["categorical"], *targets}:
        raise UsageError(f"Column {min(both)!r} is both excluded and asked for.")
    return Choices(
        stated_markers(sample, options),
        **named,
        target=next(iter(targets), None),
        task=options.task,
        fill_all=options.fill_all,
    )


def _surveyed(sample: Sample, choices: Choices) -> Prepared:
    schema = survey(sample.profiles, sample.rows, choices)
    schema = msgspec.structs.replace(schema, delimiter=sample.tables[0].delimiter or None)
    return encoded(sample, schema, Wild("all"), is_surveyed=True)
