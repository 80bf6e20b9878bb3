"""Folders of files: here, in processes and on a local Dask cluster."""

import os
import signal
import subprocess
import time
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest
from support import PROGRAM, SAMPLES, cli, related, rmse, with_holes

HOMES = SAMPLES / "homes.csv"


def tree(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file()
    }


def make_files(n, copies=1):
    header, *rows = HOMES.read_text().splitlines(keepends=True)
    for i in range(n):
        path = Path("raw", "ab"[i % 2], f"day{i // 2}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(header + "".join(rows[i:]) * copies)


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_layout_is_mirrored_and_a_bad_file_does_not_stop_the_rest(homes_bundle, jobs):
    make_files(4)
    Path("raw/a/broken.csv").write_text("x,y\n1,2\n")
    run = cli("impute", "raw", "-b", homes_bundle, "-o", "clean", "--jobs", jobs, "-q", status=1)
    assert (
        run.messages.startswith("error: raw/a/broken.csv lacks") and run.messages.count("\n") == 1
    )
    assert sorted(tree("clean")) == ["a/day0.csv", "a/day1.csv", "b/day0.csv", "b/day1.csv"]
    assert tree("clean")["b/day1.csv"] == cli("impute", "raw/b/day1.csv", "-b", homes_bundle).data


def test_two_inputs_never_share_an_output(homes_bundle):
    make_files(2)
    cli(
        "impute",
        "raw/a/day0.csv",
        "raw/b/day0.csv",
        "-b",
        homes_bundle,
        "-o",
        "clean",
        "--format",
        "parquet",
    )
    assert sorted(tree("clean")) == ["a/day0.parquet", "b/day0.parquet"]
    Path("raw/a/day0.txt").write_text(HOMES.read_text())
    run = cli("impute", "raw", "-b", homes_bundle, "-o", "other", "--format", "csv", status=2)
    assert "would both be other/a/day0.csv" in run.messages and not Path("other").exists()


def test_resume_does_only_what_is_out_of_date(homes_bundle):
    make_files(4)
    words = ["impute", "raw", "-b", homes_bundle, "-o", "raw/clean", "--resume", "--json"]
    assert cli(*words).log["skipped"] == 0
    os.remove("raw/clean/a/day0.csv")
    os.utime("raw/b/day1.csv")
    done = [file["input"] for file in cli(*words).log["files"] if not file.get("skipped")]
    assert done == ["raw/a/day0.csv", "raw/b/day1.csv"]


def test_resume_does_not_pass_a_file_that_failed_strict(homes_bundle):
    make_files(2)
    for _ in range(2):
        cli(
            "impute",
            "raw",
            "-b",
            homes_bundle,
            "-o",
            "clean",
            "--max-uncertainty",
            0.1,
            "--strict",
            "--resume",
            status=3,
        )


def test_partition_keys_count_as_columns():
    truth = related(600).select("u", "kind").sort("kind")
    holes = with_holes(truth, columns=["u"])
    pq.write_to_dataset(holes.to_arrow(), "data", ["kind"])
    cli("impute", "data", "-o", "full", "-m", "gaussian")
    assert sorted(tree("full")) == sorted(tree("data"))
    assert all(pq.read_schema(path).names == ["u"] for path in Path("full").rglob("*.parquet"))
    assert (
        rmse(pl.read_parquet("full", hive_partitioning=True), truth, holes, "u")
        < 0.55 * truth["u"].std()
    )


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as local,
        distributed.Client(local) as client,
    ):
        yield client


def test_a_cluster_gives_the_same_bytes_with_a_worker_killed_halfway(homes_bundle, cluster):
    make_files(12, copies=60)
    cli("impute", "raw", "-b", homes_bundle, "-o", "plain")
    victim = next(iter(cluster.run(os.getpid).values()))
    words = [
        "impute",
        "raw",
        "-b",
        homes_bundle,
        "-o",
        "spread",
        "-q",
        "--scheduler",
        cluster.scheduler.address,
    ]
    with subprocess.Popen([*PROGRAM, *words]) as process:
        while process.poll() is None and len(list(Path("spread").rglob("*.csv"))) < 4:
            time.sleep(0.005)
        assert process.poll() is None
        os.kill(victim, signal.SIGKILL)
    assert process.returncode == 0 and tree("spread") == tree("plain")
