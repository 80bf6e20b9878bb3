"""Columns of many labels enter and leave the network through narrow embeddings.

One unit for each label would make every step as slow as the labels are many.
"""

from collections.abc import Mapping

import numpy as np

from impute_cli.models.arrays import Array, cast, look_up, namespace, softmax, sums_by_row, times
from impute_cli.models.contract import Shape, Weights
from impute_cli.models.nn.network import layer, new_layer, through_layer

MANY = 200
_WIDTH = 32
_PACE = 6.0  # a label is in few of the batches, and so has to learn more from each
_ROWS_TO_A_LESSON = 4  # of a batch; it is learnt from those in which it is hidden


class ManyLabels:
    """The rest of the network sees a table of the `narrow` shape, without these columns."""

    def __init__(self, shape: Shape, most: float) -> None:
        n, sizes = shape.n_numbers, np.array(shape.n_labels, int)
        self._is_many, self._sizes = sizes > most, sizes[sizes > most].tolist()
        self.narrow = Shape(n, tuple(sizes[sizes <= most].tolist()))
        self.order = np.concatenate([np.arange(n), n + np.argsort(self._is_many, kind="stable")])
        self.n_features = _WIDTH * len(self._sizes)

    def new(self, d_hidden: int, rng: np.random.Generator) -> Weights:
        weights = Weights()
        for j, size in enumerate(self._sizes):
            weights[f"labels{j}"] = rng.standard_normal((size + 1, _WIDTH), np.float32) / (
                10 * _PACE
            )
            weights |= new_layer(f"query{j}", d_hidden, _WIDTH, rng, 1 / _PACE)
            weights |= new_layer(f"keys{j}", _WIDTH, size, rng, 0)
        return weights

    def rows_of(self, x: Array, is_seen: Array) -> Array:
        """In the embeddings, where 0 is for a hole. Both arrays have their columns in our `order`."""
        p = self.narrow.n_columns
        return cast((x[:, p:] + 1) * is_seen[:, p:], namespace(x).int64)

    def embedded(self, weights: Mapping[str, Array], features: Array, rows: Array) -> Array:
        codes = [_PACE * look_up(weights[f"labels{j}"], own) for j, own in enumerate(rows.T)]
        return namespace(features).concat([features, *codes], axis=1) if codes else features

    def whole(self, weights: Mapping[str, Array], hidden: Array, z: Array) -> Array:
        """The table's Z, from the narrow one."""
        if not self._sizes:
            return z
        few = (z[:, span] for span in self.narrow.label_spans)
        many = (self._chances(weights, j, hidden)[0] for j in range(len(self._sizes)))
        parts = [next(many if is_many else few) for is_many in self._is_many]
        return namespace(z).concat([z[:, : self.narrow.n_numbers], *parts], axis=1)

    def add_slopes(
        self,
        weights: Mapping[str, Array],
        hidden: Array,
        x: Array,
        weight: Array,
        slopes: Array,
        gradients: Weights,
    ) -> None:
        """Those of their cross-entropy, in the last layer."""
        xp, p = namespace(x), self.narrow.n_columns
        for j in range(len(self._sizes)):
            rows = (-weight[:, p + j]).argsort()[: -(-len(x) // _ROWS_TO_A_LESSON)]
            chances, query = self._chances(weights, j, hidden[rows])
            chances[xp.arange(len(rows), device=x.device), cast(x[rows, p + j], xp.int64)] -= 1
            chances *= weight[rows, p + j, None] / len(x)
            of_query = _PACE * through_layer(weights, f"keys{j}", query, chances, gradients)
            slopes[rows] += through_layer(weights, f"query{j}", hidden[rows], of_query, gradients)

    def back(
        self, weights: Mapping[str, Array], rows: Array, slopes: Array, gradients: Weights
    ) -> None:
        """From the slopes in the first layer to the embeddings."""
        for j, size in enumerate(self._sizes):
            own = weights["enter"][j * _WIDTH - self.n_features :][:_WIDTH]
            gradients[f"labels{j}"] = sums_by_row(
                _PACE * times(slopes, own.T), rows[:, j], size + 1
            )

    def _chances(self, weights: Mapping[str, Array], j: int, hidden: Array) -> tuple[Array, Array]:
        query = _PACE * layer(weights, f"query{j}", hidden)
        return softmax(layer(weights, f"keys{j}", query), 1), query
