"""Sample a large table by its layout: whole subjects, or the same long runs of time of them all."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np
import polars as pl

from impute_cli.columns.clock import NO_TIME
from impute_cli.columns.names import locate
from impute_cli.columns.sample import Sample
from impute_cli.engine.sampling import Chances
from impute_cli.layout.detection import Layout
from impute_cli.layout.frequency import usual_step
from impute_cli.layout.long_form import LongForm
from impute_cli.layout.placing import Placer
from impute_cli.layout.segments import Stamps, key_text
from impute_cli.models.stats.chance import row_chances
from impute_cli.options import Options
from impute_cli.tables.base import Batch, Table
from impute_cli.tables.source import Source

_MOST_GROWTH = 2.6  # of a sample
_FEWEST_STEPS, _USUAL_STEPS, _AMPLE_STEPS = 100, 300, 600  # in a run
_MOST_RUNS = 24


def by_subjects(first: Sample, layout: Layout, seed: int) -> tuple[Chances, int, bool]:
    """With the number of rows to take, and whether that meets every subject.

    `first` is a sample of the usual size.
    """
    placer, (clock, by, has_clock) = Placer(first, layout.clock), layout
    timeline, size = placer.place(by), len(first.rows)
    counts = np.bincount(timeline.subjects)
    # Those that were met once or twice tell how many were not met (Chao's estimate).
    n_subjects = len(counts) + (counts == 1).sum() ** 2 / (2 * (counts == 2).sum() + 2)
    times = timeline.stamped[timeline.segments >= 0]
    start, step = (
        times.min(),
        max(min(int(np.ptp(times) * n_subjects // first.n_rows), usual_step(timeline)), 1),
    )
    # Neighbours are only found among subjects that are all in the sample.
    is_long = has_clock and bool(clock.columns) and first.n_rows >= _FEWEST_STEPS * n_subjects
    if takes_all := is_long and _FEWEST_STEPS * n_subjects <= _MOST_GROWTH * size:
        size = int(np.clip(_USUAL_STEPS * n_subjects, size, _MOST_GROWTH * size))
        n_runs = min(np.ceil(size / n_subjects / _AMPLE_STEPS), _MOST_RUNS)
        length = np.ceil(size / n_subjects / n_runs) + 1
    else:
        length = size // _MOST_RUNS + 1
        start -= step * length // 2
    style = first.profile(clock.columns[0]).style if clock.columns else first.profiles[0].style

    def of_table(table: Table) -> Callable[[Batch, np.ndarray], np.ndarray]:
        positions = locate([*clock.columns, *by], table.names)

        def chances(batch: Batch, rows: np.ndarray) -> np.ndarray:
            absent = pl.repeat(None, batch.n_rows, dtype=pl.String, eager=True)
            cells = [
                [batch.cells(positions[n]) if n in positions else absent for n in names]
                for names in (clock.columns, by)
            ]
            stamps = Stamps.read(clock, cells[0], cells[1], batch.n_rows, style)
            runs = np.where(
                stamps.elapsed == NO_TIME, rows, (stamps.elapsed - start) // int(length * step)
            )
            if not clock.columns and n_subjects < _MOST_RUNS:
                runs = rows // int(length)
            if takes_all:  # the last run to be taken is cut short in time
                return row_chances(seed, runs) + 1e-9 * (
                    (stamps.elapsed - start) / (length * step) % 1
                )
            return row_chances(seed, runs, stamps.groups.hash().to_numpy())

        return chances

    return of_table, size, bool(takes_all)


def variables_in(sources: Sequence[Source], options: Options, long_form: LongForm) -> LongForm:
    """With the variables that a sample has missed."""
    steps = dict(zip(long_form.variables, long_form.own_steps, strict=False))
    names = dict.fromkeys(long_form.variables)
    for source in sources:
        with source.open(options, long_form.long_names) as table:
            for position in locate([long_form.variable], table.names).values():
                for batch in table.batches():
                    names |= dict.fromkeys(
                        key_text(batch.cells(position)).drop_nulls().unique(maintain_order=True)
                    )
    own_steps = tuple(steps.get(name, min(steps.values())) for name in names) if steps else ()
    return msgspec.structs.replace(long_form, variables=tuple(names), own_steps=own_steps)
