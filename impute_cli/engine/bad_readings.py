"""The sources of a run, with the readings that its options reject turned into holes."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager

from impute_cli.bundle import Bundle
from impute_cli.columns.na_where import with_na_where
from impute_cli.engine.screening import without_faults
from impute_cli.models.contract import Progress
from impute_cli.options import Options
from impute_cli.tables.source import Source


@contextmanager
def without_bad_readings(
    sources: Sequence[Source],
    context: Sequence[Source],
    bundle: Bundle | None,
    options: Options,
    progress: Progress,
) -> Generator[tuple[list[Source], list[Source]]]:
    """With no bundle, what is usual is found first, so that no model learns from a fault."""
    own, earlier = (
        [with_na_where(source, options) for source in some] for some in (sources, context)
    )
    if not options.na_faults:
        yield own, earlier
        return
    from impute_cli.engine.train import read_for_training, understood

    with ExitStack() as stack:
        own, earlier = (
            [stack.enter_context(s.replayable()) for s in some] for some in (own, earlier)
        )
        bundle = bundle or understood(read_for_training(own, options, progress), options, progress)
        progress("Checking", 0)
        yield (
            [without_faults(source, bundle, options, earlier) for source in own],
            [without_faults(source, bundle, options) for source in earlier],
        )
