"""evaluate, inspect and the report."""

import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import SAMPLES, cli, hourly, imported_by, related, rmse, with_holes, without

from impute_cli.evaluation.masks import choose_hidden
from impute_cli.evaluation.plan import Plan
from impute_cli.jobs.evaluate import evaluate
from impute_cli.models.softimpute import SoftImpute
from impute_cli.options import Options
from impute_cli.python.frames import to_source

HOMES = SAMPLES / "homes.csv"


def evaluated(table, models, options=None, **plan):
    return evaluate(
        to_source(table),
        None,
        Options(effort="fast", **(options or {})),
        Plan(models, **{"repeats": 1} | plan),
    )


def test_the_table_names_the_winner_and_the_command_to_run_next():
    noise = np.random.default_rng(4).normal(size=900).round(2)
    with_holes(related(900).with_columns(noise=noise)).write_csv("my data.csv")
    text = cli("evaluate", "my data.csv", "-m", "gaussian", "--exclude", "w").text
    assert "gaussian wins, clearly ahead of mean" in text
    assert re.search(r"(?m)^noise .* no better than the mean", text) and not re.search(
        r"(?m)^u .* no better", text
    )
    command = shlex.split(text.splitlines()[-1].removeprefix("Next: "))
    assert cli(*command[1:], "--json").log["columns"][2]["role"] == "excluded"


def test_json_has_the_documented_figures():
    related(2_000).write_csv("in.csv")
    gaussian, mean = cli("evaluate", "in.csv", "-m", "gaussian", "--rate", 0.2, "--json").json[
        "results"
    ]
    assert (gaussian["model"], mean["model"], gaussian["r2"]) == ("gaussian", "mean", None)
    assert mean["nrmse"] == pytest.approx(1, abs=0.05) and mean["mse_missing"] == pytest.approx(
        0.2, abs=0.02
    )
    assert (
        mean["mse"]
        == pytest.approx(mean["mse_missing"] + mean["mse_observed"])
        == pytest.approx(1, abs=0.01)
    )
    assert mean["spread"] == pytest.approx(0.8**0.5, abs=0.02) and mean["correlation_error"] > 0.1
    assert (
        gaussian["nrmse"] < 0.35
        and gaussian["error_rate"] < mean["error_rate"]
        and gaussian["nrmse_sd"] > 0
    )
    assert (
        mean["columns"]["v"]["rmse"] == pytest.approx(5, rel=0.1)
        and 0.85 < gaussian["coverage"] < 0.95
    )


@pytest.mark.parametrize(
    ("table", "models"), [(with_holes(related(200)), ["mdae", "forest"]), (hourly(400), ["mdae"])]
)
def test_a_hidden_cell_cannot_change_a_fill(table, models):
    first = evaluated(table, models)
    hidden = {
        c.name: cells for c, cells in zip(first.trial.columns, first.trial.is_hidden.T, strict=True)
    }
    changed = table.with_columns(
        pl.when(pl.Series(hidden[name]))
        .then(pl.lit("low") if name == "kind" else pl.col(name) + 1)
        .otherwise(name)
        .alias(name)
        for name in hidden
    )
    second = evaluated(changed, models)
    assert np.array_equal(first.trial.is_hidden, second.trial.is_hidden)
    assert first.figures["results"][0]["nrmse"] != second.figures["results"][0]["nrmse"]
    for label, fills in first.fills.items():
        assert np.array_equal(fills.written, second.fills[label].written, equal_nan=True)
        assert not np.isnan(fills.written[first.trial.is_hidden]).any()


def test_patterns_hide_what_they_say():
    rng = np.random.default_rng(0)
    values, is_open = rng.normal(size=(6_000, 3)), np.ones(3, bool)
    random, mar, mnar, blocks = (
        choose_hidden(p, values, is_open, 0.2, rng) for p in ("random", "mar", "mnar", "blocks")
    )
    assert np.allclose(
        [random.mean(), mnar.mean(), blocks.mean(), mar.mean() * 1.5], 0.2, atol=0.015
    )
    assert (
        abs(values[random].mean()) < 0.05
        and abs(values[mar].mean()) < 0.05
        and values[mnar].mean() > 0.5
    )
    assert values[mar.any(axis=1), mar.sum(axis=0).argmin()].mean() > 0.4
    assert (blocks[1:] & blocks[:-1]).sum() > 0.8 * blocks.sum()
    values[:600, :2] = np.nan
    own = choose_hidden("own", values, is_open, 0.2, rng)
    assert own.any() and np.array_equal(own[:, 0], own[:, 1]) and not own[:, 2].any()


def test_truth_scores_the_real_holes_as_impute_writes_them():
    truth = related(300)
    holes = with_holes(truth)
    truth.write_csv("truth.csv")
    holes.write_csv("holes.csv")
    result = cli(
        "evaluate", "holes.csv", "--truth", "truth.csv", "-m", "gaussian", "--repeats", 1, "--json"
    ).json["results"][0]
    written = cli("impute", "holes.csv", "-m", "gaussian").frame
    assert result["columns"]["w"]["rmse"] == pytest.approx(rmse(written, truth, holes, "w"))
    truth.reverse().write_csv("truth.csv")
    assert "same order" in cli("evaluate", "holes.csv", "--truth", "truth.csv", status=1).messages


def test_a_sweep_gives_a_row_for_each_value_and_a_tie_is_called_noise():
    figures = evaluated(
        related(300), ["gaussian"], {"settings": {"rounds": "40,41"}}, repeats=3
    ).figures
    assert [result["label"] for result in figures["results"]] == [
        "gaussian rounds=40",
        "gaussian rounds=41",
        "mean",
    ]
    assert figures["within_noise"] is True


def test_a_model_that_fails_is_reported_and_the_others_go_on(monkeypatch):
    monkeypatch.setattr(SoftImpute, "fit", lambda self, task: 1 / 0)
    figures = evaluated(related(100), ["softimpute", "gaussian"]).figures
    assert figures["results"][0]["error"] == "division by zero" and figures["winner"] == "gaussian"


def test_a_label_is_scored_on_held_out_rows():
    table = with_holes(related(400)).with_columns(luck=np.random.default_rng(1).normal(size=400))
    number, luck, classes = (
        evaluated(table, ["forest"], {"target": t}).figures["results"][0]
        for t in ("w", "luck", "kind")
    )
    assert number["r2"] > 0.85 and number["target_mae"] < 8 and luck["r2"] < 0.05
    assert classes["accuracy"] > 0.8 and classes["log_loss"] < 0.6 and classes["nrmse"] is None


def test_max_error_tells_cron_when_a_bundle_has_gone_stale(homes_bundle):
    check = ["evaluate", "-b", homes_bundle, "--max-error", 0.6, "-q"]
    run = cli(*check, HOMES)
    assert (run.data, run.messages) == (b"", "")
    homes = pl.read_csv(HOMES)
    homes.with_columns(pl.col("price", "built", "rooms").shuffle(1)).write_csv("changed.csv")
    assert "above --max-error" in cli(*check, "changed.csv", status=4).messages


def test_labels_that_a_bundle_never_saw_count_as_wrong(homes_bundle):
    pl.read_csv(HOMES).with_columns(pl.col("district") + " II").write_csv("renamed.csv")
    figures = cli("evaluate", "renamed.csv", "-b", homes_bundle, "--json").json
    assert (
        figures["results"][0]["columns"]["district"]["error_rate"] == 1
        and "'district'" in figures["warnings"][0]
    )


def test_a_file_too_small_to_score_is_still_filled_and_reported(homes_bundle):
    header = HOMES.read_bytes().splitlines(keepends=True)[0]
    assert cli("impute", "-b", homes_bundle, "--report", "report.html", stdin=header).data == header
    assert "Filled 0 holes and left 0 in 0 rows" in Path("report.html").read_text()


def test_a_series_is_scored_on_blocks_beside_its_own_baselines(greenhouse_bundle):
    figures = cli("evaluate", SAMPLES / "greenhouse.csv", "-b", greenhouse_bundle, "--json").json
    assert figures["pattern"] == "blocks" and figures["winner"] == "bundle"
    assert [result["model"] for result in figures["results"]] == [
        "bundle",
        "interpolate",
        "previous",
        "mean",
    ]
    by_gap = figures["results"][1]["by_gap"]
    assert by_gap["1"]["nrmse"] < by_gap["13-48"]["nrmse"]


def test_inspect_counts_holes_gaps_and_patterns_across_batches():
    without(related(300), u=range(40, 140), v=[*range(130, 140), 299]).write_csv(
        "in.csv", null_value="NA", separator=";"
    )
    facts = cli("inspect", "in.csv", "--json", "--batch-bytes", 300).json
    u, v, _, kind = facts["columns"]
    assert (facts["rows"], facts["dialect"]["delimiter"], kind["reason"]) == (300, ";", "3 labels")
    assert (u["holes"], u["longest_gap"], u["markers"], v["longest_gap"]) == (
        100,
        100,
        {"NA": 100},
        10,
    )
    assert [(p["columns"], p["rows"]) for p in facts["patterns"]] == [
        ([], 199),
        (["u"], 90),
        (["u", "v"], 10),
        (["v"], 1),
    ]
    assert re.search(
        r"(?m)^u +·+[░▒▓]?█+[░▒▓]?·+$", cli("inspect", stdin=Path("in.csv").read_bytes()).text
    )
    assert not imported_by("inspect", "in.csv") & {"torch", "sklearn"}


def test_inspect_shows_a_bundle(greenhouse_bundle):
    facts = cli("inspect", greenhouse_bundle, "--json").json
    assert (facts["model"], facts["rows"], facts["series"]["step"]) == ("mdae", 1_080, "1h")
    assert (
        facts["columns"][1]["markers"] == ["-999"] and facts["columns"][1]["held_out"]["error"] < 2
    )
    assert "held-out error" in cli("inspect", greenhouse_bundle).text


@pytest.mark.parametrize("command", [["evaluate", "--repeats", 1], ["impute", "-o", "in.csv"]])
def test_the_report_is_self_contained_and_escapes_what_the_file_says(command):
    table = with_holes(related(200)).rename({"u": "<script>alert(1)</script> $\\x$"})
    table.with_columns(pl.col("kind").replace("low", '"><i>')).write_csv("in.csv")
    cli(*command, "in.csv", "-m", "gaussian", "--report", "report.html")
    page = Path("report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and '"><i>' not in page
    assert page.count("data:image/svg+xml") == (6 if "evaluate" in command else 3)
    assert not re.search(r'(src|href)="(?!data:)', page)


def test_the_report_draws_a_stretch_of_each_channel(greenhouse_bundle):
    cli("evaluate", SAMPLES / "greenhouse.csv", "-b", greenhouse_bundle, "--report", "report.html")
    assert Path("report.html").read_text().count("A stretch of the channel") == 4


def test_against_the_truth_a_lead_on_a_few_holes_is_noise():
    truth = related(300)

    def is_noise(holes, **options):
        plan = {"repeats": 3, "truth": to_source(truth)}
        return evaluated(holes, ["gaussian"], options, **plan).figures["within_noise"]

    few = without(truth, u=range(6))
    assert is_noise(few, settings={"ridge": "0.2,0.21"}) and not is_noise(with_holes(truth))
    noise = np.random.default_rng(1).normal(size=300).round(2)
    truth = truth.with_columns(u=noise)
    assert is_noise(without(truth, u=range(20)))


def test_a_bundle_scored_on_its_own_data_says_that_it_flatters():
    for name, seed in (("a", 0), ("b", 1), ("new", 2)):
        related(200, seed).write_csv(f"{name}.csv")
    related(200, 0).reverse().write_parquet("a.parquet")
    cli("fit", "a.csv", "b.csv", "-m", "mean", "-o", "both.impute")
    cli("fit", "a.csv", "-m", "mean", "-o", "a.impute")
    for table, bundle, flatters in (
        ("b.csv", "both", True),
        ("a.parquet", "a", True),
        ("new.csv", "a", False),
    ):
        run = cli("evaluate", table, "-b", f"{bundle}.impute", "--repeats", 1)
        assert ("flatter" in run.messages) == flatters
