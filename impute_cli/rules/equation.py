"""Sums, differences, products, ratios and powers, to the columns' rounding."""

from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np

from impute_cli.columns.column import Column
from impute_cli.columns.kinds.skewed import Skewed
from impute_cli.rules.contract import Deduction, Guesses, Known, Rule, Search, rounding
from impute_cli.rules.equation_search import find_equations

_MOST_SLACK = (
    0.25  # of a column's deviation: solving for a small term magnifies the others' rounding
)


class Equation(Rule, frozen=True, tag="equation"):
    """Σ weight × column = constant; for a product, in logarithms. The first weight is -1."""

    terms: tuple[str, ...]
    weights: tuple[float, ...]
    constant: float
    is_product: bool
    noise: float  # what a row may be off by, beside its rounding
    is_exact: bool = False  # so that rounding does not come into it, as among counts

    @classmethod
    def find(cls, search: Search) -> Iterator[Self]:
        return find_equations(cls, search)

    @property
    def names(self) -> tuple[str, ...]:
        return self.terms

    def describe(self, columns: Mapping[str, Column]) -> str:
        first, others = self.terms[0], list(zip(self.terms[1:], self.weights[1:], strict=True))
        others.sort(key=lambda term: term[1] < 0)
        if self.is_product:
            factor = f"{np.exp(-self.constant):.5g}"
            parts = [
                f"{'×/'[w < 0]} {name}{'' if abs(w) == 1 else f'^{abs(w):g}'}" for name, w in others
            ]
            return f"{first} = " + " ".join([factor, *parts]).removeprefix("1 × ")
        if all(weight == -1 for _, weight in others):
            return f"{' + '.join(self.terms)} = {0 - self.constant:.6g}"
        parts = [
            f"{'+-'[w < 0]} {'' if abs(w) == 1 else f'{abs(w):.5g} × '}{name}" for name, w in others
        ]
        parts += [f"{'-+'[self.constant < 0]} {abs(self.constant):.6g}"] * bool(self.constant)
        return f"{first} = " + " ".join(parts).removeprefix("+ ")

    def deduce(self, known: Known) -> Iterator[Deduction]:
        values, roundings = self._scaled(known)
        is_unknown = np.isnan(values)
        is_solvable = is_unknown.sum(axis=1) == 1
        rest = self.constant - np.nan_to_num(values) @ self.weights
        off = np.nan_to_num(roundings) @ np.abs(self.weights) + self.noise
        for j in np.flatnonzero(is_unknown[is_solvable].any(axis=0)).tolist():
            solved = np.where(is_solvable & is_unknown[:, j], rest / self.weights[j], np.nan)
            slack, numbers = off / abs(self.weights[j]), known.columns[self.terms[j]].numbers
            if self.is_product:
                solved = np.exp(solved.clip(None, 700))
                slack = slack * solved
            assert numbers
            yield Deduction(
                self.terms[j], np.where(slack <= _MOST_SLACK * numbers.scale, solved, np.nan), slack
            )

    def adjust(self, guesses: Guesses) -> None:
        is_open = np.column_stack([guesses.is_open[name] for name in self.terms])
        rows = np.flatnonzero(is_open.any(axis=1))
        values = np.column_stack([guesses.values[name][rows] for name in self.terms])
        spreads = np.column_stack(
            [
                self._spread(guesses, name, own)
                for name, own in zip(self.terms, values.T, strict=True)
            ]
        )
        scaled = _logs(values) if self.is_product else values
        pulls = is_open[rows] * spreads**2 * self.weights
        moved = (
            scaled
            + pulls
            * ((self.constant - scaled @ self.weights) / (pulls @ self.weights + 1e-300))[:, None]
        )
        moved = np.exp(moved.clip(None, 700)) if self.is_product else moved
        for name, own, is_own in zip(self.terms, moved.T, is_open[rows].T, strict=True):
            numbers, is_moved = guesses.columns[name].numbers, is_own & np.isfinite(own)
            assert numbers
            guesses.values[name][rows[is_moved]] = own[is_moved].clip(
                0 if numbers.low >= 0 else None
            )

    def check(self, known: Known) -> tuple[np.ndarray, np.ndarray]:
        values, roundings = self._scaled(known)
        misses = np.abs(values @ self.weights - self.constant)
        return ~np.isnan(misses), misses > 1.01 * (roundings @ np.abs(self.weights)) + self.noise

    def _scaled(self, known: Known) -> tuple[np.ndarray, np.ndarray]:
        values = known.matrix(self.terms)
        roundings = np.column_stack([rounding(known, name) for name in self.terms]) * (
            not self.is_exact
        )
        return (
            (_logs(values), roundings / np.where(values > 0, values, np.nan))
            if self.is_product
            else (values, roundings)
        )

    def _spread(self, guesses: Guesses, name: str, values: np.ndarray) -> np.ndarray:
        """How far each fill may be off, on this equation's scale."""
        column = guesses.columns[name]
        assert column.numbers
        size = abs(column.numbers.center) + 1e-300
        if self.is_product:
            return np.full(len(values), guesses.errors[name] / size)
        return guesses.errors[name] * (
            np.abs(values) / size if column.kind_of(Skewed) else np.ones(len(values))
        )


def _logs(values: np.ndarray) -> np.ndarray:
    return np.log(np.where(values > 0, values, np.nan))
