"""Write a table back with its patches, once for each draw."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from impute_cli.bundle import Bundle, Manifest
from impute_cli.engine.decode import Filled
from impute_cli.engine.estimate import Request
from impute_cli.engine.fill import Filler
from impute_cli.engine.long_run import LongRun
from impute_cli.engine.observers import NOBODY, Audience
from impute_cli.engine.outcome import Outcome
from impute_cli.engine.output import Output
from impute_cli.engine.rules_in_force import needs_two_passes
from impute_cli.engine.series import fits_in_memory
from impute_cli.errors import ImputeError, count, explain
from impute_cli.layout.pivot import as_wide
from impute_cli.models.contract import Progress
from impute_cli.models.nn.devices import cuda_failed, is_cuda_failure
from impute_cli.options import Options
from impute_cli.tables.base import Batch, Patch, Writer
from impute_cli.tables.source import Source

Ready = tuple[int, object]  # a batch's number of rows, and the batch as its writer wants it


class Patcher(Protocol):
    """What a run does to each batch."""

    request: Request
    added_names: list[str]

    def patch(self, filled: Filled) -> Patch: ...


def rewrite(
    source: Source,
    output: Output,
    bundle: Bundle,
    options: Options,
    patcher_of: Callable[[Filler, Any], Patcher],
    context: Sequence[Source],
    progress: Progress,
    is_just_fitted: bool,
    audience: Audience = NOBODY,
) -> Outcome:
    options = replace(
        options, batch_bytes=options.batch_bytes or _batch_bytes(bundle.manifest, options)
    )
    draws = range(not options.with_original, options.draws + 1) if options.draws else [None]
    manifest, writer = bundle.manifest, None
    names = manifest.long_form.long_names if manifest.long_form else manifest.schema.input_names
    may_overlap = context and manifest.series and manifest.series.is_panel
    is_read_again = options.draws or may_overlap or needs_two_passes(manifest, options)
    with ExitStack() as stack:
        source = stack.enter_context(source.replayable()) if is_read_again else source
        context = [stack.enter_context(own.replayable()) for own in context]
        wide_context = [as_wide(own, manifest.long_form) for own in context]
        for number, draw in enumerate(draws):
            with source.open(options, names) as table:
                long = manifest.long_form and LongRun(
                    bundle, source, table, options, context, output.is_in_place, not is_just_fitted
                )
                read = (long.wide, long.wide, long.options) if long else (source, table, options)
                filler = Filler(
                    bundle, *read, wide_context, output.is_in_place, is_just_fitted, audience
                )
                patcher, is_last = patcher_of(filler, draw), draw == draws[-1]
                added = long.added_names(patcher) if long else patcher.added_names
                writer = writer or output.writer(
                    (long or filler).codec, added, options.with_original
                )
                progress("Filling", number / len(draws))
                prepare = partial(_prepared, writer, is_last)
                ready = (
                    long.run(filler, patcher, prepare)
                    if long
                    else _patched(filler, patcher, prepare)
                )
                with _saying_how_far(output) as written:
                    for n_rows, prepared in ready:
                        writer.write(prepared)
                        written.append(n_rows)
                        progress("Filling", (number + table.share_read()) / len(draws))
                    if is_last:
                        writer.finish()
    outcome = filler.outcome()
    if long:
        long.amend(outcome)
    outcome.output = output.name
    outcome.warnings += writer.warnings() if writer else []
    return outcome


def _batch_bytes(manifest: Manifest, options: Options) -> int | None:
    """Neighbours and intervals take several times a row's own memory, so their batches are smaller."""
    series, n_rows = manifest.series, 2_000
    if not (series or options.interval or options.draws):
        return None
    if series and fits_in_memory(manifest, series.n_groups):
        # A batch should outweigh the neighbours that are read again with it
        n_rows = max(
            n_rows, (series.n_groups + 1) * series.frequency.lookahead // series.frequency.step
        )
    return min(
        max(1_200_000 if series else 2_000_000, 8 * n_rows * len(manifest.schema.columns)), 24 << 20
    )


def _patched(
    filler: Filler, patcher: Patcher, prepare: Callable[[Batch, Patch], Ready]
) -> Iterator[Ready]:
    return filler.run(patcher.request, lambda filled: prepare(filled.batch, patcher.patch(filled)))


def _prepared(writer: Writer, is_last: bool, batch: Batch, patch: Patch) -> Ready:
    # Comments and footers come once, with the last copy of the table.
    return batch.n_rows, writer.prepare(batch if is_last else batch.rows_only(), patch)


@contextmanager
def _saying_how_far(output: Output) -> Generator[list[int]]:
    """What has gone down a pipe cannot be taken back, so a failure says how much that was."""
    n_rows: list[int] = []
    try:
        yield n_rows
    except BrokenPipeError:
        raise
    except (ImputeError, OSError, RuntimeError) as failure:
        if isinstance(failure, RuntimeError) and not is_cuda_failure(failure):
            raise
        error = cuda_failed(failure) if is_cuda_failure(failure) else failure
        if not (output.is_stream and any(n_rows)):
            raise error from None
        written = count(sum(n_rows), "row")
        raise ImputeError(
            f"{explain(error)} The output is incomplete: it stops after {written}."
        ) from None
