"""Work out a text file's delimiter, its header, and the line where its rows begin."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from impute_cli.errors import ImputeError
from impute_cli.options import ReadOptions
from impute_cli.tables.base import check_width, nameless, unique_names
from impute_cli.tables.scan import Records, scan

DELIMITERS = ",;\t|"
_N_SAMPLED_ROWS = 60
# A number, date or time, with a currency sign or short unit at most.
_READING = re.compile(r"[-+−(<>$€£¥\s]*[.,]?\d[-+\d.,:/'’\sTZeE]*(\s?[^\d\s]{0,3}\)?)")
_NO_READING = re.compile(
    r"|[-.?]+|[-+]?(nan|inf|infinity)|n[/.]?a\.?|null|none|nil|missing|err(or)?|#.*|\\n|<na>",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: list[str] | None
    width: int
    first_row: int  # the record where rows begin
    header_records: list[int]  # the names, then any lines of units


def sniff_delimiter(head: bytes) -> str:
    text = head.decode(errors="ignore").replace("\0", "")
    if declared := re.match(r'"?sep=([ -~\t])"?[\r\n]', text):
        return declared[1]
    lines = [line for line in re.split(r"\r\n?|\n", text, maxsplit=200)[:200] if line[:1] != "#"]
    sample = "\n".join(lines[: max(4, len(lines) * 30_000 // max(1, sum(map(len, lines))))])
    sample = re.sub(r'(^|[,;\t|]) *"[^"]*(?:""[^"]*)*"', r"\1x", sample, flags=re.MULTILINE)
    present = [delimiter for delimiter in DELIMITERS if delimiter in sample]
    if len(present) < 2:
        return "".join(present) or ","
    from clevercsv.detect import Detector  # a tenth of a second to import

    # Without other punctuation it has no quote or escape characters to try.
    sample = re.sub(r"[^\w\s,;|.:/+-]", "", sample[:200_000])
    found = Detector().detect(sample, delimiters=present)
    return (found and found.delimiter) or max(present, key=sample.count)


def is_comment(raw: bytes, fits: bool) -> bool:
    """`#12,red` is a row if it has a row's number of fields; `# note` never is."""
    return raw.startswith((b"# ", b"##") if fits else (b"#", b"//"))


def find_dialect(name: str, records: Records, delimiter: str, options: ReadOptions) -> Dialect:
    """Read the layout off the first records of a file."""
    widths = records.widths.tolist()
    written = [i for i in range(len(records)) if records.raw(i).strip()]
    plain = [i for i in written if not is_comment(records.raw(i), fits=True)] or written[-1:]
    if not plain:
        raise ImputeError(f"{name} is empty.")
    width = _usual_width([widths[i] for i in plain])
    check_width(name, width)
    if options.header is False:
        return Dialect(delimiter, None, width, 0, [])

    fitting = [i for i in plain if widths[i] == width][:_N_SAMPLED_ROWS]
    rows = {i: [cell.strip() for cell in records.fields(i)] for i in fitting}
    top = plain[:1] if options.header else _header_records(rows, options.expected_names)
    above = [i for i in written if i < fitting[0]]
    if not top and above:
        if _is_one_column_of_decimals(records, above[-1], rows) and not options.delimiter:
            return find_dialect(name, scan(records.data, ";", True), ";", options)
        if widths[above[-1]] > 1 and (widths[above[-1]] == width or above[-1] in plain):
            top = above[-1:]
    if not top:
        return Dialect(delimiter, None, width, fitting[0], [])
    header = _fit_header(name, records, top[0], width, [r for i, r in rows.items() if i > top[0]])
    return Dialect(delimiter, header, width, top[-1] + 1, top)


def names_of(dialect: Dialect) -> list[str]:
    return unique_names(dialect.header or [nameless(i) for i in range(dialect.width)])


def _usual_width(widths: list[int]) -> int:
    several = Counter(width for width in widths if width > 1)
    if several.total() * 10 <= len(widths) and widths[-1] == 1:
        return 1
    return several.most_common(1)[0][0]


def _is_reading(cell: str) -> bool:
    return bool(_READING.fullmatch(cell))


def _is_word(cell: str) -> bool:
    return not _is_reading(cell) and not _NO_READING.fullmatch(cell)


def _header_records(rows: dict[int, list[str]], expected: tuple[str, ...]) -> list[int]:
    """The line of names and the lines of units below it, or nothing if there is no header."""
    order = list(rows)
    later = list(zip(*(rows[i] for i in order[len(order) // 2 :]), strict=True))
    numeric = [
        column
        for column, cells in enumerate(later)
        if sum(map(_is_reading, cells)) > sum(map(_is_word, cells))
    ]
    names = next((i for i in order if expected and set(expected) <= set(rows[i])), None)
    if names is None:
        names = _line_of_names(rows, numeric)
    if names is None:
        return []
    top = [names]
    for i in order[order.index(names) + 1 : -1]:
        cells = [rows[i][column] for column in numeric]
        recurs = any(_is_word(cell) and cell in later[c][1:] for c, cell in enumerate(rows[i]))
        if any(map(_is_reading, cells)) or not any(map(_is_word, cells)) or recurs:
            break
        top.append(i)
    return top


def _line_of_names(rows: dict[int, list[str]], numeric: list[int]) -> int | None:
    candidates: list[int] = []
    for i, row in rows.items():
        cells = [row[column] for column in numeric]
        n_readings, n_words = sum(map(_is_reading, cells)), sum(map(_is_word, cells))
        is_full = sum(map(bool, row)) * 2 > len(row)
        has_names = any(sum(map(bool, rows[above])) * 2 > len(row) for above in candidates)
        if n_readings and (has_names or (is_full and n_readings * 2 > len(numeric))):
            if not candidates and (n_words or _counts_up(rows, i, numeric)):
                return i
            break
        if (n_words > n_readings or (any(row) and not numeric)) and row[0] != "TOA5":
            candidates.append(i)
    if not candidates:
        first = next(iter(rows))
        return first if "na" in map(str.lower, rows[first]) and _is_novel(rows, first) else None
    # A title padded out with delimiters, or a line of group names, has fewer distinct cells.
    n_distinct = {i: len(set(rows[i]) - {""}) for i in candidates[:8]}
    names = next(i for i in n_distinct if n_distinct[i] > 0.6 * max(n_distinct.values()))
    return names if numeric or _is_novel(rows, names) else None


def _is_novel(rows: dict[int, list[str]], line: int) -> bool:
    """Whether a line's cells mostly do not come again in their columns, as labels would."""
    below = [row for i, row in rows.items() if i > line and row != rows[line]]
    written = [(column, cell) for column, cell in enumerate(rows[line]) if cell]
    repeats = sum(any(row[column] == cell for row in below) for column, cell in written)
    return repeats * 2 <= len(written) and not any(_is_reading(cell) for _, cell in written[:1])


def _counts_up(rows: dict[int, list[str]], line: int, numeric: list[int]) -> bool:
    """Whether names are numbers, such as years or 0, 1, 2: they rise, and the rows do not."""

    def rises(row: list[str]) -> bool:
        cells = [row[column] for column in numeric if row[column] or column > 0]
        if len(cells) > 1 and all(re.fullmatch(r"\d{4}-\d\d(-\d\d)?", cell) for cell in cells):
            return all(a < b for a, b in pairwise(cells))
        if len(cells) < 2 or not all(re.fullmatch(r"\d+(\.\d+)?", cell) for cell in cells):
            return False
        steps = {round(float(b) - float(a), 6) for a, b in pairwise(cells)}
        is_years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)
        is_even = len(steps) == 1 and (len(cells) > 3 or cells[:2] == ["0", "1"])
        return min(steps) > 0 and (is_years or is_even or len(cells) > 11)

    return rises(rows[line]) and sum(map(rises, rows.values())) * 2 <= len(rows)


def _is_one_column_of_decimals(records: Records, above: int, rows: dict[int, list[str]]) -> bool:
    pairs = (",".join(row) for row in rows.values())
    return records.widths[above] == 1 and all(re.fullmatch(r"-?\d+,\d+", pair) for pair in pairs)


def _fit_header(
    name: str, records: Records, record: int, width: int, rows: list[list[str]]
) -> list[str]:
    """The header's names, one for each field of a row."""
    header = records.fields(record)
    header[0] = re.sub(r"^#+ (?!of )", "", header[0])
    if len(header) >= width and not any(cell.strip() for cell in header[width:]):
        return header[:width]
    if len(header) < width and not any(cell for row in rows for cell in row[len(header) :]):
        return header + [""] * (width - len(header))
    first_cells = [records.raw(i).partition(b'",')[0][:1] for i in range(record, len(records))]
    if len(header) == width - 1 and set(first_cells) <= {b'"', b""}:
        return ["", *header]  # R's write.table gives its quoted row names no heading
    raise ImputeError(
        f"{name}, line {records.lines[record] + 1:,}: the header has {len(header):,} names, but"
        f" rows have {width:,} fields. Check --delimiter; if this line is a title, use"
        " --skip-lines with --no-header."
    )
