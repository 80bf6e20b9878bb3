"""A file appears whole or not at all, and input past the limits is refused quickly."""

import errno
import gzip
import os
import re
import resource
import shlex
import signal
import stat
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import PROGRAM, SAMPLES, cli, related

from impute_cli import threads
from impute_cli.atomic import write_whole
from impute_cli.errors import ImputeError
from impute_cli.options import Options

HEADER, *ROWS = (SAMPLES / "homes.csv").read_bytes().splitlines(keepends=True)
LONG = HEADER + b"".join(ROWS) * 40


@pytest.fixture
def apply(homes_bundle):
    return ["impute", "-q", "-b", homes_bundle]


@pytest.fixture
def old():
    Path("out.csv").write_bytes(b"old")
    yield
    assert Path("out.csv").read_bytes() == b"old" and os.listdir() == ["out.csv"]


def test_the_output_may_be_the_input_and_keeps_its_permissions(apply):
    path = Path("data.csv")
    path.write_bytes(LONG)
    path.chmod(0o640)
    cli(*apply, path, "-o", path)
    assert path.read_bytes() == cli(*apply, stdin=LONG).data
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_new_file_follows_the_umask(apply):
    cli(*apply, "-o", "new.csv", stdin=LONG, umask=0o027)
    assert stat.S_IMODE(os.stat("new.csv").st_mode) == 0o640


def test_symlinks_pipes_and_standard_output_are_written_through(apply):
    expected = cli(*apply, stdin=LONG).data
    os.symlink("real.csv", "link.csv")
    cli(*apply, "-o", "link.csv", stdin=LONG)
    assert os.path.islink("link.csv") and Path("real.csv").read_bytes() == expected

    os.mkfifo("pipe")
    with open("copy", "wb") as copy, subprocess.Popen(["cat", "pipe"], stdout=copy):
        cli(*apply, "-o", "pipe", stdin=LONG)
    assert Path("copy").read_bytes() == expected and stat.S_ISFIFO(os.stat("pipe").st_mode)

    with open("copy", "ab") as log:
        subprocess.run([*PROGRAM, *apply, "-o", "/dev/stdout"], input=LONG, stdout=log, check=True)
    assert Path("copy").read_bytes() == expected * 2


def test_a_bad_row_halfway_leaves_the_old_file(apply, old):
    run = cli(
        *apply, "-o", "out.csv", "--batch-bytes", 20_000, stdin=LONG + b"1,2\n" + LONG, status=1
    )
    assert "line 16,002" in run.messages


def test_a_full_disk_leaves_the_old_file(apply, old):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    run = cli(*apply, "-o", "out.csv", stdin=LONG, status=1, preexec_fn=small_disk)
    assert "out.csv: File too large" in run.messages
    assert "No space left" in cli(*apply, "-o", "/dev/full", stdin=LONG, status=1).messages


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_ends_it_quietly_and_leaves_the_old_file(apply, old, number):
    def listen():
        signal.signal(number, signal.SIG_DFL)

    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "preexec_fn": listen}
    with subprocess.Popen([*PROGRAM, *apply, "-o", "out.csv"], **pipes) as process:
        process.stdin.write(LONG)
        process.stdin.flush()
        while len(os.listdir()) < 2:
            time.sleep(0.01)
        process.send_signal(number)
        assert process.wait(20) == 128 + number and process.stderr.read() == b""


def test_a_failure_on_standard_output_says_how_far_it_got(apply):
    Path("bad.csv").write_bytes(LONG + b"1,2\n" + LONG)
    run = cli(*apply, "bad.csv", "--batch-bytes", 20_000, status=1)
    assert f"stops after {len(run.data.splitlines()) - 1:,} rows" in run.messages
    compressed = cli(
        *apply, "bad.csv", "--batch-bytes", 20_000, "--format", "csv.gz", status=1
    ).data
    with pytest.raises(EOFError):
        gzip.decompress(compressed)


def test_what_is_being_read_is_not_overwritten(apply, homes_bundle):
    Path("data").write_bytes(LONG)
    Path("model").write_bytes(homes_bundle.read_bytes())
    cli("impute", "data", "-b", "model", "-o", "model", status=2)
    cli("fit", "data", "-o", "data", status=2)
    cli("evaluate", "data", "--report", "data", status=2)
    with open("data", "ab") as same:
        assert (
            subprocess.run(
                [*PROGRAM, *apply, "data"], stdout=same, stderr=subprocess.PIPE
            ).returncode
            == 2
        )
    assert (
        Path("data").read_bytes() == LONG
        and Path("model").read_bytes() == homes_bundle.read_bytes()
    )


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: (b"1," * 50_000 + b"1\n") * 3, [], "the limit is 20,000"),
        (lambda: b"," * 100_000_000, [], "limit"),
        (
            lambda: b"a,b\n1,2\n3," + b"x" * 20_000_000 + b"\n5,6\n",
            [],
            "line 3: past the limit of 16 MiB",
        ),
        (lambda: b'a,b\n1,2\n3,"' + b"5,6\n" * 30_000_000, [], "A quote may be left open"),
        (
            lambda: b"a,b\n" + b"".join(b"k%d,\n" % i for i in range(9_000)),
            ["--categorical", "a"],
            "the limit is 5,000",
        ),
    ],
    ids=["columns", "endless row", "field", "open quote", "labels"],
)
@pytest.mark.slow
def test_past_a_limit_it_refuses_within_a_cap_on_memory(make, options, message):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    Path("big.csv.gz").write_bytes(gzip.compress(make(), 1))
    assert (
        message
        in cli("impute", "big.csv.gz", "--threads", 2, *options, status=1, preexec_fn=cap).messages
    )


@pytest.fixture
def log():
    path = Path("log.csv")
    path.write_bytes(LONG)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="leases are Linux's")
def test_a_file_that_a_logger_holds_open_is_not_replaced(apply, log):
    with log.open("ab", buffering=0) as logger:
        assert "Another program is writing" in cli(*apply, log, "-o", log, status=1).messages
        with log.open("rb") as same:
            assert subprocess.run([*PROGRAM, *apply, "-o", log], stdin=same).returncode == 1
        cli(*apply, log, "-o", "copy.csv")
        logger.write(ROWS[0])
    assert log.read_bytes() == LONG + ROWS[0] and sorted(os.listdir()) == ["copy.csv", "log.csv"]


@pytest.mark.parametrize("is_in_place", [True, False])
def test_a_file_that_grows_during_the_run_is_not_replaced(log, is_in_place):
    with (
        pytest.raises(ImputeError, match="Another program is writing"),
        write_whole(str(log), is_in_place) as file,
    ):
        file.write(b"filled")
        with log.open("ab") as logger:
            logger.write(ROWS[0])
    assert log.read_bytes() == LONG + ROWS[0] and os.listdir() == ["log.csv"]


def test_a_log_that_is_rotated_during_the_run_is_not_replaced(log):
    with pytest.raises(ImputeError, match="Another"), write_whole(str(log), is_in_place=True):
        log.rename("log.1")
        log.write_bytes(HEADER)
    assert log.read_bytes() == HEADER


def test_an_output_that_the_caller_holds_open_is_still_written(apply):
    with open("out.csv", "wb"):
        cli(*apply, "-o", "out.csv", stdin=LONG)
    assert Path("out.csv").read_bytes().count(b"\n") == LONG.count(b"\n")


@pytest.mark.parametrize("unfinished", ["", "-999"])
def test_in_place_the_last_cell_of_an_unfinished_line_stays(unfinished):
    path = Path("log.csv")
    path.write_text(related(60).drop("kind").write_csv() + f",50.0,{unfinished}")
    assert not cli("impute", path, "-m", "mean").text.endswith(f",{unfinished}")
    log = cli("impute", path, "-m", "mean", "-o", path, "--json").log
    assert re.search(rf"\n\d+\.\d\d,50\.0,{unfinished}$", path.read_text())
    assert log["columns"][2]["left"] == {"the last line is unfinished": 1}


def access_list(*entries):
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@pytest.mark.skipif(sys.platform != "linux", reason="Python has extended attributes on Linux only")
def test_an_access_list_and_other_attributes_are_kept(apply, log):
    one_more_writer = access_list((1, 6, -1), (2, 6, 1234), (4, 0, -1), (16, 6, -1), (32, 0, -1))
    attributes = {"system.posix_acl_access": one_more_writer, "user.origin": b"roof"}
    try:
        for name, value in attributes.items():
            os.setxattr(log, name, value)
    except OSError:
        pytest.skip("this file system has no access lists")
    cli(*apply, log, "-o", log)
    assert {name: os.getxattr(log, name) for name in attributes} == attributes

    os.removexattr(log, "system.posix_acl_access")
    os.setxattr(".", "system.posix_acl_default", one_more_writer)
    cli(*apply, log, "-o", log)
    assert "system.posix_acl_access" not in os.listxattr(log)


def test_an_owner_that_cannot_be_kept_is_no_failure(log, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    log.chmod(0o660)
    has_another_group = os.geteuid() == 0
    if has_another_group:
        os.chown(log, 1234, 1234)
    monkeypatch.setattr(os, "chown", refuse)
    with write_whole(str(log)) as file:
        file.write(b"new")
    assert log.read_bytes() == b"new"
    assert stat.S_IMODE(log.stat().st_mode) == (0o600 if has_another_group else 0o660)


@pytest.mark.parametrize(
    "words",
    [
        ["-o", "shop.db"],
        ["-o", "out.jsonl.gz"],
        ["-o", "OUT.DTA"],
        ["-o", "shop.db", "--format", "csv"],
        ["-o", "out.parquet", "--format", "csv"],
        ["--report", "shop.db"],
        ["--report", "other.csv"],
    ],
    ids=" ".join,
)
def test_a_name_for_another_format_is_not_written_over(apply, words):
    Path(words[1]).write_bytes(b"precious")
    cli(*apply, *words, stdin=LONG, status=2)
    assert Path(words[1]).read_bytes() == b"precious"


def test_a_bundle_replaces_a_bundle_of_any_name_but_no_other_data():
    fit = ["fit", SAMPLES / "homes.csv", "-m", "mean", "-o"]
    for _ in range(2):
        cli(*fit, "model.pkl")
    Path("shop.db").write_bytes(b"SQLite format 3\0")
    assert "is an SQLite database" in cli(*fit, "shop.db", status=2).messages


def in_a_shell(words, redirections, **popen):
    line = f"{shlex.join([*PROGRAM, *map(str, words)])} {redirections}"
    return subprocess.run(line, shell=True, capture_output=True, text=True, **popen)


@pytest.mark.parametrize("messages", ["2>&-", "2>/dev/full", "2>&- <&-"])
@pytest.mark.parametrize("output", ["> out.csv", "-o out.csv", "-o out.csv >&-"])
@pytest.mark.slow
def test_messages_that_have_nowhere_to_go_harm_nothing(homes_bundle, log, messages, output):
    words = ["impute", log, "-b", homes_bundle, "--max-uncertainty", 0.2, "--strict"]
    assert in_a_shell([*words, "--json"], f"{output} {messages}").returncode == 3
    assert Path("out.csv").read_bytes() == cli(*words, status=3).data


def test_data_that_has_nowhere_to_go_is_a_failure(apply, log):
    for words, redirection in (([*apply, log], ">&-"), (["inspect", log], ">&-"), (apply, "<&-")):
        done = in_a_shell(words, redirection)
        assert done.returncode == 1 and done.stderr.startswith("error: ")


def test_a_full_temporary_folder_is_named():
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    run = cli("impute", "-o", "out.csv", stdin=LONG, status=1, preexec_fn=small_disk)
    assert "(TMPDIR): File too large" in run.messages and "out.csv" not in run.messages


def test_a_quiet_report_without_a_home_prints_and_leaves_nothing(apply):
    os.mkdir("scratch")
    homeless = {"HOME": "/dev/null", "TMPDIR": os.path.abspath("scratch")}
    homeless |= dict.fromkeys(("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "MPLCONFIGDIR"), "")
    run = cli(*apply, "--report", "r.html", stdin=HEADER + b"".join(ROWS[:200]), env=homeless)
    assert "Matplotlib" not in run.messages and "mkdir" not in run.messages
    assert Path("r.html").stat().st_size > 10_000 and not os.listdir("scratch")


@pytest.mark.parametrize(
    ("limit", "expected"), [(str(3 << 30), 6), (str(1 << 28), 2), ("max\n", 32)]
)
def test_threads_are_as_many_as_a_containers_memory_allows(limit, expected, monkeypatch):
    Path("memory.max").write_text(limit)
    monkeypatch.setattr(threads, "_MEMORY_LIMITS", ["memory.max", "absent"])
    monkeypatch.setattr(threads, "_memory", threads._memory.__wrapped__)
    monkeypatch.setattr(threads.os, "sysconf", {"SC_PHYS_PAGES": 1 << 22, "SC_PAGE_SIZE": 4096}.get)
    monkeypatch.setattr(threads.pl, "thread_pool_size", lambda: 64)
    assert (threads.n_threads(Options()), threads.n_threads(Options(threads=40))) == (expected, 40)
