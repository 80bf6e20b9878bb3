"""Run jobs in processes of this machine, which end with their parent and leave no litter."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from typing import Any

from impute_cli.atomic import end_quietly_on_signals, remove_temporaries
from impute_cli.errors import ImputeError

_shared: Any = None


def in_processes[Job, Result](
    n_workers: int, run: Callable[[Job, Any], Result], jobs: Sequence[Job], shared: Any
) -> Iterator[Result]:
    """`run(job, shared)` for each job, in order."""
    spawn = multiprocessing.get_context("spawn")  # polars' threads do not survive a fork
    with ProcessPoolExecutor(min(n_workers, len(jobs)), spawn, _start, (shared,)) as pool:
        try:
            yield from pool.map(partial(_run, run), jobs)
        except BrokenExecutor:
            raise ImputeError(
                "A worker was killed, perhaps for memory. Run again with --resume."
            ) from None


def _start(shared: Any) -> None:
    global _shared
    _shared = shared
    end_quietly_on_signals()
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        remove_temporaries()
        os._exit(1)


def _run[Job, Result](run: Callable[[Job, Any], Result], job: Job) -> Result:
    return run(job, _shared)
