"""Seeded properties over generated text."""

import csv
import io
import re

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support import filled, fitted

from impute_cli.tables.scan import scan

LABELS = ["red", "dark, blue", 'six "inch"', "two\nlines", "grün", "a;b|c\td"]


@settings(max_examples=3_000)
@given(st.text('a,,""\n\r é', max_size=30), st.data())
def test_the_scanner_agrees_with_the_csv_module(text, data):
    def parse(part):
        return list(csv.reader(io.StringIO(part, newline=""), skipinitialspace=True))

    raw = text.encode()
    records = scan(raw, ",", at_end=True)
    expected = [row or [""] for row in parse(text)]
    is_open = records.offsets[-1] < len(raw)  # the module lets a quote run to the end
    assert len(records) == len(expected) - is_open
    for i, row in enumerate(expected[: len(records)]):
        span = slice(records.first_field[i], records.first_field[i + 1])
        fields = [
            raw[a:b].decode() for a, b in zip(records.starts[span], records.ends[span], strict=True)
        ]
        assert [(parse(field + ",")[0])[0] for field in fields] == row
        assert records.lines[i] == len(re.findall(rb"\r\n|\r|\n", raw[: records.offsets[i]]))

    early = scan(raw[: data.draw(st.integers(0, len(raw)))], ",", at_end=False)
    assert early.offsets.tolist() == records.offsets[: len(early) + 1].tolist()


@st.composite
def files(draw):
    """A file as a list of pieces, and which of them are holes."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    delimiter, line_end = (
        draw(st.sampled_from(",;\t|")),
        draw(st.sampled_from(["\n", "\r\n", "\r"])),
    )
    decimal, quotes_all = draw(st.sampled_from(".,")), draw(st.booleans())
    hole, has_gaps = draw(st.sampled_from(["", "NA", "-9999", "null"])), draw(st.booleans())

    def cell(text):
        return (
            '"' + text.replace('"', '""') + '"'
            if quotes_all or re.search(f'[{delimiter}"\n]', text)
            else text
        )

    pieces = [
        (draw(st.sampled_from(["", "\ufeff", "Report" + line_end, "# note" + line_end])), False)
    ]
    pieces.append((delimiter.join(map(cell, ["size", "count", "colour"])), False))
    for row in range(draw(st.integers(25, 50))):
        pieces.append((line_end * (1 + (has_gaps and row % 9 == 4)), False))
        values = [
            f"{rng.normal(20, 5):.2f}".replace(".", decimal),
            str(rng.integers(50)),
            LABELS[row % 6],
        ]
        missing = rng.integers(3) if row % 4 == 1 else -1
        for column, value in enumerate(values):
            pieces.append((delimiter * (column > 0), False))
            pieces.append(
                (cell(value if column != missing else hole * (column < 2)), column == missing)
            )
    pieces.append((line_end * draw(st.integers(0, 2)), False))
    is_marked = pieces[0][0] == "\ufeff"
    return pieces, draw(
        st.sampled_from(["utf-8", "utf-16-le", "utf-16-be"] if is_marked else ["utf-8", "cp1252"])
    )


@settings(max_examples=120)
@given(files(), st.integers(1, 300))
def test_other_bytes_survive_wherever_batches_are_cut_and_a_second_run_changes_nothing(
    file, batch_bytes
):
    pieces, encoding = file
    source = "".join(text for text, _ in pieces).encode(encoding)
    bundle = fitted(source, "mean")
    result = filled(source, bundle)
    any_fill = r'(?:"(?:[^"]|"")+"|[^"\r\n]+?)'
    pattern = "".join(any_fill if is_hole else re.escape(text) for text, is_hole in pieces)
    assert re.fullmatch(pattern, result.data.decode(encoding))
    assert result.outcome.filled == sum(is_hole for _, is_hole in pieces)
    assert filled(source, bundle, batch_bytes=batch_bytes).data == result.data
    again = filled(result.data, model="mean")
    assert again.data == result.data and not any(column.holes for column in again.outcome.columns)
