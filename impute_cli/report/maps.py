"""Where the holes are: a strip for each column, and for each of the stations that miss most."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from impute_cli.columns.clock import NO_TIME
from impute_cli.errors import count
from impute_cli.layout.places import Places
from impute_cli.report import charts
from impute_cli.report.trace import Trace

MOST_COLUMNS = 200
_MOST_STATIONS, _MOST_BINS, _N_TICKS = 40, 300, 4


def maps_of(
    traces: Iterable[Trace],
    names: Sequence[str],
    places: Places | None,
    step: int,
    named: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """With no `places`, times are row numbers. The `named` stations are shown before any other."""
    stations = places.names() if places else [None]
    n_rows, n_holes = np.zeros((2, len(stations)))
    start, end = np.iinfo(np.int64).max, NO_TIME
    for own in _timed(traces):
        n_rows += np.bincount(own.subjects, minlength=len(stations))
        n_holes += np.bincount(own.subjects, own.is_hole.sum(axis=1), len(stations))
        start, end = int(own.times.min(initial=start)), int(own.times.max(initial=end))
    if not (n_rows.any() and names):
        return []
    missing = n_holes + (n_rows.max() - n_rows) * len(names)
    is_named = np.array([name in set(named) for name in stations])
    present = np.flatnonzero((n_rows > 0) | is_named)
    shown = np.sort(present[np.lexsort((-missing[present], ~is_named[present]))][:_MOST_STATIONS])
    strips = np.full(len(stations), len(shown))
    strips[shown] = np.arange(len(shown))

    n_steps = (end - start + step // 2) // step + 1
    n_bins = -(-n_steps // (width := -(-n_steps // _MOST_BINS)))
    # Cells, filled holes and left ones.
    by_station, by_column = np.zeros((3, len(shown) + 1, n_bins)), np.zeros((3, len(names), n_bins))
    for own in _timed(traces):
        bins, is_left = (
            (own.times - start + step // 2) // step // width,
            own.is_hole & np.isnan(own.values),
        )
        for k, cells in enumerate((np.ones_like(is_left), own.is_hole & ~is_left, is_left)):
            np.add.at(by_station[k], (strips[own.subjects], bins), cells.sum(axis=1))
            by_column[k] += [np.bincount(bins, column, n_bins) for column in cells.T]

    ticks = (
        start + np.linspace(0, n_steps - 1, min(_N_TICKS, n_steps)).round().astype(np.int64) * step
    )
    axis = places.times(ticks).to_list() if places else [f"row {own + 1:,}" for own in ticks]
    others = [count(len(present) - len(shown), "other station")] * (len(present) > len(shown))
    found = [("By station", [str(stations[i]) for i in shown] + others, by_station)] * (
        len(present) > 1
    )
    found.append(("By column", list(names[:MOST_COLUMNS]), by_column))
    return [
        {"title": title, "axis": axis, "strips": list(_strips(labels, counts))}
        for title, labels, counts in found
    ]


def _timed(traces: Iterable[Trace]) -> Iterator[Trace]:
    return (own.take(own.times != NO_TIME) for own in traces)


def _strips(names: Sequence[str], counts: np.ndarray) -> Iterator[tuple[str, str, str]]:
    for name, (cells, filled, left) in zip(names, counts.swapaxes(0, 1), strict=False):
        share = f"{(filled + left).sum() / cells.sum():.1%}" if cells.any() else "no rows"
        yield name, charts.strip(cells, filled, left), share
