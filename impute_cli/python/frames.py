"""polars, pandas, Arrow and numpy tables to Arrow, and patched ones back to the kind they came in."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from impute_cli.columns.codec import Codec
from impute_cli.engine.output import check_names_are_free
from impute_cli.errors import UsageError
from impute_cli.tables.arrow import ArrowBatch, ArrowTable
from impute_cli.tables.base import Patch, Writer, nameless


def is_pandas(table: Any) -> bool:
    return "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame)


def to_source(table: Any) -> ArrowTable:
    if isinstance(table, pl.DataFrame):
        return ArrowTable(table.to_arrow(compat_level=pl.CompatLevel.oldest()))
    if isinstance(table, pa.Table | pa.RecordBatch):
        return ArrowTable(pa.table(table))
    if is_pandas(table):
        columns, names = [column for _, column in table.items()], list(map(str, table.columns))
        if _has_clock_index(table):
            columns, names = [*columns, table.index], [*names, str(table.index.name or "index")]
        return ArrowTable(pa.Table.from_arrays(list(map(_to_array, columns)), names))
    if not isinstance(table, np.ndarray) or table.ndim != 2:
        raise UsageError(
            f"Expected a polars, pandas or Arrow table, or a 2-D array, not {type(table).__name__}."
        )
    names = [nameless(position) for position in range(table.shape[1])]
    source = ArrowTable(pa.Table.from_arrays([_to_array(column) for column in table.T], names))
    source.has_header = False  # so its columns are matched by position
    return source


class MemoryOutput(Writer):
    """Gathers the patched batches, and which cells were filled."""

    name, is_stream, is_in_place = "memory", False, False

    def __init__(self) -> None:
        self._tables: list[pa.Table] = []
        self._filled: set[int] = set()

    def writer(self, codec: Codec, added_names: Sequence[str], adds_nulls: bool) -> MemoryOutput:
        check_names_are_free(codec, added_names)
        self._n_columns = len(codec.columns)
        return self

    def prepare(self, batch: ArrowBatch, patch: Patch) -> tuple[pa.Table, list[int]]:
        return batch.patched(patch), list(patch.fills)

    def write(self, prepared: tuple[pa.Table, list[int]]) -> None:
        self._tables.append(prepared[0])
        self._filled.update(prepared[1])

    def finish(self) -> None:
        pass

    def like(self, original: Any, n_copies: int, has_new_rows: bool) -> Any:
        result = pa.concat_tables(self._tables)
        added = {name: result[name] for name in result.column_names[self._n_columns :]}
        if isinstance(original, pl.DataFrame):
            kept = pl.DataFrame(result) if has_new_rows else pl.concat([original] * n_copies)
            changed = range(original.width) if has_new_rows else self._filled
            columns = [
                pl.Series(original.columns[i], result.column(i)).cast(original.dtypes[i])
                for i in changed
            ]
            return kept.with_columns(
                *columns, **{name: pl.Series(array) for name, array in added.items()}
            )
        if is_pandas(original):
            return self._like_pandas(original, result, added, n_copies, has_new_rows)
        if isinstance(original, np.ndarray):
            parts = [column.to_numpy() for column in result.columns]
            is_numeric = all(part.dtype.kind in "biuf" for part in parts)
            array = np.column_stack([part if is_numeric else part.astype(object) for part in parts])
            return array if added else array.astype(original.dtype)
        return (
            result
            if isinstance(original, pa.Table)
            else pa.record_batch(
                [column.combine_chunks() for column in result.columns], result.schema
            )
        )

    def _like_pandas(
        self,
        original: Any,
        result: pa.Table,
        added: dict[str, pa.ChunkedArray],
        n_copies: int,
        has_new_rows: bool,
    ) -> Any:
        import pandas as pd

        frame = pd.concat([original] * n_copies) if n_copies > 1 else original.copy()
        if has_new_rows:
            index = (
                pd.Index(result.column(original.shape[1]).to_pandas(), name=original.index.name)
                if _has_clock_index(original)
                else range(len(result))
            )
            frame = pd.DataFrame(index=index, columns=original.columns)
        for position in range(original.shape[1]) if has_new_rows else self._filled:
            dtype, column = original.dtypes.iloc[position], result.column(position)
            values = column.to_pandas(integer_object_nulls=True)
            if isinstance(dtype, pd.CategoricalDtype):
                values = values.cat.rename_categories(
                    {str(label): label for label in dtype.categories}
                )
                new = [label for label in values.dropna().unique() if label not in dtype.categories]
                dtype = (
                    pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered) if new else dtype
                )
            is_held = not column.null_count or not (
                isinstance(dtype, np.dtype) and dtype.kind in "biu"
            )
            frame.isetitem(
                position,
                (values.astype(dtype) if is_held else values.convert_dtypes()).set_axis(
                    frame.index
                ),
            )
        return frame.assign(**{name: array.to_pandas().to_numpy() for name, array in added.items()})


def _has_clock_index(frame: Any) -> bool:
    return (
        getattr(frame.index.dtype, "kind", "") in ("M", "m")
        and frame.index.name not in frame.columns
    )


def _to_array(column: Any) -> pa.Array:
    if getattr(getattr(column.dtype, "categories", None), "inferred_type", "") in (
        "interval",
        "period",
    ):
        column = column.cat.rename_categories(str)
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException:
        name = getattr(column, "name", "of the array")
        raise UsageError(
            f"Column {name!r} mixes types. Give it one type, such as str or float."
        ) from None
