"""An evaluation's figures as sentences and grids of text, for the terminal and the report alike."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from impute_cli.errors import count, figure, listing
from impute_cli.evaluation.metrics import GAP_LENGTHS

_PATTERNS = {
    "random": "at random",
    "mar": "depending on other columns",
    "mnar": "depending on their own value",
    "blocks": "in blocks of rows",
    "own": "in the patterns of the file's own holes",
}
# A figure, its heading, its format, and whether its spread over the repeats is shown.
_MODEL_FIGURES = (
    ("r2", "R²", ".3f", True),
    ("target_mae", "label MAE", ".4g", False),
    ("accuracy", "accuracy", ".1%", True),
    ("log_loss", "log loss", ".3f", False),
    ("nrmse", "nrmse", ".3f", True),
    ("error_rate", "wrong", ".1%", False),
    ("spread", "spread", ".2f", False),
    ("correlation_error", "corr.", ".3f", False),
    ("coverage", "covers", ".0%", False),
    ("width", "width", ".2f", False),
    ("seconds", "sec.", ".1f", False),
)
_FAULTS = {
    "median_relative_error": "median relative error",
    "wrong_levels": "wrong levels",
    "broken_rows": "rows that break a rule",
}


class Grid(NamedTuple):
    headings: list[str]
    rows: list[list[str]]


def headline(figures: Mapping[str, Any]) -> str:
    parts = [f"{figures['input']}: {count(figures['rows'], 'row')}"]
    if figures["pattern"] == "truth":
        parts.append("its real holes scored against the complete copy")
    elif figures["rate"]:
        parts.append(
            f"{figures['rate'] * 100:.3g}% of the known cells hidden {_PATTERNS[figures['pattern']]}"
        )
    if figures["target"]:
        parts.append(f"{figures['target']!r} predicted for rows whose label was not seen")
    return ", ".join([*parts, count(figures["repeats"], "repeat")]) + "."


def model_grid(figures: Mapping[str, Any]) -> Grid:
    results = _succeeded(figures)
    shown = [
        entry for entry in _MODEL_FIGURES if any(result[entry[0]] is not None for result in results)
    ]

    def cell(result: Mapping[str, Any], name: str, form: str, with_spread: bool) -> str:
        spread = (
            f" ± {result[name + '_sd']:{form}}"
            if with_spread and result[name + "_sd"] is not None
            else ""
        )
        return "" if result[name] is None else f"{result[name]:{form}}{spread}"

    rows = [
        [result["label"], *(cell(result, name, form, has_sd) for name, _, form, has_sd in shown)]
        for result in results
    ]
    return Grid(["model", *(entry[1] for entry in shown)], rows)


def plausibility_grid(figures: Mapping[str, Any]) -> Grid:
    """The faults that an RMSE hides. It has no rows if none of them could occur."""
    results = _succeeded(figures)
    rows = [
        [heading, *("" if result[name] is None else f"{result[name]:.1%}" for result in results)]
        for name, heading in _FAULTS.items()
        if any(result[name] is not None for result in results)
    ]
    return Grid(["could it be true?", *(result["label"] for result in results)], rows)


def column_grid(figures: Mapping[str, Any]) -> Grid:
    """RMSE in each column's own units, or the share of wrong labels."""
    results = _succeeded(figures)
    rows = [
        [
            name,
            *(column_error(result["columns"][name]) for result in results),
            "no better than the mean" * (name in figures["no_better_than_mean"]),
        ]
        for name in results[0]["columns"]
    ]
    return Grid(["RMSE or wrong labels", *(result["label"] for result in results), ""], rows)


def column_error(figures: Mapping[str, Any]) -> str:
    return f"{figures['error_rate']:.1%}" if figures["rmse"] is None else figure(figures["rmse"])


def gap_grid(figures: Mapping[str, Any]) -> Grid:
    results = _succeeded(figures)
    name = "nrmse" if results[0]["nrmse"] is not None else "error_rate"
    rows = [
        [
            length,
            *(
                "" if (error := r["by_gap"][length][name]) is None else f"{error:.3f}"
                for r in results
            ),
        ]
        for length in GAP_LENGTHS
        if length in results[0]["by_gap"]
    ]
    return Grid([f"{name} by rows in the gap", *(result["label"] for result in results)], rows)


def verdicts(figures: Mapping[str, Any]) -> Iterator[str]:
    winner, runner_up = figures["winner"], figures["runner_up"]
    if figures["within_noise"]:
        yield f"{winner} wins, but its lead over {runner_up} is within the noise."
    elif runner_up and figures["within_noise"] is None:
        yield f"{winner} wins. One repeat cannot tell whether its lead over {runner_up} is noise."
    else:
        yield f"{winner} wins" + (f", clearly ahead of {runner_up}." if runner_up else ".")
    if n_left := round(_succeeded(figures)[0]["left"]):
        yield f"Not scored, since they would stay holes: {count(n_left, 'hidden cell')}."
    if unbeaten := figures["no_better_than_mean"]:
        yield f"Nothing beats the mean or mode in {listing(unbeaten)}."


def _succeeded(figures: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [result for result in figures["results"] if not result["error"]]
