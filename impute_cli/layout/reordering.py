"""Bring rows of any order together on disk: subject by subject, and then neighbours time by time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from impute_cli.columns.matrix import Matrix
from impute_cli.columns.rows import Rows
from impute_cli.layout.segments import Segmenter, Stamps, TimeOrder, steps_back
from impute_cli.layout.series import Placed, SeriesSpec
from impute_cli.layout.shared import Changes, Company
from impute_cli.layout.sorting import RecordStream, sort_records, to_records
from impute_cli.layout.timeline import Timeline
from impute_cli.scratch import Spool

_CELLS_AT_ONCE = 150_000
_TIMES = ("segments", "elapsed", "wall", "stamped", "subjects", "ordinals")


def by_subject(
    stamped: Iterable[tuple[Rows, Stamps]], spec: SeriesSpec, codes: dict[str, int]
) -> Iterator[Placed]:
    """Without their cells. New subjects are added to `codes`."""
    spool: Spool[np.ndarray] = Spool()
    tickets, n_rows, step = [], 0, spec.frequency.step
    for rows, stamps in stamped:
        arrivals, n_rows = n_rows + np.arange(len(rows)), n_rows + len(rows)
        times = {"subjects": stamps.codes(codes), "wall": stamps.wall, "elapsed": stamps.elapsed}
        records = _records(rows, times | {"key": arrivals, "arrival": arrivals})
        tickets.append(spool.put(records, rows.fates.size))

    def keyed(records: np.ndarray) -> np.ndarray:
        records["key"] = order.keys(records["elapsed"], records["arrival"])
        return records

    order = TimeOrder.OLDEST_FIRST
    if steps_back(spec.clock, step, (_stamps(spool.look(ticket)) for ticket in tickets)):
        backwards = (_stamps(spool.look(ticket)[::-1]) for ticket in reversed(tickets))
        order = (
            TimeOrder.SHUFFLED
            if steps_back(spec.clock, step, backwards)
            else TimeOrder.NEWEST_FIRST
        )
    stream = sort_records((keyed(spool.take(t)) for t in tickets), ["subjects", "key", "arrival"])
    segmenter, latest = Segmenter(spec.clock, step, order=order), -1
    for records in _in_chunks(stream):
        timeline = segmenter.place(_stamps(records))
        latest = max(latest, int(timeline.segments.max()))
        yield Placed(_rows(records), timeline, np.array([latest]))


def in_company(items: Iterable[Placed], spec: SeriesSpec, company: Company) -> Iterator[Placed]:
    """Rows that come subject by subject go on block by block, with what all subjects share."""
    spool: Spool[np.ndarray] = Spool()
    tickets, n, n_rows = [], len(company.limits), 0
    changes: list[Changes] = []
    before: list[tuple[np.ndarray, Timeline]] = []
    for placed in items:
        rows, timeline = placed.rows, placed.timeline
        numbers, times = zip(*before, (rows.matrix.values[:, :n], timeline), strict=True)
        own = Changes.of(
            np.concatenate(numbers), Timeline.join(times), spec.frequency, company.limits
        )
        changes, before = (
            [Changes.join([*changes, own])],
            [(numbers[-1][-1:], timeline.take(slice(-1, None)))],
        )
        arrivals, n_rows = n_rows + np.arange(len(rows)), n_rows + len(rows)
        keys = {"circle": company.circles(timeline), "arrival": arrivals}
        tickets.append(spool.put(_records(rows, timeline.arrays() | keys), rows.fates.size))
    stream = RecordStream(map(spool.take, tickets))
    if len(company.blocks):
        stream = sort_records(map(spool.take, tickets), ["circle", "stamped", "arrival"])
    course, recent = changes[0].course() if changes and n else None, np.zeros((3, 0), np.int64)
    for records in _in_chunks(stream):
        timeline = Timeline(**{name: records[name].copy() for name in _TIMES})
        timeline = replace(timeline, shared=course.at(timeline, spec.frequency) if course else None)
        recent = np.hstack([recent, [records["circle"], timeline.stamped, timeline.segments]])
        if len(timed := np.flatnonzero(recent[2] >= 0)):
            circle, time, _ = recent[:, timed[-1]]
            recent = recent[
                :, (recent[0] == circle) & (recent[1] >= time - spec.frequency.lookahead)
            ]
        yield Placed(_rows(records), timeline, np.unique(recent[2]))


def _in_chunks(stream: RecordStream) -> Iterator[np.ndarray]:
    if (kind := stream.take(0).dtype).names:
        while len(records := stream.take(_CELLS_AT_ONCE // kind["fates"].itemsize + 1)):
            yield records


def _records(rows: Rows, more: dict[str, np.ndarray]) -> np.ndarray:
    own = {"fates": rows.fates, "number": rows.numbers, "line": rows.lines}
    return to_records(more | own | rows.matrix._asdict())


def _rows(records: np.ndarray) -> Rows:
    matrix = Matrix(*(records[name] for name in Matrix._fields))
    return Rows(matrix, records["fates"], records["number"], records["line"])


def _stamps(records: np.ndarray) -> Stamps:
    return Stamps(pl.Series(records["subjects"].copy()), records["wall"], records["elapsed"])
