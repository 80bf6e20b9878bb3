"""Where torch runs."""

import gc
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module

from impute_cli.errors import ImputeError

# Multiply-adds of a whole training run below which starting CUDA costs more than it saves.
_WORTH_A_GPU = 1e11


def require_cuda() -> None:
    import torch

    if not torch.cuda.is_available():
        cause = "no GPU is visible" if torch.version.cuda else "this torch is a CPU build"
        raise ImputeError(f"--device cuda: {cause}. Use --device cpu or auto.")


def applying_device(asked: str) -> str:
    """Under `auto` a bundle is applied with numpy: text, not arithmetic, takes most of the time."""
    return "cuda" if asked == "cuda" else "cpu"


def training_device(asked: str, n_multiply_adds: float) -> str:
    import torch

    if asked == "auto":
        asked = "cuda" if n_multiply_adds > _WORTH_A_GPU and torch.cuda.is_available() else "cpu"
    return "cpu:0" if asked == "cpu" else asked


@contextmanager
def while_torch_loads(threads: int) -> Iterator[None]:
    """torch takes over a second to load, and numpy can work meanwhile."""
    with ExitStack() as stack:
        if threads > 1 and "torch" not in sys.modules:
            # The import would keep the interpreter for 5 ms after each of numpy's operations.
            stack.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(2e-4)
            if gc.isenabled():  # it makes many objects and no garbage
                stack.callback(gc.enable)
                gc.disable()
            stack.enter_context(ThreadPoolExecutor(1)).submit(import_module, "torch")
        yield
