"""From a sample of cells to the schema and the arrays that a model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

from impute_cli.bundle import Manifest, shape_of
from impute_cli.columns.cells import has_decimal_commas
from impute_cli.columns.codec import Codec
from impute_cli.columns.column import Role, Schema
from impute_cli.columns.finding import KindFinder, stated_kinds, with_stated_bounds
from impute_cli.columns.kinds.bounds import Bounds
from impute_cli.columns.kinds.registry import LABELS
from impute_cli.columns.matrix import Matrix, Wild
from impute_cli.columns.names import choose
from impute_cli.columns.reading import Reading
from impute_cli.columns.rows import Rows
from impute_cli.columns.sample import Sample
from impute_cli.columns.stated import Seen, Stated, read_stated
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
from impute_cli.rules.contract import Known, Rule, Search
from impute_cli.rules.events import Events
from impute_cli.rules.not_applicable import NotApplicable
from impute_cli.rules.registry import LEAVING, find_rules, overruled
from impute_cli.rules.rulebook import Rulebook, known_of
from impute_cli.rules.stated import stated_rules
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
    rules: tuple[Rule, ...] = ()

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

    def _text(self, position: int) -> pl.Series:
        return self.sample.profiles[position].text

    def known(self) -> Known:
        return known_of(self.codec, self.rows, self._text)

    def rulebook(self) -> Rulebook:
        return Rulebook(self.rules).informed_by(self.known())

    def has_holes_for_a_model(self) -> bool:
        """Of a sample of one table."""
        return bool(self.rulebook().apply(self.codec, self.rows).to_fill.any())

    def with_schema(self, schema: Schema) -> "Prepared":
        """Cells are read again only if a column has other labels."""
        if schema == self.schema:
            return self
        if any(
            new.labels != old.labels
            for new, old in zip(schema.columns, self.schema.columns, strict=True)
        ):
            fresh = encoded(self.sample, schema, self.codec.wild, is_surveyed=True)
            return replace(self, codec=fresh.codec, rows=fresh.rows)
        codec = Codec(schema, self.codec.table, Options(), self.codec.wild, self.codec.styles)
        matrix = codec.to_matrix(self.rows.readings, self._text)
        return replace(self, codec=codec, rows=replace(self.rows, matrix=matrix))

    def plain(self) -> "Prepared":
        """For a baseline, which must be what its name says: only what was stated, and what leaves holes."""
        columns = tuple(
            msgspec.structs.replace(
                column,
                kinds=tuple(filter(None, [column.kind_of(Bounds)])),
                is_input=column.is_input and column.role not in (Role.DATE, Role.IDENTIFIER),
            )
            for column in self.schema.columns
        )
        rules = tuple(
            rule
            for rule in self.rules
            if rule.is_stated or isinstance(rule, NotApplicable | Events)
        )
        return replace(
            self.with_schema(msgspec.structs.replace(self.schema, columns=columns)), rules=rules
        )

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
        return _understood(_surveyed(sample, choices), choices, options)
    stretches = _surveyed(sample.stretches or sample, choices)
    found = find_series(
        stretches.sample, stretches.schema, stretches.matrix.values, options, needs_time
    )
    if isinstance(found, str):
        table = _surveyed(sample, choices) if sample.stretches else stretches
        return replace(_understood(table, choices, options), notes=[found] if found else [])
    spec, timeline, order = found
    reserved = dict.fromkeys(spec.clock.columns, Role.TIME) | dict.fromkeys(spec.by, Role.GROUP)
    choices = replace(choices, reserved=reserved, is_series=True)
    series = replace(
        _surveyed(stretches.sample, choices), series=spec, timeline=timeline, order=order
    )
    return _understood(series, choices, options)


def prepare_like(prepared: Prepared, sample: Sample, options: Options) -> Prepared:
    """Survey the same rows afresh, with other cells hidden, keeping only their place in time."""
    series, timeline = prepared.series, prepared.timeline
    reserved = {
        c.name: c.role for c in prepared.schema.columns if c.role in (Role.TIME, Role.GROUP)
    }
    choices = replace(_choices(sample, options), reserved=reserved, is_series=bool(series))
    fresh = replace(_surveyed(sample, choices), timeline=timeline, order=prepared.order)
    if not (series and timeline):
        return _understood(fresh, choices, options)
    channels = fresh.in_order(fresh.matrix.values)[:, : fresh.shape.n_numbers]
    frequency = find_frequency(series.clock, timeline, channels)
    fresh = replace(fresh, series=msgspec.structs.replace(series, frequency=frequency))
    return _understood(fresh, choices, options)


def prepare_for(manifest: Manifest, sample: Sample) -> Prepared:
    """The sample as a bundle sees it."""
    prepared = replace(encoded(sample, manifest.schema, manifest.wild), rules=manifest.rules)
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

    return read_stated(options, sample.names, seen_in)


def _choices(sample: Sample, options: Options) -> Choices:
    names = sample.names
    named: dict[str, Any] = {
        option: frozenset(choose(f"--{option}", getattr(options, option), names))
        for option in ("columns", "exclude", "categorical")
    }
    kinds = stated_kinds(options, names)
    named["categorical"] |= {name for name, kind in kinds.items() if kind == LABELS}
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
        kinds=kinds,
    )


def _surveyed(sample: Sample, choices: Choices) -> Prepared:
    schema = survey(sample.profiles, sample.rows, choices)
    schema = msgspec.structs.replace(schema, delimiter=sample.tables[0].delimiter or None)
    return encoded(sample, schema, Wild("all"), is_surveyed=True)


def _understood(plain: Prepared, choices: Choices, options: Options) -> Prepared:
    """With what each column can hold, and the rules among them."""
    sample = plain.sample
    finder = KindFinder(sample, plain.schema, plain.rows, plain.order)
    if not options.fill_all and (codes := finder.unordered() - set(choices.kinds)):
        relabelled = _surveyed(sample, replace(choices, categorical=choices.categorical | codes))
        plain = replace(plain, codec=relabelled.codec, rows=relabelled.rows)
        finder = KindFinder(sample, plain.schema, plain.rows, plain.order)
    schema = finder.schema(choices.kinds)
    columns = with_stated_bounds(list(schema.columns), options, sample.names)
    prepared = plain.with_schema(msgspec.structs.replace(schema, columns=tuple(columns)))

    known, found = prepared.known(), []
    stated = list(stated_rules(options, known))
    if not options.no_rules:
        is_whole = len(sample.tables) == 1 and len(sample.rows) == sample.n_rows
        in_order = known if prepared.order is None else known.take(prepared.order)
        found = find_rules(
            Search(in_order, prepared.series.clock if prepared.series else None, is_whole)
        )
    if options.fill_all:  # every hole is filled, and from its own row
        found = [rule for rule in found if not (rule.reads_the_file or isinstance(rule, LEAVING))]
    return replace(prepared, rules=tuple(overruled(found, stated, options.no_rules)))
