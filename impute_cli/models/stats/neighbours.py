"""Each cell's nearest readings in time, and what can be drawn between them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from impute_cli.layout.timeline import Frequency, Timeline
from impute_cli.models.arrays import Array, cast, namespace, running_max, take_rows
from impute_cli.models.contract import Inputs

_CELLS_AT_ONCE = 120_000


def nearest_readings(is_known: Array) -> tuple[Array, Array]:
    """For each cell, the rows of its channel's readings before and after it, or its own row."""
    xp, n_rows = namespace(is_known), len(is_known)
    rows = xp.arange(1, n_rows + 1, device=is_known.device)[:, None]

    def before(known: Array) -> Array:
        last = running_max(known * rows)
        earlier = xp.concat([last[:1] * 0, last[:-1]])
        return xp.where(earlier > 0, earlier, rows) - 1

    return before(is_known), n_rows - 1 - xp.flip(before(xp.flip(is_known, (0,))), (0,))


@dataclass(frozen=True)
class Edges:
    """The readings on either side of some rows' cells. One that is missing is replaced by the other."""

    before: Array
    after: Array
    since: Array  # in steps; the horizon where there is no reading within it
    until: Array
    share: Array  # of the way from one to the other
    exist: Array

    @classmethod
    def find(
        cls, nearest: tuple[Array, Array], keys: Array, rows: Array, horizon: int, step: int
    ) -> Edges:
        return cls.between(nearest[0][rows], nearest[1][rows], keys, rows, horizon, step)

    @classmethod
    def between(
        cls, before: Array, after: Array, keys: Array, rows: Array, horizon: int, step: int
    ) -> Edges:
        xp, own = namespace(keys), rows[:, None]
        since, until = keys[own] - keys[before], keys[after] - keys[own]
        has_before, has_after = (
            (before != own) & (since <= horizon),
            (after != own) & (until <= horizon),
        )
        since = cast(xp.where(has_before, since, horizon), xp.float32) / step
        until = cast(xp.where(has_after, until, horizon), xp.float32) / step
        before = xp.where(has_before, before, xp.where(has_after, after, own))
        after = xp.where(has_after, after, before)
        return cls(
            before,
            after,
            since,
            until,
            (since + 1e-6) / (since + until + 2e-6),
            has_before | has_after,
        )

    def across(self, signal: Array) -> Array:
        """The straight line between the signal's values at the edges."""
        first = take_rows(signal, self.before)
        return first + (take_rows(signal, self.after) - first) * self.share


def with_context(
    values: np.ndarray,
    timeline: Timeline,
    rows: np.ndarray,
    frequency: Frequency,
    context_of: Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], dict[str, np.ndarray]],
    width: int = 1,
) -> Inputs:
    """The rows with their context, worked out a stretch at a time.

    `context_of` gets a stretch's values, keys and wall times, and the rows in it to describe.
    `width` is that of its arrays, if they are wider than the values.
    """
    keys, parts, order = timeline.keys(frequency), [], []
    for own, stretch in stretches(keys, rows, max(values.shape[1], width), frequency):
        context = context_of(
            values[stretch], keys[stretch], timeline.wall[stretch], rows[own] - stretch.start
        )
        parts.append(
            Inputs(values[rows[own]], context).map(lambda part: part.astype(np.float32, copy=False))
        )
        order.append(own)
    inputs = Inputs.join(parts)
    return inputs if (np.diff(rows) >= 0).all() else inputs[np.argsort(np.concatenate(order))]


def stretches(
    keys: np.ndarray, rows: np.ndarray, width: int, frequency: Frequency, rows_at_a_time: int = 1
) -> Iterator[tuple[np.ndarray, slice]]:
    """Which of the rows to take together, and all that lies within their sight. There is at least one."""
    order, lookahead = np.argsort(rows, kind="stable"), frequency.lookahead
    length = max(_CELLS_AT_ONCE // max(width, 1), 4 * rows_at_a_time * lookahead // frequency.step)
    for own in np.split(order, np.flatnonzero(np.diff(rows[order] // length)) + 1):
        times = keys[rows[own]]
        ends = (
            np.searchsorted(keys, [times[0] - lookahead, times[-1] + lookahead + 1])
            if len(own)
            else (0, 1)
        )
        yield own, slice(*map(int, ends))
