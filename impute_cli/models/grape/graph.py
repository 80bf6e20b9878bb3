"""GRAPE's graph and its forward pass.

The graph is a masked (rows, columns, width) tensor, and a weight on a concatenation is a sum of
products, so no graph library is needed. The column nodes' states are stored at the end of the fit,
which makes each row independent of the others.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated

import numpy as np
from msgspec import Meta

from impute_cli.models.arrays import (
    Array,
    affine,
    cast,
    look_up,
    namespace,
    relu,
    times,
    to_device,
    unit_scale,
)
from impute_cli.models.contract import (
    NoSettings,
    Shape,
    Weights,
)
from impute_cli.models.mdae.settings import BatchSize, Rate, Share, Steps
from impute_cli.models.nn.network import layer, new_layer, with_probabilities

N_WAVES = 32
# Given a layer and the messages' (sum, count) for each column: the mean message that its node gets.
Gather = Callable[[int, Callable[[], tuple[Array, Array]]], Array]


class GrapeSettings(NoSettings, frozen=True):
    steps: Steps = 0
    batch: BatchSize = 0
    rate: Rate = 0.005
    width: Annotated[int, Meta(ge=4, le=512, description="Size of node and edge states")] = 64
    layers: Annotated[int, Meta(ge=1, le=8, description="Rounds of messages")] = 3
    dropout: Annotated[
        Share, Meta(description="Mean share of edges dropped from the input at each step")
    ] = 0.3


class Graph:
    def __init__(self, shape: Shape, n_layers: int, device: str) -> None:
        self.shape, self.n_layers = shape, n_layers
        starts = [*range(shape.n_numbers), *(span.start for span in shape.label_spans)]
        self._starts = to_device(np.array(starts), device)
        self._is_label = to_device(
            (np.arange(shape.n_columns) >= shape.n_numbers).astype(np.float32), device
        )

    def new_weights(self, d: int, n_outputs: int, rng: np.random.Generator) -> Weights:
        shape = self.shape
        # A weight on a one-hot vector is a table: of the column nodes, and of what an edge carries.
        weights: Weights = {
            "columns": rng.standard_normal((shape.n_columns, d), np.float32),
            "edges": rng.standard_normal((shape.width, d), np.float32),
            "detail": rng.standard_normal((shape.n_numbers, N_WAVES, d), np.float32) / 2,
            "rows": np.ones((1, d), np.float32),
        }
        for i in range(self.n_layers):
            for name in ("message", "node", "edge"):  # P, Q and W, each split by what it multiplies
                weights |= new_layer(f"{name}{i}", d, d, rng)
            for name in ("message_node", "node_self", "edge_row", "edge_column"):
                weights[f"{name}{i}"] = new_layer("w", d, d, rng)["w"]
        weights |= new_layer("cell_row", d, d, rng) | new_layer("cell_column", d, d, rng)
        weights["numbers"] = new_layer("w", d, shape.n_numbers, rng, 0.1)["w"].T.copy()
        weights["labels"] = new_layer("w", d, shape.width - shape.n_numbers, rng, 0.1)["w"]
        weights["cells_bias"] = np.zeros(shape.width, np.float32)
        if n_outputs:
            weights |= new_layer("label_in", shape.width, 2 * d, rng) | new_layer(
                "label_mid", 2 * d, 2 * d, rng
            )
            weights |= new_layer("label_out", 2 * d, n_outputs, rng, 0.1)
        return weights

    def cells(
        self, w: Mapping[str, Array], x: Array, codes: Array, is_known: Array, gather: Gather
    ) -> tuple[Array, Array]:
        """Every cell's number or logits. The float mask `is_known` is the edges.

        An edge carries its value in `x`, which has no NaN, and for a number its rank's code.
        """
        xp, dtype, n = namespace(x), w["edges"].dtype, self.shape.n_numbers
        size = cast(x + (1 - x) * self._is_label, dtype)[..., None]
        places = self._starts + cast(x * self._is_label, xp.int64)
        edges = size * (look_up(w["edges"], places) if self.shape.n_labels else w["edges"])
        detail = times(cast(codes, dtype).swapaxes(0, 1), w["detail"]).swapaxes(0, 1)
        edges = (
            xp.concat([edges[:, :n] + detail, edges[:, n:]], axis=1)
            if n < x.shape[1]
            else edges + detail
        )
        rows, columns, mask = w["rows"], w["columns"], cast(is_known, dtype)
        row_shares = (mask / mask.sum(1)[:, None].clip(1, None))[:, None]

        for i in range(self.n_layers):
            carried, sender = layer(w, f"message{i}", edges), w[f"message_node{i}"]

            to_columns = partial(_to_columns, carried, times(rows, sender), mask)
            heard = (
                (row_shares @ relu(carried + columns @ sender))[:, 0],
                cast(gather(i, to_columns), dtype),
            )
            rows, columns = (
                unit_scale(relu(layer(w, f"node{i}", message) + times(state, w[f"node_self{i}"])))
                for state, message in zip((rows, columns), heard, strict=True)
            )
            if i < self.n_layers - 1:
                ends = times(rows, w[f"edge_row{i}"])[:, None] + affine(
                    columns, w[f"edge_column{i}"], w[f"edge{i}_bias"]
                )
                edges = relu(affine(edges, w[f"edge{i}"], ends))

        hidden = relu(layer(w, "cell_row", rows)[:, None] + layer(w, "cell_column", columns))
        spans = enumerate(self.shape.label_spans, n)
        logits = [
            times(hidden[:, j], w["labels"][:, span.start - n : span.stop - n]) for j, span in spans
        ]
        out = (
            cast(xp.concat([(hidden[:, :n] * w["numbers"]).sum(2), *logits], axis=1), x.dtype)
            + w["cells_bias"]
        )
        return out[:, :n], out[:, n:]

    def label(self, w: Mapping[str, Array], numbers: Array, logits: Array) -> Array:
        z = cast(with_probabilities(self.shape, numbers, logits), w["label_in"].dtype)
        return cast(
            layer(w, "label_out", relu(layer(w, "label_mid", relu(layer(w, "label_in", z))))),
            numbers.dtype,
        )


def _to_columns(carried: Array, sent: Array, mask: Array) -> tuple[Array, Array]:
    return (relu(carried + sent[:, None]) * mask[..., None]).sum(0), mask.sum(0)[:, None]
