"""Write a table back with its patches, once for each draw."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from impute_cli.bundle import Bundle, Manifest
from impute_cli.engine.decode import Filled
from impute_cli.engine.estimate import Request
from impute_cli.engine.fill import Filler
from impute_cli.engine.outcome import Outcome
from impute_cli.engine.output import Output
from impute_cli.engine.rules_in_force import needs_two_passes
from impute_cli.errors import ImputeError, count, explain
from impute_cli.models.contract import Progress
from impute_cli.models.nn.devices import cuda_failed, is_cuda_failure
from impute_cli.options import Options
from impute_cli.tables.base import Patch, Writer
from impute_cli.tables.source import Source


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
) -> Outcome:
    options = replace(
        options, batch_bytes=options.batch_bytes or _batch_bytes(bundle.manifest, options)
    )
    draws = range(not options.with_original, options.draws + 1) if options.draws else [None]
    writer = None
    is_read_again = options.draws or needs_two_passes(bundle.manifest, options)
    with source.replayable() if is_read_again else nullcontext(source) as source:
        for number, draw in enumerate(draws):
            with source.open(options, bundle.manifest.schema.input_names) as table:
                filler = Filler(
                    bundle, source, table, options, context, output.is_in_place, is_just_fitted
                )
                patcher, is_last = patcher_of(filler, draw), draw == draws[-1]
                writer = writer or output.writer(
                    filler.codec, patcher.added_names, options.with_original
                )
                progress("Filling", number / len(draws))
                with _saying_how_far(filler, output):
                    for prepared in filler.run(
                        patcher.request, partial(_prepared, writer, patcher, is_last)
                    ):
                        writer.write(prepared)
                        progress("Filling", (number + table.share_read()) / len(draws))
                    if is_last:
                        writer.finish()
    outcome = filler.outcome()
    outcome.output = output.name
    outcome.warnings += writer.warnings() if writer else []
    return outcome


def _batch_bytes(manifest: Manifest, options: Options) -> int | None:
    """Neighbours and intervals take several times a row's own memory, so their batches are smaller."""
    series, n_rows = manifest.series, 2_000
    if not (series or options.interval or options.draws):
        return None
    if series:  # a batch should outweigh the neighbours that are read again with it
        n_rows = max(
            n_rows, 2 * series.n_groups * series.frequency.lookahead // series.frequency.step
        )
    return min(max(1_200_000, 8 * n_rows * len(manifest.schema.columns)), 24 << 20)


def _prepared(writer: Writer, patcher: Patcher, is_last: bool, filled: Filled) -> object:
    # Comments and footers come once, with the last copy of the table.
    return writer.prepare(
        filled.batch if is_last else filled.batch.rows_only(), patcher.patch(filled)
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
        if not (output.is_stream and filler.tallies.n_rows):
            raise error from None
        written = count(filler.tallies.n_rows, "row")
        raise ImputeError(
            f"{explain(error)} The output is incomplete: it stops after {written}."
        ) from None
