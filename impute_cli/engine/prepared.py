"""A sample with all that is known of it, and the arrays that a model learns from."""

from dataclasses import dataclass, field, replace

import msgspec
import numpy as np
import polars as pl

from impute_cli.bundle import shape_of
from impute_cli.columns.codec import Codec
from impute_cli.columns.column import Role, Schema
from impute_cli.columns.kinds.bounds import Bounds
from impute_cli.columns.matrix import Matrix, Wild
from impute_cli.columns.reading import Reading
from impute_cli.columns.rows import Rows
from impute_cli.columns.sample import Sample
from impute_cli.layout.long_form import LongForm
from impute_cli.layout.series import SeriesSpec
from impute_cli.layout.timeline import Timeline
from impute_cli.models.contract import Shape
from impute_cli.options import Options
from impute_cli.rules.contract import Known, Rule
from impute_cli.rules.events import Events
from impute_cli.rules.not_applicable import NotApplicable
from impute_cli.rules.quality_flag import QualityFlag
from impute_cli.rules.rulebook import Rulebook, known_of


@dataclass(frozen=True)
class Prepared:
    sample: Sample
    codec: Codec  # of the sample's first table
    rows: Rows
    notes: list[str] = field(default_factory=list)
    series: SeriesSpec | None = None
    timeline: Timeline | None = None
    order: np.ndarray | None = None  # the sample's rows in the timeline's order
    rules: tuple[Rule, ...] = ()
    long_form: LongForm | None = None
    has_every_subject: bool = True

    @property
    def is_roll_call(self) -> bool:
        """Whether a later file should hold these stations and no others. Some come as a file each."""
        by = self.series.by if self.series else ()
        is_network = any(cells.n_unique() > 1 for name in by for cells in self.sample.cells(name))
        return self.has_every_subject and is_network

    @property
    def schema(self) -> Schema:
        return self.codec.schema

    @property
    def shape(self) -> Shape:
        return shape_of(self.schema.inputs)

    @property
    def matrix(self) -> Matrix:
        return self.rows.matrix

    def reading(self, name: str) -> Reading:
        return self.rows.readings[self.codec.positions[name]]

    def _text(self, position: int) -> pl.Series:
        return self.sample.profiles[position].text

    def known(self) -> Known:
        return known_of(self.codec, self.rows, self._text)

    def rulebook(self) -> Rulebook:
        return Rulebook(self.rules).informed_by(self.known())

    def has_holes_for_a_model(self) -> bool:
        """Of a sample of one table."""
        return bool(self.rulebook().apply(self.codec, self.rows).to_fill.any())

    def with_schema(self, schema: Schema) -> Prepared:
        """Cells are read again only if a column has other labels, or is newly filled."""
        if schema == self.schema:
            return self
        if any(
            (new.labels, new.is_filled) != (old.labels, old.is_filled)
            for new, old in zip(schema.columns, self.schema.columns, strict=True)
        ):
            fresh = encoded(self.sample, schema, self.codec.wild, is_surveyed=True)
            return replace(self, codec=fresh.codec, rows=fresh.rows)
        codec = Codec(schema, self.codec.table, Options(), self.codec.wild, self.codec.styles)
        matrix = codec.to_matrix(self.rows.readings, self._text)
        return replace(self, codec=codec, rows=replace(self.rows, matrix=matrix))

    def plain(self) -> Prepared:
        """For a baseline, which must be what its name says: only what was stated, and what leaves holes."""
        columns = tuple(
            msgspec.structs.replace(
                column,
                kinds=tuple(filter(None, [column.kind_of(Bounds)])),
                is_input=column.is_input and column.role not in (Role.DATE, Role.IDENTIFIER),
            )
            for column in self.schema.columns
        )
        rules = tuple(
            rule
            for rule in self.rules
            if rule.is_stated or isinstance(rule, NotApplicable | Events | QualityFlag)
        )
        return replace(
            self.with_schema(msgspec.structs.replace(self.schema, columns=columns)), rules=rules
        )

    def in_order(self, array: np.ndarray) -> np.ndarray:
        """The sample's rows as a model takes them."""
        return array if self.order is None else array[self.order]

    def in_file_order(self, array: np.ndarray) -> np.ndarray:
        return array if self.order is None else array[np.argsort(self.order)]


def encoded(sample: Sample, schema: Schema, wild: Wild, is_surveyed: bool = False) -> Prepared:
    """A sample is only some batches, and takes the same codec."""
    options = Options(decimal=sample.decimal)  # type: ignore[arg-type]
    styles = sample.styles if is_surveyed else [None] * len(sample.tables)
    codecs = [
        Codec(schema, t, options, wild, own) for t, own in zip(sample.tables, styles, strict=True)
    ]
    return Prepared(
        sample, codecs[0], Rows.join([codec.encode(codec.table.head) for codec in codecs])
    )
