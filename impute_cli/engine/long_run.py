"""Fill a long table: its readings go through as wide rows, and their fills come back to its own."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap

import numpy as np
import polars as pl

from impute_cli.bundle import Bundle, Manifest
from impute_cli.columns.codec import Codec
from impute_cli.engine.decode import Filled
from impute_cli.engine.fill import Filler
from impute_cli.engine.outcome import ColumnOutcome, Outcome
from impute_cli.engine.patch import FillPatcher, numbering
from impute_cli.errors import UsageError, count, listing
from impute_cli.health.attendance import Roll
from impute_cli.layout.insertion import Expected, RowInserter
from impute_cli.layout.pivot import Pivot
from impute_cli.layout.segments import KEY_END, key_text
from impute_cli.options import Options
from impute_cli.scratch import Spool
from impute_cli.tables.base import Batch, Fill, Patch, Table
from impute_cli.tables.cells import Cells
from impute_cli.tables.source import Source

_PARTS = ("imputed", "lower", "upper", "probability")


@dataclass
class _Waiting:
    """One of the file's batches, and what has come back for it; both by their tickets."""

    ticket: int
    first_row: int
    n_due: int
    answers: list[int] = field(default_factory=list)


class LongRun:
    def __init__(
        self,
        bundle: Bundle,
        source: Source,
        table: Table,
        options: Options,
        context: Sequence[Source],
        is_in_place: bool,
        is_new_data: bool,
    ) -> None:
        manifest = bundle.manifest
        assert manifest.long_form
        form = self._form = manifest.long_form
        self.options, self._is_in_place = form.for_the_wide_table(options, table.names), is_in_place
        self.codec = Codec(form.schema, table, Options(decimal=options.decimal), manifest.wild)
        self._batches: Spool[tuple[Batch, np.ndarray]] = (
            Spool()
        )  # with their rows that were pivoted
        self._answers: Spool[pl.DataFrame] = Spool()
        self._waiting: deque[_Waiting] = deque()
        self._turn = threading.Lock()  # batches come from one thread, and leave on another
        self._n_rows, self._n_left, self._strangers = 0, Counter[str](), Counter[str]()
        self._inserter, batches = None, table.batches()
        if options.insert_rows:
            if not (form.clock and manifest.series):
                raise UsageError("--insert-rows needs a time column.")
            roll = Roll(bundle.norms(), manifest.series, is_new_data)
            self._inserter = RowInserter(
                self.codec,
                manifest.series,
                options,
                manifest.n_rows_sampled,
                _variables_due(roll, manifest),
                form,
            )
            self._inserter.recall(self._inserter.stamps_in(context, options))
            batches = self._inserter.insert(batches)
        self.wide = Pivot(form, table, batches, may_stream=not source.is_replayable, keeper=self)

    def readable(self, batch: Batch) -> int:
        return batch.n_rows - (self._is_in_place and batch.ends_in_mid_line())

    def keep(self, batch: Batch, first_row: int, pivoted: np.ndarray) -> None:
        form, positions = self._form, self.codec.positions
        self._n_rows += batch.n_rows
        for position, name in enumerate(self.codec.table.names):
            is_empty = batch.cells(position).is_null().to_numpy(writable=True)
            if position in (positions[own] for own in form.long_names):
                is_empty[pivoted] = False
            self._n_left[name] += int(is_empty.sum())
        if len(pivoted) < batch.n_rows:
            names = key_text(batch.cells(positions[form.variable])).drop_nulls()
            self._strangers.update(names.filter(~names.is_in(form.variables)).unique().sort())
        with self._turn:
            ticket = self._batches.put((batch, pivoted), batch.n_rows * len(self.codec.columns))
            self._waiting.append(_Waiting(ticket, first_row, len(pivoted)))

    def run[Result](
        self, filler: Filler, patcher: object, finish: Callable[[Batch, Patch], Result]
    ) -> Iterator[Result]:
        """`finish` of each of the file's batches, in order."""
        assert isinstance(patcher, FillPatcher)
        for answers in filler.run(patcher.request, partial(self._unpivot, patcher)):
            yield from starmap(finish, self._settled(patcher, answers))
        yield from starmap(finish, self._settled(patcher, None))

    def added_names(self, patcher: object) -> list[str]:
        assert isinstance(patcher, FillPatcher)  # a label is predicted from a plain table
        return [f"{self._form.value}_{part}" for part in _parts(patcher)] + patcher.numbering_names

    def _unpivot(self, patcher: FillPatcher, filled: Filled) -> pl.DataFrame:
        """A row for each of the file's that a wide batch holds. It runs on any thread."""
        assert isinstance(filled.batch, Cells) and filled.batch.origins is not None
        fills, added, frames = patcher.fills(filled), patcher.added(filled), []
        for position in range(len(self._form.index), len(self.wide.names)):
            frame = pl.DataFrame(
                {
                    "row": filled.batch.origins[:, position],
                    **{part: own for (p, part), own in added.items() if p == position},
                }
            )
            if fill := fills.get(position):
                written = pl.DataFrame(
                    {"row": frame["row"].gather(fill.rows), "fill": fill.values, "is_set": True}
                )
                frame = frame.join(written, "row", "left")
            frames.append(frame.filter(pl.col("row") >= 0))
        return pl.concat(frames, how="diagonal_relaxed").sort("row")

    def _settled(
        self, patcher: FillPatcher, answers: pl.DataFrame | None
    ) -> Iterator[tuple[Batch, Patch]]:
        """The batches that these answers complete."""
        with self._turn:
            waiting = list(self._waiting)
            rows = answers["row"].to_numpy() if answers is not None else np.zeros(0)
            cuts = [*np.searchsorted(rows, [own.first_row for own in waiting]).tolist(), len(rows)]
            for own, start, stop in zip(waiting, cuts, cuts[1:], strict=False):
                if answers is not None and stop > start:
                    own.answers.append(
                        self._answers.put(answers[start:stop], (stop - start) * answers.width)
                    )
                    own.n_due -= stop - start
        while self._waiting and (not self._waiting[0].n_due or self.wide.is_slow()):
            with self._turn:
                own = self._waiting.popleft()
                (batch, pivoted), first_row = self._batches.take(own.ticket), own.first_row
                frames = list(map(self._answers.take, own.answers))
                if own.n_due:  # on a live pipe, the rows before the first that is due go on
                    answered = np.concatenate(
                        [pivoted[:0], *(part["row"].to_numpy() - first_row for part in frames)]
                    )
                    cut = int(np.setdiff1d(pivoted, answered)[0])
                    batch, rest = batch.split(cut)
                    later = [part.filter(pl.col("row") >= first_row + cut) for part in frames]
                    tickets = [self._answers.put(part, 0) for part in later if len(part)]
                    ticket = self._batches.put((rest, pivoted[pivoted >= cut] - cut), 0)
                    self._waiting.appendleft(_Waiting(ticket, first_row + cut, own.n_due, tickets))
            if batch.n_rows or not own.n_due:
                yield batch, self._patch(patcher, batch, first_row, frames)
            if own.n_due:
                return

    def amend(self, outcome: Outcome) -> None:
        """The summary counts the file's own rows, and the holes in its other columns."""
        outcome.rows, outcome.inserted_rows = (
            self._n_rows,
            self._inserter.n_inserted if self._inserter else 0,
        )
        outcome.warnings += self._inserter.warnings() if self._inserter else []
        for position, (name, n_holes) in enumerate(self._n_left.items()):
            is_value = position == self.codec.positions[self._form.value]
            why = "an unknown variable, or no time" if is_value else "beside the values"
            if n_holes:
                outcome.columns.append(
                    ColumnOutcome(
                        name,
                        self.codec.columns[position].role_name,
                        n_holes,
                        0,
                        {why: n_holes},
                        {},
                        None,
                        0,
                        [],
                    )
                )
                if is_value:
                    outcome.count_as_left(why, name, n_holes)
        if not self._form.index:
            outcome.notes.append(
                "Nothing tells which rows belong together, so they were taken in the file's order."
                " Name the clock with --time, and the subject with --by."
            )
        if self._strangers:
            outcome.warnings.append(
                f"{self._form.variable!r} names {count(len(self._strangers), 'variable')} that the fit never saw,"
                f" whose holes stay: {listing(self._strangers, 3)}."
            )

    def _patch(
        self, patcher: FillPatcher, batch: Batch, first_row: int, frames: list[pl.DataFrame]
    ) -> Patch:
        numbers, value = first_row + np.arange(batch.n_rows), self.codec.positions[self._form.value]
        number = pl.Float64 if self.codec.table.is_typed else pl.String
        bound = pl.String if batch.cells(value).dtype == pl.String else pl.Float64
        kinds = {"imputed": pl.Boolean, "lower": bound, "upper": bound, "probability": number}
        blank = pl.DataFrame(
            schema={"row": pl.Int64, "is_set": pl.Boolean, "fill": pl.Null} | kinds
        )
        answers = pl.concat([blank, *frames], how="diagonal_relaxed")
        answers = pl.DataFrame({"row": numbers}).join(answers, "row", "left", maintain_order="left")
        rows = np.flatnonzero(answers["is_set"].fill_null(False))
        added = [
            answers[part].fill_null(False) if part == "imputed" else answers[part]
            for part in _parts(patcher)
        ]
        named = zip(
            added + numbering(patcher.request.draw, numbers), self.added_names(patcher), strict=True
        )
        fills = {value: Fill(rows, answers["fill"].gather(rows))} if len(rows) else {}
        return Patch(fills, [column.alias(name) for column, name in named])


def _variables_due(roll: Roll, manifest: Manifest) -> Expected | None:
    form, series = manifest.long_form, manifest.series
    assert form and series
    variables = dict(zip(form.wide_names[len(form.index) :], form.variables, strict=True))
    names = [variables.get(own.source or own.name) for own in manifest.schema.inputs]

    stations = series.stations if series.by else None

    def due(start: int) -> list[str]:
        return [
            f"{'' if stations is None else stations[station]}{name}{KEY_END}"
            for station in (
                roll.expected(start) if stations is not None else [0] * roll.is_new_data
            )
            for name, is_there in zip(
                names, roll.channels_of(np.array([station]), len(names))[0], strict=True
            )
            if name and is_there
        ]

    return due if roll.go_together else None


def _parts(patcher: FillPatcher) -> list[str]:
    return [part for part in _PARTS if part in {own for _, own in patcher.parts}]
