"""Fill the holes in tables, and change nothing else. Names load on first use, so this is quick."""

from typing import TYPE_CHECKING, Any

from impute_cli.errors import ImputeError, UsageError
from impute_cli.version import VERSION

if TYPE_CHECKING:
    from impute_cli.engine.outcome import Outcome
    from impute_cli.options import Options
    from impute_cli.python.fitted import Fitted, ImputeWarning, evaluate, fit, inspect, load
    from impute_cli.python.imputer import Imputer
    from impute_cli.python.pooling import Pooled, pool

__all__ = [
    "Fitted",
    "ImputeError",
    "ImputeWarning",
    "Imputer",
    "Options",
    "Outcome",
    "Pooled",
    "UsageError",
    "evaluate",
    "fit",
    "inspect",
    "load",
    "pool",
]
__version__ = VERSION
_HOMES = {
    "Imputer": "python.imputer",
    "Options": "options",
    "Outcome": "engine.outcome",
    "Pooled": "python.pooling",
    "pool": "python.pooling",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"impute_cli.{_HOMES.get(name, 'python.fitted')}"), name)
