"""All that a fit decides about one column. A bundle stores it, and applying replays it."""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct

Digits = Annotated[int, Meta(ge=0, le=340)]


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


class NumberStyle(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How one file writes a column's numbers: `$1,234.50`, `1.234,5 kg`, `(12)`."""

    decimal: Literal[".", ","] = "."
    group: str = ""
    prefix: str = ""
    suffix: str = ""
    parentheses: bool = False
    trailing_minus: bool = False


class Precision(Struct, frozen=True, forbid_unknown_fields=True):
    decimals: Digits  # a fill is rounded to these; 0 in a column of whole numbers
    min_decimals: Digits  # and written with at least these
    mantissa: Digits | None = None  # decimals before the exponent, where the column has one
    exponent_mark: Literal["e", "E"] = "e"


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

    @property
    def kind(self) -> str:
        if self.role == Role.TARGET:
            return "target classes" if self.labels else "target"
        is_whole = self.numbers and not self.numbers.precision.decimals
        return "whole number" if self.role == Role.NUMBER and is_whole else self.role.value


class Schema(Struct, frozen=True, forbid_unknown_fields=True):
    columns: tuple[Column, ...]
    markers: tuple[float, ...] = ()  # found to mark holes in at least one column
    delimiter: str | None = None  # of the fitted file, if it was text

    @property
    def inputs(self) -> list[Column]:
        """The columns of a model's matrix, in its order: numbers, then labels."""
        return sorted((c for c in self.columns if c.is_input), key=lambda c: c.numbers is None)

    @property
    def input_names(self) -> list[str]:
        return [column.name for column in self.inputs]

    @property
    def target(self) -> Column | None:
        return next((column for column in self.columns if column.role == Role.TARGET), None)
