"""Bring a bundle of format 1 up to date. The numbers here are those that its release held in code."""

from statistics import NormalDist
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


def from_format_1(manifest: dict[str, Any], old: Arrays) -> tuple[dict[str, Any], Arrays]:
    series = manifest["series"]
    manifest["wild"] = {"which": "absurd" if series else "lone", "far": 4, "absurd": 1_000}
    if series and len(names := series["clock"]["columns"]) > 2:
        parts_of_time = ["year", "month", "day", "hour", "minute"][: len(names)]
        series["clock"] |= {"kind": "parts", "formats": parts_of_time}
    if series:
        frequency, lookahead = series.pop("rhythm"), series.pop("lookahead")
        reach = lookahead - frequency["horizon"]
        series["frequency"] = frequency | {"near": 24 * frequency["step"], "reach": reach}
    if not old:
        return manifest, old

    n_numbers = len(old["calibration.n_known"])
    inputs = [column for column in manifest["schema"]["columns"] if column.get("is_input")]
    n_labels = [
        2 if c["role"] == "flag" else len(c["labels"]["names"])
        for c in inputs
        if "numbers" not in c
    ]
    model = _part(old, "model.")
    is_series_network = "caution" in model
    if is_series_network:
        numbers, labels = _series_network(model), np.ones((1, len(n_labels)))
    elif "kept" in model:
        firsts = np.cumsum([n_numbers, *n_labels])[:-1]
        numbers, labels = _auto(manifest["settings"], model, n_numbers, firsts)
    else:
        numbers, labels = _table_blend(model, "", n_numbers)[None], np.ones((1, len(n_labels)))
    _store_constants(model)
    if series and not is_series_network:
        model["neighbours_chance"] = np.array([0.7], np.float32)
    parts = {
        "model": model,
        "stack": {"numbers": numbers.astype(np.float32), "labels": labels[None].astype(np.float32)},
        "calibration": _calibration(_part(old, "calibration."), 0.18 * is_series_network),
        "predictor": _part(old, "predictor."),
    }
    return manifest, {
        f"{part}.{name}": array for part, own in parts.items() for name, array in own.items()
    }


def _part(arrays: Arrays, prefix: str) -> Arrays:
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }


def _table_blend(model: Arrays, prefix: str, n_numbers: int) -> np.ndarray:
    """What weight an mDAE's blend did not give away was the mean's, its last candidate."""
    if (blend := model.pop(f"{prefix}blend", None)) is None:
        return np.ones((1, n_numbers))
    others = blend[: 3 if f"{prefix}features.guess.mixture.noise" in model else 2]
    return np.vstack([others, 1 - others.sum(axis=0)])


def _auto(
    settings: dict[str, Any], model: Arrays, n_numbers: int, first_labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    kept, blend, names = (
        model.pop("kept").tolist(),
        model.pop("blend"),
        settings["members"].split("+"),
    )
    settings["members"] = "+".join(names[index] for index in kept)
    numbers = [
        w[:n_numbers] * _table_blend(model, f"{i}.", n_numbers)
        for i, w in zip(kept, blend, strict=True)
    ]
    members = [_part(model, f"{index}.") for index in kept]
    model.clear()
    model |= {
        f"{i}.{name}": array for i, member in enumerate(members) for name, array in member.items()
    }
    return np.vstack(numbers)[None], blend[:, first_labels]


def _series_network(model: Arrays) -> np.ndarray:
    (network, line), (cycle, doubt) = model.pop("blend"), model.pop("caution")
    usual, safe = np.array([network, line, 0 * line]), np.array([0 * cycle, 1 - cycle, cycle])
    model["output_steps"] = np.array([0.03, 0.1])
    model["context.lag_weights"] = np.array([1, 0.7, 0.5], np.float32)
    model["context.limits"] = np.array([4, 12], np.float32)
    return np.array([usual, usual, usual + doubt * (safe - usual), safe])


def _store_constants(model: Arrays) -> None:
    for name, array in list(model.items()):
        if name.endswith("knots"):
            model[name.removesuffix("knots") + "grid"] = np.array(
                [np.clip(2_000_000 // max(len(array), 1), 256, 8_192)]
            )
        elif name.endswith("guess.range"):
            guess, margin = name.removesuffix("range"), 0.05 * (array[1] - array[0])
            model[name] = np.array([array[0] - margin, array[1] + margin])
            most_steps = 8 if model[f"{guess}dummies"].size else 5
            model[f"{guess}n_steps"] = np.array(
                [min(len(model[f"{guess}normal.mean"]), most_steps)]
            )


def _calibration(old: Arrays, own_slope: float) -> Arrays:
    (own, usual), (slope, middle) = old["mix"], old["widening"]
    levels = [NormalDist().inv_cdf(level) for level in (0.02, 0.1, 0.28, 0.5, 0.72, 0.9, 0.98)]
    new = {
        "shares": np.array([own, usual * np.exp(-slope * middle)], np.float32),
        "slopes": np.array([own_slope, slope], np.float32),
        "usual": old["errors"],
        "levels": np.array(levels, np.float32),
        "grid": np.linspace(-3.5, 3.5, 57),
        "curves": old["scores"],
        "doubt": 1.5 / np.sqrt(old["n_known"] + 1),
    }
    if "scales" in old:
        new |= {"scales": np.array([1, 3, 9, 27, 81]), "scale_weights": old["scales"]}
    return new | {name: array for name, array in old.items() if name.startswith("channels.")}
