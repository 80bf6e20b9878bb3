"""Overlap reading, computing and writing, in order and in bounded memory."""

import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import polars as pl
from threadpoolctl import ThreadpoolController

from impute_cli.options import Options

_MEMORY_TO_A_THREAD = 512 << 20  # it holds 50 to 130 MB of rows or trees
_MEMORY_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def n_threads(options: Options) -> int:
    """polars' default follows the CPU affinity and a container's quota."""
    return options.threads or min(pl.thread_pool_size(), max(_memory() // _MEMORY_TO_A_THREAD, 2))


@cache
def _memory() -> int:
    """The machine's or, if that is less, the container's."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # no limit is written `max`
            sizes.append(int(Path(path).read_text()))
    return min(sizes)


class Borrowed:
    """A setting of the whole process. The first thread in changes it, and the last out restores it."""

    def __init__(self, change: Callable[[], AbstractContextManager[object]]) -> None:
        self._change, self._lock, self._n_users = change, threading.Lock(), 0
        self._restore = ExitStack()

    @contextmanager
    def __call__(self) -> Generator[None]:
        with self._lock:
            if not self._n_users:
                self._restore.enter_context(self._change())
            self._n_users += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_users -= 1
                if not self._n_users:
                    self._restore.close()


@Borrowed
def one_blas_thread() -> AbstractContextManager[object]:
    """Our matrix products are small: they are quickest, and always round alike, on one thread each."""
    return _libraries().limit(limits=1)


@cache
def _libraries() -> ThreadpoolController:
    import numpy  # noqa: F401  (its BLAS must be loaded to be found)

    return ThreadpoolController().select(user_api="blas")


def ahead[Out](items: Iterable[Out], n_ahead: int) -> Generator[Out]:
    """The items, drawn by a thread of their own that stays at most `n_ahead` in front."""
    drawn: queue.Queue[tuple[Out] | BaseException | None] = queue.Queue(n_ahead)
    is_wanted = True

    def draw() -> None:
        try:
            for item in items:
                drawn.put((item,))
                if not is_wanted:
                    return
            drawn.put(None)
        except BaseException as error:
            drawn.put(error)

    threading.Thread(target=draw, daemon=True).start()
    try:
        while (item := drawn.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item[0]
    finally:
        is_wanted = False
        with suppress(queue.Empty):  # make room, so that the thread sees that it can end
            drawn.get_nowait()


def ordered_map[In, Out](
    function: Callable[[In], Out], items: Iterable[In], threads: int
) -> Iterator[Out]:
    """`map` on several threads. A slow pipe behind `items` holds back no finished result."""
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        for future in ahead((pool.submit(function, item) for item in items), threads):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
