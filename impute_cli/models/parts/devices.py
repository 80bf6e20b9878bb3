"""Where torch runs."""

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
