"""Tell the notes and totals below a table from its last rows."""

import re

import numpy as np

from impute_cli.tables.header import is_word
from impute_cli.tables.scan import Records

_MOST_LINES = 500
_TOTALS = re.compile(rb'[\s",;|]*((grand |sub)?totals?|sum|summe|gesamt)[\s":]*[,;\t|]', re.I)


class Footer:
    def __init__(self, head: Records) -> None:
        n_totals = sum(bool(_TOTALS.match(head.raw(record))) for record in range(len(head)))
        self._total_is_a_label = n_totals > 1

    def earliest_start(self, records: Records, is_row: np.ndarray) -> int:
        """The first of the last records that would be a footer if the file ended here."""
        start = len(records)
        while start and (not is_row[start - 1] or self._padded_kind(records, start - 1)):
            start -= 1
            if len(records) - start > _MOST_LINES:
                return len(records)
        return start

    def kinds(self, records: Records, others: dict[int, str], start: int) -> dict[int, str]:
        """Of the records from `start` to the file's end, those that are a footer."""
        found, is_set_apart = {}, False
        for record in range(start, len(records)):
            kind = others.get(record) or self._padded_kind(records, record)
            is_set_apart |= kind in ("blank", "empty row", "totals")
            if kind == "totals":
                found[record] = kind
            elif kind in ("ragged", "note") and (is_set_apart or records.widths[record] == 1):
                found[record] = "footer"
        return found

    def _padded_kind(self, records: Records, record: int) -> str | None:
        """A spreadsheet pads every line to the table's width."""
        if not self._total_is_a_label and _TOTALS.match(records.raw(record)):
            return "totals"
        first, *rest = (cell.strip() for cell in records.fields(record))
        if not rest or any(rest):
            return None
        return "empty row" if not first else "note" if is_word(first) else None
