"""The rules for one table: the bundle's and the user's, less those that the table breaks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from impute_cli.bundle import Manifest
from impute_cli.columns.codec import Codec
from impute_cli.errors import ImputeError, listing
from impute_cli.options import Options
from impute_cli.rules.contract import Rule, are_few
from impute_cli.rules.own_values import OwnValues
from impute_cli.rules.registry import overruled
from impute_cli.rules.rulebook import Rulebook, known_of
from impute_cli.rules.stated import stated_rules
from impute_cli.tables.base import Batch, numbered
from impute_cli.tables.source import Source
from impute_cli.threads import n_threads, ordered_map


def needs_two_passes(manifest: Manifest, options: Options) -> bool:
    """A series stays a stream: on a pipe, its stations' constants are held like any state."""
    is_a_stream = manifest.series and not manifest.series.is_panel
    return not (options.no_rules or is_a_stream) and any(r.reads_the_file for r in manifest.rules)


def rules_in_force(
    manifest: Manifest,
    codec: Codec,
    source: Source,
    options: Options,
    is_just_fitted: bool,
    context: Sequence[Source] = (),
) -> tuple[Rulebook, list[Rule], list[str]]:
    """And those that are set aside, and warnings. A file is read through; a pipe is judged by its first rows."""
    table, stated = codec.table, []
    if options.derive or options.fill_where:
        stated = list(stated_rules(options, known_of(codec, codec.encode(table.head))))
    rules, broken, warnings = [], [], []
    columns = {column.name: column for column in manifest.schema.columns}
    for rule in overruled(manifest.rules, stated, options.no_rules):
        if not (absent := [name for name in rule.names if name not in codec.positions]):
            rules.append(rule)
            continue
        lack = f"{table.name} lacks {listing(absent)}, which the rule that {rule.describe(columns)} needs"
        if rule.is_stated:
            raise ImputeError(f"{lack}.")
        warnings.append(f"{lack}. It was not applied.")

    rules = [rule for rule in rules if source.is_replayable or not rule.reads_the_file]
    tested = [r for r in rules if r.reads_the_file or not (r.is_stated or is_just_fitted)]
    studied: Iterable[Sequence[object]] = ()
    if tested and source.is_replayable:
        with source.open(options, manifest.schema.input_names) as again:
            studied = _studied(tested, codec, again.batches(), n_threads(options))
    elif tested:
        studied = _studied(tested, codec, [table.head], 1)
    for rule, parts in zip(tested, zip(*studied, strict=True), strict=False):
        earlier = _in_context(rule, codec, context, options) if isinstance(rule, OwnValues) else []
        informed, n_rows, n_broken = rule.informed([*parts, *earlier])
        holds = is_just_fitted or are_few(n_broken, n_rows)
        rules[rules.index(rule) : rules.index(rule) + 1] = [informed] * holds
        if not holds:
            broken.append(informed)
            warnings.append(
                f"At the fit, {rule.describe(columns)}. Here {n_broken:,} of {n_rows:,} rows break"
                " that rule, so it was not applied."
            )
    return Rulebook(rules, manifest.undeduced), broken, warnings


def _in_context(
    rule: Rule, codec: Codec, context: Sequence[Source], options: Options
) -> list[object]:
    """A subject's constant may be given only in its earlier rows."""
    studied = []
    for source in context:
        with source.open(options, codec.schema.input_names) as table:
            own = Codec(codec.schema, table, replace(options, columns=(), exclude=()), codec.wild)
            studied += [part for (part,) in _studied([rule], own, table.batches(), 1)]
    return studied


def _studied(
    rules: Sequence[Rule], codec: Codec, batches: Iterable[Batch], threads: int
) -> list[list[object]]:
    def study(item: tuple[Batch, int]) -> list[object]:
        known = known_of(codec, codec.encode(*item))
        return [rule.study(known) for rule in rules]

    return list(ordered_map(study, numbered(batches), threads))
