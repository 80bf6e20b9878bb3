"""Dates are never filled, but they are read: the trend, the season, the weekday and the hour."""

from typing import Self

import numpy as np
import polars as pl
from msgspec.structs import replace

from impute_cli.columns.clock import NO_TIME, Clock
from impute_cli.columns.kinds.contract import Feature, Kind
from impute_cli.columns.number_text import NumberStyle
from impute_cli.tables.date_words import DAY

_PERIODS = {"season": 365.2425 * DAY, "hour": DAY}
_LEAST_EVIDENCE = 16  # a statistic that chance gives about 2 for


class Calendar(Kind, frozen=True, tag="calendar"):
    clock: Clock
    span: tuple[int, int]  # the trend goes no further
    parts: tuple[str, ...] = ("trend", "season", "weekday", "hour")

    @classmethod
    def of(cls, clock: Clock, cells: pl.Series, others: np.ndarray) -> Self | None:
        """With the parts that some other column follows."""
        wall = clock.read([cells], NumberStyle())[0]
        rows = np.flatnonzero(wall != NO_TIME)
        if not len(rows) or not others.size:
            return None
        whole = cls(clock, (int(wall[rows].min()), int(wall[rows].max())))
        rows = rows[:: len(rows) // 5_000 + 1]
        others = others[rows] - others[rows].mean(axis=0)

        def is_followed(part: str) -> bool:
            terms = np.column_stack(replace(whole, parts=(part,))._encode(wall[rows].astype(float)))
            terms = np.eye(7)[terms[:, 0].astype(int)] if part == "weekday" else terms
            terms = terms - terms.mean(axis=0)
            explained = terms @ np.linalg.lstsq(terms, others, rcond=1e-6)[0]
            statistic = len(rows) * (explained**2).sum(axis=0) / ((others**2).sum(axis=0) + 1e-9)
            return bool(
                terms.std() > 0.05 and statistic.max() > _LEAST_EVIDENCE + 2 * terms.shape[1]
            )

        # Less than a year cannot tell a season from a trend.
        parts = [
            p for p in whole.parts if p != "season" or np.ptp(whole.span) > 0.9 * _PERIODS["season"]
        ]
        return (
            replace(whole, parts=followed)
            if (followed := tuple(filter(is_followed, parts)))
            else None
        )

    def describe(self) -> str:
        return f"informs the other columns by its {', '.join(self.parts)}"

    def features(self) -> tuple[Feature, ...]:
        return tuple(
            Feature(f"{part} {wave}".strip(), 7 * (part == "weekday"))
            for part in self.parts
            for wave in (("sine", "cosine") if part in _PERIODS else ("",))
        )

    def encode(self, values: np.ndarray, cells: pl.Series) -> list[np.ndarray]:
        wall = self.clock.read([cells], NumberStyle())[0]
        return self._encode(np.where(wall == NO_TIME, np.nan, wall))

    def _encode(self, wall: np.ndarray) -> list[np.ndarray]:
        features = []
        for part in self.parts:
            if part == "trend":
                features.append(
                    3.4 * ((wall.clip(*self.span) - self.span[0]) / max(np.ptp(self.span), 1) - 0.5)
                )
            elif part == "weekday":
                features.append(wall // DAY % 7)
            else:
                radians = 2 * np.pi * wall / _PERIODS[part]
                features += [2**0.5 * np.sin(radians), 2**0.5 * np.cos(radians)]
        return features
