"""Draw docs/error-against-time.svg from the first table of docs/benchmarks.md."""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

DOCS = Path(__file__).parent.parent / "docs"
BELOW = {"mdae", "IterativeImputer", "auto"}  # where a label above would cover another

if __name__ == "__main__":
    table = (DOCS / "benchmarks.md").read_text().split("\n\n| ")[1].split("\n\n")[0]
    matplotlib.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "impute-cli", "font.size": 9}
    )
    figure = Figure((7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, error, seconds in re.findall(
        r"(?m)^\| (.+?) \| ([\d.]+) \|.*\| ([\d.]+)†? \|$", table
    ):
        colour, label = (
            "#d9480f" if "`" in name else "#55606c",
            re.sub("`|-m |--effort ", "", name).split(",")[0],
        )
        axes.plot(float(seconds), float(error), "o", color=colour)
        offset = (0, -13 if label in BELOW else 6)
        axes.annotate(
            label,
            (float(seconds), float(error)),
            offset,
            textcoords="offset points",
            ha="center",
            color=colour,
        )
    axes.set(
        xscale="log",
        yscale="log",
        xlabel="seconds for the 13 tables",
        ylabel="error over the best peer's",
    )
    axes.set(xticks=[5, 10, 30, 100, 300, 1000], yticks=[0.9, 1, 1.2, 1.5, 2], ylim=(0.83, 2.1))
    axes.set_xlim(4, 1_400)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(ScalarFormatter())
        axis.set_minor_formatter(NullFormatter())
    axes.grid(color="#e6eaee")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "error-against-time.svg", metadata={"Date": None, "Creator": None})
