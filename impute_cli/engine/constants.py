"""A subject's constant that none of its rows gives is guessed, or drawn, once."""

from dataclasses import replace

import numpy as np

from impute_cli.bundle import Manifest
from impute_cli.columns.codec import Codec
from impute_cli.columns.kinds.skewed import Skewed
from impute_cli.columns.rows import Rows
from impute_cli.engine.estimate import Estimate
from impute_cli.layout.timeline import Timeline
from impute_cli.rules.own_values import OwnValues


class Constants:
    """Takes a panel's rows subject by subject, and gives each the estimate of its first row."""

    def __init__(self, manifest: Manifest, codec: Codec) -> None:
        rules = [
            rule for rule in manifest.rules if isinstance(rule, OwnValues) and rule.is_of_a_panel
        ]
        rates = {name: rate for rule in rules for name, rate in rule.rates_by_name().items()}
        self._rates = {  # by input, standardized
            j: rate / column.numbers.scale if column.numbers else 0
            for j, column in enumerate(codec.inputs)
            if (rate := rates.get(column.source or column.name)) is not None
            and not (rate and column.kind_of(Skewed))
        }
        self._positions, self._n_inputs = codec.input_positions, len(codec.inputs)
        self._last: dict[tuple[str, int], tuple[int, float]] = {}  # a segment and its value

    def agreed(self, rows: Rows, found: Estimate, timeline: Timeline) -> Estimate:
        if not self._rates:
            return found
        names = ("values", "nearby", "lower", "upper", "confidence", "is_unsure")
        parts = {k: own.copy() for k in names if (own := getattr(found, k)) is not None}
        for j, rate in self._rates.items():
            holes = np.flatnonzero(rows.to_fill[:, self._positions[j]])
            segments, moved = timeline.segments[holes], rate * timeline.elapsed[holes]
            _, firsts, which = np.unique(segments, return_index=True, return_inverse=True)
            for name, part in parts.items() if len(holes) else ():
                column = j - (self._n_inputs - part.shape[1]) * (name == "confidence")
                if 0 <= column < part.shape[1]:
                    shift = moved * (name != "is_unsure")
                    values = (part[holes, column] - shift)[firsts][which]
                    segment, value = self._last.get((name, j), (None, 0))
                    values[segments == segment] = value
                    part[holes, column] = values + shift
                    self._last[name, j] = segments[-1], values[-1]
        return replace(found, **parts)
