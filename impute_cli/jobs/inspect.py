"""Describe a data file and its holes, or a bundle, without fitting anything."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from impute_cli.bundle import FORMAT, Bundle
from impute_cli.columns.column import Role
from impute_cli.jobs.binding import Binding
from impute_cli.jobs.fit import train
from impute_cli.jobs.outcome import describe_series, summarize
from impute_cli.jobs.prepare import prepare
from impute_cli.jobs.sample import draw_sample
from impute_cli.jobs.series.candidates import has_clock
from impute_cli.jobs.tally import Tally
from impute_cli.models.contract import Progress, no_progress
from impute_cli.models.parts.outages import run_lengths
from impute_cli.options import Options
from impute_cli.tables.base import Batch, numbered
from impute_cli.tables.source import Source
from impute_cli.threads import n_threads, ordered_map

N_MAP_BINS = 120
_N_PATTERNS, _MOST_PATTERNS = 8, 20_000


def binned(shares: np.ndarray, n_bins: int) -> np.ndarray:
    """Means over stretches of nearly one length, the longer ones spread evenly."""
    which = np.arange(len(shares)) * n_bins // len(shares)
    return np.bincount(which, shares) / np.bincount(which)


def inspect_bundle(bundle: Bundle) -> dict[str, Any]:
    manifest = bundle.manifest
    columns = [
        {
            "name": column.name,
            "role": column.kind,
            "reason": column.reason,
            "filled": column.is_filled,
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
        "format": FORMAT,
        "version": manifest.version,
        "model": manifest.model,
        "settings": manifest.settings | (manifest.predictor or {}),
        "effort": manifest.effort,
        "seed": manifest.seed,
        "rows": manifest.n_rows,
        "rows_sampled": manifest.n_rows_sampled,
        "series": describe_series(manifest),
        "columns": columns,
    }


@dataclass
class _Holes:
    """The holes of some consecutive rows."""

    tallies: list[Tally]
    patterns: Counter[bytes]
    bins: np.ndarray  # (N_MAP_BINS, columns) holes in each stretch of the file
    n_rows: int
    leading: np.ndarray  # (columns,) runs of holes: at the start, at the end, and the longest
    trailing: np.ndarray
    longest: np.ndarray

    def add(self, later: "_Holes") -> None:
        for total, tally in zip(self.tallies, later.tallies, strict=True):
            total.add(tally)
        self.patterns.update(later.patterns)
        if len(self.patterns) > _MOST_PATTERNS:
            self.patterns = Counter(dict(self.patterns.most_common(_MOST_PATTERNS // 4)))
        self.bins += later.bins
        self.longest = np.max([self.longest, later.longest, self.trailing + later.leading], axis=0)
        self.trailing = later.trailing + self.trailing * (later.trailing == later.n_rows)


def inspect_table(
    source: Source, options: Options, progress: Progress = no_progress
) -> dict[str, Any]:
    with source.replayable() as source:
        sample = draw_sample(
            [source], options, lambda t: not options.no_time and has_clock(t, options), progress
        )
        prepared = prepare(sample, options, may_use_time=not options.no_time)
        manifest = train(
            prepared, replace(options, model="mean"), progress, is_needed=False
        ).manifest
        with source.open(options) as table:
            binding = Binding(manifest, table, options)
            n_bins = min(N_MAP_BINS, max(sample.n_rows, 1))
            holes = _count(binding, table.head.split(0)[0], 0, n_bins)
            for more in ordered_map(
                lambda item: _count(binding, *item, n_bins),
                numbered(table.batches()),
                n_threads(options),
            ):
                holes.add(more)
                progress("Counting", table.share_read())
            outcome = summarize(
                manifest,
                table.name,
                sample.n_rows,
                binding.columns,
                holes.tallies,
                binding.is_waived,
                binding.stated,
            )
            dialect = table.describe() | ({"decimal": binding.decimal} if table.delimiter else {})

    rows_in_bin = np.diff(-(-np.arange(n_bins + 1) * sample.n_rows // n_bins)).clip(1)
    columns = [
        {
            "name": column.name,
            "role": column.kind,
            "reason": column.reason,
            "filled": column.is_filled,
            "holes": counted.holes,
            "markers": counted.markers,
            "longest_gap": int(holes.longest[position]),
            "map": (holes.bins[:, position] / rows_in_bin).round(4).tolist(),
        }
        for position, (column, counted) in enumerate(
            zip(binding.columns, outcome.columns, strict=True)
        )
    ]
    patterns = [
        {
            "columns": [
                table.names[i] for i in np.flatnonzero(np.unpackbits(np.frombuffer(bits, np.uint8)))
            ],
            "rows": n,
        }
        for bits, n in sorted(holes.patterns.items(), key=lambda item: (-item[1], item[0]))[
            :_N_PATTERNS
        ]
    ]
    notes = [note for note in outcome.notes if not note.startswith("Fitted on")]
    return {
        "kind": "table",
        "input": table.name,
        "rows": sample.n_rows,
        "dialect": dialect,
        "series": outcome.series,
        "columns": columns,
        "patterns": patterns,
        "notes": sample.notes + notes + prepared.notes,
        "warnings": outcome.warnings,
    }


def _count(binding: Binding, batch: Batch, first_row: int, n_bins: int) -> _Holes:
    work = binding.read(batch, first_row)
    by_column = np.array([reading.is_hole for reading in work.readings])
    # Flags and dead channels are in nearly every row's pattern, and would only hide the others.
    is_told = np.array(
        [column.role not in (Role.FLAG, Role.EMPTY, Role.SPARSE) for column in binding.columns]
    )
    packed = np.packbits(by_column & is_told[:, None], axis=0).T.copy()
    kinds, counts = np.unique(packed.view(f"V{packed.shape[1]}"), return_counts=True)

    which = (first_row + np.arange(batch.n_rows)) * n_bins // max(binding.manifest.n_rows, 1)
    bins = np.array(
        [np.bincount(which[is_hole], minlength=n_bins)[:n_bins] for is_hole in by_column]
    ).T
    padded = np.pad(by_column, ((0, 0), (1, 1)))
    longest = np.array([run_lengths(is_hole[:, None]).max(initial=0) for is_hole in by_column])
    patterns = Counter(dict(zip(kinds.tolist(), counts.tolist(), strict=True)))
    return _Holes(
        work.tallies,
        patterns,
        bins,
        batch.n_rows,
        padded[:, 1:].argmin(axis=1),
        padded[:, -2::-1].argmin(axis=1),
        longest,
    )
