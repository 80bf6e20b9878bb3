"""Each column's mean or mode."""

import numpy as np

from impute_cli.models.contract import Inputs, Model, NoSettings, Shape, Task


def column_means(shape: Shape, values: np.ndarray) -> np.ndarray:
    """(width,) each number's mean, and each label's share."""
    means = np.zeros(shape.width, np.float32)
    for column, own in enumerate(values.T):
        known = own[~np.isnan(own)]
        if column >= shape.n_numbers:
            span = shape.label_spans[column - shape.n_numbers]
            means[span] = np.bincount(known.astype(int), minlength=span.stop - span.start)
        elif len(known):
            means[column] = known.mean(dtype=np.float64)
    return shape.normalized(means[None])[0]


class Mean(Model[NoSettings]):
    def fit(self, task: Task) -> None:
        self.load({"means": column_means(self.shape, task.values)})

    def reconstruct(self, inputs: Inputs) -> np.ndarray:
        return np.tile(self.weights["means"], (len(inputs), 1))
