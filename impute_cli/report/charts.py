"""The report's charts, as SVG. Names and labels stay in the HTML, where they are escaped."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

OBSERVED, FILLED, TRUE = "#8896a6", "#d9480f", "#1c64a8"
_MOST_POINTS = 250
_STYLE = {
    "font.size": 8,
    "font.family": "sans-serif",
    "svg.fonttype": "none",
    "svg.hashsalt": "impute-cli",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b8c1cc",
    "axes.labelcolor": "#55606c",
    "xtick.color": "#55606c",
    "ytick.color": "#55606c",
}


def _tick(value: float, _: int) -> str:
    size, letter = next(
        (unit for unit in ((1e6, "M"), (1e3, "k")) if abs(value) >= 10 * unit[0]), (1, "")
    )
    return f"{value / size:.6g}{letter}"


class Chart:
    """Draw on `axes()`; `uri` is then the picture, for an img tag."""

    uri = ""

    @contextmanager
    def axes(
        self, width: float, height: float, left: float = 0.55, bottom: float = 0.42
    ) -> Iterator[Axes]:
        with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
            figure = Figure((width, height))
            axes = figure.add_axes(
                (
                    left / width,
                    bottom / height,
                    1 - (left + 0.2) / width,
                    1 - (bottom + 0.08) / height,
                )
            )
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
                axis.set_major_formatter(FuncFormatter(_tick))
            yield axes
            drawn = io.BytesIO()
            figure.savefig(
                drawn, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
            )
        self.uri = "data:image/svg+xml;base64," + base64.b64encode(drawn.getvalue()).decode()


def distributions(observed: np.ndarray, filled: np.ndarray) -> str:
    low, high = np.quantile(np.concatenate([observed, filled]), [0.002, 0.998])
    is_few = (observed % 1 == 0).all() and high - low <= 40
    edges = (
        np.arange(np.floor(low) - 0.5, np.ceil(high) + 1)
        if is_few or low == high
        else np.linspace(low, high, int(np.clip(2 * len(filled) ** 0.5, 10, 26)))
    )
    chart = Chart()
    with chart.axes(2.6, 1.9, left=0.2) as axes:
        shares = [np.histogram(part, edges)[0] / max(len(part), 1) for part in (observed, filled)]
        axes.stairs(shares[0], edges, fill=True, alpha=0.55, color=OBSERVED)
        axes.stairs(shares[1], edges, lw=1.6, color=FILLED)
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
        axes.set_xlabel("value")
    return chart.uri


def true_against_filled(truth: np.ndarray, filled: np.ndarray) -> str:
    shown = slice(None, None, len(truth) // _MOST_POINTS + 1)
    ends = [
        min(truth[shown].min(), filled[shown].min()),
        max(truth[shown].max(), filled[shown].max()),
    ]
    chart = Chart()
    with chart.axes(2.6, 1.9, left=0.65) as axes:
        axes.plot(ends, ends, color=OBSERVED, lw=0.8)
        axes.plot(truth[shown], filled[shown], ".", color=TRUE, ms=4.5, alpha=0.55, mew=0)
        axes.set(xlabel="true value of a hidden cell", ylabel="fill")
    return chart.uri


def stretch(
    first_row: int, observed: np.ndarray, truth: np.ndarray, fills: Sequence[np.ndarray]
) -> str:
    """`fills` are the fill and its bounds; all are NaN where they do not apply."""
    rows, (filled, lower, upper) = first_row + np.arange(len(observed)), fills
    chart = Chart()
    with chart.axes(5.3, 1.7) as axes:
        axes.bar(
            rows[shown := ~np.isnan(lower)],
            (upper - lower)[shown],
            1,
            lower[shown],
            color=FILLED,
            alpha=0.16,
            lw=0,
        )
        axes.use_sticky_edges = False
        axes.plot(rows, observed, color=OBSERVED, lw=1)
        axes.plot(rows, truth, ".", color=TRUE, ms=2.5)
        axes.plot(rows, filled, ".-", color=FILLED, lw=1, ms=3)
        axes.set_xlabel("row, in time order")
    return chart.uri


def strip(shares: np.ndarray) -> str:
    """One column's line of the map of holes."""
    from matplotlib.image import imsave

    shades = np.where(shares > 0, 0.15 + 0.85 * shares**0.7, 0)[None, :, None]
    drawn = io.BytesIO()
    imsave(
        drawn,
        (1 - shades) * np.array([0.93, 0.945, 0.96]) + shades * np.array([0.12, 0.17, 0.24]),
        format="png",
        metadata={"Software": "impute-cli"},
    )
    return "data:image/png;base64," + base64.b64encode(drawn.getvalue()).decode()
