"""The report's charts, as SVG. Names and labels stay in the HTML, where they are escaped."""

import base64
import io
from collections.abc import Generator, Sequence
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import FuncFormatter, MaxNLocator

from impute_cli.layout.places import Places
from impute_cli.report.trace import Trace

OBSERVED, FILLED, TRUE = "#8896a6", "#d9480f", "#1c64a8"
INK, NO_ROWS, NEIGHBOURS = "#1f2b3d", "#b197fc", ("#4dabf7", "#40c057", "#cc5de8")
_PAPER = np.array([0.93, 0.945, 0.96])
_MOST_POINTS, _MOST_IN_A_LINE = 250, 600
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
    ) -> Generator[Axes]:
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
    trace: Trace,
    places: Places,
    truth: np.ndarray | None = None,
    neighbours: Sequence[tuple[np.ndarray, np.ndarray]] = (),
) -> str:
    """One channel of one station, with its fills and their intervals."""
    some = slice(None, None, len(trace.times) // _MOST_IN_A_LINE + 1)
    _, times, is_hole, values, lower, upper = (part[some] for part in trace)
    chart = Chart()
    with chart.axes(5.3, 1.9, bottom=0.3) as axes:
        for (own, readings), colour in zip(neighbours, NEIGHBOURS, strict=False):
            axes.plot(own[some], readings[some], color=colour, lw=0.7)
        # A fill's line and band begin at the readings on either side.
        is_near = np.convolve(is_hole, np.ones(3))[1:-1] > 0
        low, high = (
            np.where(is_hole, end, np.where(is_near, values, np.nan)) for end in (lower, upper)
        )
        axes.fill_between(times, low, high, color=FILLED, alpha=0.16, lw=0)
        axes.plot(times, np.where(is_near, values, np.nan), color=FILLED, lw=1.4)
        axes.plot(times, np.where(is_hole, np.nan, values), ".-", color=INK, lw=1.2, ms=1.5)
        if truth is not None:
            axes.plot(times, truth[some], ".", color=TRUE, ms=2.5)
        ticks = times[np.linspace(0, len(times) - 1, 7).round().astype(int)[1::2]]
        axes.set_xticks(ticks, places.times(ticks).to_list())
    return chart.uri


def strip(n_cells: np.ndarray, n_filled: np.ndarray, n_left: np.ndarray) -> str:
    """One line of a map of holes."""
    shares = (n_filled + n_left) / n_cells.clip(1)
    shades = np.where(shares > 0, 0.15 + 0.85 * shares**0.7, 0)[:, None]
    inks = np.where((n_left >= n_filled)[:, None], to_rgb(INK), to_rgb(FILLED))
    colours = np.where(n_cells[:, None] > 0, (1 - shades) * _PAPER + shades * inks, to_rgb(NO_ROWS))
    drawn = io.BytesIO()
    imsave(drawn, colours[None].clip(0, 1), format="png", metadata={"Software": "impute-cli"})
    return "data:image/png;base64," + base64.b64encode(drawn.getvalue()).decode()
