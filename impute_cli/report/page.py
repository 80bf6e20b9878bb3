"""What both reports share: the template, which escapes all text, and a column's labels."""

from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from impute_cli.columns.column import Labels
from impute_cli.version import VERSION

_MOST_LABELS = 8


def page(values: dict[str, Any]) -> bytes:
    text = (files("impute_cli.report") / "page.html").read_text("utf-8")
    template = jinja2.Template(text, autoescape=True)
    return template.render(values, version=VERSION).encode(errors="backslashreplace")


def label_shares(
    labels: Labels,
    observed: np.ndarray,
    filled: np.ndarray,
    hidden: tuple[np.ndarray, np.ndarray] | None = None,
) -> list[tuple[str, float, float, float | None]]:
    """Of the commonest labels: among the readings, among the fills, and right where the truth is known."""
    counts = np.bincount(observed[observed >= 0].astype(int), minlength=len(labels.names))
    truth, tested = hidden or (observed[:0], filled[:0])
    return [
        (
            labels.names[code],
            counts[code] / max(len(observed), 1),
            (filled == code).sum() / max(len(filled), 1),
            (tested[truth == code] == code).mean() if code in truth else None,
        )
        for code in np.argsort(-counts, kind="stable")[:_MOST_LABELS]
    ]
