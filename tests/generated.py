"""What is generated from the app. Run this file to write it."""

from pathlib import Path

import typer.main
from support import ROOT, as_bytes, cli, fitted, hourly, related, with_holes

from impute_cli.bundle import FORMAT
from impute_cli.cli.completions import choices_of
from impute_cli.cli.main import app
from impute_cli.models.registry import MODELS, model_class

FIXTURES = Path(__file__).parent / "bundles" / "format-1"
SCRIPTS = {"bash": "impute-cli.bash", "zsh": "_impute-cli", "fish": "impute-cli.fish"}


def commands_page():
    root = typer.main.get_command(app)
    lines = ["# Commands", "", "<!-- Generated from the app by tests/generated.py. -->", ""]
    lines += [
        "Data goes to standard output, and the summary or `--json` to standard error; `evaluate`, `inspect`",
        "and `models` write their result to standard output. A list of columns is comma-separated, or the",
        "option repeated. An option wins over its environment variable, and that over the `--config` file.",
        "",
        " ".join(root.help.rpartition("\b")[2].split()),
    ]
    first_use = {}
    for name, command in root.commands.items():
        if command.hidden:
            continue
        about, _, examples = command.help.partition("\b\nExamples:\n")
        lines += [
            "",
            f"## {name}",
            "",
            about.strip(),
            "",
            "```console",
            *map(str.strip, examples.splitlines()),
            "```",
            "",
        ]
        rows, shared = [], []
        for parameter in (p for p in command.params if not getattr(p, "hidden", False)):
            flags = (
                ", ".join([*parameter.opts, *parameter.secondary_opts])
                if parameter.param_type_name == "option"
                else ""
            )
            if flags and first_use.setdefault((flags, parameter.help), name) != name:
                shared.append(f"`{parameter.opts[0]}`")
                continue
            value = parameter.metavar or "\\|".join(choices_of(parameter))
            default = (
                f" Default: {parameter.default}."
                if parameter.show_default and parameter.default
                else ""
            )
            variable = f"`{parameter.envvar}`" if parameter.envvar else ""
            written = f"{flags} {value}".strip().replace("S|D", "S\\|D")
            rows.append(f"| `{written}` | {parameter.help}{default} | {variable} |")
        lines += (
            ["| argument | meaning | environment |", "| --- | --- | --- |", *rows] if rows else []
        )
        lines += [*([""] if rows else []), f"As above: {', '.join(shared)}."] if shared else []
    return "\n".join(lines) + "\n"


def texts():
    scripts = {
        ROOT / "completions" / name: cli("completions", shell).text
        for shell, name in SCRIPTS.items()
    }
    return scripts | {ROOT / "docs" / "commands.md": commands_page()}


def fixture_options():
    """A small bundle of every model, and of each way to predict."""
    small = {"width": 8, "trees": 3, "leaf": 8, "members": "gaussian+mean"}
    options = {}
    for name, entry in MODELS.items():
        for form in ["table"] * bool(entry.table) + ["series"] * bool(
            entry.series and name != "auto"
        ):
            fields = model_class(name, form == "series").Settings.__struct_fields__
            options[f"{name}.{form}"] = {
                "model": name,
                "settings": {k: v for k, v in small.items() if k in fields},
            }
    for name, model, more in (
        ("forest", "forest", {}),
        ("boosting", "mean", {"learner": "boosting"}),
        ("grape", "grape", {}),
    ):
        settings = options[f"{model}.table"]["settings"] | more | {"label_trees": 5}
        options[f"{name}-label.table"] = {"model": model, "target": "kind", "settings": settings}
    return options


def write_missing_fixtures():
    folder = FIXTURES.with_name(f"format-{FORMAT}")
    tables = {
        "table": with_holes(related(150)),
        "series": with_holes(hourly(300), columns=["temp", "rh"]),
    }
    for name, options in fixture_options().items():
        if any(FIXTURES.parent.glob(f"*/{name}.impute")):
            continue
        folder.mkdir(exist_ok=True)
        form = name.rpartition(".")[2]
        source = folder / f"{form}.csv"
        if not source.exists():
            source.write_bytes(as_bytes(tables[form][:30]))
        with open(folder / f"{name}.impute", "wb") as file:
            fitted(tables[form], effort="fast", **options).write(file)
        (folder / f"{name}.csv").write_bytes(apply_fixture(folder / f"{name}.impute"))


def apply_fixture(path):
    source = path.with_name(path.stem.rpartition(".")[2] + ".csv")
    words = ["predict", "--proba"] if "-label" in path.name else ["impute", "--interval", 0.8]
    return cli(*words, source, "-b", path).data


if __name__ == "__main__":
    for path, text in texts().items():
        path.write_text(text)
    write_missing_fixtures()
