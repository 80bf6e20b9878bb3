"""What the held-out cells say: how to tune each kind, which rules beat the model, and the errors."""

from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from impute_cli.bundle import HeldOutError
from impute_cli.columns.column import Column, Schema
from impute_cli.columns.decoding import Moved, difference, in_own_units, settle
from impute_cli.columns.kinds.angle import Angle
from impute_cli.columns.kinds.contract import Scored
from impute_cli.columns.kinds.pile import Pile
from impute_cli.engine.held_out import Split
from impute_cli.engine.prepared import Prepared
from impute_cli.models.stacker import HeldOut
from impute_cli.models.uncertainty.calibration import Calibration
from impute_cli.rules.carried_down import CarriedDown
from impute_cli.rules.contract import Known
from impute_cli.rules.rulebook import Rulebook

_N_DRAWS = 16


class Scores(NamedTuple):
    schema: Schema  # with its kinds tuned
    errors: dict[str, HeldOutError]
    undeduced: tuple[str, ...]


def score_held_out(
    prepared: Prepared, split: Split, held_out: HeldOut, fills: np.ndarray, calibration: Calibration
) -> Scores:
    """`fills` are the stacker's, out of fold. The errors are those of the fills as they would be written."""
    codec, known, rows = prepared.codec, prepared.known(), split.rows[held_out.rows]
    inputs_of = {c.name: codec.inputs_of[codec.positions[c.name]] for c in prepared.schema.modelled}
    deduced = _deduced(prepared, known, split, held_out, inputs_of) if prepared.rules else {}

    @cache
    def draws() -> np.ndarray:
        """By the model as it is saved: beside a pile, the least shift moves many draws."""
        (best, _, quantiles), rng = (
            calibration.assess(held_out.inputs),
            split.task.run.rng("tuning"),
        )
        errors = [
            calibration.errors_at(quantiles, rng.standard_normal(quantiles.shape[:2]))
            for _ in range(_N_DRAWS)
        ]
        return best[:, : quantiles.shape[1]] + np.array(errors)

    errors: dict[str, HeldOutError] = {}
    tuned, undeduced = {}, []
    for column in prepared.schema.modelled:
        name, inputs = column.name, inputs_of[column.name]
        cells = np.flatnonzero(held_out.weights[:, inputs[0]] * ~np.isnan(known.values[name][rows]))
        if not len(cells):
            continue
        truth, written, weights = (
            known.values[name][rows[cells]],
            fills[cells][:, inputs[0]],
            held_out.weights[cells, inputs[0]],
        )
        if column.numbers:
            written = in_own_units(fills[cells][:, inputs], column)
            drawn = (
                in_own_units(draws()[:, cells, inputs[0]].reshape(-1, 1), column)
                if column.kind_of(Pile)
                else written
            )
            scored = Scored(truth, written, drawn, weights)
            column = tuned[name] = replace(
                column, kinds=tuple(kind.tuned(scored) for kind in column.kinds)
            )
            written = settle(written, column, Moved.of(column, np.zeros(len(cells), bool)))
        if name in deduced:
            by_rule = np.where(np.isnan(deduced[name][cells]), written, deduced[name][cells])
            if _misses(column, by_rule, truth).sum() <= _misses(column, written, truth).sum():
                written = by_rule
            else:
                undeduced.append(name)
        seen = known.values[name][split.rows[~np.isnan(split.task.values[:, inputs[0]])]]
        errors |= held_out_error(column, seen[~np.isnan(seen)], truth, written, weights)
    columns = tuple(tuned.get(column.name, column) for column in prepared.schema.columns)
    return Scores(replace(prepared.schema, columns=columns), errors, tuple(undeduced))


def held_out_error(
    column: Column, seen: np.ndarray, truth: np.ndarray, fills: np.ndarray, weights: np.ndarray
) -> dict[str, HeldOutError]:
    """All in the column's own units, or label codes."""
    if not (len(truth) and len(seen)):
        return {}
    if angle := column.kind_of(Angle):
        usual = angle.decode(np.mean(angle.encode(seen), axis=1)[None])
    else:
        usual = seen.mean() if column.numbers else np.array(np.bincount(seen.astype(int)).argmax())
    squares = [
        float(np.average(_misses(column, own, truth) ** 2, weights=weights))
        for own in (fills, usual)
    ]
    error, baseline = (
        own**0.5 * column.numbers.scale if column.numbers else own for own in squares
    )
    return {column.name: HeldOutError(error, baseline, len(truth))}


def _misses(column: Column, fills: np.ndarray, truth: np.ndarray) -> np.ndarray:
    if column.numbers:
        return np.abs(difference(fills, truth, column)) / column.numbers.scale
    return np.not_equal(fills, truth).astype(float)


def _deduced(
    prepared: Prepared,
    known: Known,
    split: Split,
    held_out: HeldOut,
    inputs_of: dict[str, list[int]],
) -> dict[str, np.ndarray]:
    """What the rules make of the held-out rows, from no more than the model saw."""
    unseen = np.zeros((len(known), split.weights.shape[1]), bool)
    unseen[split.rows] = split.weights > 0
    # A group's one label cannot be told from the rest of the group.
    rulebook = Rulebook([rule for rule in prepared.rules if not isinstance(rule, CarriedDown)])
    rulebook = rulebook.informed_by(
        known.hiding({name: unseen[:, own[0]] for name, own in inputs_of.items()})
    )
    hidden = {name: np.isnan(held_out.inputs.values[:, own[0]]) for name, own in inputs_of.items()}
    asked = known.take(split.rows[held_out.rows]).hiding(hidden)
    return {name: own.values for name, own in rulebook.deduce(asked, asked.is_hole)[1].items()}
