"""A fit on disk: one safetensors file of arrays, with a JSON manifest and a checksum of both."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from impute_cli.columns.column import Column, Schema
from impute_cli.columns.matrix import Wild, n_codes
from impute_cli.errors import ImputeError, UsageError
from impute_cli.layout.long_form import LongForm
from impute_cli.layout.series import SeriesSpec
from impute_cli.migration import from_format_1
from impute_cli.models.contract import Shape, Weights, under_prefix
from impute_cli.models.label.predictor import Predictor, PredictorSettings
from impute_cli.models.registry import entry, model_class
from impute_cli.models.stacker import Stack
from impute_cli.models.uncertainty.calibration import Calibration
from impute_cli.rules.registry import AnyRule

FORMAT = 2
_PARTS = ("model", "stack", "calibration", "predictor", "health")  # of the arrays' names
_KEY = "impute-cli"


class HeldOutError(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """RMSE in the column's units, or the share of wrong labels; `baseline` is the mean's or mode's."""

    error: float
    baseline: float
    n_cells: int


class Manifest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: str
    model: str
    settings: dict[str, Any]
    effort: str
    seed: int
    n_rows: int
    n_rows_sampled: int
    schema: Schema
    errors: dict[str, HeldOutError]
    wild: Wild
    series: SeriesSpec | None = None
    long_form: LongForm | None = None
    predictor: dict[str, Any] | None = None  # its settings
    digests: tuple[str, ...] = ()  # of each fitted table's first rows, to know it again
    rules: tuple[AnyRule, ...] = ()
    undeduced: tuple[str, ...] = ()  # columns in which the model beat the rules


class _Envelope(msgspec.Struct):
    format: int
    sha256: str = ""
    manifest: msgspec.Raw = msgspec.Raw(b"null")


def shape_of(columns: Iterable[Column]) -> Shape:
    columns = list(columns)
    labelled = [column for column in columns if not column.numbers]
    return Shape(len(columns) - len(labelled), tuple(map(n_codes, labelled)))


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    weights: Weights
    saved_format: int = FORMAT
    _loaded: dict[str, Calibration] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def __reduce__(self) -> tuple[Any, ...]:
        """What goes to another process is the data, not the loaded models."""
        return Bundle, (self.manifest, self.weights)

    def calibration(self, device: str = "cpu") -> Calibration | None:
        """The fitted model, stacked and calibrated; None where there was nothing for one to learn."""
        if under_prefix("stack", self.weights) and device not in self._loaded:
            manifest, series = self.manifest, self.manifest.series
            kind = model_class(manifest.model, bool(series))
            settings = msgspec.convert(manifest.settings, kind.Settings)
            model = kind(
                shape_of(manifest.schema.inputs), settings, series.frequency if series else None
            )
            model.load(under_prefix("model", self.weights), device)
            stack = Stack(model, under_prefix("stack", self.weights))
            self._loaded[device] = Calibration(stack, under_prefix("calibration", self.weights))
        return self._loaded.get(device)

    def norms(self) -> Weights:
        """What is usual for a series' channels."""
        calibration = self.calibration()
        neighbours = calibration.model.neighbours if calibration else {}
        return neighbours | under_prefix("health", self.weights)

    def predictor(self, device: str = "cpu") -> Predictor:
        schema, weights = self.manifest.schema, under_prefix("predictor", self.weights)
        if not (target := schema.target) or self.manifest.predictor is None:
            raise UsageError("This bundle has no label to predict. Fit one with --target.")
        settings = msgspec.convert(self.manifest.predictor, PredictorSettings)
        n_classes = len(target.labels.names) if target.labels else 0
        return Predictor(
            shape_of(schema.inputs), self.calibration(device), settings, n_classes, weights
        )

    def checksum(self) -> str:
        return _checksum(msgspec.json.encode(self.manifest), self.weights)

    def write(self, file: BinaryIO) -> None:
        manifest = msgspec.json.encode(self.manifest)
        weights = {name: np.ascontiguousarray(array) for name, array in self.weights.items()}
        envelope = _Envelope(FORMAT, _checksum(manifest, weights), msgspec.Raw(manifest))
        file.write(safetensors.numpy.save(weights, {_KEY: msgspec.json.encode(envelope).decode()}))


def is_bundle(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return f'{{"__metadata__":{{"{_KEY}"'.encode() in file.read(64)


def load_bundle(path: str) -> Bundle:
    if not is_bundle(path):
        with open(path, "rb"):  # the system's own word for a missing file or a folder comes first
            raise ImputeError(f"{path} is not a bundle. `impute-cli fit` makes one.")
    too_new = ImputeError(f"{path} is from a newer impute-cli. Upgrade, or fit again.")
    damaged = ImputeError(f"{path} is cut off, damaged or edited. Fit it again.")
    try:
        # safetensors checks every array's size against the file's before it reads any.
        with safetensors.safe_open(path, "numpy") as file:
            envelope = msgspec.json.decode(file.metadata()[_KEY], type=_Envelope)
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError, ValueError, TypeError:
        raise damaged from None
    if envelope.format > FORMAT:
        raise too_new
    if envelope.format < 1 or envelope.sha256 != _checksum(bytes(envelope.manifest), weights):
        raise damaged
    try:
        written = msgspec.json.decode(envelope.manifest)
        if envelope.format == 1:
            written, weights = from_format_1(written, weights)
        # The file is as it was saved, so what cannot be read is something that this release lacks.
        bundle = Bundle(msgspec.convert(written, Manifest), weights, envelope.format)
        entry(bundle.manifest.model)
        if not {name.partition(".")[0] for name in weights} <= set(_PARTS):
            raise too_new
        if calibration := bundle.calibration():  # so that it fails now, and not halfway
            calibration.stack.best_guess(calibration.model.lone_row())
        if bundle.manifest.predictor:
            bundle.predictor()
    except ValueError, LookupError, TypeError, AssertionError:
        raise (too_new if envelope.format == FORMAT else damaged) from None
    return bundle


def _checksum(manifest: bytes, weights: Weights) -> str:
    digest = hashlib.sha256(manifest)
    for name, array in sorted(weights.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
