"""A night's run: inserted rows, yesterday's context, a file of options, the audit and the report."""

import re
import tomllib
from pathlib import Path

import polars as pl
import pytest
from networks import HOUR, as_tags, down, network, nightly_bundle, nights
from support import SAMPLES, cli, filled, fitted, hourly, imported_by, without

HISTORY, YESTERDAY, TODAY, *LATER = nights()
HERE = pl.col("site") == "s2"
HOLES = down(down(TODAY, "s1", 0, 4), "s3", 10, 13, ["temp"])


@pytest.mark.parametrize(
    "kept", [~HERE, ~HERE | (HOUR < 12), ~HERE | (HOUR > 9)], ids=["absent", "stops", "late"]
)
def test_each_known_station_gets_its_rows_to_the_last_time(kept):
    result = filled(TODAY.filter(kept), nightly_bundle(), insert_rows=True).frame.sort(
        "time", "site"
    )
    assert result.select("time", "site").equals(TODAY.select("time", "site"))
    assert (result["temp"] - TODAY["temp"]).abs().max() < 1


def test_step_chooses_the_clock_of_inserted_rows():
    table = hourly(200)
    result = filled(table, model="interpolate", insert_rows=True, step="30min").frame
    assert len(result) == 399 and result[::2].equals(table)
    assert result["time"][1] == "2024-01-01 00:30:00"
    assert (result["temp"][1::2] - table["temp"].rolling_mean(2)[1:]).abs().max() < 0.011


def test_context_may_be_several_files_that_overlap_each_other_and_today(nightly):
    Path("raw").mkdir()
    HOLES.write_csv("raw/3.csv")
    pl.concat([HISTORY[-300:], YESTERDAY]).write_csv("whole.csv")
    pl.concat([HISTORY[-300:], YESTERDAY[:40]]).write_csv("raw/1.csv")
    pl.concat([YESTERDAY, TODAY[:20]]).write_csv("raw/2.csv")
    alone, whole, *others = (
        cli(*nightly, "raw/3.csv", *words)
        for words in (
            [],
            ["--context", "whole.csv"],
            ["--context", "raw/2.csv", "--context", "raw/1.csv"],
            ["--context", "raw"],
            ["--context", "raw/*.csv"],
        )
    )
    assert alone.data != whole.data and all(run == whole for run in others) and not whole.messages


def test_a_first_night_has_no_context_and_a_missing_folder_is_a_mistake(nightly):
    HOLES.write_csv("today.csv")
    Path("empty.csv").touch()
    TODAY.clear().write_csv("header.csv")
    alone = cli(*nightly, "today.csv")
    for path in ("yesterday.csv", "empty.csv", "header.csv", "2023*.csv"):
        assert cli(*nightly, "today.csv", "--strict", "--context", path) == alone
    assert (
        "no folder rwa" in cli(*nightly, "today.csv", "--context", "rwa/1.csv", status=1).messages
    )


def test_the_command_line_wins_over_the_environment_and_that_over_the_file(nightly):
    Path("etc").mkdir()
    Path("etc/plant.toml").write_text(
        'bundle = "../plant.impute"\nmodel = "mdae"\nquiet = true\nmax_gap = 1\n[fit]\nseed = 3\n'
    )
    HOLES.write_csv("today.csv")

    def n_left(*words, **env):
        run = cli("impute", "today.csv", "--config", "etc/plant.toml", *words, env=env)
        assert not run.messages
        return run.frame["temp"].null_count()

    assert (
        n_left(),
        n_left(IMPUTE_CLI_MAX_GAP="3"),
        n_left("--max-gap", 9, IMPUTE_CLI_MAX_GAP="3"),
    ) == (7, 4, 0)


def test_a_file_gives_lists_tables_and_negated_flags():
    Path("in.csv").write_text("1;2\n3;-1\n5;900\n7;8\n9;8\n")
    Path("my.toml").write_text(
        'model = "mean"\nno-header = true\ndelimiter = ";"\nna = [-1]\n[na-where]\ncolumn_2 = "column_2 > 100"\n'
    )
    typed = (
        "-m",
        "mean",
        "--no-header",
        "-d",
        ";",
        "--na",
        "-1",
        "--na-where",
        "column_2: column_2 > 100",
    )
    result = cli("impute", "in.csv", env={"IMPUTE_CLI_CONFIG": "my.toml"}).text
    assert result == cli("impute", "in.csv", *typed).text == "1;2\n3;6\n5;6\n7;8\n9;8\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max-gpa = 3", "Did you mean 'max-gap'"),
        ("[fit]\nstrict = true", "[fit]: there is no option 'strict'"),
        ("strict = 'yes'", "true or false"),
        ("seed = [1, 2]", "takes one value"),
        ("seed = -1", "--seed"),
        ("time = ", "is not TOML"),
    ],
)
def test_a_wrong_file_of_options_says_why(text, message):
    Path("my.toml").write_text(text)
    assert message in cli("impute", SAMPLES / "homes.csv", "--config", "my.toml", status=2).messages


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["homes.csv", "greenhouse.csv", "tags.csv", "visits.csv", "invoices.csv"]
)
def test_the_findings_as_a_file_change_no_fill(name):
    Path("my.toml").write_bytes(cli("inspect", SAMPLES / name, "--toml").data)
    assert tomllib.loads(Path("my.toml").read_text())
    command = "impute", SAMPLES / name, "--effort", "fast"
    assert cli(*command, "--config", "my.toml").data == cli(*command).data


def test_odd_names_survive_in_the_findings():
    name = 'a "b"\\\n\x7f=é'
    table = hourly().rename({"time": name})
    assert tomllib.loads(cli("inspect", "--toml", stdin=table.write_csv().encode()).text)[
        "time"
    ] == [name]


@pytest.mark.parametrize("path", ["audit.csv", "audit.parquet"])
def test_the_audit_has_a_row_for_each_run_of_holes(nightly, path):
    HOLES.write_csv("today.csv")
    run = cli(*nightly, "today.csv", "--max-gap", "pa=2", "--audit", path, "--batch-bytes", 200)
    audit = (pl.read_csv if path.endswith("csv") else pl.read_parquet)(path)
    assert audit.drop("expected_error", "cut_short").rows() == [
        ("s1", "temp", "2024-02-01 00:00", "2024-02-01 03:00", 3, 15, 4, True, None, "mdae"),
        (
            "s1",
            "pa",
            "2024-02-01 00:00",
            "2024-02-01 03:00",
            3,
            15,
            4,
            False,
            "outage over --max-gap",
            None,
        ),
        ("s3", "temp", "2024-02-01 10:00", "2024-02-01 12:00", 45, 53, 3, True, None, "mdae"),
    ]
    assert audit["expected_error"].is_between(0.05, 0.5).to_list() == [True, None, True]
    assert run.data == cli(*nightly, "today.csv", "--max-gap", "pa=2").data


@pytest.mark.parametrize("name", ["invoices.csv", "tags.csv", "visits.csv", "orders.parquet"])
def test_the_audit_adds_up_to_the_summary_in_every_layout(name):
    model = "gaussian" if name[0] in "io" else "interpolate"
    log = cli(
        "impute", SAMPLES / name, "-m", model, "-o", "out.csv", "--json", "--audit", "a.csv"
    ).log
    audit = pl.read_csv("a.csv", infer_schema_length=None)
    assert audit.filter("filled")["cells"].sum() == log["filled"] > 0
    assert (
        audit.filter(pl.col("by").str.starts_with("rule: "), "filled")["cells"].sum()
        == log["deduced"]
    )
    assert not audit.filter(~pl.col("filled"))["why_not"].has_nulls()


def test_the_audit_gives_a_tag_s_own_lines():
    tags = as_tags(down(HISTORY, "s1", 5, 8, ["pa"]))
    cli("impute", "-m", "interpolate", "--audit", "a.csv", stdin=tags.write_csv().encode())
    lines = tags["y"].is_null().arg_true() + 2
    assert pl.read_csv("a.csv").select("column", "first_line", "last_line", "cells").rows() == [
        ("pa", lines[0], lines[2], 3)
    ]


def test_the_audit_replaces_no_input_and_a_failed_run_leaves_none(nightly):
    HOLES.write_csv("today.csv")
    for path in ("today.csv", "plant.impute"):
        cli(*nightly, "today.csv", "--audit", path, status=2)
    cli(*nightly, "--audit", "a.csv", stdin=b"x,y\n1,2\n", status=1)
    assert not Path("a.csv").exists() and pl.read_csv("today.csv").equals(HOLES)


def test_the_report_speaks_in_stations_and_times_and_fits_nothing(nightly):
    down(pl.concat(LATER), "s1", 30, 70).filter(~HERE).write_csv("in.csv")
    assert "torch" not in imported_by(*nightly, "in.csv", "-o", "out.csv", "--report", "r.html")
    page = Path("r.html").read_text()
    for words in (
        "By station",
        "No rows from a known station",
        "temp at s1",
        "temp at s0",
        "from 2024-02-03 06:00 to 2024-02-04 21:00",
    ):
        assert words in page
    assert Path("out.csv").read_bytes() == cli(*nightly, "in.csv").data


@pytest.mark.slow
def test_the_report_stays_small_with_thousands_of_devices():
    table = network(60, 5_000)
    without(table, temp=range(0, len(table), 17)).write_csv("in.csv")
    with open("m.impute", "wb") as file:
        fitted(table, model="interpolate").write(file)
    cli("impute", "in.csv", "-b", "m.impute", "-o", "out.csv", "--report", "r.html")
    page = Path("r.html").read_text()
    assert len(page) < 400_000 and re.search(r"4,960 other stations", page)
