"""From a sample of cells to the schema and the arrays that a model learns from."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from impute_cli.bundle import Manifest
from impute_cli.columns.cells import has_decimal_commas
from impute_cli.columns.column import Role, Schema
from impute_cli.columns.finding import KindFinder, stated_kinds, with_stated_bounds
from impute_cli.columns.kinds.registry import LABELS
from impute_cli.columns.matrix import Wild
from impute_cli.columns.names import choose, locate
from impute_cli.columns.sample import Sample
from impute_cli.columns.stated import Seen, Stated, read_stated
from impute_cli.columns.survey import Choices, survey
from impute_cli.engine.prepared import Prepared, encoded
from impute_cli.engine.sampling import draw_sample
from impute_cli.engine.subject_sampling import by_subjects, variables_in
from impute_cli.errors import ImputeError, UsageError, listing
from impute_cli.layout.autocorrelation import Channels
from impute_cli.layout.detection import Layout, LayoutFinder
from impute_cli.layout.frequency import find_frequency
from impute_cli.layout.keys import has_clock, lone_stations
from impute_cli.layout.long_detection import find_long_form
from impute_cli.layout.long_form import LongForm
from impute_cli.layout.pivot import as_wide
from impute_cli.layout.placing import Placer
from impute_cli.layout.segments import KEY_END
from impute_cli.layout.series import SeriesSpec
from impute_cli.models.contract import Progress
from impute_cli.options import Options
from impute_cli.rules.contract import Search
from impute_cli.rules.registry import LEAVING, find_rules, overruled
from impute_cli.rules.stated import stated_rules
from impute_cli.tables.source import Source


def prepare(
    sources: Sequence[Source],
    options: Options,
    progress: Progress,
    can_use_time: bool = True,
    needs_time: bool = False,
) -> Prepared:
    """`can_use_time` is of the model. A long table is pivoted for any model."""
    is_plain = bool(options.target or (options.no_time and not options.by))
    may_pivot, may_use_time = bool(options.variable) or not is_plain, can_use_time and not is_plain
    with ExitStack() as stack:
        sources = [stack.enter_context(s.replayable()) for s in sources] if may_pivot else sources
        sample = draw_sample(
            sources, options, lambda table: may_pivot and has_clock(table, options), progress
        )
        long_form = _long_form(sample.stretches or sample, options) if may_pivot else None
        if long_form:
            if len(sample.rows) < sample.n_rows:
                long_form = variables_in(sources, options, long_form)
            options = long_form.for_the_wide_table(options, sample.names)
            sources = [as_wide(source, long_form) for source in sources]
            sample = draw_sample(sources, options, lambda _: may_use_time, progress)
        if not may_use_time:
            return replace(_as_a_table(sample, options), long_form=long_form)
        known = Layout(long_form.clock, long_form.keys) if long_form and long_form.clock else None
        prepared = _with_its_layout(sources, sample, known, options, progress, needs_time)
        return replace(prepared, long_form=long_form)


def _with_its_layout(
    sources: Sequence[Source],
    sample: Sample,
    known: Layout | None,
    options: Options,
    progress: Progress,
    needs_time: bool,
) -> Prepared:
    choices = _choices(sample, options)
    first = _surveyed(sample.stretches or sample, choices)
    channels = Channels(first.schema.inputs, first.matrix.values)
    layout = known or LayoutFinder(first.sample, first.schema.columns, channels, options).find(
        needs_time
    )
    if isinstance(layout, str):
        table = _surveyed(sample, choices) if sample.stretches else first
        return replace(_understood(table, choices, options), notes=[layout] if layout else [])
    sample, takes_all = first.sample, True
    if layout.by and len(sample.rows) < sample.n_rows:
        chances, size, takes_all = by_subjects(sample, layout, options.seed)
        sample = draw_sample(sources, options, progress=progress, chances=chances, n_wanted=size)
    return replace(_laid_out(sample, first.schema, layout, options), has_every_subject=takes_all)


def _as_a_table(sample: Sample, options: Options) -> Prepared:
    choices = _choices(sample, options)
    return _understood(_surveyed(sample, choices), choices, options)


def _long_form(sample: Sample, options: Options) -> LongForm | None:
    """The options may name variables, so the columns are surveyed without them."""

    def surveyed() -> Schema:
        schema = survey(sample.profiles, sample.rows, _choices(sample, Options()))
        return msgspec.structs.replace(schema, delimiter=sample.tables[0].delimiter or None)

    return find_long_form(sample, surveyed, options)


def prepare_like(prepared: Prepared, sample: Sample, options: Options) -> Prepared:
    """Survey the same rows afresh, with other cells hidden, keeping only their layout."""
    if long_form := prepared.long_form:
        options = long_form.for_the_wide_table(options, [c.name for c in long_form.schema.columns])
    if series := prepared.series:
        return _laid_out(sample, prepared.schema, _layout_in(sample, series), options)
    return _as_a_table(sample, options)


def _laid_out(sample: Sample, schema: Schema, layout: Layout, options: Options) -> Prepared:
    """`schema` gives the roles that the keys would have in a plain table."""
    (clock, by, has_clock), roles = layout, {column.name: column.role for column in schema.columns}
    placer = Placer(sample, clock)
    is_panel = layout.is_panel(placer)
    reserved = dict.fromkeys(clock.columns, Role.TIME) | dict.fromkeys(by, Role.GROUP)
    for name in list(reserved):
        # A panel's dates tell the season. A key that was only guessed may have holes of its own to fill.
        is_guessed = not (has_clock or options.by) and (
            roles[name] == Role.NUMBER or sample.profile(name).has_empties
        )
        if (is_panel and roles[name] == Role.DATE) or is_guessed:
            del reserved[name]
    choices = replace(_choices(sample, options), reserved=reserved, is_series=not is_panel)
    plain, timeline = _surveyed(sample, choices), placer.place(by, is_panel)
    order = timeline.order()
    channels = Channels(plain.schema.inputs, plain.matrix.values[order]).without(())
    frequency = find_frequency(clock, timeline.take(order), channels, is_panel)
    spare_keys = lone_stations(sample, [c for c in schema.columns if c.name not in by])
    series = SeriesSpec(
        clock,
        by,
        len(np.unique(timeline.subjects if by else timeline.segments[timeline.segments >= 0])),
        frequency,
        spare_keys=spare_keys,
        spare_values=tuple(placer.names([name])[0].removesuffix(KEY_END) for name in spare_keys),
        has_clock=has_clock,
        is_panel=is_panel,
        stations=tuple(placer.names(by).unique().sort()) if by and not is_panel else (),
    )
    return _understood(
        replace(plain, series=series, timeline=timeline.take(order), order=order), choices, options
    )


def sample_for(manifest: Manifest, source: Source, options: Options, progress: Progress) -> Sample:
    """Drawn as the fit's was."""
    series, schema = manifest.series, manifest.schema
    with as_wide(source, manifest.long_form).replayable() as source:
        sample = draw_sample([source], options, lambda _: bool(series), progress, schema)
        sample = sample.stretches or sample
        if series and series.by and len(sample.rows) < sample.n_rows:
            chances, size, _ = by_subjects(sample, _layout_in(sample, series), options.seed)
            return draw_sample(
                [source], options, progress=progress, schema=schema, chances=chances, n_wanted=size
            )
        return sample


def _layout_in(sample: Sample, series: SeriesSpec) -> Layout:
    """By the sample's own spelling of the names."""
    names = [*series.clock.columns, *series.by]
    if missing := [name for name in names if not locate([name], sample.names)]:
        raise ImputeError(f"{sample.name} lacks {listing(missing)}, which the bundle needs.")
    clock, by = (tuple(choose("", own, sample.names)) for own in (series.clock.columns, series.by))
    return Layout(msgspec.structs.replace(series.clock, columns=clock), by, series.has_clock)


def prepare_for(manifest: Manifest, sample: Sample) -> Prepared:
    """The sample as a bundle sees it."""
    prepared = replace(
        encoded(sample, manifest.schema, manifest.wild),
        rules=manifest.rules,
        long_form=manifest.long_form,
    )
    if not (series := manifest.series):
        return prepared
    clock, by, _ = _layout_in(sample, series)
    timeline = Placer(sample, clock).place(by, series.is_panel)
    order = timeline.order()
    return replace(prepared, series=series, timeline=timeline.take(order), order=order)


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
    _require_a_table(sample, schema)
    schema = msgspec.structs.replace(schema, delimiter=sample.tables[0].delimiter or None)
    return encoded(sample, schema, Wild("all"), is_surveyed=True)


def _require_a_table(sample: Sample, schema: Schema) -> None:
    """Any text can be read as one column. To find no holes in that would mislead."""
    column, *others = schema.columns
    is_unread = column.role in (Role.TEXT, Role.IDENTIFIER) and sample.profiles[0].words
    if not (others or sample.tables[0].is_typed) and (
        is_unread or (not sample.n_rows and " " in column.name)
    ):
        raise ImputeError(
            f"No table was found in {sample.name}: its lines read as one column of text."
            " If they do have fields, name what parts them with --delimiter."
        )


def _understood(plain: Prepared, choices: Choices, options: Options) -> Prepared:
    """With what each column can hold, and the rules among them."""
    sample, segments = (
        plain.sample,
        plain.timeline.segments if plain.timeline and choices.is_series else None,
    )
    finder = KindFinder(sample, plain.schema, plain.rows, plain.order, segments)
    if not options.fill_all and (codes := finder.unordered() - set(choices.kinds)):
        relabelled = _surveyed(sample, replace(choices, categorical=choices.categorical | codes))
        plain = replace(plain, codec=relabelled.codec, rows=relabelled.rows)
        finder = KindFinder(sample, plain.schema, plain.rows, plain.order, segments)
    schema = finder.schema(choices.kinds)
    columns = with_stated_bounds(list(schema.columns), options, sample.names)
    prepared = plain.with_schema(msgspec.structs.replace(schema, columns=tuple(columns)))

    known, found = prepared.known(), []
    stated = list(stated_rules(options, known))
    if not options.no_rules:
        is_whole = len(sample.tables) == 1 and len(sample.rows) == sample.n_rows
        in_order = (
            known.take(prepared.order)
            if choices.is_series and prepared.order is not None
            else known
        )
        found = find_rules(Search(in_order, prepared.series, is_whole))
    if options.fill_all:  # every hole is filled, and from its own row
        found = [rule for rule in found if not (rule.reads_the_file or isinstance(rule, LEAVING))]
    return replace(prepared, rules=tuple(overruled(found, stated, options.no_rules)))
