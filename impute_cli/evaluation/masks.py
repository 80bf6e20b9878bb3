"""Ways to choose the cells to hide."""

import numpy as np

from impute_cli.errors import ImputeError
from impute_cli.models.stats.outages import OutagePattern

_STEEPNESS = 4.0  # the log odds of being hidden rise this much from the lowest value to the highest


def choose_hidden(
    pattern: str, values: np.ndarray, is_open: np.ndarray, rate: float, rng: np.random.Generator
) -> np.ndarray:
    """A mask of known cells in the open columns. `values` is in time order for a series."""
    is_known = ~np.isnan(values)
    draws = rng.random(values.shape)
    if pattern == "mnar":
        chosen = draws < _chances(values, rate)
    elif pattern == "mar":
        if values.shape[1] < 2:
            raise ImputeError("--pattern mar needs two columns: one to hide, and one that decides.")
        # The deciding columns keep all their cells, or the holes would depend on unseen values.
        deciders = rng.permutation(values.shape[1])[: max(values.shape[1] // 3, 1)]
        chosen = draws < _chances(values[:, rng.choice(deciders, values.shape[1])], rate)
        chosen[:, deciders] = False
    elif pattern == "blocks":
        chosen = OutagePattern.like(~is_known).draw_exactly(np.zeros(values.shape, bool), rate, rng)
    elif pattern == "own":
        holes = ~is_known & is_open
        if not holes.any():
            raise ImputeError("--pattern own copies the file's holes, and it has none.")
        with_holes = np.flatnonzero(holes.any(axis=1))
        chosen = holes[rng.choice(with_holes, len(values))]
        chosen &= draws[:, :1] < rate * (is_known & is_open).sum() / max(
            (chosen & is_known).sum(), 1
        )
    else:
        chosen = draws < rate
    return chosen & is_known & is_open


def _chances(deciding: np.ndarray, rate: float) -> np.ndarray:
    """Logistic in each deciding value's rank, and `rate` on average."""
    from scipy.optimize import brentq
    from scipy.special import expit

    chances = np.empty(deciding.shape)
    for column, values in enumerate(deciding.T):
        known = np.sort(values[~np.isnan(values)])
        ranks = (np.searchsorted(known, values) + np.searchsorted(known, values, "right")) / (
            2 * len(known) or 1
        )
        logits = _STEEPNESS * np.where(np.isnan(values), 0.5, ranks)
        shift = brentq(
            lambda shift, logits: expit(logits + shift).mean() - rate, -800, 50, (logits,)
        )
        chances[:, column] = expit(logits + shift)
    return chances
