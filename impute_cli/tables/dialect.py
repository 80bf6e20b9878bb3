"""Work out a text file's delimiter, its header, and the line where its rows begin."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile

from impute_cli.errors import ImputeError
from impute_cli.options import SPACES, ReadOptions
from impute_cli.tables.base import check_width, nameless, unique_names
from impute_cli.tables.header import header_records, is_reading, numeric_columns
from impute_cli.tables.scan import Records, scan

DELIMITERS = ",;\t|"
_N_SAMPLED_ROWS = 60


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    header: list[str] | None
    width: int
    first_row: int  # the record where rows begin
    header_records: list[int]  # the names, then any lines of units
    numeric: Sequence[int] = ()  # the columns whose first rows hold numbers or times
    starts_with_a_number: bool = True  # so that `# 2 pencils` cannot be a first cell


def sniff_delimiter(head: bytes) -> str:
    text = head.decode(errors="ignore").replace("\0", "")
    if declared := re.match(r'"?sep=([ -~\t])"?[\r\n]', text):
        return declared[1]
    lines = [line for line in re.split(r"\r\n?|\n", text, maxsplit=200)[:200] if line[:1] != "#"]
    sample = "\n".join(lines[: max(4, len(lines) * 30_000 // max(1, sum(map(len, lines))))])
    sample = re.sub(r'(^|[,;\t|]) *"[^"]*(?:""[^"]*)*"', r"\1x", sample, flags=re.MULTILINE)
    if _is_aligned(sample, text):
        return SPACES
    present = [delimiter for delimiter in DELIMITERS if delimiter in sample]
    if len(present) < 2:
        return "".join(present) or ","
    from clevercsv.detect import Detector  # a tenth of a second to import

    # Without other punctuation it has no quote or escape characters to try.
    sample = re.sub(r"[^\w\s,;|.:/+-]", "", sample[:200_000])
    found = Detector().detect(sample, delimiters=present)
    return (found and found.delimiter) or max(present, key=sample.count)


def _is_aligned(sample: str, text: str) -> bool:
    """As against one column whose cells have spaces in them, as `3.2 kg` or `2024-05-01 12:00`."""
    lines = [line for line in sample.splitlines() if line.strip()]
    later = lines[len(lines) // 2 :]
    if not later or 2 * sum(any(map(line.__contains__, DELIMITERS)) for line in later) > len(later):
        return False
    rows = [re.findall(r'"[^"]*"|\S+', line) for line in later]
    ((width, n_fitting),) = Counter(map(len, rows)).most_common(1)
    n_readings = max(sum(map(is_reading, row)) for row in rows)
    if (
        width < 2
        or 2 * n_fitting <= len(rows)
        or not n_readings
        or (n_readings < 2 and "  " not in "".join(later))
    ):
        return False
    # Names, or else a first line that is as wide as the rows; R gives its row names no heading.
    top = [
        line.lstrip("# ").split() for line in text.splitlines()[: 200 - len(later)] if line.strip()
    ]
    has_names = any(
        len(own) in (width, max(width - 1, 2)) and not any(map(is_reading, own[1:])) for own in top
    )
    return has_names or (width > 2 and len(lines[0].split()) > 1)


def is_comment(raw: bytes, fits: bool) -> bool:
    """`#12,red` is a row if it has a row's number of fields; `# note` is taken for a comment."""
    return raw.startswith((b"# ", b"##") if fits else (b"#", b"//"))


def is_station_line(raw: bytes) -> bool:
    return bool(re.match(rb'(\xef\xbb\xbf)? *"?TOA5\b', raw))


def find_dialect(
    name: str, records: Records, delimiter: str, options: ReadOptions, expected_names: Sequence[str]
) -> Dialect:
    """Read the layout off the first records of a file. A line of `expected_names` is the header."""
    widths = records.widths.tolist()
    written = [i for i in range(len(records)) if records.raw(i).strip()]
    plain = [i for i in written if not is_comment(records.raw(i), fits=True)] or written[-1:]
    if not plain:
        raise ImputeError(f"{name} is empty.")
    # Campbell's loggers write the station, then names, units and what was done to each reading.
    station = next((i for i in plain[:8] if is_station_line(records.raw(i))), len(records))
    below = [i for i in plain[: 12 + _N_SAMPLED_ROWS] if i > station]
    below = list(dropwhile(lambda i: not any(records.fields(i)), below))
    if options.header is None and below:
        top = (
            list(takewhile(lambda i: not is_reading(records.fields(i)[0]), below[:3])) or below[:1]
        )
        width = widths[top[0]]
        rows = {i: records.fields(i) for i in below[len(top) :] if widths[i] == width}
        header, numeric = records.fields(top[0]), numeric_columns(rows)
        return Dialect(delimiter, header, width, top[-1] + 1, top, numeric)
    width = _usual_width([widths[i] for i in plain])
    check_width(name, width)
    if options.header is False:
        return Dialect(delimiter, None, width, 0, [])

    fitting = [i for i in plain if widths[i] == width][:_N_SAMPLED_ROWS]
    rows = {i: [cell.strip() for cell in records.fields(i)] for i in fitting}
    numeric = numeric_columns(rows)
    top = plain[:1] if options.header else header_records(rows, numeric, expected_names)
    above = [i for i in written if i < fitting[0]]
    if not top and above:
        if _is_one_column_of_decimals(records, above[-1], rows) and not options.delimiter:
            return find_dialect(name, scan(records.data, ";", True), ";", options, expected_names)
        # Several lines that each have a width of their own, and numbers in them, are titles.
        is_title = len({widths[i] for i in above}) > 2 and any(
            map(is_reading, records.fields(above[-1]))
        )
        if widths[above[-1]] > 1 and (
            widths[above[-1]] == width or (above[-1] in plain and not is_title)
        ):
            top = above[-1:]
    if not top:
        return Dialect(delimiter, None, width, fitting[0], [], numeric)
    header = _fit_header(name, records, top[0], width, [r for i, r in rows.items() if i > top[0]])
    if delimiter == SPACES:
        header[0] = header[0].strip().removeprefix("#") or header[0]
    return Dialect(delimiter, header, width, top[-1] + 1, top, numeric, 0 in numeric)


def names_of(dialect: Dialect) -> list[str]:
    return unique_names(dialect.header or [nameless(i) for i in range(dialect.width)])


def _usual_width(widths: list[int]) -> int:
    several = Counter(width for width in widths if width > 1)
    if several.total() * 10 <= len(widths) and widths[-1] == 1:
        return 1
    return several.most_common(1)[0][0]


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
    first_cells = [records.raw(i)[:1] for i in range(record, len(records))]
    if len(header) == width - 1 and set(first_cells) <= {b'"', b""}:
        return ["", *header]  # R's write.table gives its quoted row names no heading
    raise ImputeError(
        f"{name}, line {records.lines[record] + 1:,}: the header has {len(header):,} names, but"
        f" rows have {width:,} fields. Check --delimiter; if this line is a title, use"
        " --skip-lines with --no-header."
    )
