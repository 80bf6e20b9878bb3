"""Earlier rows of a series, to fill from but not to write."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from impute_cli.columns.clock import NO_TIME
from impute_cli.columns.codec import Codec
from impute_cli.columns.matrix import Matrix
from impute_cli.columns.rows import Rows
from impute_cli.layout.on_change import Carrier
from impute_cli.layout.segments import Stamps
from impute_cli.layout.series import SeriesSpec
from impute_cli.layout.stamping import Stamper
from impute_cli.options import Options
from impute_cli.tables.source import Source

Stamped = tuple[Rows, Stamps]
_END = np.iinfo(np.int64).max


def read_context(
    sources: Sequence[Source],
    spec: SeriesSpec,
    codec: Codec,
    options: Options,
    own: Iterable[Stamps],
) -> list[Stamped]:
    """In the order of time, and with no time twice: the table's `own` rows win, and then later files."""
    if not sources:
        return []
    if not spec.clock.columns or spec.clock.turn:  # such times do not say which file is earlier
        return [
            pair for source in sources for pair in _read(source, spec, codec, options, NO_TIME + 1)
        ]
    firsts = _firsts(own)
    start = firsts["time"].to_numpy().min(initial=_END)
    looks_far = spec.is_panel or Carrier(codec.inputs).inputs or start == _END
    earliest = NO_TIME + 1 if looks_far else start - 2 * spec.frequency.lookahead
    files = [
        _joined(parts)
        for source in sources
        if (parts := _read(source, spec, codec, options, earliest))
    ]
    limits, kept = firsts, []
    for rows, stamps in sorted(files, key=lambda file: -int(file[1].elapsed.max())):
        is_kept = stamps.elapsed < _of_each_row(limits, stamps, _END)
        if not spec.is_panel:  # a station that sent nothing has no rows of these times either
            is_kept &= stamps.elapsed < _of_each_row(firsts, stamps, start)
        kept.append(_taken(rows, stamps, np.flatnonzero(is_kept)))
        limits = _earliest(pl.concat([limits, _firsts([kept[-1][1]])]))
    if not any(len(rows) for rows, _ in kept):
        return []
    rows, stamps = _joined(kept)
    return [_taken(rows, stamps, np.argsort(stamps.elapsed, kind="stable"))]


def _read(
    source: Source, spec: SeriesSpec, like: Codec, options: Options, earliest: int
) -> list[Stamped]:
    options, parts = replace(options, columns=(), exclude=()), []
    with source.open(options, like.schema.input_names) as table:
        codec = Codec(like.schema, table, options, like.wild)
        stamps_of = Stamper(spec, codec, options.by)
        for batch in table.batches():
            stamps = stamps_of(batch)
            if len(kept := np.flatnonzero(stamps.elapsed >= earliest)):
                fates = np.zeros((batch.n_rows, len(like.columns)), np.uint8)
                rows = Rows(
                    codec.encode(batch).matrix, fates, np.full(batch.n_rows, -1), batch.places()
                )
                parts.append(_taken(rows, stamps, kept))
    return parts


def _firsts(parts: Iterable[Stamps]) -> pl.DataFrame:
    frames = (pl.DataFrame({"group": own.groups, "time": own.elapsed}) for own in parts)
    return _earliest(pl.concat(map(_earliest, frames)))


def _earliest(times: pl.DataFrame) -> pl.DataFrame:
    return times.filter(pl.col("time") != NO_TIME).group_by("group").min()


def _of_each_row(times: pl.DataFrame, stamps: Stamps, otherwise: int) -> np.ndarray:
    own = stamps.groups.to_frame("group").join(times, "group", "left", maintain_order="left")
    return own["time"].fill_null(otherwise).to_numpy()


def _joined(parts: Sequence[Stamped]) -> Stamped:
    rows, stamps = zip(*parts, strict=True)
    joined = Rows.join(rows)
    return replace(joined, numbers=np.full(len(joined), -1)), Stamps.join(stamps)


def _taken(rows: Rows, stamps: Stamps, kept: np.ndarray) -> Stamped:
    matrix = Matrix(*(part[kept] for part in rows.matrix))
    return Rows(matrix, rows.fates[kept], rows.numbers[kept], rows.lines[kept]), stamps.take(kept)
