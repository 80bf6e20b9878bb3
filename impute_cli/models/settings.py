"""Check `--set NAME=VALUE` against the settings that a model declares, and list them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

import msgspec

from impute_cli.errors import UsageError, suggest
from impute_cli.models.label.predictor import PredictorSettings
from impute_cli.models.registry import model_class


class Setting(NamedTuple):
    name: str
    default: Any
    meaning: str


def list_settings(kind: type[msgspec.Struct]) -> list[Setting]:
    return [
        Setting(field.name, field.default, get_args(field.type)[-1].description)
        for field in msgspec.structs.fields(kind)
    ]


def settings_kinds(model: str, is_series: bool, has_target: bool) -> list[type[Any]]:
    """The model's own settings and, with a target, those of the learner."""
    return [model_class(model, is_series).Settings, *([PredictorSettings] if has_target else [])]


def parse_settings(owner: str, kinds: Sequence[type[Any]], given: Mapping[str, Any]) -> list[Any]:
    """One object of each kind, with the given values that belong to it."""
    kind_of = {name: kind for kind in kinds for name in kind.__struct_fields__}
    for name, value in given.items():
        if name not in kind_of:
            raise UsageError(f"--set: {owner} has no setting {name!r}. {suggest(name, kind_of)}")
        try:
            msgspec.convert({name: _typed(value)}, kind_of[name])
        except msgspec.ValidationError as error:
            reason = str(error).partition(" - at ")[0].replace("`", "")
            raise UsageError(f"--set {name}={value}: {reason}.") from None
    return [
        msgspec.convert({k: _typed(v) for k, v in given.items() if kind_of[k] is kind}, kind)
        for kind in kinds
    ]


def _typed(value: Any) -> Any:
    """`3`, `.5` and `True` as what they spell; any other word as itself."""
    if not isinstance(value, str):
        return value
    for convert in (int, float):
        try:
            return convert(value)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(value.lower(), value)
