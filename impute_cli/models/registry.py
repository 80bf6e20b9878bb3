"""The models by name. Importing this is cheap: a model's own file loads when it is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from impute_cli.errors import UsageError, suggest

if TYPE_CHECKING:
    from impute_cli.models.contract import Model


class Entry(NamedTuple):
    table: str | None  # module:class under impute_cli.models; None if it needs time
    summary: str
    series: str | None = None  # its form for a series, if it has one
    is_plain: bool = False  # a baseline: it takes no kinds, and no rules that fill


MODELS = {
    "mdae": Entry(
        "cells.periods:TableMdae",
        "Denoising autoencoder with the masked loss",
        "cells.model:PlacedMdae",
    ),
    "auto": Entry(
        "auto:Auto",
        "A blend of several models; the most accurate, and slower",
        "cells.model:PlacedMdae",
    ),
    "grape": Entry("grape.model:Grape", "Graph network over rows and columns"),
    "forest": Entry("forest:Forest", "A random forest for each column, with MIA splits"),
    "gaussian": Entry("gaussian:Gaussian", "Joint Gaussian fitted by EM"),
    "softimpute": Entry("softimpute:SoftImpute", "Iterative soft-thresholded SVD"),
    "mean": Entry("mean:Mean", "Each column's mean or mode", is_plain=True),
    "interpolate": Entry(None, "A straight line across each outage", "in_time:Interpolate", True),
    "previous": Entry(None, "The last reading before each outage", "in_time:Previous", True),
    "paper-ae": Entry(
        "paper:PaperAe", "The mDAE paper's network: clean input, plain loss", is_plain=True
    ),
    "paper-dae": Entry("paper:PaperDae", "The same with corrupted input", is_plain=True),
    "paper-mae": Entry("paper:PaperMae", "The same with the masked loss", is_plain=True),
    "paper-mdae": Entry("paper:PaperMdae", "The same with both", is_plain=True),
}
DEFAULT_MODEL = "mdae"
DEFAULT_PREDICTOR = "forest"


def entry(name: str) -> Entry:
    if name not in MODELS:
        raise UsageError(f"There is no model {name!r}. {suggest(name, MODELS)}")
    return MODELS[name]


def model_class(name: str, is_series: bool = False) -> type[Model[Any]]:
    found = entry(name)
    path = (found.series if is_series else found.table) or found.table or found.series
    module, _, class_name = str(path).partition(":")
    model: type[Model[Any]] = getattr(import_module(f"impute_cli.models.{module}"), class_name)
    return model
