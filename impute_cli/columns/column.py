"""All that a fit decides about one column. A bundle stores it, and applying replays it."""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from impute_cli.columns.kinds.contract import Kind
from impute_cli.columns.kinds.period import Period
from impute_cli.columns.kinds.registry import AnyKind
from impute_cli.columns.number_text import NumberStyle, Precision
from impute_cli.tables.hole_words import NUMBER_HOLES, USUAL_HOLES


class Role(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    BOOLEAN = "boolean"
    CONSTANT = "constant"
    FLAG = "flag"
    IDENTIFIER = "identifier"
    TEXT = "text"
    DATE = "date"
    NESTED = "nested"
    EMPTY = "empty"
    SPARSE = "sparse"
    EXCLUDED = "excluded"
    TARGET = "target"
    TIME = "time"
    GROUP = "group"
    FEATURE = "feature"  # an input that a kind makes out of another column


class Numbers(Struct, frozen=True, forbid_unknown_fields=True):
    center: float
    scale: Annotated[float, Meta(gt=0)]
    low: float
    high: float
    precision: Precision
    style: NumberStyle
    is_amount: bool  # cannot be negative, however far the data moves
    is_binary: bool
    suspects: tuple[float, ...] = ()  # readings that look like markers, but were kept


STANDARD = Numbers(0, 1, -2, 2, Precision(6, 0), NumberStyle(), False, False)


class Labels(Struct, frozen=True, forbid_unknown_fields=True):
    """A label's code is its place in `names`, which holds its commonest spelling."""

    match: Literal["text", "number", "truth"]
    names: tuple[str, ...]
    aliases: dict[str, str] = {}  # a rare spelling, and the label that it counts as


class Holes(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What marks a hole besides an empty cell or a null."""

    spellings: tuple[str, ...] = ()
    bare_spellings: tuple[str, ...] = ()  # holes only without quotes
    markers: tuple[float, ...] = ()
    guess: bool = True
    kept: tuple[str, ...] = ()  # codes that are no holes: they stay, and count as unknown


class Column(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    role: Role
    reason: str
    holes: Holes = Holes()
    numbers: Numbers | None = None
    labels: Labels | None = None
    is_input: bool = False  # the model reads it
    is_filled: bool = False
    n_readings: int = 0
    kinds: tuple[AnyKind, ...] = ()
    source: str | None = None  # of a feature

    def kind_of[KindT: Kind](self, wanted: type[KindT]) -> KindT | None:
        return next((kind for kind in self.kinds if isinstance(kind, wanted)), None)

    @property
    def inputs(self) -> list[Column]:
        """What a model reads of it: itself, or the features of its kinds."""
        if not (features := [feature for kind in self.kinds for feature in kind.features()]):
            return [self] if self.is_input else []
        return [
            Column(
                f"{self.name} ({name})",
                Role.FEATURE,
                "",
                numbers=None if n_labels else STANDARD,
                labels=Labels("number", tuple(map(str, range(n_labels)))) if n_labels else None,
                is_input=True,
                is_filled=self.is_filled,
                n_readings=self.n_readings,
                source=self.name,
            )
            for name, n_labels in features
        ]

    @property
    def hole_words(self) -> re.Pattern[str]:
        """Those that are taken for holes, if any are guessed."""
        return NUMBER_HOLES if self.numbers or self.role == Role.EMPTY else USUAL_HOLES

    @property
    def role_name(self) -> str:
        if self.role == Role.TARGET:
            return "target classes" if self.labels else "target"
        is_whole = self.numbers and not self.numbers.precision.decimals
        return "whole number" if self.role == Role.NUMBER and is_whole else self.role.value


class Schema(Struct, frozen=True, forbid_unknown_fields=True):
    columns: tuple[Column, ...]
    markers: tuple[float, ...] = ()  # found to mark holes in at least one column
    delimiter: str | None = None  # of the fitted file, if it was text
    reads_limits: bool = False  # whether <0.5 tells the model that a value is low
    sorts_inputs: bool = (
        False  # by what they hold, so that the file's order of columns changes no fill
    )

    @property
    def inputs(self) -> list[Column]:
        """The columns of a model's matrix, in its order: numbers, then labels."""
        columns = sorted(self.columns, key=_by_content) if self.sorts_inputs else self.columns
        return sorted((own for c in columns for own in c.inputs), key=lambda c: c.numbers is None)

    @property
    def modelled(self) -> list[Column]:
        """The columns that a model reads and could fill: numbers, then labels."""
        own = (c for c in self.columns if c.is_input and c.role not in (Role.DATE, Role.IDENTIFIER))
        return sorted(own, key=lambda c: c.numbers is None)

    @property
    def input_names(self) -> list[str]:
        return [column.name for column in self.columns if column.is_input]

    @property
    def target(self) -> Column | None:
        return next((column for column in self.columns if column.role == Role.TARGET), None)


def _by_content(column: Column) -> tuple[object, ...]:
    if period := column.kind_of(Period):  # a run stays in its order
        return 0, period.first
    size = (column.numbers.center, column.numbers.scale) if column.numbers else ()
    return 1, size, column.labels.names if column.labels else (), column.n_readings, column.name


def first_inputs(inputs: Sequence[Column]) -> np.ndarray:
    """For each input, the first that comes from the same cell: a sine gives its cosine away."""
    firsts: dict[str, int] = {}
    return np.array([firsts.setdefault(c.source or c.name, j) for j, c in enumerate(inputs)], int)
