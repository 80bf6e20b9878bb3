"""Describe a data file and its holes, or a bundle, without fitting anything."""

from typing import Any

import msgspec
import numpy as np

from impute_cli.bundle import Bundle
from impute_cli.columns.codec import Codec
from impute_cli.columns.kinds.registry import kind_names
from impute_cli.columns.na_where import with_na_where
from impute_cli.columns.rows import Rows
from impute_cli.engine.gap_lengths import GapLengths
from impute_cli.engine.hole_map import HoleMap
from impute_cli.engine.outcome import (
    AS_IF_WIDE,
    describe_long_form,
    describe_series,
    rule_outcome,
    summarize,
)
from impute_cli.engine.prepare import prepare
from impute_cli.engine.remarks import Checked
from impute_cli.engine.rules_in_force import rules_in_force
from impute_cli.engine.screening import checked
from impute_cli.engine.tally import RuleTally
from impute_cli.engine.train import understood
from impute_cli.layout.pivot import as_wide
from impute_cli.layout.segments import Stamps
from impute_cli.layout.stamping import Stamper
from impute_cli.models.contract import Progress, no_progress
from impute_cli.options import Options
from impute_cli.tables.base import Batch, numbered
from impute_cli.tables.source import Source
from impute_cli.threads import n_threads, ordered_map

_N_BINS, _N_PATTERNS = 120, 8


def inspect_bundle(bundle: Bundle) -> dict[str, Any]:
    manifest = bundle.manifest
    columns = [
        {
            "name": column.name,
            "role": column.role_name,
            "reason": column.reason,
            "filled": column.is_filled,
            "kinds": [kind.describe() for kind in column.kinds],
            "kind_names": kind_names(column.kinds),
            "markers": [
                *column.holes.spellings,
                *column.holes.bare_spellings,
                *(f"{m:.10g}" for m in column.holes.markers),
            ],
            "held_out": msgspec.to_builtins(manifest.errors.get(column.name)),
        }
        for column in manifest.schema.columns
    ]
    return {
        "kind": "bundle",
        "format": bundle.saved_format,
        "version": manifest.version,
        "model": manifest.model,
        "settings": manifest.settings | (manifest.predictor or {}),
        "effort": manifest.effort,
        "seed": manifest.seed,
        "rows": manifest.n_rows,
        "rows_sampled": manifest.n_rows_sampled,
        "series": describe_series(manifest),
        "long_form": describe_long_form(manifest),
        "columns": columns,
        "rules": msgspec.to_builtins(
            [rule_outcome(rule, manifest.schema, RuleTally()) for rule in manifest.rules]
        ),
    }


def inspect_table(
    source: Source, options: Options, progress: Progress = no_progress
) -> dict[str, Any]:
    with with_na_where(source, options).replayable() as source:
        prepared = prepare([source], options, progress)
        bundle = understood(prepared, options, progress)
        manifest, n_rows, health = (
            bundle.manifest,
            prepared.sample.n_rows + prepared.sample.n_empty,
            None,
        )
        if manifest.series and not manifest.series.is_panel:
            with checked(source, bundle, options, (), is_new_data=False) as (run, _):
                faults, warnings = run.faults()
            health = Checked(faults, knows_the_seasons=True)
        n_bins = min(_N_BINS, max(n_rows, 1))
        if manifest.long_form:
            options = manifest.long_form.for_the_wide_table(
                options, [c.name for c in manifest.long_form.schema.columns]
            )
        source, series = as_wide(source, manifest.long_form), manifest.series
        with source.open(options) as table:
            codec = Codec(manifest.schema, table, options, manifest.wild)
            rulebook, *_ = rules_in_force(manifest, codec, source, options, is_just_fitted=True)
            stamps_of, gaps = (
                series and Stamper(series, codec),
                GapLengths(len(codec.columns), series),
            )

            def mapped(item: tuple[Batch, int]) -> tuple[HoleMap, Rows, Stamps | None]:
                rows = rulebook.apply(codec, codec.encode(*item))
                return (
                    HoleMap(codec, rulebook.rules, rows, n_rows, n_bins),
                    rows,
                    stamps_of(item[0]) if stamps_of else None,
                )

            holes = mapped((table.head.split(0)[0], 0))[0]
            for more, rows, stamps in ordered_map(
                mapped, numbered(table.batches()), n_threads(options)
            ):
                holes.add(more)
                gaps.add(rows, stamps)
                progress("Counting", table.share_read())
            dialect = table.describe() | ({} if table.is_typed else {"decimal": codec.decimal})
        if gaps.needs_a_sort and stamps_of:
            with source.open(options) as again:
                gaps.count_sorted(
                    (codec.encode(batch), stamps_of(batch)) for batch in again.batches()
                )
    outcome = summarize(manifest, codec, holes.tallies, codec.stated, health)
    rows_in_bin = np.diff(-(-np.arange(n_bins + 1) * n_rows // n_bins)).clip(1)
    columns = [
        {
            "name": column.name,
            "role": column.role_name,
            "reason": column.reason,
            "filled": column.is_filled,
            "kinds": outcome.columns[position].kinds,
            "kind_names": kind_names(column.kinds),
            "holes": outcome.columns[position].holes,
            "markers": outcome.columns[position].markers,
            "longest_gap": int(gaps.longest[position]),
            "map": (holes.bins[position] / rows_in_bin).round(4).tolist(),
        }
        for position, column in enumerate(codec.columns)
    ]
    patterns = [
        {"columns": [table.names[i] for i in positions], "rows": n}
        for positions, n in holes.commonest_patterns(_N_PATTERNS)
    ]
    return {
        "kind": "table",
        "input": table.name,
        "rows": n_rows,
        "dialect": dialect,
        "series": outcome.series,
        "long_form": outcome.long_form,
        "columns": columns,
        "rules": msgspec.to_builtins(outcome.rules),
        "patterns": patterns,
        "notes": prepared.sample.notes
        + outcome.notes
        + prepared.notes
        + [AS_IF_WIDE] * bool(manifest.long_form),
        "warnings": (warnings if health else []) + outcome.warnings,
        "faults": msgspec.to_builtins(health.faults if health else []),
        "rejected": dict(prepared.sample.rejected),
    }
