"""Find equations by forward selection, on the rows that are complete in the columns chosen so far."""

from collections.abc import Callable, Iterator

import numpy as np

from impute_cli.columns.column import Role
from impute_cli.columns.kinds.angle import Angle
from impute_cli.rules.contract import (
    Known,
    Rule,
    Search,
    are_few,
    is_beyond_chance,
    rounding,
    some_rows,
)

_MOST_ROWS, _MOST_COLUMNS, _MOST_CANDIDATES, _MOST_TERMS = 600, 120, 28, 8
_SPARE_ROWS = 8
_NOISE_ALLOWED = (
    3e-4  # of a deviation, for numbers that were worked out from more digits than they show
)
_MOST_ROUNDING = (
    0.1  # of a term's deviation; coarser columns would fit one another by rounding alone
)


def find_equations[Found: Rule](make: Callable[..., Found], search: Search) -> Iterator[Found]:
    known = search.known
    names = [
        name for name in known.names_with(Role.NUMBER) if not known.columns[name].kind_of(Angle)
    ][:_MOST_COLUMNS]
    if len(names) < 2:
        return
    rows = some_rows(len(known), _MOST_ROWS)
    raw, roundings = (
        known.matrix(names)[rows],
        np.column_stack([rounding(known, name)[rows] for name in names]),
    )
    covered = [set(rule.names) for rule in search.found]
    for is_product in (False, True):
        is_usable = (
            (raw > 0) & ((raw > 0).sum(axis=0) > (raw <= 0).sum(axis=0)) & ~(raw < 0).any(axis=0)
        )
        positive = np.where(is_usable, raw, np.nan)
        table = (
            _Table(np.log(positive), roundings / positive) if is_product else _Table(raw, roundings)
        )
        for target in np.flatnonzero(table.deviations > 0).tolist():
            for columns, weights in table.fits(target):
                terms = [names[j] for j in columns]
                if any(own <= set(terms) for own in covered):
                    break
                if rule := _verified(make, known, terms, weights, is_product, len(names)):
                    covered.append(set(terms))
                    yield rule
                    break


class _Table:
    def __init__(self, values: np.ndarray, roundings: np.ndarray) -> None:
        self.is_known, self._roundings = ~np.isnan(values), roundings
        n_known = self.is_known.sum(axis=0).clip(1)
        centered = np.nan_to_num(values - np.nansum(values, axis=0) / n_known)
        sizes = np.abs(centered).max(axis=0, initial=0) + 1e-300
        self.deviations = (
            np.sqrt(((centered / sizes) ** 2).sum(axis=0) / n_known) * sizes * (sizes > 1e-299)
        )
        self._z = centered / (self.deviations + 1e-300)

    def fits(self, target: int) -> Iterator[tuple[list[int], np.ndarray]]:
        """Sets of columns that leave almost nothing of the target, with weights in their own units."""
        closeness = np.abs(self._z[:, target] @ self._z) / len(self._z)
        closeness += 0.3 * (
            np.abs(np.arange(len(closeness)) - target) < _MOST_TERMS
        )  # parts stand together
        ranked = np.argsort(-closeness, kind="stable").tolist()
        candidates = [j for j in ranked if j != target and self.deviations[j]][:_MOST_CANDIDATES]
        chosen = [target]
        while candidates and len(chosen) < _MOST_TERMS:
            left = self._left_by_each(chosen, candidates)
            if not np.isfinite(left.min()):
                return
            chosen.append(candidates.pop(int(left.argmin())))
            if left.min() < 0.6 and (fit := self._robust_fit(chosen)):
                yield fit

    def _left_by_each(self, chosen: list[int], candidates: list[int]) -> np.ndarray:
        """The variance that the first chosen column keeps, beside the others and one candidate."""
        rows = np.flatnonzero(self.is_known[:, chosen].all(axis=1))
        base = np.column_stack([self._z[rows][:, chosen], np.ones(len(rows))])
        extra, is_known, k = (
            self._z[rows][:, candidates],
            self.is_known[rows][:, candidates],
            base.shape[1],
        )
        grams = np.empty((len(candidates), k + 1, k + 1))
        grams[:, :k, :k] = (
            is_known.T @ (base[:, :, None] * base[:, None]).reshape(len(rows), k * k)
        ).reshape(-1, k, k)
        grams[:, k, :k] = grams[:, :k, k] = extra.T @ base
        grams[:, k, k] = (extra**2).sum(axis=0)
        spare = is_known.sum(axis=0) - k
        left = 1 / np.linalg.inv(grams + 1e-9 * np.eye(k + 1))[:, 0, 0]
        return np.where(
            spare >= _SPARE_ROWS, np.abs(left) / spare.clip(1) + 1e-9 * np.arange(len(left)), np.inf
        )

    def _robust_fit(self, columns: list[int]) -> tuple[list[int], np.ndarray] | None:
        """Least squares on the rows that fit best, so that a few mistyped ones have no say."""
        rows = np.flatnonzero(self.is_known[:, columns].all(axis=1))
        design = np.column_stack([self._z[rows][:, columns[1:]], np.ones(len(rows))])
        target, is_kept = (
            self._z[rows, columns[0]],
            np.abs(self._z[rows][:, columns]).max(axis=1) < 5,
        )
        roundings, previous = self._roundings[rows][:, columns] / self.deviations[columns], np.inf
        for _ in range(5):
            own = design[is_kept]
            slopes = np.linalg.solve(
                own.T @ own + 1e-10 * np.eye(len(columns)), own.T @ target[is_kept]
            )
            misses, weights = np.abs(target - design @ slopes), np.array([-1, *slopes[:-1]])
            allowed = roundings @ np.abs(weights) + _NOISE_ALLOWED
            usual = np.partition(misses, len(rows) * 4 // 5)[len(rows) * 4 // 5]
            if usual > 0.8 * previous:
                break
            is_kept, previous = misses <= np.maximum(2 * usual, allowed / 2), usual
        if (misses <= allowed).mean() < 0.9:
            return None
        is_needed = np.abs(weights) > np.median(misses) * 3 + 1e-7
        if not is_needed.all():
            needed = [j for j, is_own in zip(columns, is_needed, strict=True) if is_own]
            return self._robust_fit(needed) if len(needed) > 1 and is_needed[0] else None
        return columns, weights * self.deviations[columns[0]] / self.deviations[columns]


def _verified[Found: Rule](
    make: Callable[..., Found],
    known: Known,
    terms: list[str],
    weights: np.ndarray,
    is_product: bool,
    n_columns: int,
) -> Found | None:
    """The simplest form of a fit that all the rows bear out, with the total or product first."""
    values = known.matrix(terms)
    roundings = np.column_stack([rounding(known, name) for name in terms])
    is_complete = (values > 0).all(axis=1) if is_product else ~np.isnan(values).any(axis=1)
    values, roundings = values[is_complete], roundings[is_complete]
    values, roundings = (np.log(values), roundings / values) if is_product else (values, roundings)
    # The odd one out by its sign is the total; failing that, the column that comes last.
    last = max(range(len(terms)), key=lambda j: list(known.columns).index(terms[j]))
    odd = [j for j in range(len(terms)) if (np.sign(weights) == np.sign(weights[j])).sum() == 1]
    first = (
        odd[0]
        if len(odd) == 1 and np.isclose(abs(weights[odd[0]]), np.abs(weights).min(), 0.02)
        else last
    )
    order = [
        first,
        *sorted(
            set(range(len(terms))) - {first}, key=lambda j: list(known.columns).index(terms[j])
        ),
    ]
    terms, values, roundings, weights = (
        [terms[j] for j in order],
        values[:, order],
        roundings[:, order],
        -weights[order] / weights[first],
    )
    if (weights[1:] < 0).all() and not is_product:
        terms, values, roundings = (
            terms[1:] + terms[:1],
            np.roll(values, -1, 1),
            np.roll(roundings, -1, 1),
        )
        weights = -np.roll(weights, -1) / weights[1]

    forms = (
        [np.round(weights * 2) / 2]
        if is_product
        else [np.round(weights), *(_to_digits(weights, n) for n in (2, 3, 4, 9))]
    )
    for form in (form for form in forms if form.all() and np.allclose(form, weights, 0.03)):
        sums, allowed = values @ form, roundings @ np.abs(form)
        middle, size = float(np.median(sums)), float((np.abs(form) * values.std(axis=0)).min())
        for constant in _simple_constants(middle, is_product):
            misses = np.abs(sums - constant)
            for is_exact, noise in (
                (True, 1e-9 * np.abs(values).max()),
                (False, 0.0),
                (False, _NOISE_ALLOWED * size),
            ):
                n_broken = int((misses > 1.01 * allowed * (not is_exact) + noise).sum())
                # A row that fits no rule lands this near one with about this chance.
                chance = min(float(np.median(allowed) + noise) / (size + 1e-300), 0.6)
                is_sharp = (is_exact and (np.abs(form) == 1).all()) or chance <= _MOST_ROUNDING
                n_tried = 2.0 * n_columns ** len(terms)
                if (
                    is_sharp
                    and are_few(n_broken, len(sums))
                    and is_beyond_chance(len(sums) - len(terms), n_broken, chance, n_tried)
                ):
                    return make(
                        tuple(terms), tuple(form.tolist()), constant, is_product, float(noise), is_exact,
                        n_rows=len(sums), n_broken=n_broken,
                    )  # fmt: skip
    return None


def _to_digits(values: np.ndarray, n_digits: int) -> np.ndarray:
    return np.array([float(f"{value:.{n_digits}g}") for value in values])


def _simple_constants(middle: float, is_product: bool) -> list[float]:
    if not is_product:
        return list(dict.fromkeys([0.0, *(float(f"{middle:.{n}g}") for n in (2, 4, 15))]))
    factor = np.exp(-np.clip(middle, -700, 700))
    return list(dict.fromkeys(float(0 - np.log(float(f"{factor:.{n}g}"))) for n in (1, 3, 15)))
