"""Run jobs on a Dask cluster, and never wait for one in silence."""

import pickle
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from impute_cli.errors import ImputeError
from impute_cli.version import VERSION

_PATIENCE_SECONDS = 15


def on_cluster[Job, Result](
    address: str, run: Callable[[Job, Any], Result], jobs: Sequence[Job], shared: Any
) -> Iterator[Result | None]:
    """`run(job, shared)` for each job, in order; None for one that kills its workers."""
    try:
        from distributed import Client, KilledWorker
        from distributed.versions import VersionMismatchWarning
    except ImportError:
        raise ImputeError(
            "--scheduler needs Dask: install impute-cli with its dask extra."
        ) from None

    # A local function travels whole, so a worker without this release can still say so.
    def task(call: bytes, data: bytes, wanted: str = VERSION) -> Any:
        try:
            from impute_cli.version import VERSION as own
        except ImportError:
            return "no impute-cli"
        if own != wanted:
            return f"impute-cli {own}"
        function, job = pickle.loads(call)
        return (function(job, pickle.loads(data)),)

    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            client = Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
        with client:
            _refuse_another_dask(client)
            # A task, not scattered data: the scheduler can make it again when a worker dies.
            data = client.submit(bytes, pickle.dumps(shared), pure=False)
            futures = [
                client.submit(task, pickle.dumps((run, job)), data, pure=False) for job in jobs
            ]
            for future in futures:
                try:
                    answer = _result_of(future, client)
                except KilledWorker:
                    answer = (None,)
                if isinstance(answer, str):
                    raise ImputeError(f"A worker has {answer}. Install {VERSION} on every machine.")
                yield answer[0]
    except OSError, CancelledError:
        raise ImputeError(
            f"The scheduler at {address} does not answer. Once it does, run again with --resume."
        ) from None


def _result_of(future: Any, client: Any) -> Any:
    last_worked = time.monotonic()
    while True:
        try:
            return future.result(timeout=1)
        except TimeoutError:
            if _ask(client, "ncores"):
                last_worked = time.monotonic()
                _refuse_another_dask(client)
        if time.monotonic() - last_worked > _PATIENCE_SECONDS:
            raise ImputeError(
                f"The cluster has had no worker for {_PATIENCE_SECONDS} seconds. Start one with"
                " `dask worker`, and run again with --resume."
            )


def _refuse_another_dask(client: Any) -> None:
    """Dask cannot read the messages of its other releases, and then waits for ever."""
    from distributed.versions import get_versions

    def releases(versions: dict[str, Any]) -> str:
        python = ".".join(versions["packages"]["python"].split(".")[:2])
        return f"Dask {versions['packages']['distributed']} on Python {python}"

    def workers_versions(dask_scheduler: Any) -> list[dict[str, Any]]:
        return [worker.versions for worker in dask_scheduler.workers.values()]

    own = releases(get_versions())
    if (theirs := releases(_ask(client, "versions"))) != own:
        raise ImputeError(f"The scheduler has {theirs}, and this machine {own}. They must agree.")
    for versions in client.run_on_scheduler(workers_versions):
        if (theirs := releases(versions)) != own:
            raise ImputeError(f"A worker has {theirs}, and this machine {own}. They must agree.")


def _ask(client: Any, question: str) -> Any:
    if client.scheduler is None or client.status != "running":
        raise ConnectionError
    return client.sync(getattr(client.scheduler, question), callback_timeout=_PATIENCE_SECONDS)
