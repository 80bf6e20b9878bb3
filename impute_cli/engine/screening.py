"""Read a series through for its health, and take out the flat lines and spikes that it has."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from impute_cli.bundle import Bundle
from impute_cli.columns.codec import Codec
from impute_cli.columns.names import locate
from impute_cli.engine.series import SeriesRun
from impute_cli.errors import UsageError
from impute_cli.layout.pivot import as_wide
from impute_cli.options import Options
from impute_cli.tables.base import Batch, Table, numbered
from impute_cli.tables.cells import Cells
from impute_cli.tables.screened import Screen, ScreenedSource
from impute_cli.tables.source import Source
from impute_cli.threads import n_threads, one_blas_thread


@contextmanager
def checked(
    source: Source, bundle: Bundle, options: Options, context: Sequence[Source], is_new_data: bool
) -> Generator[tuple[SeriesRun, Codec]]:
    """All sources can be read again."""
    manifest, form = bundle.manifest, bundle.manifest.long_form
    options = replace(options, insert_rows=False, step=None)
    if form:
        options = form.for_the_wide_table(options, [column.name for column in form.schema.columns])
    source, *context = (as_wide(own, form) for own in (source, *context))
    with source.open(options, manifest.schema.input_names) as table, one_blas_thread():
        codec = Codec(manifest.schema, table, options, manifest.wild)
        series = SeriesRun(bundle, codec, source, options, context, is_new_data)
        series.check(min(n_threads(options), 2))
        yield series, codec


def without_faults(
    source: Source, bundle: Bundle, options: Options, context: Sequence[Source] = ()
) -> Source:
    if not bundle.manifest.series or bundle.manifest.series.is_panel:
        raise UsageError("--na-faults needs a series in time, and this is none. Try --na-where.")
    with checked(source, bundle, options, context, True) as (series, codec):
        if not (series.watch and series.watch.has_norms):
            raise UsageError(
                "--na-faults needs to know what is usual, and this bundle does not. Fit it again."
            )
        rows, inputs = np.hstack(series.watch.bad_readings)
        positions = np.array(codec.input_positions, np.int64)[inputs]
        is_filled = np.array([column.is_filled for column in codec.columns])[positions]
        rows, positions = rows[is_filled], positions[is_filled]
        bad = {codec.table.names[p]: np.unique(rows[positions == p]) for p in np.unique(positions)}
        if form := bundle.manifest.long_form:
            bad = {form.value: _in_the_long_table(codec.table, rows, positions)}

    def screen_of(table: Table) -> Screen:
        columns = locate(bad, table.names)

        def screen(batch: Batch, first_row: int) -> dict[int, np.ndarray]:
            ends = [first_row, first_row + batch.n_rows]
            return {
                columns[name]: own[slice(*np.searchsorted(own, ends))] - first_row
                for name, own in bad.items()
            }

        return screen

    return ScreenedSource(source, screen_of)


def _in_the_long_table(wide: Table, rows: np.ndarray, positions: np.ndarray) -> np.ndarray:
    found = [rows[:0]]
    for batch, first_row in numbered(wide.batches()):
        assert isinstance(batch, Cells) and batch.origins is not None
        own = (rows >= first_row) & (rows < first_row + batch.n_rows)
        found.append(batch.origins[rows[own] - first_row, positions[own]])
    return np.unique(np.concatenate(found))
