"""A row for each run of holes: where it lies, and what became of it."""

from contextlib import nullcontext
from typing import BinaryIO

import numpy as np
import polars as pl

from impute_cli.columns.column import Role
from impute_cli.columns.rows import Fate
from impute_cli.engine.checkup import own_steps
from impute_cli.engine.decode import Filled
from impute_cli.engine.observers import Observer, Setting, expected_errors, spots_of
from impute_cli.engine.outcome import WHY_LEFT, why_not_filled
from impute_cli.tables.base import nameless
from impute_cli.tables.formats import Format
from impute_cli.tables.stream import compressed

_ALIKE = ("subject", "position", "fate", "rule", "cut_short")
_SUMS = [
    pl.max("end"),
    pl.first("first", "first_line"),
    pl.last("last", "last_line"),
    pl.sum("cells", "squares"),
]
_FORMULA = r"^[=@]|^[-+].*[(|!]"


class Audit(Observer):
    needs_every_error = True

    def begin(self, setting: Setting) -> None:
        super().begin(setting)
        self._parts: list[pl.DataFrame] = []
        self._steps = dict(
            zip(setting.codec.input_positions, own_steps(setting.manifest), strict=False)
        )

    def note(self, filled: Filled) -> pl.DataFrame:
        columns = self.setting.codec.columns
        return _runs(pl.concat(self._cells(filled, position) for position in range(len(columns))))

    def add(self, noted: pl.DataFrame) -> None:
        self._parts.append(noted)

    def runs(self) -> pl.DataFrame:
        """With subjects, columns and times still as numbers."""
        self._parts = [_runs(pl.concat(self._parts))]
        return self._parts[0].sort("first_line", "position", "first")

    def table(self) -> pl.DataFrame:
        (manifest, codec, rules, places), runs = self.setting, self.runs()
        columns = {column.name: column for column in manifest.schema.columns}
        fate, position = pl.col("fate"), pl.col("position")

        def looked_up(key: pl.Expr, words: dict[int, str]) -> pl.Expr:
            return key.replace_strict(words, default=None, return_dtype=pl.String)

        unfilled = dict(enumerate(map(why_not_filled, codec.columns, codec.uses, strict=True)))
        why = looked_up(fate, {int(own): words for own, words in WHY_LEFT.items()})
        rule = looked_up(
            pl.col("rule"), {i: f"rule: {own.describe(columns)}" for i, own in enumerate(rules)}
        )
        is_label = position.is_in(
            [p for p, column in enumerate(codec.columns) if not column.numbers]
        )
        squares = (pl.col("squares") / pl.col("cells")).fill_nan(None)
        return runs.select(
            subject=places.subjects(runs["subject"]),
            column=looked_up(position, dict(enumerate(codec.table.names))),
            first_time=places.times(runs["first"]),
            last_time=places.times(runs["last"]),
            first_line="first_line",
            last_line="last_line",
            cells="cells",
            filled=fate.is_in([Fate.FILL.value, Fate.DEDUCED.value]),
            why_not=pl.when(fate == Fate.NOTHING.value)
            .then(looked_up(position, unfilled))
            .otherwise(why),
            by=pl.when(fate == Fate.FILL.value).then(pl.lit(manifest.model)).otherwise(rule),
            expected_error=pl.when(is_label)
            .then(squares)
            .otherwise(squares.sqrt())
            .round_sig_figs(3),
            cut_short="cut_short",
        )

    def write(self, file: BinaryIO, chosen: Format) -> None:
        table = self.table()
        if chosen.kind == "parquet":
            table.write_parquet(file)
            return
        # A spreadsheet would run a name such as =cmd().
        text = pl.col("subject", "column")
        table = table.with_columns(text.str.replace(f"({_FORMULA})", "'$1"))
        separator = "\t" if chosen.kind == "tsv" else ","
        with (
            compressed(file, chosen.compression, "wb")
            if chosen.compression
            else nullcontext(file) as sink
        ):
            table.write_csv(sink, separator=separator)

    def _cells(self, filled: Filled, position: int) -> pl.DataFrame:
        rows, column = filled.rows, self.setting.codec.columns[position]
        is_padding = column.name == nameless(position) and not column.is_filled
        own = np.flatnonzero(
            rows.readings[position].is_hole & (not is_padding and column.role != Role.FLAG)
        )
        (subjects, times, starts), fates = spots_of(rows)[own].T, rows.fates[own, position]
        ends, lines = starts + 1, filled.batch.places_of(position)[own].astype(np.int64)
        if step := self._steps.get(position):  # the rows between are other variables'
            starts, ends = times, times + 3 * step // 2
        errors, ruled = (
            expected_errors(self.setting.codec, filled, position)[own],
            rows.ruled.get(position),
        )
        errors[
            (fates == Fate.DEDUCED)
            | ((fates == Fate.FILL) & (column.role == Role.CONSTANT) & np.isnan(errors))
        ] = 0
        return pl.DataFrame(
            {
                "subject": subjects,
                "position": np.full(len(own), position, np.int32),
                "fate": fates,
                "rule": (ruled.rule[own] if ruled else np.full(len(own), -1)).astype(np.int16),
                "cut_short": np.zeros(len(own), bool)
                if rows.is_hurried is None
                else rows.is_hurried[own],
                "start": starts,
                "end": ends,
                "first": times,
                "first_line": lines,
                "last": times,
                "last_line": lines,
                "cells": np.ones(len(own), np.int64),
                "squares": errors ** (2 if column.numbers else 1),
            }
        )


def _runs(parts: pl.DataFrame) -> pl.DataFrame:
    """Those that are alike and touch, as one."""
    is_new = pl.any_horizontal(
        pl.col("start") > pl.col("end").shift(), pl.col(_ALIKE) != pl.col(_ALIKE).shift()
    )
    groups = parts.sort(*_ALIKE, "start").group_by(
        is_new.fill_null(True).cum_sum().alias("run"), maintain_order=True
    )
    return groups.agg(pl.first(*_ALIKE, "start"), *_SUMS).drop("run")
