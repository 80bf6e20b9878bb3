"""Text files as people save them give the same fills as a clean one, and keep every other byte."""

import csv
import gzip
import io
import re
from compression import zstd
from datetime import datetime, timedelta
from pathlib import Path

import polars as pl
import pytest
from support import cli, filled, fitted, hourly, related, with_holes

from impute_cli.errors import ImputeError

CLEAN = with_holes(related(80)).write_csv().replace("middle", "médian")


def rewritten(text, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n"} | dialect).writerows(csv.reader(io.StringIO(text)))
    return out.getvalue()


def after_header(text, line):
    return text.replace("\n", f"\n{line}\n", 1)


def after_rows(text, n, line):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:n], line + "\n", *lines[n:]])


FORMS = {
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r"),
    "no final newline": lambda t: t[:-1],
    "semicolons": lambda t: t.replace(",", ";"),
    "tabs": lambda t: t.replace(",", "\t"),
    "pipes": lambda t: t.replace(",", "|"),
    "decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda t: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', t),
    "all quoted": lambda t: rewritten(t, quoting=csv.QUOTE_ALL),
    "space after the comma": lambda t: t.replace(",", ", "),
    "padded": lambda t: "".join(
        ",".join(c.rjust(9) for c in line.split(",")) + "\n" for line in t.splitlines()
    ),
    "bom": lambda t: "\ufeff" + t,
    "utf-16": lambda t: t.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": lambda t: ("\ufeff" + t).encode("utf-16-be"),
    "utf-32": lambda t: t.encode("utf-32"),
    "utf-32 big-endian": lambda t: t.encode("utf-32-be"),
    "shift-jis": lambda t: t.replace("médian", "mまあまあ").encode("shift_jis"),
    "windows-1250": lambda t: t.replace("médian", "město-Łódź-ť").encode("cp1250"),
    "two titled files joined": lambda t: "Plot 1\n" + after_rows(t, 40, "Plot 2, west\nu,v,w,kind"),
    "windows-1252": lambda t: t.encode("cp1252"),
    "title": lambda t: "Survey, spring\n\n" + t,
    "padded title": lambda t: "Survey,,,\nExported:,2024-01-05,,\n,,,\n" + t,
    "sep line": lambda t: "sep=;\n" + t.replace(",", ";"),
    "comments": lambda t: after_rows("# made by, a logger\n#\n" + t, 30, "# restart, 1, 2, 3"),
    "commented header": lambda t: "# " + t,
    "units": lambda t: after_header(t, "kg,°C,m/s,"),
    "group names": lambda t: "size,,,class\n" + t,
    "blank lines": lambda t: after_rows(t, 5, "\n   ") + "\n\n",
    "footer": lambda t: t + "\nSource: our office, 2024\n",
    "totals": lambda t: t + "Total,4012.5,16011,\n",
    "padded footer": lambda t: t + "Total,4012.5,,\n,,,\nSource: our office,,,\n" + ",,,\n" * 50,
    "padded details": lambda t: "Station,Oslo,Norway,\nElevation,94,3,\n,,,\n" + t,
    "no units": lambda t: after_header(t, "-,-,-,"),
    "units with a one": lambda t: after_header(t, "degC,1,m,"),
    "years, newest first": lambda t: t.replace("u,v,w,kind", "2023,2022,2021,kind"),
    "depths as names": lambda t: t.replace("u,v,w,kind", "10cm,20cm,50cm,kind"),
    "two files joined": lambda t: after_rows(t, 40, "u,v,w,kind"),
    "no header": lambda t: t.partition("\n")[2],
    "years as names": lambda t: t.replace("u,v,w,kind", "2019,2020,2021,kind"),
    "duplicate and empty names": lambda t: t.replace("u,v,w,kind", "a,a,,a_2"),
    "line break in a name": lambda t: t.replace("u,v", '"u\n(kg)","v, ""net"""'),
    "trailing delimiter": lambda t: t.replace("\n", ",\n"),
    "trailing delimiter in rows only": lambda t: t.replace("\n", ",\n").replace("kind,", "kind"),
    "line break in a label": lambda t: t.replace("low", '"low,\nvery"'),
    "inch mark in a label": lambda t: t.replace("low", 'low 12"').replace('low 12"', 'low 12" x'),
    "currency": lambda t: re.sub(r"(?m)^(\d)", r"$\1", t),
    "units in cells": lambda t: re.sub(r"(?m)^([\d.]+)", r"\1 kg", t),
}


@pytest.fixture(scope="module")
def expected():
    return filled(CLEAN).data.decode()


@pytest.mark.parametrize("form", FORMS)
def test_a_rewritten_file_gives_the_rewritten_result(form, expected):
    source, wanted = (FORMS[form](text) for text in (CLEAN, expected))
    result = filled(source).data
    if form == "inch mark in a label":  # a fill that holds a quote is written in quotes
        result = result.replace(b'"low 12"" x"', b'low 12" x')
    assert result == (wanted.encode() if isinstance(wanted, str) else wanted)


@pytest.mark.parametrize(
    "form", ["decimal commas", "windows-1252", "utf-16", "all quoted", "no header", "currency"]
)
def test_a_bundle_serves_files_saved_another_way(form, expected):
    wanted = FORMS[form](expected)
    assert filled(FORMS[form](CLEAN), fitted(CLEAN)).data == (
        wanted.encode() if isinstance(wanted, str) else wanted
    )


def test_observed_cells_keep_their_spelling():
    rows = ["1.50", "007", "1e3", '"2.5"', "+3", " 4 ", ".5", "6."]
    source = "x,y\n" + "".join(f"{cell},{i * i % 7}\n" for i, cell in enumerate(rows * 3))
    result = filled(source + ",3\n").data.decode()
    assert result.startswith(source) and re.fullmatch(r"[\d.]+,3\n", result[len(source) :])


@pytest.mark.parametrize(
    ("cells", "delimiter", "fill"),
    [
        (['"1,234.50"', '"2,250.25"', '"3,100.75"'], ",", r'"\d,\d{3}\.\d\d"'),
        (["1.234,50", "2.250,25", "3.100,75"], ";", r"\d\.\d{3},\d\d"),
        (["1\xa0234,5", "2\xa0250,2", "3\xa0100,7"], ";", r"\d\xa0\d{3},\d"),
        (["1'234", "2'250", "3'100"], ";", r"\d'\d{3}"),
        (["4.500", "987", "6.230"], ";", r"\d\.\d{3}"),
        (["(12.50)", "(30.25)", "2.75"], ",", r"\(\d+\.\d\d\)"),
        (["12.50-", "30.25-", "2.75"], ",", r"\d+\.\d\d-"),
        (["12.5%", "30.2%", "2.7%"], ",", r"\d+\.\d%"),
        (["1.25E-09", "3.50E-09", "2.75E-09"], ",", r"\d\.\d\dE-09"),
        (["22.0", "31.0", "48.0"], ",", r"\d\d\.0"),
    ],
)
def test_a_fill_is_written_as_its_column_is(cells, delimiter, fill):
    source = f"k{delimiter}x\n" + "".join(
        f"{'ab'[i % 2]}{delimiter}{c}\n" for i, c in enumerate(cells * 4)
    )
    result = filled(f"{source}a{delimiter}\n", model="mean").data.decode()
    assert re.fullmatch(fill, result[len(source) + 2 : -1])


def test_an_ambiguous_number_names_its_line_and_the_option():
    source = "k;x\na;987\nb;1,234\na;2\nb;5,678\na;\n"
    with pytest.raises(ImputeError, match=r"line 3: '1,234' in column 'x'.*--decimal"):
        filled(source)
    assert filled(source, decimal=".", model="mean").cells("x", ";")[-1] == "1,975"
    assert filled(source, decimal=",", model="mean").cells("x", ";")[-1] == "248,978"


def test_one_column_of_decimal_commas_is_one_column():
    assert [c.name for c in filled("level\n1,5\n2,25\n3\n4,5\n").outcome.columns] == ["level"]


def test_r_row_names_have_no_heading():
    source = '"x","y"\n' + "".join(
        f'"r{i}",{i * i % 11},{"NA" if i == 3 else i % 5}\n' for i in range(20)
    )
    assert filled(source).column("y").filled == 1


@pytest.mark.parametrize("row", ["1,2", "1,2,3,low,5"])
@pytest.mark.parametrize("place", [1, 40, 81])
def test_a_ragged_row_is_an_error_or_kept_with_a_warning(row, place, expected):
    source = after_rows(CLEAN, place, row)
    with pytest.raises(
        ImputeError, match=f"line {place + 1}: . fields where the table has 4.*--keep-ragged"
    ):
        filled(source)
    kept = filled(source, keep_ragged=True)
    assert kept.data.decode() == after_rows(expected, place, row)
    assert f"1 ragged line as rows, from line {place + 1}" in kept.outcome.warnings[0]


@pytest.mark.parametrize("first", ["Al,absent", "Al,ND", "# 2 pencil,15"])
def test_an_odd_first_row_is_a_row(first):
    source = f"name,score\n{first}\nBo,20\nCy,30\nDi,\nEd,25\n"
    assert filled(source).outcome.rows == 5


def test_a_logger_with_a_dead_channel_keeps_its_four_header_lines():
    top = '"TOA5","7","CR300"\n"TIMESTAMP","RECORD","Air","Soil"\n"TS","RN","",""\n"","","Smp","Smp"\n'
    result = filled(
        top + "".join(f'"2024-01-{i + 1:02}",{i},{i * i % 7}.5,"NAN"\n' for i in range(20))
    )
    assert result.outcome.rows == 20 and result.column("Soil").role == "empty"


def test_a_conversion_loses_no_line_in_silence():
    with pytest.raises(ImputeError, match="ragged rows"):
        filled(after_rows(CLEAN, 9, "1,2"), keep_ragged=True, format_name="parquet")
    assert (
        "1 other line did not go out" in filled(FORMS["totals"](CLEAN), format_name="tsv").remarks
    )


def test_a_late_decimal_comma_is_still_a_number():
    bundle = fitted("a,b\n" + "".join(f"{i * 7 % 30}.5,{i * 7 % 30 * 10 + 5}\n" for i in range(60)))
    alone, late = (
        filled("a;b\n" + "3;35\n" * n + "8,5;\n", bundle).cells("b", ";")[-1] for n in (0, 1_500)
    )
    assert alone == late == "85"


def test_line_numbers_count_breaks_inside_quotes():
    with pytest.raises(ImputeError, match="line 6: 3 fields"):
        filled('a,b\n1,"x\ny"\n2,z\n3,z\n4,z,9\n5,z\n')


def test_a_late_accent_decides_the_encoding():
    source = ("x,place\n" + "1.5,Bern\n2.5,Basel\n" * 30_000 + "3.5,Zürich\n,Zürich\n").encode(
        "cp1252"
    )
    assert re.search(rb"\n\d\.\d,Z\xfcrich\n$", filled(source).data)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "is empty"),
        (b"\n\n", "is empty"),
        (b"PK\x03\x04" + bytes(100), "spreadsheet"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "Excel"),
        (bytes(range(256)) * 20, "binary|not .* text"),
        (b'{"a": 1, "b": 2}\n', "JSON"),
        (b'[\n  {\n    "a": 1,\n    "b": 2\n  }\n]', "JSON"),
        (gzip.compress(b'{"a": 1, "b": 2}\n' * 30), "JSON"),
        (b"<stata_dta><header><release>118</release>", "a Stata file"),
        (b"$FL2@(#) IBM SPSS STATISTICS", "an SPSS file"),
        (b"PAR1\x15\x00" + bytes(50), "cut off or damaged"),
        (gzip.compress(CLEAN.encode())[:-30], "cut off or damaged"),
        (b'a,b\n1,2\n3,"open\n4,5\n', "line 3: a quote opens"),
        (b"a,b,c,d\n1,2\n3,4\n5,6\n", "the header has 4 names, but rows have 2"),
    ],
)
def test_what_is_no_table_gets_one_sentence(source, message):
    with pytest.raises(ImputeError, match=message):
        filled(source)


@pytest.mark.parametrize(
    "source", ["a,b\n", "a,b", "a,b\n1,\n", "a\n1\n\n3\nNA\n", "a,b\n1,2\n3,4\n", "a,b\n,\n"]
)
def test_with_nothing_to_fill_the_file_comes_back_as_it_is(source):
    assert filled(source, model="mdae").data.decode() == source


def test_overrides_settle_what_the_guesses_get_wrong():
    source = "1 2 3\nx y\n1.5 2\n2.5 4\n 5\n3.5 7\n"
    assert filled(source, delimiter=" ", skip_lines=1).column("x").filled == 1
    assert filled("7,3\n1,2\n5,\n2,9\n", header=True).column("3").filled == 1
    assert (
        filled("k,x\nč,1\nč,3\n,2\nž,9\n".encode("cp1250"), encoding="cp1250").data.count(b"\xe8")
        == 3
    )


def test_a_name_tells_the_format_where_the_bytes_do_not():
    Path("old.dta").write_bytes(b"\x72\x02\x01\x00" + bytes(range(9)) * 40)
    assert "old.dta is a Stata file" in cli("inspect", "old.dta", status=1).messages
    Path("text.xls").write_text(FORMS["tabs"](CLEAN))
    assert cli("inspect", "text.xls", "--json").json["rows"] == 80


@pytest.mark.parametrize("format_name", ["parquet", "tsv"])
@pytest.mark.parametrize(("encoding", "word"), [("cp1250", "Łódź"), ("shift_jis", "東京")])
def test_text_is_not_converted_on_a_guess(encoding, word, format_name):
    source = CLEAN.replace("médian", word).encode(encoding)
    with pytest.raises(ImputeError, match="--encoding"):
        filled(source, format_name=format_name)
    result = filled(source, format_name=format_name, encoding=encoding).data
    frame = pl.read_csv(result, separator="\t") if format_name == "tsv" else pl.read_parquet(result)
    assert set(frame["kind"]) == {"low", word, "high"}


def test_a_character_cut_by_the_end_of_a_read_is_still_utf8():
    rows = "x,place\n" + "1.5,Bern\n2.5,Basel\n" * 13_000
    source = rows + "3.5," + "Z" * ((1 << 18) - len(rows) - 5) + "ürich\n,Bern\n"
    assert pl.read_parquet(filled(source, format_name="parquet").data)["place"][-2].endswith(
        "ürich"
    )


def test_zstd_with_a_long_window_is_read(expected):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    assert filled(packer.compress(CLEAN.encode()) + packer.flush()).data.decode() == expected


def toa5(readings, signature=7, units='"TS","",""'):
    top = f'"TOA5","roof","CR300","{signature}"\n"TIMESTAMP","temp","rh"\n{units}\n"","Smp","Smp"\n'
    return top + readings.write_csv(include_header=False, quote_style="non_numeric")


@pytest.mark.parametrize("units", ['"","",""', ",,"])
def test_a_logger_without_units_keeps_its_first_row(units):
    assert filled(toa5(hourly(30), units=units)).outcome.rows == 30


@pytest.mark.parametrize("station_line", ['"roof","CR300"', '"roof"'], ids=["wider", "as wide"])
def test_two_files_of_a_logger_joined_are_one_table(station_line):
    holes = with_holes(hourly(80), columns=["temp"])
    joined = (toa5(holes[:40]) + toa5(holes[40:], 8)).replace('"roof","CR300"', station_line)
    result = filled(joined, model="interpolate", batch_bytes=200)
    assert result.outcome.rows == 80 and not result.outcome.left
    assert (
        result.data.count(b"TOA5") == 2
        and result.column("temp").filled == holes["temp"].null_count()
    )


def test_a_joined_file_with_other_columns_is_refused():
    with pytest.raises(ImputeError, match="line 35: a second table"):
        filled(toa5(hourly(30)) + toa5(hourly(30)).replace('"rh"', '"wind"'))


def test_midnight_as_24_is_read_and_written():
    def stamp(time):
        return f"{time - timedelta(days=1):%F} 24:00:00" if not time.hour else f"{time:%F %T}"

    times = [stamp(datetime(2024, 1, 1, 1) + timedelta(hours=i)) for i in range(120)]
    whole = hourly(120).with_columns(time=pl.Series(times))
    result = filled(
        toa5(pl.concat([whole[:46], whole[49:]])), model="interpolate", insert_rows=True
    )
    assert result.outcome.inserted_rows == 3
    assert re.findall(r'(?m)^"(2024[^"]*)"', result.data.decode()) == times


@pytest.mark.parametrize("keep_ragged", [False, True])
@pytest.mark.parametrize(
    ("opens", "closes", "n_lines"), [(0, 0, 3_900), (1, 1, 2), (3, 3, 50), (0, 3, 50)]
)
def test_two_stray_quotes_are_an_error_with_both_lines(opens, closes, n_lines, keep_ragged):
    rows = [line.split(",") for line in related(5_000).write_csv().splitlines()]
    rows[99][opens] = '"' + rows[99][opens]
    rows[98 + n_lines][closes] += '"'
    with pytest.raises(ImputeError, match=f"line 100 is closed on line {99 + n_lines:,},"):
        filled("".join(",".join(row) + "\n" for row in rows), keep_ragged=keep_ragged)


def test_an_address_of_several_lines_is_one_cell():
    rows = "".join(f'{i * i % 7},"Flat {i}, rear\n{i}, High St\nLeeds, UK"\n' for i in range(30))
    assert filled("x,address\n" + rows).outcome.rows == 30


def test_a_long_cell_is_cut_short_in_messages():
    result = filled(after_rows(CLEAN, 9, "oops " * 5_000 + ",50,200,low"))
    assert "oops" in result.remarks and len(result.remarks) < 400


@pytest.mark.parametrize("option", ["categorical", "columns"])
def test_long_labels_are_filled_whole(option):
    labels = {kind: "The same long opening. " * 10 + kind for kind in ("low", "middle", "high")}
    holes = with_holes(related(200)).with_columns(pl.col("kind").replace(labels))
    assert set(filled(holes, **{option: "kind"}).frame["kind"]) == set(labels.values())


def test_padding_does_not_cut_a_label_short():
    labels = {kind: " " * 20 + "x" * 185 + kind for kind in ("low", "middle", "high")}
    holes = with_holes(related(200)).with_columns(pl.col("kind").replace(labels))
    assert set(filled(holes).frame["kind"].str.strip_chars()) == {
        v.strip() for v in labels.values()
    }
