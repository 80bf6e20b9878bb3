"""Find the byte range of every field in delimited text, by the rules of Python's csv module."""

from dataclasses import dataclass

import numpy as np

from impute_cli.options import SPACES

QUOTE, SPACE, LF, CR = b'" \n\r'


@dataclass(frozen=True)
class Records:
    """The finished records at the start of `data`. A field's range includes its quotes."""

    data: bytes
    starts: np.ndarray  # (n_fields,)
    ends: np.ndarray  # (n_fields,)
    first_field: np.ndarray  # (n_records + 1,) each record's first index into starts and ends
    offsets: np.ndarray  # (n_records + 1,) each record's first byte
    lines: np.ndarray  # (n_records + 1,) line breaks before each record
    n_fields_left_over: int

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def widths(self) -> np.ndarray:
        return np.diff(self.first_field)

    def raw(self, record: int) -> bytes:
        """A record without its line end."""
        return self.data[self.offsets[record] : self.end_of(record)]

    def end_of(self, record: int) -> int:
        return int(self.ends[self.first_field[record + 1] - 1])

    def fields(self, record: int) -> list[str]:
        span = slice(self.first_field[record], self.first_field[record + 1])
        ranges = zip(self.starts[span].tolist(), self.ends[span].tolist(), strict=True)
        return [unquote(self.data[start:end].decode()) for start, end in ranges]


def unquote(field: str) -> str:
    text = field.strip(" ")
    if len(text) > 1 and text[0] == text[-1] == '"':
        return text[1:-1].replace('""', '"')
    return field


def scan(data: bytes, delimiter: str, at_end: bool) -> Records:
    """Split into records. Unless `at_end`, a last record without a line end is left over."""
    codes = np.frombuffer(data, np.uint8)
    is_break = codes == LF
    has_cr = b"\r" in data
    if has_cr:
        is_cr = codes == CR
        is_break[1:] &= ~is_cr[:-1]
        is_cr[-1] &= at_end  # its LF may come with the next bytes
        is_break |= is_cr
    is_delimiter = _first_of_gaps(codes) if delimiter == SPACES else codes == ord(delimiter)
    ends = np.flatnonzero(is_break | is_delimiter)
    in_open_quote, breaks = False, None
    if b'"' in data:
        breaks = ends[is_break[ends]]
        quotes, is_inside_after = _quote_states(codes, ord(delimiter[0]))
        ends = ends[~is_inside_after[np.searchsorted(quotes, ends)]]
        in_open_quote = bool(is_inside_after[-1])

    last_fields = np.flatnonzero(is_break[ends])
    starts = np.concatenate([[0], ends + 1])
    if has_cr:
        stops = ends[last_fields]
        starts[last_fields + 1] += (codes[stops] == CR) & (codes.take(stops + 1, mode="clip") == LF)
    first_field = np.concatenate([[0], last_fields + 1])
    if at_end and not in_open_quote and starts[first_field[-1]] < len(data):
        ends = np.append(ends, [len(data)])
        starts = np.append(starts, [len(data)])
        first_field = np.append(first_field, [len(ends)])
    offsets = starts[first_field]
    lines = np.arange(len(offsets)) if breaks is None else np.searchsorted(breaks, offsets)
    n_fields = first_field[-1]
    return Records(
        data,
        starts[:n_fields],
        ends[:n_fields],
        first_field,
        offsets,
        lines,
        int(len(ends) - n_fields),
    )


def _first_of_gaps(codes: np.ndarray) -> np.ndarray:
    """The first space of each run that lies between two words of a line. `# name` is one word."""
    words = np.flatnonzero(codes != SPACE)
    is_word = (codes[words] != LF) & (codes[words] != CR)
    opens_a_line = np.concatenate([[True], ~is_word[:-1]])[: len(words)]
    is_before = is_word & ~(opens_a_line & (codes[words] == ord("#")))
    is_first = np.zeros(len(codes), bool)
    is_first[words[:-1][is_before[:-1] & is_word[1:] & (np.diff(words) > 1)] + 1] = True
    return is_first


def _quote_states(codes: np.ndarray, delimiter: int) -> tuple[np.ndarray, np.ndarray]:
    """Where quoting can change, and whether it is on before the first place and after each.

    An even run of quotes changes nothing. An odd run closes an open field wherever it stands,
    but opens one only at a field's start: the quote in `12" pipe` is a character.
    """
    quotes = np.flatnonzero(codes == QUOTE)
    run_starts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    odd_runs = quotes[run_starts[np.diff(run_starts, append=len(quotes)) % 2 == 1]]

    before = odd_runs - 1
    if delimiter != SPACE and (codes[before] == SPACE).any():
        solid = np.concatenate([[-1], np.flatnonzero(codes != SPACE)])
        before = solid[np.searchsorted(solid, odd_runs) - 1]
    can_open = (before < 0) | np.isin(codes[before], (delimiter, LF, CR))

    toggles = np.cumsum(can_open)
    at_last_close = np.maximum.accumulate(np.where(can_open, 0, toggles))
    return odd_runs, np.concatenate([[False], (toggles - at_last_close) % 2 == 1])
