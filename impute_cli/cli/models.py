import sys
from typing import Annotated, Any

import typer

from impute_cli.cli import flags, terminal
from impute_cli.models.registry import MODELS, entry, model_class


def command(
    name: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="Show this model's settings.")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """List the models, or one model's settings.

    \b
    Examples:
      impute-cli models
      impute-cli models grape
    """
    described = [_describe(model) for model in ([name] if name else MODELS)]
    if as_json:
        terminal.print_json(described, sys.stdout)
        return
    out = terminal.console(sys.stdout)
    if not name:
        rows = [
            [
                m["model"],
                m["summary"],
                ", ".join(s["name"] for s in next(iter(m["settings"].values()))),
            ]
            for m in described
        ]
        out.print(terminal.table(["model", "what it is", "settings"], rows))
        return
    terminal.say(out, f"{name}: {described[0]['summary']}.", "bold")
    for use, settings in described[0]["settings"].items():
        if settings:
            out.print()
            rows = [[s["name"], str(s["default"]).lower(), s["meaning"]] for s in settings]
            out.print(terminal.table([f"--set, {use}", "default", "meaning"], rows))


def _describe(name: str) -> dict[str, Any]:
    from impute_cli.models.label.predictor import PredictorSettings
    from impute_cli.models.settings import list_settings

    found, kinds = entry(name), {}
    if found.table:
        kinds["on a table"] = model_class(name).Settings
    if found.series:
        kinds["on a series"] = model_class(name, is_series=True).Settings
    if found.table and not model_class(name).learns_the_label:
        kinds["with --target"] = PredictorSettings
    settings = {
        use: [setting._asdict() for setting in list_settings(kind)] for use, kind in kinds.items()
    }
    return {"model": name, "summary": found.summary, "settings": settings}
