"""Columns that are aligned with spaces: a fill takes its room from the gap beside it."""

import numpy as np
import polars as pl

from impute_cli.tables.text_batch import TextBatch

NOTHING = "NA"  # an empty cell would be no cell at all


class Alignment:
    def __init__(self, head: TextBatch) -> None:
        origins = head.starts[:, :1]
        firsts, lasts = _words(head)
        n_right, n_left = _n_alike(lasts - origins), _n_alike(firsts - origins)
        is_aligned = np.maximum(n_right, n_left) > 0.9 * head.n_rows
        self._is_right, self._is_left = (
            is_aligned & (n_right >= n_left),
            is_aligned & (n_right < n_left),
        )
        self._usual = (lasts - head.starts).sum(axis=0) // max(head.n_rows, 1)

    def place(
        self, batch: TextBatch, rows: np.ndarray, columns: np.ndarray, texts: pl.Series
    ) -> tuple[np.ndarray, np.ndarray, pl.Series]:
        """The ranges that these cells' texts replace, and the texts with their padding. Empty cells join them."""
        is_empty = batch.starts == batch.ends
        is_empty[rows, columns] = False
        rows, columns = np.hstack([[rows, columns], np.nonzero(is_empty)])
        order = np.lexsort((columns, rows))
        texts = texts.extend_constant(None, len(rows) - len(texts)).gather(order).fill_null(NOTHING)
        rows, columns = rows[order], columns[order]

        firsts, lasts = _words(batch)
        gap_ends = np.column_stack([firsts[:, 1:] - 1, batch.ends[:, -1]])
        is_right, is_left = self._is_right[columns], self._is_left[columns]
        starts = np.where(is_right, batch.starts[rows, columns], firsts[rows, columns])
        ends = np.where(is_left, gap_ends[rows, columns], lasts[rows, columns])
        # Two fills may want the same gap.
        before_the_next = (ends - texts.str.len_bytes().to_numpy() - 1)[1:]
        ends[:-1] = np.maximum(np.minimum(ends[:-1], before_the_next), lasts[rows, columns][:-1])
        starts[1:] = np.maximum(starts[1:], ends[:-1] + 1)
        widths = np.where(ends > starts, ends - starts, self._usual[columns])
        is_padded = is_left & ((columns < firsts.shape[1] - 1) | (ends > lasts[rows, columns]))
        padded = (
            pl.lit(texts)
            .str.pad_start(pl.Series(widths * is_right))
            .str.pad_end(pl.Series(widths * is_padded))
        )
        return starts, ends, pl.select(padded).to_series()


def _words(batch: TextBatch) -> tuple[np.ndarray, np.ndarray]:
    """Where each cell starts and ends without its spaces."""
    solid = np.flatnonzero(np.frombuffer(b"." + batch.data + b".", np.uint8) != ord(" ")) - 1
    firsts = np.minimum(solid[np.searchsorted(solid, batch.starts)], batch.ends)
    return firsts, np.maximum(solid[np.searchsorted(solid, batch.ends) - 1] + 1, firsts)


def _n_alike(places: np.ndarray) -> np.ndarray:
    """For each column, the rows that have its usual place."""
    return (places == np.sort(places, axis=0)[len(places) // 2 :][:1]).sum(axis=0)
