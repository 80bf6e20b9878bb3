"""Quick fills of a table's numbers, for a stronger model to read and correct."""

from dataclasses import replace

import numpy as np

from impute_cli.models.arrays import PANEL, Array, cast, namespace, to_device
from impute_cli.models.blocks import steady_blocks
from impute_cli.models.contract import Inputs, Shape, Task, Weights, under_prefix, with_prefix
from impute_cli.models.stats.mixture import Mixture, fit_mixture
from impute_cli.models.stats.normal import MAX_RANK, Normal, fit_normal

# The mixture must cut the Gaussian's squared error to this share to be worth its time in every fill.
_MIXTURE_MUST_GAIN = 0.97
# On few rows much of what it seems to gain is its own noise.
_ON_FEW_ROWS_MUST_GAIN = 0.6
_ROWS_FOR_A_DUMMY = 15


class FirstGuess:
    """A Gaussian over the numbers and dummies of the commonest labels, and perhaps a mixture."""

    def __init__(self, weights: Weights, device: str = "cpu") -> None:
        self.normal = Normal.load(under_prefix("normal", weights), device)
        mixture = under_prefix("mixture", weights)
        self.mixture = Mixture(mixture, device) if mixture else None
        self._range, self._n_steps = weights["range"], int(weights["n_steps"][0])
        self._n = self._range.shape[1]
        self._centered = replace(Normal.load(under_prefix("normal", weights)), mean=np.float32(0))
        self._dummies = weights["dummies"]
        self._dummies_on_device = to_device(self._dummies, device)

    def fills(self, x: Array, is_known: Array) -> tuple[list[Array], Array]:
        """The numbers completed by the Gaussian and by any mixture; and the Gaussian's whole rows.

        `x` is like X without NaN, and the float mask `is_known` says which cells may be seen.
        """
        n = self._n
        wide, known = with_dummies(x, is_known, n, self._dummies_on_device)
        wide = wide * known
        whole = self.normal.fill(wide, known, self._n_steps)
        fills = [whole[:, :n]]
        if self.mixture:
            fills.append(
                wide[:, :n] + self.mixture.fill(wide[:, :n], known[:, :n]) * (1 - known[:, :n])
            )
        return fills, whole

    def beyond_range(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows held inside the fit's range, and what a linear model adds to a fill for the rest.

        Networks and trees know nothing beyond their data, and the data may since have moved.
        """
        (low, high), n = self._range, self._n
        numbers = inputs[:, :n]
        rows = np.flatnonzero(((numbers < low) | (numbers > high)).any(axis=1))
        if not len(rows):
            return inputs, None
        inside, beyond = inputs.copy(order="K"), np.zeros_like(numbers)
        inside[rows, :n] = numbers[rows].clip(low, high)
        # In float64, so that the number of such rows cannot show in float32.
        excess, known = np.zeros((2, len(rows), len(self._centered.basis)))
        excess[:, :n], known[:, :n] = (
            np.nan_to_num(numbers[rows] - inside[rows, :n]),
            ~np.isnan(numbers[rows]),
        )
        beyond[rows] = self._centered.fill(excess, known, 2 * self._n_steps)[:, :n]
        return inside, beyond

    def fills_of(self, values: np.ndarray) -> list[np.ndarray]:
        """The fills for any number of rows with NaN, and then the correction for those out of range."""

        def compute(block: Inputs) -> np.ndarray:
            inside, beyond = self.beyond_range(block.values)
            fills, _ = self.fills(np.nan_to_num(inside), (~np.isnan(inside)).astype(np.float32))
            return np.stack([*fills, np.zeros_like(fills[0]) if beyond is None else beyond], axis=1)

        return list(
            np.concatenate(list(steady_blocks(Inputs(values), 3 * PANEL, compute))).swapaxes(0, 1)
        )


def with_dummies(x: Array, is_known: Array, n_numbers: int, dummies: Array) -> tuple[Array, Array]:
    if not dummies.shape[1]:
        return x[:, :n_numbers], is_known[:, :n_numbers]
    xp, (columns, codes) = namespace(x), dummies
    flags = 2 * cast(x[:, columns] == codes, x.dtype)  # a variance of about 1, as the numbers have
    return xp.concat([x[:, :n_numbers], flags], axis=1), xp.concat(
        [is_known[:, :n_numbers], is_known[:, columns]], axis=1
    )


def choose_dummies(values: np.ndarray, shape: Shape) -> np.ndarray:
    """(2, dummies) columns and codes. Each column's commonest label is what is left without them."""
    found = []
    for column in range(shape.n_numbers, shape.n_columns):
        counts = np.bincount(values[~np.isnan(values[:, column]), column].astype(int))
        found += [(counts[code], column, code) for code in np.argsort(-counts, kind="stable")[1:]]
    room = min(max(MAX_RANK - shape.n_numbers, 8), 32, len(values) // _ROWS_FOR_A_DUMMY)
    chosen = [
        entry[1:] for entry in sorted(found, reverse=True)[:room] if entry[0] >= _ROWS_FOR_A_DUMMY
    ]
    return np.array(sorted(chosen), np.int64).reshape(-1, 2).T.copy()


def fit_first_guess(task: Task, shape: Shape) -> Weights:
    rng, values, n = task.run.rng("first guess"), task.values, shape.n_numbers
    dummies = choose_dummies(values, shape)
    wide, is_known = with_dummies(values, ~np.isnan(values), n, dummies)
    normal = fit_normal(np.where(is_known, wide, np.nan), rng, n_rounds=12, ridge=0.2)
    plain = with_prefix("normal", normal.weights()) | {
        "range": task.range_of(n),
        "dummies": dummies,
        "n_steps": np.array([min(wide.shape[1], 8 if dummies.size else 5)]),
    }

    effort = task.run.budget**0.5
    n_components = int(min(len(values) / max(100, 6 * n), 64 * effort, 4_000 / (n + 1)))
    if n < 2 or n_components < 2:
        return plain
    filled, _ = FirstGuess(plain).fills_of(values[rng.permutation(len(values))[:5_000]])
    both = plain | with_prefix(
        "mixture", fit_mixture(values[:, :n], filled, n_components, int(18 * effort), rng)
    )
    truth = task.held_out[task.held_out_rows, :n]
    single, mixed, _ = FirstGuess(both).fills_of(values[task.held_out_rows])
    needed = _ON_FEW_ROWS_MUST_GAIN if task.is_small else _MIXTURE_MUST_GAIN
    gains = np.nansum((mixed - truth) ** 2) < needed * np.nansum((single - truth) ** 2)
    return both if gains else plain
