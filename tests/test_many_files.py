"""Folders of files: here, in processes and on a local Dask cluster."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest
from support import PROGRAM, SAMPLES, cli, related, rmse, with_holes

from impute_cli.bundle import load_bundle
from impute_cli.errors import ImputeError
from impute_cli.jobs import many
from impute_cli.options import Options
from impute_cli.tables.folders import find_tables

pytestmark = pytest.mark.slow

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


def write_part(path, seed=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with_holes(related(60, seed)).write_parquet(path)


def test_a_folder_gives_every_table_and_counts_the_rest():
    taken = ["_k=v/part.parquet", "hive/000000_0", "old.parq"]
    for name in (*taken, "_temporary/part.parquet", "../elsewhere/part.parquet"):
        write_part(f"raw/{name}")
    os.symlink("../elsewhere", "raw/k=linked")
    os.symlink("..", "raw/hive/loop")
    for name in ("README.md", "_SUCCESS", "survey.xlsx"):
        Path("raw", name).write_text("x")
    run = cli("impute", "raw", "-o", "clean", "-m", "mean")
    assert sorted(tree("clean")) == sorted([*taken, "k=linked/part.parquet"])
    assert "0 failed, 1 passed over" in run.messages and "raw/survey.xlsx" in run.messages


def test_what_cannot_be_read_is_a_failure(monkeypatch):
    write_part("raw/a/part.parquet")
    write_part("raw/locked/part.parquet")
    os.symlink("unmounted", "raw/k=gone")
    run = cli("impute", "raw", "-o", "clean", "-m", "mean", status=1)
    assert "1 failed" in run.messages and "raw/k=gone: its link is broken" in run.messages
    cli("fit", "raw", "-o", "model.impute", status=1)

    def listdir(path, real=os.listdir):  # root may read any folder
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "listdir", listdir)
    assert find_tables(["raw"]).unreadable["raw/locked"] == "raw/locked: Permission denied."


def test_a_fault_of_ours_in_one_file_does_not_stop_the_rest(homes_bundle, monkeypatch):
    def impute(source, *rest, real=many.impute):
        if "a/" in source.path:
            raise pl.exceptions.PanicException("out of range")
        return real(source, *rest)

    make_files(2)
    monkeypatch.setattr(many, "impute", impute)
    bundle = load_bundle(str(homes_bundle))
    results, _ = many.impute_many(["raw"], "clean", None, bundle, Options(), many.Spread())
    assert [result.error for result in results] == ["out of range", None]


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_that_a_log_manages_is_refused(log, kind):
    part = "lake/sales/data/part.parquet"
    write_part(part)
    Path("lake/sales", log).parent.mkdir()
    Path("lake/sales", log).write_text("{}")
    before = tree("lake")
    for source, target in (("lake", "out"), ("lake/sales/data", "out"), (part, part)):
        messages = cli("impute", source, "-o", target, status=1).messages
        assert kind in messages and "Export it" in messages
    assert tree("lake") == before and not Path("out").exists()


def test_in_place_leaves_no_stale_checksum_or_index():
    write_part("data/part.parquet")
    Path("data/.part.parquet.crc").write_bytes(b"crc\0\0\0\2\0abcd")
    write_part("data/_metadata")
    assert "index" in cli("impute", "data", "-o", "data", "-m", "mean", status=1).messages
    os.remove("data/_metadata")
    cli("impute", "data", "-o", "data", "-m", "mean")
    assert os.listdir("data") == ["part.parquet"]


def test_resume_notices_other_options_and_another_bundle(homes_bundle):
    make_files(2)
    cli("fit", HOMES, "-m", "mean", "-o", "other.impute")
    os.utime("other.impute", (0, 0))

    def n_skipped(bundle, *more):
        words = ["raw", "-o", "clean", "--resume", "--json", "-b", bundle, *more]
        return cli("impute", *words).log["skipped"]

    cli("impute", "raw", "-o", "clean", "-b", homes_bundle)
    assert n_skipped(homes_bundle, "--jobs", 2, "--threads", 1) == 2
    assert n_skipped("other.impute") == 0
    assert n_skipped("other.impute", "--indicator") == 0
    assert n_skipped("other.impute", "--indicator") == 2


def test_resume_does_again_an_input_that_grew_during_the_run(homes_bundle, monkeypatch):
    def impute_as_it_grows(source, *rest, real=many.impute):
        result = real(source, *rest)
        with open(source.path, "a") as logger:
            logger.write(HOMES.read_text().splitlines(keepends=True)[1])
        return result

    def run():
        bundle, spread = load_bundle(str(homes_bundle)), many.Spread(resumes=True)
        return many.impute_many(["raw"], "clean", None, bundle, Options(), spread)[0][0].skipped

    make_files(1)
    with monkeypatch.context() as patch:
        patch.setattr(many, "impute", impute_as_it_grows)
        run()
    assert [run(), run()] == [False, True]


@pytest.fixture
def spread(homes_bundle, cluster, monkeypatch):
    make_files(2)
    monkeypatch.setattr("impute_cli.workers.cluster._PATIENCE_SECONDS", 3)
    bundle, how = load_bundle(str(homes_bundle)), many.Spread(scheduler=cluster.scheduler.address)
    return lambda: many.impute_many(["raw"], "clean", None, bundle, Options(), how)


def test_a_cluster_that_cannot_do_the_work_says_why(spread, cluster):
    def another_release():
        import impute_cli.version

        impute_cli.version.VERSION = "0.0.1"

    def another_dask(dask_scheduler):
        for worker in dask_scheduler.workers.values():
            worker.versions["packages"]["distributed"] = "2020.1"

    cluster.run(another_release)
    with pytest.raises(ImputeError, match=r"A worker has impute-cli 0\.0\.1"):
        spread()
    cluster.run_on_scheduler(another_dask)
    with pytest.raises(ImputeError, match=r"A worker has Dask 2020\.1"):
        spread()
    cluster.cluster.scale(0)
    while cluster.nthreads():
        time.sleep(0.05)
    with pytest.raises(ImputeError, match="no worker for 3 seconds"):
        spread()


def test_a_scheduler_that_is_lost_is_one_sentence(homes_bundle):
    pytest.importorskip("distributed")
    make_files(2)
    serve = "scheduler --host 127.0.0.1 --port 0 --no-dashboard"
    serve += " --dashboard-address 127.0.0.1:0"
    with subprocess.Popen(
        [sys.executable, "-m", "dask", *serve.split()], stderr=subprocess.PIPE, text=True
    ) as scheduler:
        try:
            address = next(line for line in scheduler.stderr if "Scheduler at" in line).split()[-1]
            words = ["impute", "raw", "-b", homes_bundle, "-o", "clean", "--scheduler", address]
            run = subprocess.Popen([*PROGRAM, *words], stderr=subprocess.PIPE, text=True)
            next(line for line in scheduler.stderr if "Receive client connection" in line)
            time.sleep(1)
        finally:
            scheduler.kill()
    (message,) = run.communicate(timeout=60)[1].splitlines()
    assert run.returncode == 1 and "does not answer" in message
