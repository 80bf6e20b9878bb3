"""The manual's examples run, and what is generated has not drifted."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import generated
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import ROOT, SAMPLES, WITH_PROGRAM, cli, related, with_holes

import impute_cli
from impute_cli.cli.main import app
from impute_cli.models import registry

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def shell(script):
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], env=WITH_PROGRAM, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(autouse=True)
def with_the_samples(in_a_folder_of_its_own):
    shutil.copytree(SAMPLES, "sample_data")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name
)
def test_shell_examples_run(page):
    done = shell("\n".join(blocks(page, "sh")))
    if page.name.startswith(("walk", "README", "kinds")):  # errors and times vary with the machine
        shown = re.findall(
            r"(?m)^((?:Filled|Fitted|A |Rule|Kind|note|warning|\w+,).*?)(?: \([\d.]+ s\).*)?$",
            "".join(blocks(page, "text")),
        )
        assert shown and [line for line in shown if line not in done.stdout + done.stderr] == []
    if page.name.startswith("walk"):
        exec("\n".join(blocks(page, "python")), {})
    for line in blocks(page, "crontab"):
        done = shell(line.split(maxsplit=5)[5].replace("/srv/plant", ".").replace("\\%", "%"))
        assert (done.stdout, done.stderr) == ("", "") and len(
            list(Path("clean").glob("2*.csv"))
        ) == 1
    for text in blocks(page, "toml"):
        Path("shown.toml").write_text(text)
        assert not cli("impute", "today.csv", "--config", "shown.toml", "--max-gap", 999).messages


def test_python_examples_run():
    pytest.importorskip("dask")
    names = {}
    exec("\n".join(blocks(ROOT / "docs" / "python.md", "python")), names)
    assert not names["full"]["price"].has_nulls() and "price_predicted" in names["priced"]
    assert names["filled"]["price"].tolist() == names["full"]["price"].to_list()


def test_the_model_on_the_architecture_page_works(monkeypatch):
    module = type(sys)("median")
    exec(blocks(ROOT / "docs" / "architecture.md", "python")[0], vars(module))
    monkeypatch.setitem(sys.modules, "impute_cli.models.median", module)
    monkeypatch.setitem(registry.MODELS, "median", registry.Entry("median:Median", ""))
    holes = with_holes(related(200))
    result = impute_cli.fit(holes, model="median").impute(holes, interval=0.9)
    assert result["u"].filter(holes["u"].is_null())[0] == pytest.approx(
        holes["u"].median(), abs=0.006
    )


def test_examples_on_imagined_files_are_valid_command_lines():
    import typer.main

    commands = typer.main.get_command(app).commands
    lines = "\n".join(block for page in PAGES for block in blocks(page, "console"))
    lines = re.sub(r"\$\(date[^)]*\)", "today", lines)
    examples = [
        shlex.split(found) for found in re.findall(r"impute-cli ((?:'[^'\n]*'|[^|>)\n])*)", lines)
    ]
    assert len(examples) > 20
    for name, *words in examples:
        commands[name].make_context(name, words)


def test_the_readme_shows_what_the_command_writes():
    before, after = (lines.splitlines() for lines in blocks(ROOT / "README.md", "csv"))
    assert set(before) <= set((SAMPLES / "homes.csv").read_text().splitlines())
    written = cli("impute", SAMPLES / "homes.csv").frame
    shown = pl.read_csv("\n".join(after).encode(), schema=written.schema)
    same_rows = written.filter(pl.col("listing_id").is_in(shown["listing_id"].to_list()))
    assert_frame_equal(
        shown.cast({pl.Int64: pl.Float64}), same_rows.cast({pl.Int64: pl.Float64}), rel_tol=0.2
    )


def test_generated_files_have_not_drifted():
    for path, text in generated.texts().items():
        assert path.read_text() == text, "run python tests/generated.py"


def test_the_samples_come_from_their_script():
    subprocess.run([sys.executable, SAMPLES / "make_samples.py", "."], check=True)
    for path in SAMPLES.rglob("*.csv"):
        assert path.relative_to(SAMPLES).read_bytes() == path.read_bytes()
    assert pl.read_parquet("orders.parquet").equals(pl.read_parquet(SAMPLES / "orders.parquet"))


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
