"""The ways in which agencies and loggers write a table, and its holes."""

import re

import numpy as np
import polars as pl
import pytest
from support import (
    SAMPLES,
    beside_numbers,
    cli,
    filled,
    fitted,
    hourly,
    related,
    with_holes,
    without,
)

HOLES = with_holes(related(120), 0.1)
WORDS = HOLES.cast(pl.String)


def aligned(table, form, hole="MM", top=""):
    rows = [table.columns, *table.cast(pl.String).fill_null(hole).rows()]
    return top + "".join(form.format(*row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "form", ["{:>7} {:>6} {:>5} {:>8}", "{:7} {:6} {:5} {}", "{:7}{:>6}{:>5}  {:8}", "{} {} {} {}"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_aligned_columns_get_the_same_fills_and_stay_aligned(form, line_end):
    def written(table):
        numbers = pl.DataFrame(
            {name: [None if x is None else f"{x:.2f}" for x in table[name]] for name in "uv"}
        )
        return table.with_columns(numbers)

    expected = aligned(written(filled(written(HOLES)).frame), form).replace("\n", line_end)
    given = aligned(written(HOLES), form).replace("\n", line_end)
    assert filled(given).data.decode() == expected == filled(given, batch_bytes=200).data.decode()


@pytest.mark.parametrize("format_name", ["tsv", "parquet"])
def test_a_conversion_leaves_the_alignment_behind(format_name):
    given = aligned(WORDS, "{:>7} {:>6} {:>5} {:>8}")
    assert (
        filled(given, format_name=format_name).data == filled(WORDS, format_name=format_name).data
    )


def test_a_buoys_names_units_clock_and_signs():
    table = hourly(300).with_columns(pl.col("time").str.to_datetime()).reverse()
    lines = ["#YY  MM DD hh mm   ATMP  PTDY", "#yr  mo dy hr mn   degC   hPa"]
    for row, (time, temp, rh) in enumerate(table.rows()):
        lines.append(
            f"{time:%Y %m %d %H %M} {temp:6.2f} {'MM' if row == 9 else f'{rh - 30:+.1f}':>5}"
        )
    result = filled("\n".join(lines) + "\n", model="interpolate", interval=0.9)
    assert result.outcome.series["time"] == ["YY", "MM", "DD", "hh", "mm"]
    written = result.data.decode().splitlines()
    assert re.match(re.escape(lines[11][:-5]) + r"\+\d\d\.\d ", written[11])
    assert {len(line.split()) for line in written} == {11}


def test_an_aligned_cell_is_never_left_empty():
    table = hourly(200).with_columns(pl.col("time").str.replace(" ", "T"))
    given = aligned(table[[*range(50), *range(60, 200)]], "{:19} {:>6} {:>6}")
    result = filled(
        given,
        model="interpolate",
        insert_rows=True,
        max_gap=2,
        na_where="rh: rh > 65",
        interval=0.9,
    )
    assert {len(line.split()) for line in result.data.splitlines()} == {7}


@pytest.mark.parametrize(
    "cells",
    [
        ["3.2 kg", "4.15 kg"],
        ["2024-05-01 12:00"],
        ["1 234 567"],
        ["New York", "Los Angeles"],
        ["Room 12", "Room 7"],
    ],
)
def test_one_column_with_spaces_in_its_cells_is_one_column(cells):
    assert len(filled("x\n" + "\n".join(cells * 30) + "\n").outcome.columns) == 1


@pytest.mark.parametrize("word", [":", ": ", "MM", "***", "*", "unavailable"])
def test_an_agencys_word_is_a_hole_among_numbers(word):
    numbers = WORDS.drop("kind")
    assert (
        filled(numbers.fill_null(word).write_csv(quote_style="never")).data == filled(numbers).data
    )


@pytest.mark.parametrize("labels", [["CH", "MM"], ["*", "**"], ["available", "unavailable"]])
def test_and_a_label_among_labels(labels):
    result = filled(beside_numbers(labels * 30))
    assert result.cells("x") == labels * 30 and not result.remarks


def test_other_words_stay_with_one_warning():
    rng = np.random.default_rng(0)
    columns = {
        "rain": ["trace"] * 4 + list(map(str, rng.random(76).round(2))),
        "wind": ["calm"] * 3 + list(map(str, rng.random(77).round(2))),
        "mark": ["Refused"] * 30 + [None] * 20 + list(map(str, rng.integers(1, 6, 30))),
    }
    result = filled(pl.DataFrame(columns))
    (warning,) = result.outcome.warnings
    assert "--na trace,calm,Refused" in warning and result.cells("mark").count("Refused") == 30
    assert not filled(pl.DataFrame(columns), na="trace,calm,Refused").outcome.warnings


def test_a_note_after_a_number_leaves_it_a_reading():
    table = with_holes(related(120).drop("kind"), 0.1).cast(pl.String)
    is_noted = pl.int_range(pl.len()) % 7 == 0
    noted = table.with_columns(
        pl.when(is_noted).then(pl.col("u", "v") + " b").otherwise(pl.col("u", "v")),
        w=pl.col("w") + " p",
    )
    result = filled(noted)
    assert re.sub(rb" [bp]", b"", result.data) == filled(table).data and not result.outcome.warnings
    assert result.data.count(b" p") == table["w"].count()


def test_markers_that_come_in_the_same_rows_are_alike():
    table = related(200).select("u", days=pl.col("w") % 28, error=pl.col("v") / 100)
    holes = without(table, days=range(40), error=range(41))
    marked = holes.with_columns(pl.col("days").fill_null(-1), pl.col("error").fill_null(-9.99))
    assert filled(marked, no_time=True).frame.equals(filled(holes, no_time=True).frame)
    elsewhere = marked.with_columns(pl.col("days").reverse())
    assert not filled(elsewhere, no_time=True).column("days").filled


def test_a_row_of_formats_is_part_of_the_header():
    names, *rows = HOLES.write_csv(separator="\t").splitlines(keepends=True)
    result = filled("# a title\n#\n" + names + "8n\t8n\t5n\t15s\n" + "".join(rows))
    assert not result.outcome.warnings and result.outcome.rows == 120
    assert result.data.splitlines()[4:] == filled(HOLES).data.replace(b",", b"\t").splitlines()[1:]


def test_titles_of_uneven_width_above_rows_with_no_names():
    titles = "LOCATION,Nowhere,-,XYZ,made up,1,50.1,8.7\nDESIGN CONDITIONS,0\nCOMMENTS 1,none\nDATA PERIODS,1,1,Data,Sunday, 1/ 1,12/31\n"
    rows = HOLES.write_csv(include_header=False)
    assert filled(titles + rows).data == titles.encode() + filled(rows).data


@pytest.mark.parametrize("code", ["-2.147484E+09", "7999", "6999", "-888.88"])
def test_a_loggers_code_is_a_hole(code):
    holes = without(related(120), u=range(0, 120, 9)).cast(pl.String)
    marked = holes.with_columns(pl.col("u").fill_null(code))
    assert filled(marked).data == filled(holes).data
    bundle = fitted(holes)
    assert filled(marked[:5], bundle).data == filled(holes[:5], bundle).data


def test_one_7999_may_be_a_reading_but_teaches_nothing():
    holes = without(related(120), u=[5])
    result = filled(holes.with_columns(holes["u"].clone().scatter(0, 7999)))
    assert result.frame["u"][0] == 7999 and abs(result.frame["u"][5] - related(120)["u"][5]) < 1


def test_zeros_far_below_a_positive_column_are_kept_and_named():
    table = related(300).with_columns(
        pl.when(pl.int_range(300) % 20 > 0).then(pl.col("v", "w")).otherwise(0)
    )
    result = filled(table)
    assert not result.outcome.filled and "--na v=0 --na w=0 fills" in result.remarks
    assert "may mark" not in filled(table.select("u", n=pl.col("w") % 40)).remarks


@pytest.mark.parametrize("command", ["impute", "inspect", "fit -o x.impute"])
@pytest.mark.parametrize(
    "text",
    [
        "Dear reader\nthis is no table.\nIt is a letter.\nYours\n",
        "Service unavailable\n",
        "a~b\n1~2\n3~\n5~6\n",
    ],
)
def test_a_file_with_no_table_is_an_error(command, text):
    assert "No table was found" in cli(*command.split(), stdin=text.encode(), status=1).messages


@pytest.mark.parametrize("name", ["homes.csv", "invoices.csv", "visits.csv"])
def test_empty_rows_at_the_end_and_the_order_of_columns_change_no_fill(name):
    table = pl.read_csv(SAMPLES / name, infer_schema=False)

    def fills(own):
        return pl.read_csv(filled(own, model="mdae", effort="fast").data, infer_schema=False)[
            : len(table), table.columns
        ]

    expected = fills(table)
    assert fills(table[:, ::-1]).equals(expected)
    assert fills(pl.concat([table, table.clear(40)])).equals(expected)
