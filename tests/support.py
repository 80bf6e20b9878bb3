"""Ways to run the product, and tables to run it on."""

import csv
import io
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from impute_cli.engine.outcome import Outcome
from impute_cli.engine.output import open_output
from impute_cli.jobs.fit import fit
from impute_cli.jobs.impute import impute
from impute_cli.options import Options
from impute_cli.tables.source import FileSource

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_data"
SHARED = ROOT.parent / "shared" / "data"
PROGRAM = [sys.executable, "-m", "impute_cli"]
WITH_PROGRAM = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
}
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the public data is not here")


@dataclass
class Run:
    data: bytes
    messages: str

    @property
    def text(self):
        return self.data.decode()

    @property
    def frame(self):
        return pl.read_csv(self.data, infer_schema_length=None)

    @property
    def json(self):
        return json.loads(self.data)

    @property
    def log(self):
        (line,) = self.messages.splitlines()
        return json.loads(line)


def cli(*words, stdin=b"", status=0, env=None, **popen):
    """The real command, in a process of its own."""
    done = subprocess.run(
        [*PROGRAM, *map(str, words)],
        input=stdin,
        capture_output=True,
        env=os.environ | {"COLUMNS": "200"} | (env or {}),
        **popen,
    )
    messages = done.stderr.decode()
    assert done.returncode == status, messages
    assert "Traceback" not in messages and "Warning:" not in messages, messages
    return Run(done.stdout, messages)


def imported_by(*words):
    report = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], *map(str, words)],
        capture_output=True,
        text=True,
        check=True,
    )
    return {
        line.rpartition("|")[2].strip().partition(".")[0] for line in report.stderr.splitlines()
    }


@dataclass
class Filled:
    data: bytes
    outcome: Outcome

    def column(self, name):
        return next(column for column in self.outcome.columns if column.name == name)

    def cells(self, name, delimiter=","):
        return [
            row[name]
            for row in csv.DictReader(
                io.StringIO(self.data.decode(), newline=""), delimiter=delimiter
            )
        ]

    @property
    def frame(self):
        return pl.read_csv(self.data, infer_schema_length=None)

    @property
    def remarks(self):
        return "\n".join(self.outcome.notes + self.outcome.warnings)


def as_bytes(table):
    if isinstance(table, pl.DataFrame):
        table = table.write_csv()
    return table.encode() if isinstance(table, str) else table


def filled(table, bundle=None, format_name=None, context=None, **options):
    """The impute job on real files, in this process. On the spot its model is the quick Gaussian."""
    if not bundle:
        options.setdefault("model", "gaussian")
    with tempfile.TemporaryDirectory() as folder:
        source, target, earlier = (Path(folder, name) for name in ("in", "out", "earlier"))
        source.write_bytes(as_bytes(table))
        earlier.write_bytes(as_bytes("" if context is None else context))
        with open_output(str(target), format_name, str(source)) as output:
            before = [] if context is None else [FileSource(str(earlier))]
            outcome, _ = impute(FileSource(str(source)), output, bundle, Options(**options), before)
        return Filled(target.read_bytes(), outcome)


def fitted(table, model="gaussian", **options):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(as_bytes(table))
        return fit([FileSource(file.name)], Options(model=model, **options))[1]


def beside_numbers(cells, name="x", other_hole="", delimiter=","):
    """A table of the given cells, with two columns of ordinary numbers of which one has a hole."""
    rng = np.random.default_rng(0)
    lines = [delimiter.join(["a", name, "b"])]
    for row, cell in enumerate(cells):
        last = other_hole if row == 1 else str(rng.integers(100, 900))
        lines.append(delimiter.join([str(rng.integers(100, 900)), str(cell), last]))
    return "\n".join(lines) + "\n"


def related(n=400, seed=0):
    """Three numbers and a label that all follow one factor."""
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=n)
    return pl.DataFrame(
        {
            "u": (10 + 2 * factor + rng.normal(0, 0.3, n)).round(2),
            "v": (50 - 5 * factor + rng.normal(0, 0.8, n)).round(1),
            "w": (200 + 30 * factor + rng.normal(0, 5, n)).round().astype(int),
            "kind": np.array(["low", "middle", "high"])[np.digitize(factor, [-0.5, 0.5])],
        }
    )


def hourly(n=800, seed=0, start=datetime(2024, 1, 1), level=15.0):
    """Two smooth channels with a daily cycle."""
    rng = np.random.default_rng(seed)
    kernel = 0.97 ** np.arange(150)
    drift = np.convolve(rng.normal(0, 0.4, n + 149), kernel, "valid")
    temp = level + 4 * np.sin(np.arange(n) / 24 * 2 * np.pi) + drift
    return pl.DataFrame(
        {
            "time": [f"{start + timedelta(hours=i):%Y-%m-%d %H:%M:%S}" for i in range(n)],
            "temp": (temp + rng.normal(0, 0.1, n)).round(2),
            "rh": (60 - 2 * (temp - level) + rng.normal(0, 0.5, n)).round(1),
        }
    )


def without(frame, **rows):
    """The frame with holes at the given rows of the named columns."""
    return frame.with_columns(
        frame[name].clone().scatter(list(where), None) for name, where in rows.items()
    )


def with_holes(frame, share=0.15, seed=1, columns=None):
    rng = np.random.default_rng(seed)
    hidden = rng.random(frame.shape) < share
    hidden[hidden.all(axis=1), 0] = False
    rows = {name: np.flatnonzero(hidden[:, j]) for j, name in enumerate(frame.columns)}
    return without(frame, **{name: rows[name] for name in columns or rows})


def rmse(result, truth, holes, name):
    return float(np.sqrt(((result[name] - truth[name]).filter(holes[name].is_null()) ** 2).mean()))
