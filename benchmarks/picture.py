"""Draw docs/outage.svg: the sample stations' last two days, with the outage filled."""

from pathlib import Path

import matplotlib
import polars as pl
from matplotlib.dates import DateFormatter
from matplotlib.figure import Figure

import impute_cli

ROOT = Path(__file__).parent.parent
FILL = "#d9480f"

if __name__ == "__main__":
    history, *days = (
        pl.read_csv(ROOT / f"sample_data/stations/{name}.csv", try_parse_dates=True)
        for name in ("history", "yesterday", "today")
    )
    filled = impute_cli.fit(history).impute(pl.concat(days), interval=0.9, indicator=True)
    matplotlib.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "impute-cli", "font.size": 9}
    )
    figure = Figure((7.5, 2.8), layout="constrained")
    axes, mill = figure.subplots(), filled.filter(station="mill")
    for name, label in (("bridge", "its neighbours"), ("hill", None)):
        own = filled.filter(station=name)
        axes.plot(own["time"], own["temp"], color="#b8c0c8", linewidth=1, label=label)
    is_fill = mill["temp_imputed"]
    axes.plot(
        mill["time"], mill["temp"].set(is_fill, None), color="#1f2933", label="the mill's readings"
    )
    gap = mill.filter(is_fill | is_fill.shift(1) | is_fill.shift(-1))
    axes.plot(
        gap["time"][[0, -1]], gap["temp"][[0, -1]], ":", color="#55606c", label="a straight line"
    )
    axes.fill_between(
        gap["time"], gap["temp_lower"], gap["temp_upper"], color=FILL, alpha=0.25, linewidth=0
    )
    axes.plot(
        gap["time"][1:-1], gap["temp"][1:-1], ".", color=FILL, label="fills, with 90% intervals"
    )
    axes.set_ylabel("°C")
    axes.xaxis.set_major_formatter(DateFormatter("%H:%M"))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(ROOT / "docs/outage.svg", metadata={"Date": None, "Creator": None})
