"""A file appears whole or not at all, and input past the limits is refused quickly."""

import gzip
import os
import resource
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest
from support import PROGRAM, SAMPLES, cli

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
def test_past_a_limit_it_refuses_within_a_cap_on_memory(make, options, message):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    Path("big.csv.gz").write_bytes(gzip.compress(make(), 1))
    assert (
        message
        in cli("impute", "big.csv.gz", "--threads", 2, *options, status=1, preexec_fn=cap).messages
    )
