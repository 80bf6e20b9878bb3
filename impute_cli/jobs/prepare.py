"""From a sample of cells to the schema and the arrays that a model learns from."""

from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from impute_cli.bundle import Manifest, SeriesSpec, layout_of
from impute_cli.columns.column import Column, Role, Schema
from impute_cli.columns.matrix import Matrix, to_matrix
from impute_cli.columns.names import choose
from impute_cli.columns.profile import Profile, has_decimal_commas
from impute_cli.columns.reading import ColumnReader, Reading
from impute_cli.columns.stated import Seen, Stated, read_na_option
from impute_cli.columns.survey import Choices, survey
from impute_cli.errors import UsageError
from impute_cli.jobs.sample import Sample
from impute_cli.jobs.series.detect import find_series
from impute_cli.jobs.series.placing import place_sample
from impute_cli.jobs.series.rhythm import find_rhythm
from impute_cli.models.contract import Layout
from impute_cli.models.timeline import Timeline
from impute_cli.options import Options


@dataclass
class Prepared:
    sample: Sample
    schema: Schema
    readings: dict[str, Reading]  # of the inputs, the target and what else is filled
    matrix: Matrix
    notes: list[str] = field(default_factory=list)
    series: SeriesSpec | None = None
    timeline: Timeline | None = None
    order: np.ndarray | None = None  # the sample's rows in the timeline's order

    @property
    def layout(self) -> Layout:
        return layout_of(self.schema.inputs)

    def in_order(self, array: np.ndarray) -> np.ndarray:
        """The sample's rows as a model takes them."""
        return array if self.order is None else array[self.order]

    def in_file_order(self, array: np.ndarray) -> np.ndarray:
        return array if self.order is None else array[np.argsort(self.order)]


def prepare(sample: Sample, options: Options, may_use_time: bool) -> Prepared:
    choices = _choices(sample, options)
    table = _prepared(sample, choices)
    if not may_use_time:
        return table
    stretches = _prepared(sample.stretches, choices) if sample.stretches else table
    found = find_series(stretches.sample, stretches.schema, stretches.matrix.values, options)
    if isinstance(found, str):
        return replace(table, notes=[found] if found else [])
    spec, timeline, order = found
    reserved = dict.fromkeys(spec.clock.columns, Role.TIME) | dict.fromkeys(spec.by, Role.GROUP)
    series = _prepared(stretches.sample, replace(choices, reserved=reserved, is_series=True))
    return replace(series, series=spec, timeline=timeline, order=order)


def prepare_like(prepared: Prepared, sample: Sample, options: Options) -> Prepared:
    """Survey the same rows afresh, with other cells hidden, keeping only their place in time."""
    reserved = {
        c.name: c.role for c in prepared.schema.columns if c.role in (Role.TIME, Role.GROUP)
    }
    choices = replace(_choices(sample, options), reserved=reserved, is_series=bool(prepared.series))
    fresh = replace(_prepared(sample, choices), timeline=prepared.timeline, order=prepared.order)
    if prepared.series and prepared.timeline:
        channels = fresh.in_order(fresh.matrix.values)[:, : fresh.layout.n_numbers]
        rhythm = find_rhythm(prepared.series.clock, prepared.timeline, channels)
        fresh.series = msgspec.structs.replace(
            prepared.series, rhythm=rhythm, lookahead=rhythm.lookahead
        )
    return fresh


def prepare_for(manifest: Manifest, sample: Sample) -> Prepared:
    """The sample as a bundle sees it. `sample` has the bundle's names for its columns."""
    series = manifest.series
    prepared = _read(sample, manifest.schema, "absurd" if series else "lone")
    if series:
        timeline = place_sample(sample, series.clock, series.by)
        order = timeline.order()
        return replace(prepared, series=series, timeline=timeline.take(order), order=order)
    return prepared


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


def _prepared(sample: Sample, choices: Choices) -> Prepared:
    schema = survey(sample.profiles, sample.rows, choices)
    return _read(
        sample, msgspec.structs.replace(schema, delimiter=sample.parts[0].delimiter), "all"
    )


def _read(sample: Sample, schema: Schema, wild: str) -> Prepared:
    profiles = {profile.name: profile for profile in sample.profiles}
    readings = {
        column.name: read_profile(profiles[column.name], column, schema)
        for column in schema.columns
        if column.name in profiles
        and (column.is_input or column.is_filled or column.role == Role.TARGET)
    }
    inputs = schema.inputs
    matrix = to_matrix(inputs, [readings[column.name] for column in inputs], len(sample.rows), wild)
    return Prepared(sample, schema, readings, matrix)


def read_profile(profile: Profile, column: Column, schema: Schema) -> Reading:
    reader = ColumnReader(column, schema.markers)
    numbers = profile.numbers.copy() if reader.needs_numbers else None
    return reader.read(profile.text, numbers, lambda: profile.quoted)
