"""The network that all cells share: how much of each bend to take, and how sure that is."""

from collections.abc import Mapping

import numpy as np

from impute_cli.models.arrays import Array, cast, look_up, namespace, sums_by_row
from impute_cli.models.contract import Shape, Weights
from impute_cli.models.mdae.heads import new_spread
from impute_cli.models.nn.network import Trunk, layer, new_layer, new_trunk, through_layer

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


class Pass:
    """`fills` are each cell's departure from its start, and `hidden` is the last layer."""

    def __init__(
        self, network: Mapping[str, Array], features: Array, columns: Array, bends: Array
    ) -> None:
        self._network, self._columns, self._bends = network, columns, bends
        own = look_up(network["columns"], columns)
        self._trunk = Trunk(
            network, namespace(own).concat([cast(features, own.dtype), own], axis=1)
        )
        self.hidden = self._trunk.hidden
        gates = layer(network, "gates", self.hidden) * _OUTPUT_STEP
        self.fills = (gates[:, :-1] * bends).sum(1) + gates[:, -1]

    def back_to_hidden(self, slopes: Array, gradients: Weights) -> Array:
        slopes = _OUTPUT_STEP * slopes[:, None]
        of_gates = namespace(slopes).concat([slopes * self._bends, slopes], axis=1)
        return through_layer(self._network, "gates", self.hidden, of_gates, gradients)

    def back(self, slopes: Array, gradients: Weights) -> None:
        of_codes = self._trunk.back(slopes, gradients) @ self._network["enter"][-_D_COLUMN:].T
        gradients["columns"] = sums_by_row(of_codes, self._columns, len(self._network["columns"]))
