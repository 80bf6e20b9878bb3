"""Fill a table and write it out, with a bundle or with a model fitted on the spot."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from impute_cli.bundle import Bundle, Manifest
from impute_cli.errors import ImputeError, count, explain
from impute_cli.jobs.binding import Work
from impute_cli.jobs.filler import Filler
from impute_cli.jobs.outcome import Outcome
from impute_cli.jobs.output import Output
from impute_cli.models.contract import Progress, no_progress
from impute_cli.models.parts.devices import cuda_failed, is_cuda_failure, require_cuda
from impute_cli.options import Options
from impute_cli.tables.base import Patch, Writer
from impute_cli.tables.source import Source
from impute_cli.threads import one_blas_thread


class Fitted(NamedTuple):
    bundle: Bundle
    notes: list[str]


class Patcher(Protocol):
    """What a run does to each batch."""

    @property
    def added_names(self) -> list[str]: ...

    def patch(self, work: Work, draw: int | None) -> Patch: ...


def impute(
    source: Source,
    output: Output,
    bundle: Bundle | None,
    options: Options,
    context: Sequence[Source] = (),
    progress: Progress = no_progress,
) -> tuple[Outcome, Bundle]:
    with with_bundle(source, bundle, options, progress) as (source, fitted):
        outcome = rewrite(source, output, fitted, options, lambda filler: filler, context, progress)
    if not fitted.bundle.manifest.schema.inputs and outcome.rows and not outcome.filled:
        outcome.warnings.append(
            "No column holds numbers or labels to learn from, so nothing was filled."
        )
    return outcome, fitted.bundle


@contextmanager
def with_bundle(
    source: Source, bundle: Bundle | None, options: Options, progress: Progress
) -> Iterator[tuple[Source, Fitted]]:
    """The given bundle or one fitted to the source, and a source that can still be read."""
    if bundle:
        options.refuse_fit_options()
        if options.device == "cuda":
            require_cuda()
        yield source, Fitted(bundle, [])
        return
    from impute_cli.jobs.fit import read_and_prepare, train  # a bundle's run never loads it

    with source.replayable() as source:
        prepared = read_and_prepare([source], options, progress)
        sample = prepared.sample
        has_holes = any(
            prepared.readings[c.name].is_hole.any() for c in prepared.schema.columns if c.is_filled
        )
        is_needed = (
            has_holes
            or len(sample.rows) < sample.n_rows
            or options.insert_rows
            or bool(options.target)
        )
        yield source, Fitted(train(prepared, options, progress, is_needed), prepared.notes)


def rewrite(
    source: Source,
    output: Output,
    fitted: Fitted,
    options: Options,
    patcher_of: Callable[[Filler], Patcher],
    context: Sequence[Source],
    progress: Progress,
) -> Outcome:
    """Write the table with its patches, once for each draw."""
    options = replace(
        options, expected_names=tuple(c.name for c in fitted.bundle.manifest.schema.inputs)
    )
    options = replace(
        options, batch_bytes=options.batch_bytes or _batch_bytes(fitted.bundle.manifest, options)
    )
    draws = range(not options.with_original, options.draws + 1) if options.draws else [None]
    writer = None
    with one_blas_thread(), source.replayable() if options.draws else nullcontext(source) as source:
        for number, draw in enumerate(draws):
            with source.open(options) as table:
                filler = Filler(fitted.bundle, source, table, options, context)
                patcher = patcher_of(filler)
                writer = writer or output.writer(filler.binding, patcher.added_names)
                progress("Filling", number / len(draws))
                with _saying_how_far(filler, output):
                    for prepared in filler.run(
                        partial(_prepared, writer, output, patcher, draw, draw == draws[-1])
                    ):
                        writer.write(prepared)
                        progress("Filling", (number + table.share_read()) / len(draws))
                    if draw == draws[-1]:
                        writer.finish()
    outcome = filler.outcome()
    outcome.notes += fitted.notes
    outcome.output = output.name
    outcome.warnings += writer.warnings() if writer else []
    return outcome


def _batch_bytes(manifest: Manifest, options: Options) -> int | None:
    """Neighbours and intervals take several times a row's own memory, so their batches are smaller."""
    if not (manifest.series or options.interval or options.draws):
        return None
    n_rows = 2_000
    if (
        series := manifest.series
    ):  # a batch should outweigh the neighbours that are read again with it
        n_rows = max(n_rows, 2 * series.n_groups * series.lookahead // series.rhythm.step)
    return min(max(1_200_000, 8 * n_rows * len(manifest.schema.columns)), 24 << 20)


def _prepared(
    writer: Writer, output: Output, patcher: Patcher, draw: int | None, is_last: bool, work: Work
) -> object:
    if output.is_in_place and work.batch.ends_in_mid_line():
        is_last_row = np.arange(work.batch.n_rows)[:, None] == work.batch.n_rows - 1
        work.leave(is_last_row, "the last line is unfinished", [work.wanted.shape[1] - 1])
    # Comments and footers come once, with the last copy of the table.
    return writer.prepare(
        work.batch if is_last else work.batch.rows_only(), patcher.patch(work, draw)
    )


@contextmanager
def _saying_how_far(filler: Filler, output: Output) -> Iterator[None]:
    """What has gone down a pipe cannot be taken back, so a failure says how much that was."""
    try:
        yield
    except BrokenPipeError:
        raise
    except (ImputeError, OSError, RuntimeError) as failure:
        if isinstance(failure, RuntimeError) and not is_cuda_failure(failure):
            raise
        error = cuda_failed(failure) if is_cuda_failure(failure) else failure
        if not (output.is_stream and filler.n_rows):
            raise error from None
        written = count(filler.n_rows, "row")
        raise ImputeError(
            f"{explain(error)} The output is incomplete: it stops after {written}."
        ) from None
