"""Average the repeats, and say which model won and how sure that is."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from impute_cli.evaluation.metrics import Figures, Scores

FIGURES = (
    *(
        "nrmse",
        "mae",
        "error_rate",
        "mse",
        "mse_missing",
        "mse_observed",
        "spread",
        "correlation_error",
    ),
    *("median_relative_error", "wrong_levels", "broken_rows"),
    *("coverage", "width", "r2", "target_mae", "accuracy", "log_loss", "seconds", "left"),
)
_LEAST_GAIN = 0.02  # over the mean, for a column's fills to be worth having


def averaged(repeats: Sequence[Scores]) -> dict[str, Any]:
    """Each figure's mean over the repeats, with its standard deviation as NAME_sd."""
    return _mean_and_sd([scores.overall for scores in repeats], FIGURES) | {
        "columns": _by_name([scores.columns for scores in repeats]),
        "by_gap": _by_name([scores.by_gap for scores in repeats]),
    }


def _by_name(repeats: Sequence[Mapping[str, Figures]]) -> dict[str, dict[str, float | None]]:
    names = dict.fromkeys(name for repeat in repeats for name in repeat)
    found = {name: [repeat[name] for repeat in repeats if name in repeat] for name in names}
    return {name: _mean_and_sd(figures, list(figures[0])) for name, figures in found.items()}


def _mean_and_sd(repeats: Sequence[Figures], names: Sequence[str]) -> dict[str, float | None]:
    result: dict[str, float | None] = {}
    for name in names:
        values = [figures[name] for figures in repeats if np.isfinite(figures.get(name, np.nan))]
        result[name] = float(np.mean(values)) if values else None
        result[f"{name}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return result


def error_of(figures: Mapping[str, Any]) -> float:
    """The one figure that --max-error judges: 0 is perfect."""
    known = {
        name: value
        for name, value in figures.items()
        if isinstance(value, float) and np.isfinite(value)
    }
    if "r2" in known or "accuracy" in known:
        return (1 - known["r2"]) ** 0.5 if "r2" in known else 1 - known["accuracy"]
    return float(known.get("nrmse", known.get("error_rate", np.nan)))


def relative_errors(
    scores: Mapping[str, Sequence[Scores]], baseline: str, share_of_labels: float
) -> dict[str, np.ndarray]:
    """Each model's error over the mean's, in each repeat."""

    def merit(own: Figures, mean: Figures) -> float:
        if "r2" in own or "accuracy" in own or share_of_labels in (0, 1):
            return error_of(own) / (error_of(mean) or 1)
        numbers, labels = (
            np.nan_to_num(own[name] / (mean[name] or 1)) for name in ("nrmse", "error_rate")
        )
        return float((1 - share_of_labels) * numbers + share_of_labels * labels)

    reference = scores.get(baseline) or next(iter(scores.values()))
    return {
        label: np.array(
            [merit(own.overall, mean.overall) for own, mean in zip(repeats, reference, strict=True)]
        )
        for label, repeats in scores.items()
    }


def ranked(merits: Mapping[str, np.ndarray]) -> dict[str, float]:
    """The mean over the repeats, best first."""
    relative = {label: float(np.nan_to_num(own).mean()) for label, own in merits.items()}
    return dict(sorted(relative.items(), key=lambda item: item[1]))


def is_within_noise(
    merits: Mapping[str, np.ndarray], winner: str | None, runner_up: str | None
) -> bool | None:
    """By a paired one-sided t test at 95%; None where there is too little to tell."""
    if not (winner and runner_up) or len(merits[winner]) < 2:
        return None
    from scipy.stats import t

    leads = np.nan_to_num(merits[runner_up] - merits[winner])
    noise = t.ppf(0.95, len(leads) - 1) * leads.std(ddof=1) / len(leads) ** 0.5
    return bool(leads.mean() <= noise)


def unbeaten_columns(results: Sequence[Mapping[str, Any]], baseline: str) -> list[str]:
    """The columns in which no model does better than the mean or mode."""
    mean = next((result for result in results if result["label"] == baseline), None)
    rivals = [result for result in results if result is not mean and not result["error"]]
    if not (mean and rivals):
        return []
    return [
        name
        for name, figures in mean["columns"].items()
        if all(
            error_of(rival["columns"][name]) >= (1 - _LEAST_GAIN) * error_of(figures)
            for rival in rivals
        )
    ]
