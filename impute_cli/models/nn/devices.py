"""Where torch runs."""

import functools
import re
import warnings
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import replace
from typing import Concatenate

from impute_cli.errors import ImputeError
from impute_cli.models.contract import Task
from impute_cli.threads import Borrowed

# Multiply-adds of a whole training run below which loading torch and CUDA costs more than it saves.
_WORTH_A_GPU = 5e11
_MOST_THREADS = 4  # on matrices this small, more only wait for each other


def require_cuda() -> None:
    if fault := _cuda_fault():
        raise ImputeError(f"--device cuda: {fault}. Use --device cpu or auto.")


def _cuda_fault() -> str | None:
    """torch calls a card available though it is full, or too old or new for its build."""
    import torch

    with warnings.catch_warnings(action="ignore"):
        if not torch.cuda.is_available():
            return "no GPU is visible" if torch.version.cuda else "this torch is a CPU build"
        try:
            probe = torch.ones(8, 8, device="cuda")
            (probe @ probe).sum().item()
        except Exception as error:
            return _first_sentence(error)
    return None


def _first_sentence(error: Exception) -> str:
    return re.split(r"\n|\. ", str(error).strip())[0].removesuffix(".")


def is_cuda_failure(error: Exception) -> bool:
    return isinstance(error, RuntimeError) and bool(re.search("CUDA|CUBLAS", str(error)))


def cuda_failed(error: Exception) -> ImputeError:
    return ImputeError(f"--device cuda: {_first_sentence(error)}. Use --device cpu or auto.")


def falls_back_to_the_cpu[**Arguments, Result](
    train: Callable[Concatenate[Task, Arguments], Result],
) -> Callable[Concatenate[Task, Arguments], Result]:
    """If `auto` chose a card that fails."""

    @functools.wraps(train)
    def guarded(task: Task, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return train(task, *args, **kwargs)
        except RuntimeError as error:
            if not is_cuda_failure(error):
                raise
            if task.run.device == "cuda":
                raise cuda_failed(error) from None
        return train(replace(task, run=replace(task.run, device="cpu")), *args, **kwargs)

    return guarded


@contextmanager
def autograd(threads: int) -> Generator[None]:
    """Whatever state the caller keeps torch in."""
    import torch

    with (
        _plain_torch(),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
    ):
        torch.set_num_threads(min(threads, _MOST_THREADS))
        yield


@Borrowed
@contextmanager
def _plain_torch() -> Generator[None]:
    import torch

    dtype, threads = torch.get_default_dtype(), torch.get_num_threads()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(dtype)
        torch.set_num_threads(threads)


def applying_device(asked: str) -> str:
    """Under `auto` a bundle is applied with numpy: text, not arithmetic, takes most of the time."""
    return "cuda" if asked == "cuda" else "cpu"


def training_device(asked: str, n_multiply_adds: float) -> str:
    if asked != "auto":
        return asked
    return "cuda" if n_multiply_adds > _WORTH_A_GPU and not _cuda_fault() else "cpu"


def autograd_device(asked: str, n_multiply_adds: float) -> str:
    """torch is loaded in any case, so a card pays sooner."""
    device = training_device(asked, 5 * n_multiply_adds)
    return "cpu:0" if device == "cpu" else device
