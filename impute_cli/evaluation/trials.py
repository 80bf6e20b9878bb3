"""Set each repeat's question: which cells and labels are hidden, and what they really are."""

import msgspec
import numpy as np

from impute_cli.columns.column import Column
from impute_cli.columns.matrix import Wild
from impute_cli.columns.names import locate
from impute_cli.columns.reading import Reading
from impute_cli.columns.sample import Sample
from impute_cli.engine.prepared import Prepared, encoded
from impute_cli.errors import ImputeError, listing
from impute_cli.evaluation.masks import choose_hidden
from impute_cli.evaluation.metrics import Trial
from impute_cli.layout.timeline import run_lengths

_TEST_SHARE = 0.3


def _truth_of(reading: Reading, column: Column) -> np.ndarray:
    """A label that the fit never saw is -1: no fill can get it right."""
    is_new_label = np.isnan(reading.values) & ~reading.is_hole & bool(column.labels)
    is_new_label &= bool(reading.odd)  # and not a code that is kept
    return np.where(is_new_label, -1, reading.values)


def by_column(prepared: Prepared, by_input: np.ndarray) -> np.ndarray:
    codec = prepared.codec
    return by_input[
        :, [codec.inputs_of[codec.positions[c.name]][0] for c in prepared.schema.modelled]
    ]


def known_values(prepared: Prepared) -> np.ndarray:
    """(rows, modelled columns) in the columns' units, with NaN for holes, strays and wild readings."""
    values = np.column_stack(
        [_truth_of(prepared.reading(c.name), c) for c in prepared.schema.modelled]
    )
    return np.where(by_column(prepared, prepared.matrix.is_wild), np.nan, values)


def hiding_trial(
    prepared: Prepared, pattern: str, rate: float, rng: np.random.Generator, tests_all_labels: bool
) -> Trial:
    columns, truth = prepared.schema.modelled, known_values(prepared)
    is_open = np.array([column.is_filled for column in columns])
    hidden = choose_hidden(pattern, prepared.in_order(truth), is_open, rate, rng)
    trial = Trial(columns, truth, prepared.in_file_order(hidden))
    if pattern == "blocks" or prepared.series:
        trial.gap_lengths = _gap_lengths(prepared, trial)
    if (target := prepared.schema.target) and target.name in prepared.codec.positions:
        labels = _truth_of(prepared.reading(target.name), target)
        labelled = rng.permutation(np.flatnonzero(~np.isnan(labels)))
        trial.labels = labels.copy()
        trial.labels[
            labelled[
                len(labelled) if tests_all_labels else max(int(_TEST_SHARE * len(labelled)), 1) :
            ]
        ] = np.nan
    if not trial.is_hidden.any() and trial.labels is None:
        raise ImputeError("No cell was hidden, so there is nothing to score. Raise --rate.")
    return trial


def truth_trial(prepared: Prepared, complete: Sample) -> Trial:
    """The file's real holes, against a copy that has their values."""
    columns, source = prepared.schema.modelled, complete.name
    positions = locate(prepared.schema.input_names, complete.names)
    if missing := [column.name for column in columns if column.name not in positions]:
        raise ImputeError(f"--truth: {source} lacks {listing(missing)}.")
    if complete.n_rows != prepared.sample.n_rows:
        raise ImputeError(
            f"--truth: {source} has {complete.n_rows:,} rows, not {prepared.sample.n_rows:,}."
        )

    copy = encoded(
        complete, msgspec.structs.replace(prepared.schema, columns=tuple(columns)), Wild("all")
    )
    truth = np.column_stack([_truth_of(copy.reading(column.name), column) for column in columns])
    known = known_values(prepared)
    is_compared = ~np.isnan(known + truth)
    if (~np.isclose(known, truth, rtol=1e-4))[is_compared].sum() > 0.05 * is_compared.sum():
        raise ImputeError(
            f"--truth: {source} disagrees with the observed cells. Are its rows in the same order?"
        )
    hidden = (
        by_column(prepared, prepared.matrix.is_hole)
        & ~np.isnan(truth)
        & [column.is_filled for column in columns]
    )
    if not hidden.any():
        raise ImputeError(f"--truth: {source} has a value for none of the holes.")
    trial = Trial(columns, np.where(hidden, truth, known), hidden)
    trial.gap_lengths = _gap_lengths(prepared, trial) if prepared.series else None
    return trial


def _gap_lengths(prepared: Prepared, trial: Trial) -> np.ndarray:
    is_hole = prepared.in_order(trial.is_hidden | np.isnan(trial.truth))
    runs, lengths = run_lengths(is_hole), np.zeros(is_hole.T.shape, int)
    lengths[is_hole.T] = np.repeat(runs, runs)
    return prepared.in_file_order(lengths.T)
