"""A pipe that trickles: how long a row waits, and what is said of fills that were cut short."""

import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from networks import HOUR, down, nights
from support import PROGRAM, cli

HISTORY, YESTERDAY, TODAY, *LATER = nights()


class Pipe:
    def __init__(self, process):
        self.process, self.lines = process, []

    def send(self, lines, n_answers):
        self.process.stdin.write(b"".join(lines))
        self.process.stdin.flush()
        self.lines += [self.process.stdout.readline() for _ in range(n_answers)]


@contextmanager
def live(*words):
    """A row that never comes out fails the test once `timeout` ends the run."""
    with open("messages", "wb") as messages:
        command = ["timeout", "120", *PROGRAM, *map(str, words)]
        with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=messages) as process:
            yield (pipe := Pipe(process))
            assert all(pipe.lines)
            process.stdin.close()
            pipe.lines += process.stdout.readlines()
    assert process.returncode == 0


def lines_of(table):
    return table.write_csv().encode().splitlines(keepends=True)


def test_with_no_wait_each_row_is_answered_at_once_and_better_than_by_the_last_value(nightly):
    truth = pl.concat([YESTERDAY, TODAY])
    holes = down(down(truth, "s0", 26, 34), "s3", 36, 48, ["temp"])
    lines = lines_of(holes)
    with live(*nightly, "--max-wait", 0, "--interval", 0.9, "--audit", "a.csv") as pipe:
        pipe.send(lines[:97], 97)
        for line in lines[97:]:
            pipe.send([line], 1)
    result, is_hole = pl.read_csv(b"".join(pipe.lines)), holes["temp"].is_null()
    carried = holes.select(pl.col("temp").forward_fill().over("site"))
    ours, last = (((own["temp"] - truth["temp"]) ** 2).sum() for own in (result, carried))
    assert ours < last and pl.read_csv("a.csv")["cut_short"].all()
    assert "The wait cut 28 fills short" in Path("messages").read_text()
    # Nothing of its own hour has come when the first station is filled.
    settled = cli(*nightly, "--interval", 0.9, stdin=b"".join(lines)).frame
    hurried, patient = (
        (own["temp_upper"] - own["temp_lower"]).filter(is_hole)[:8] for own in (result, settled)
    )
    assert hurried.mean() > 2 * patient.mean()
    assert (
        np.mean(
            truth["temp"]
            .is_between(result["temp_lower"], result["temp_upper"])
            .filter(is_hole)
            .to_numpy()
        )
        > 0.7
    )


@pytest.mark.parametrize(("wait", "n_more"), [("8", 8), ("2h", 8)])
def test_a_row_waits_for_so_many_rows_or_so_much_of_the_table_s_time(nightly, wait, n_more):
    lines = lines_of(down(TODAY, "s0", 10, 11))
    with live(*nightly, "--max-wait", wait) as pipe:
        pipe.send(lines[:41], 41)
        pipe.send(lines[41 : 42 + n_more], 1)
    assert pipe.lines[41].startswith(b"2024-02-01 10:00:00,s0,") and b",," not in pipe.lines[41]


def test_by_default_a_hole_holds_a_pipe_for_some_seconds(nightly):
    lines = lines_of(down(TODAY, "s0", 10, 11))
    with live(*nightly) as pipe:
        pipe.send(lines[:41], 41)
        pipe.send(lines[41:45], 4)
    assert abs(pl.read_csv(b"".join(pipe.lines))["temp"][40] - TODAY["temp"][40]) < 0.6


@pytest.mark.parametrize("wait", [[], ["--max-wait", 0], ["--max-wait", 5]])
def test_a_file_piped_in_at_full_speed_gets_the_fills_of_the_file(nightly, wait):
    down(down(pl.concat([HISTORY, YESTERDAY]), "s0", 100, 140), "s2", 735, 744).write_csv("in.csv")
    piped = cli(*nightly, *wait, stdin=Path("in.csv").read_bytes())
    assert piped.data == cli(*nightly, "in.csv").data and "cut" not in piped.messages


def test_a_fault_is_told_while_the_pipe_is_still_open(nightly):
    stuck = pl.when((pl.col("site") == "s2") & (HOUR > 5)).then(11.1).otherwise("temp")
    lines = lines_of(TODAY.with_columns(temp=stuck))
    with live(*nightly, "--max-wait", 0) as pipe:
        pipe.send(lines[:-8], len(lines) - 8)
        for line in lines[-8:]:
            time.sleep(0.3)
            pipe.send([line], 1)
        assert "A flat line" in Path("messages").read_text()
