"""The main job from the shell: files, pipes, statuses and what is printed."""

import csv
import gzip
import io
import os
import pty
import re
import subprocess
from pathlib import Path

import polars as pl
import pytest
import torch
from support import PROGRAM, SAMPLES, WITH_PROGRAM, cli, imported_by, related, rmse, with_holes

pytestmark = pytest.mark.slow

HOMES = SAMPLES / "homes.csv"
QUICK = ("-m", "gaussian")


def test_only_the_holes_change_and_the_same_seed_gives_the_same_bytes():
    run = cli("impute", HOMES)
    before, after = (list(csv.reader(io.StringIO(text))) for text in (HOMES.read_text(), run.text))
    for old, new in zip(before, after, strict=True):
        assert all(new[1:-1])
        assert [cell if was else "" for was, cell in zip(old, new, strict=True)] == old
        assert new[-1] == old[-1]
    assert re.search(r"area_m2 +number +\d+ +[\d.]+ +[\d.]+", run.messages)
    assert re.search("flag .* empty means no", run.messages)
    assert cli("impute", stdin=HOMES.read_bytes()).data == run.data
    assert cli("impute", HOMES, "--seed", 1).data != run.data


def test_fitting_then_applying_equals_fitting_on_the_spot(homes_bundle):
    assert cli("impute", HOMES, "-b", homes_bundle).data == cli("impute", HOMES).data


def test_a_fit_on_several_files_matches_columns_by_name():
    truth = related(600)
    truth[:200].write_csv("a.csv")
    truth[200:400].select(reversed(truth.columns)).write_parquet("b.parquet")
    holes = with_holes(truth[400:])
    log = cli("fit", "a.csv", "b.parquet", "-o", "m.impute", "--json").log
    assert log["rows"] == 400
    result = cli("impute", "-b", "m.impute", stdin=holes.write_csv().encode()).frame
    assert rmse(result, truth[400:], holes, "u") < 0.6
    assert result["w"].dtype == pl.Int64 and set(result["kind"]) == set(truth["kind"])


def test_quiet_prints_nothing_and_json_prints_one_line(homes_bundle):
    assert cli("impute", HOMES, "-b", homes_bundle, "-q", "--strict").messages == ""
    log = cli("impute", HOMES, "-b", homes_bundle, "--json").log
    price = next(column for column in log["columns"] if column["name"] == "price")
    assert price["filled"] == pl.read_csv(HOMES)["price"].null_count()
    assert price["held_out"]["error"] < price["held_out"]["baseline"] / 2
    assert (
        cli("impute", "missing.csv", "--json", status=1)
        .log["error"]
        .startswith("missing.csv: No such")
    )


def test_strict_fails_when_a_hole_stays_but_still_writes_the_file():
    Path("in.csv").write_text(with_holes(related(50)).write_csv() + ",,,\n")
    cli("impute", "in.csv", "-o", "out.csv", "--strict", *QUICK, status=3)
    assert Path("out.csv").read_text().endswith("\n,,,\n")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["impute", "nothing.csv"], 1, "nothing.csv: No such file"),
        (["impute", HOMES, "-o", "no/where.csv"], 1, "no/where.csv: No such file"),
        (["impute", HOMES, "-o", "out.xlsx"], 2, "Cannot write a table as .xlsx"),
        (["impute", HOMES, "-m", "forrest"], 2, "Did you mean 'forest'?"),
        (["impute", HOMES, "--columns", "prize"], 2, "Did you mean 'price'?"),
        (["impute", HOMES, "--set", "mue=0.2"], 2, "Did you mean 'mu'?"),
        (["impute", HOMES, "--set", "mu=7"], 2, "<= 0.9"),
        (["impute", HOMES, "--set", "mu"], 2, "NAME=VALUE"),
        (["impute", HOMES, "--effort", "max"], 2, "--effort"),
        (["impute", HOMES, "--encoding", "klingon"], 2, "not a text encoding"),
        (["impute", HOMES, "-b", HOMES], 1, "is not a bundle"),
        (["impute", HOMES, HOMES], 2, "-o FOLDER"),
        (
            ["impute", HOMES, "-m", "interpolate", "--exclude", "listing_id"],
            1,
            "No clock was found",
        ),
        (["impute", HOMES, "--interval", "90"], 2, "between 0 and 1"),
        (["fit", HOMES], 2, "--output"),
        (["fit", HOMES, "-o", "full.csv"], 2, "a bundle, not a table"),
        (["predict", HOMES], 2, "--target"),
    ],
)
def test_a_mistake_gets_a_sentence_and_its_status(words, status, message):
    run = cli(*words, status=status)
    assert message in run.messages
    assert not run.data and not os.listdir()


def test_fit_options_do_not_go_with_a_bundle(homes_bundle):
    assert (
        "decided at the fit"
        in cli("impute", HOMES, "-b", homes_bundle, "-m", "mean", status=2).messages
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_a_clear_error(homes_bundle):
    for more in ([], ["-b", homes_bundle]):
        assert "--device cuda" in cli("impute", HOMES, "--device", "cuda", *more, status=1).messages


def test_head_ends_it_quietly(homes_bundle):
    header, *rows = HOMES.read_text().splitlines(keepends=True)
    Path("long.csv").write_text(header + "".join(rows) * 300)
    line = f"set -o pipefail; cat long.csv > /dev/null; impute-cli impute long.csv -b {homes_bundle} | head -2"
    done = subprocess.run(["bash", "-c", line], capture_output=True, text=True, env=WITH_PROGRAM)
    assert (done.returncode, done.stderr, len(done.stdout.splitlines())) == (0, "", 2)


def test_help_has_examples_and_imports_nothing_heavy():
    for command in ("impute", "fit", "predict", "evaluate", "inspect", "models"):
        assert f"  impute-cli {command}" in cli(command, "-h").text
    assert not imported_by("impute", "--help") & {"numpy", "polars", "pyarrow", "torch", "sklearn"}
    assert re.fullmatch(r"impute-cli \d+\.\d+\.\d+\n", cli("--version").text)


def test_options_come_from_the_environment(homes_bundle):
    run = cli(
        "impute", HOMES, env={"IMPUTE_CLI_BUNDLE": str(homes_bundle), "IMPUTE_CLI_QUIET": "1"}
    )
    assert run.messages == "" and run.data == cli("impute", HOMES, "-b", homes_bundle).data


def test_compressed_files_and_parquet_come_in_on_a_pipe(homes_bundle):
    expected = cli("impute", HOMES, "-b", homes_bundle).data
    assert (
        cli("impute", "-b", homes_bundle, stdin=gzip.compress(HOMES.read_bytes())).data == expected
    )
    zstd = cli("impute", HOMES, "-b", homes_bundle, "--format", "csv.zst").data
    assert zstd[:4] == b"\x28\xb5\x2f\xfd" and cli("impute", *QUICK, stdin=zstd).data == expected
    cli("impute", HOMES, "-b", homes_bundle, "-o", "out.csv.gz")
    assert gzip.decompress(Path("out.csv.gz").read_bytes()) == expected
    orders = pl.read_parquet(
        cli("impute", *QUICK, stdin=(SAMPLES / "orders.parquet").read_bytes()).data
    )
    assert orders.null_count().sum_horizontal().item() == 0


def test_a_path_is_never_a_glob_and_a_name_never_a_pattern():
    with_holes(related(60)).rename({"u": "^v.*$", "v": "*"}).write_csv("d[1]*.csv")
    Path("d1x.csv").write_text("other\n1\n")
    result = cli("impute", "d[1]*.csv", "--columns", "^v.*$", *QUICK).frame
    assert [column.has_nulls() for column in result] == [False, True, True, True]


def in_terminal(*words, columns=80, env=None):
    controller, terminal = pty.openpty()
    environment = os.environ | {"COLUMNS": str(columns), "TERM": "xterm-256color"} | (env or {})
    process = subprocess.Popen(
        [*PROGRAM, *map(str, words)],
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        env=environment,
    )
    os.close(terminal)
    screen = b""
    with open(controller, "rb", buffering=0) as reader:
        try:
            while chunk := reader.read(4096):
                screen += chunk
        except OSError:  # how Linux says that the other end has closed
            pass
    return process.wait(), screen.decode()


def test_a_terminal_gets_a_bar_then_the_summary_within_its_width():
    status, screen = in_terminal("impute", HOMES, "-o", "out.csv", columns=50)
    assert status == 0 and "Training" in screen
    lines = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", screen[screen.index("Filled") :]).splitlines()
    assert max(map(len, lines[1:])) <= 50


def test_no_color_is_respected():
    _, screen = in_terminal("impute", HOMES, "-o", "out.csv", *QUICK, env={"NO_COLOR": "1"})
    assert not re.search(r"\x1b\[(\d+;)*(3\d|9\d)(;\d+)*m", screen)


def test_a_terminal_on_standard_input_gets_a_hint_and_is_spared_binary():
    assert in_terminal("impute") == (
        2,
        "error: No input: name a file, or pipe one in. See --help for examples.\r\n",
    )
    status, screen = in_terminal("impute", SAMPLES / "orders.parquet", *QUICK)
    assert status == 2 and "PAR1" not in screen


@pytest.mark.parametrize(
    "command", [["impute", "-o", "out.csv", *QUICK], ["inspect"], ["evaluate", *QUICK]]
)
def test_names_and_labels_stay_text_in_the_terminal(command):
    names = {"u": "[bold]u[/oops]", "v": "\x1b]0;title\x07v", "w": ":smile:"}
    with_holes(related(60)).rename(names).write_csv("in.csv")
    status, screen = in_terminal(*command, "in.csv", columns=150)
    assert status == 0 and "\x07" not in screen and "\x1b]" not in screen
    assert "[bold]u[/oops]" in screen and ":smile:" in screen and r"\x1b]0;title\x07v" in screen


def test_models_and_their_settings_are_listed():
    assert "paper-mdae" in cli("models").text
    assert re.search(r"dropout +0.3 +", cli("models", "grape").text)
