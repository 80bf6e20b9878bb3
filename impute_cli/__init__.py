"""Fill the holes in tables, and change nothing else. Names load on first use, so this is quick."""

from typing import TYPE_CHECKING, Any

from impute_cli.errors import ImputeError, UsageError
from impute_cli.version import VERSION

if TYPE_CHECKING:
    from impute_cli.engine.outcome import Outcome
    from impute_cli.options import Options
    from impute_cli.python.fitted import Fitted, ImputeWarning, fit, load
    from impute_cli.python.imputer import Imputer

__all__ = [
    "Fitted",
    "ImputeError",
    "ImputeWarning",
    "Imputer",
    "Options",
    "Outcome",
    "UsageError",
    "fit",
    "load",
]
__version__ = VERSION
_HOMES = {"Imputer": "python.imputer", "Options": "options", "Outcome": "engine.outcome"}


def __getattr__(name: str) -> Any:
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"impute_cli.{_HOMES.get(name, 'python.fitted')}"), name)
