"""The network that all cells share: how much of each bend to take, and how sure that is."""

from collections.abc import Mapping

import numpy as np

from impute_cli.models.arrays import Array, cast, look_up, namespace
from impute_cli.models.contract import Shape, Weights
from impute_cli.models.mdae.heads import new_spread
from impute_cli.models.nn.network import layer, new_layer, new_trunk, trunk

_D_COLUMN = 8  # of the code that it learns for each column
_OUTPUT_STEP = 0.1


def new_network(
    n_features: int,
    n_bends: int,
    n_columns: int,
    width: int,
    n_blocks: int,
    rng: np.random.Generator,
) -> Weights:
    """It starts by taking no bend. Many columns start out alike."""
    columns = rng.normal(0, min(_D_COLUMN / n_columns, 1), (n_columns, _D_COLUMN))
    return (
        new_trunk(n_features + _D_COLUMN, width, n_blocks, rng)
        | new_layer("gates", width, n_bends + 1, rng, 0)
        | new_spread(Shape(1), width, rng)
        | {"columns": columns.astype(np.float32)}
    )


def forward(
    network: Mapping[str, Array], features: Array, columns: Array, bends: Array
) -> tuple[Array, Array]:
    """Each cell's departure from its start, and the last layer."""
    own = look_up(network["columns"], columns)
    hidden = trunk(network, namespace(own).concat([cast(features, own.dtype), own], axis=1))
    gates = cast(layer(network, "gates", hidden), bends.dtype) * _OUTPUT_STEP
    return (gates[:, :-1] * bends).sum(1) + gates[:, -1], hidden
