"""Seeded properties over generated text."""

import csv
import io
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import filled, fitted, hourly, related, with_holes, without

from impute_cli import scratch
from impute_cli.evaluation.plan import Plan
from impute_cli.jobs.evaluate import evaluate
from impute_cli.layout import sorting
from impute_cli.options import Options
from impute_cli.python.frames import to_source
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
@pytest.mark.slow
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


@settings(max_examples=25)
@given(st.integers(0, 2**16), st.sampled_from(["gaussian", "interpolate"]), st.floats(0.05, 0.6))
@pytest.mark.slow
def test_evaluate_scores_exactly_the_cells_that_impute_writes(seed, model, share):
    """With rows that stay empty, an outage too long to fill, a shuffled clock and data that has moved."""
    make = related if model == "gaussian" else hourly
    bundle, rng = fitted(make(60, 1), model), np.random.default_rng(seed)
    truth = make(150, seed)
    names = [name for name in truth.columns if name != "time"]
    truth = truth.with_columns(pl.col(names[0]) - rng.choice([0, 14])).with_columns(
        pl.col(names[0]).round(2)
    )
    holes = without(with_holes(truth, share, seed, names), **{name: [3] for name in names})
    holes = without(holes, **{names[1]: range(70, 70 + rng.integers(80))})
    order = rng.permutation(150) if seed % 2 else np.arange(150)
    truth, holes = truth[order], holes[order]

    written = filled(holes, bundle).frame
    evaluation = evaluate(
        to_source(holes), bundle, Options(), Plan(repeats=1, truth=to_source(truth))
    )
    scored = evaluation.figures["results"][0]["columns"]
    for j, column in enumerate(evaluation.trial.columns):
        is_written = holes[column.name].is_null() & written[column.name].is_not_null()
        assert np.array_equal(evaluation.trial.is_hidden[:, j], is_written)
        fills, true = (frame[column.name].filter(is_written) for frame in (written, truth))
        if column.labels:
            assert scored[column.name]["error_rate"] == pytest.approx((fills != true).mean())
        else:
            assert scored[column.name]["rmse"] == pytest.approx(((fills - true) ** 2).mean() ** 0.5)


@settings(max_examples=40)
@given(st.integers(0, 2**16), st.integers(0, 3_000))
def test_records_come_back_sorted_however_little_fits_in_memory(seed, n_records):
    rng = np.random.default_rng(seed)
    records = sorting.to_records(
        {"a": rng.integers(9, size=n_records), "b": rng.permutation(n_records)}
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorting, "_RUN_BYTES", 4_000)
        patch.setattr(sorting, "_BLOCKS_IN_A_RUN", 7)
        patch.setattr(scratch, "_CELLS_IN_MEMORY", 100)
        stream = sorting.sort_records(np.array_split(records, 11), ["a", "b"])
        result = [record for _ in range(11) for record in stream.take(300).tolist()]
    assert result == sorted(records.tolist())
