"""Hold batches, on disk if need be, until each of their outages is known to be short or too long."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

from impute_cli.jobs.binding import Work
from impute_cli.jobs.series.meter import Doubt, OutageMeter
from impute_cli.scratch import scratch_file

Placed = tuple[Work, set[int]]  # with the series that may yet get rows
_CELLS_IN_MEMORY = 1_000_000


@dataclass
class _Held:
    work: Work | int  # or its place in the spool
    open_series: set[int]
    doubts: list[Doubt]


def hold_for_outages(
    items: Iterable[Placed], meter: OutageMeter, is_slow: Callable[[], bool]
) -> Iterator[Placed]:
    queue: deque[_Held] = deque()
    with scratch_file() as spool:
        for work, open_series in items:
            held = _Held(work, open_series, meter.measure(work, open_series))
            in_memory = (other.work.wanted.size for other in queue if isinstance(other.work, Work))
            if sum(in_memory) > _CELLS_IN_MEMORY:
                held.work = spool.seek(0, 2)
                pickle.dump(work, spool)  # to a file of ours that has no name
            queue.append(held)
            if is_slow():
                meter.stop_waiting()
            yield from _release(queue, spool, meter, may_split=is_slow())
        meter.close(set())
        yield from _release(queue, spool, meter, may_split=False)


def _release(
    queue: deque[_Held], spool: IO[bytes], meter: OutageMeter, may_split: bool
) -> Iterator[Placed]:
    while queue:
        held = queue[0]
        undecided = (
            int(rows.min()) for _, rows, outage in held.doubts if outage.is_too_long is None
        )
        cut = min(undecided, default=None)
        if cut is not None and not (cut and may_split):
            return
        if isinstance(held.work, int):
            spool.seek(held.work)
        work = held.work if isinstance(held.work, Work) else pickle.load(spool)
        is_too_long = np.zeros(work.matrix.is_hole.shape, bool)
        for channel, rows, outage in held.doubts:
            is_too_long[rows, channel] = bool(outage.is_too_long)
        meter.leave(work, is_too_long)
        if cut is None:
            yield work, queue.popleft().open_series
            continue
        work, held.work = work.split(cut)
        later = (
            (channel, rows[rows >= cut] - cut, outage) for channel, rows, outage in held.doubts
        )
        held.doubts = [doubt for doubt in later if len(doubt[1])]
        assert held.work.timeline
        yield work, held.open_series | set(held.work.timeline.series.tolist())
