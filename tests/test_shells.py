"""Completion in the real shells, and pipes to other tools."""

import os
import pty
import select
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from generated import SCRIPTS
from support import ROOT, SAMPLES, WITH_PROGRAM, imported_by

pytestmark = pytest.mark.slow

SHELLS = {
    "bash": (["bash", "--norc", "-i"], "source {}"),
    "zsh": (["zsh", "-f", "-i"], "autoload -U compinit; compinit -u -D; source {}"),
    "fish": (["fish", "--no-config", "-i"], "source {}"),
}
TYPED = {
    "eva\t": "evaluate",
    "impute --max-g\t": "--max-gap",
    "impute -m softi\t": "softimpute",
    "evaluate -m mean,gra\t": "mean,grape",
    "impute --effort th\t": "thorough",
    "impute dat\t": "data.csv",
    "impute -o dat\t": "data.csv",
    "impute data.csv --exclude heig\t": "height",
    "fit data.csv --target Tem\t": "Temp, $(touch oops) (°C)",
}


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.mark.parametrize("shell", [pytest.param(name, marks=needs(name)) for name in SHELLS])
def test_tab_completes(shell):
    """Each line is typed, completed, and then run with a program in front that logs its last word."""
    Path("data.csv").write_text('height;"Temp, $(touch oops) (°C)"\n1;2\n', "utf-8")
    Path("log").write_text('#!/bin/sh\nfor word; do :; done; echo "$word" >> words\n')
    os.chmod("log", 0o755)
    command, setup = SHELLS[shell]
    controller, terminal = pty.openpty()
    environment = WITH_PROGRAM | {"TERM": "vt100", "HOME": os.getcwd(), "LC_ALL": "C.UTF-8"}
    process = subprocess.Popen(
        ["setsid", "-c", *command],
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        env=environment,
    )

    def type_line(keys, n_logged):
        os.write(controller, keys.encode())
        deadline = time.monotonic() + 30
        while not (Path("words").exists() and Path("words").read_bytes().count(b"\n") == n_logged):
            assert time.monotonic() < deadline, keys
            if select.select([controller], [], [], 0.05)[0]:
                os.read(controller, 4096)

    try:
        type_line(
            "bindkey -e; " * (shell == "zsh")
            + setup.format(ROOT / "completions" / SCRIPTS[shell])
            + "; ./log ready\n",
            1,
        )
        for number, keys in enumerate(TYPED, 2):
            type_line(f"impute-cli {keys}\x01./log \n", number)
    finally:
        process.kill()
        process.wait()
    assert Path("words").read_text("utf-8").splitlines()[1:] == list(TYPED.values())
    assert not Path("oops").exists()


def test_completion_imports_nothing_heavy():
    modules = imported_by("__complete", "--", "impute", SAMPLES / "homes.csv", "--columns", "")
    assert not modules & {"numpy", "polars", "pyarrow", "torch", "sklearn"}


def pipeline(line):
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", line],
        env=WITH_PROGRAM,
        capture_output=True,
        text=True,
        check=True,
    ).stdout


@needs("mlr")
def test_between_two_runs_of_miller(homes_bundle):
    line = f"mlr --csv --ofs ';' cut -x -f listed_building then put '$listed_building=\"\"' {SAMPLES}/homes.csv"
    line += f" | impute-cli impute -q -b {homes_bundle} | mlr --icsv --ifs ';' --ojson stats1 -a count,null_count -f price"
    assert '"price_count": 400' in pipeline(line)


def test_from_duckdb_and_back(homes_bundle):
    pytest.importorskip("duckdb")
    run = "python -c \"import duckdb, sys; print(end=str(duckdb.execute(sys.argv[1]).fetchall()), file=open(sys.argv[2], 'w'))\""
    line = (
        f"""{run} "copy (from '{SAMPLES}/homes.csv') to '/dev/stdout' (format parquet)" /dev/null"""
    )
    line += f" | impute-cli impute -q -b {homes_bundle} --format csv"
    line += (
        f""" | {run} "select count(price), count(garden) from read_csv('/dev/stdin')" /dev/stdout"""
    )
    assert pipeline(line) == "[(400, 400)]"
