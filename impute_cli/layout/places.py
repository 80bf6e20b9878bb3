"""Subjects and times as their owner would name them."""

import numpy as np
import polars as pl

from impute_cli.columns.clock import NO_TIME
from impute_cli.layout.segments import KEY_END
from impute_cli.layout.series import SeriesSpec
from impute_cli.tables.date_words import DAY, MINUTE, SECOND


class Places:
    def __init__(self, spec: SeriesSpec | None, codes: dict[str, int]) -> None:
        """`codes` number the subjects in turn, and may yet grow."""
        self._spec, self._codes = spec, codes

    def subjects(self, numbers: pl.Series | np.ndarray) -> pl.Series:
        """Null where the rows have none."""
        names = pl.Series(list(self._codes) or [""]).str.strip_chars(KEY_END)
        return names.str.replace_all(KEY_END, " / ").replace("", None).gather(numbers)

    def names(self) -> list[str | None]:
        return self.subjects(np.arange(max(len(self._codes), 1))).to_list()

    def times(self, wall: pl.Series | np.ndarray) -> pl.Series:
        times = pl.Series(wall, dtype=pl.Int64).replace(NO_TIME, None)
        if not (self._spec and self._spec.has_clock):
            return times.clear(len(times)).cast(pl.String)
        clock, step = self._spec.clock, self._spec.frequency.step
        if clock.kind == "rows":
            return "row " + (times // SECOND + 1).cast(pl.String)
        if not clock.is_calendar:
            numbers = (times / clock.unit).round_sig_figs(10)
            return numbers.cast(pl.String).str.strip_suffix(".0")
        date = "" if clock.turn == DAY else "%m-%d" if clock.turn else "%Y-%m-%d"
        time = "%H:%M" + ":%S" * bool(step % MINUTE) + "%.3f" * (step < SECOND)
        return times.cast(pl.Datetime("ms")).dt.strftime(f"{date} {time * (step < DAY)}".strip())
