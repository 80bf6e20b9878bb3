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
from impute_cli.layout.series import SeriesSpec
from impute_cli.models.applying import best_guess, lone_row
from impute_cli.models.contract import Model, Shape, Weights, under_prefix
from impute_cli.models.predictor import Predictor, PredictorSettings
from impute_cli.models.registry import MODELS, model_class
from impute_cli.models.uncertainty.calibration import Calibration

FORMAT = 1
_KEY = "impute-cli"


class HeldOutError(msgspec.Struct, frozen=True):
    """RMSE in the column's units, or the share of wrong labels; `baseline` is the mean's or mode's."""

    error: float
    baseline: float
    n_cells: int


class Manifest(msgspec.Struct, frozen=True):
    version: str
    model: str
    settings: dict[str, Any]
    effort: str
    seed: int
    n_rows: int
    n_rows_sampled: int
    schema: Schema
    errors: dict[str, HeldOutError]
    series: SeriesSpec | None = None
    predictor: dict[str, Any] | None = None  # its settings
    digests: tuple[str, ...] = ()  # of each fitted table's first rows, to know it again

    @property
    def wild(self) -> Wild:
        """In a series a lone far reading may be the first of a new level."""
        return "absurd" if self.series else "lone"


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
    _loaded: dict[str, Model[Any]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def __reduce__(self) -> tuple[Any, ...]:
        """What goes to another process is the data, not the loaded models."""
        return Bundle, (self.manifest, self.weights)

    def model(self, device: str = "cpu") -> Model[Any] | None:
        """The fitted model, or None where there was nothing for one to learn."""
        if device in self._loaded:
            return self._loaded[device]
        manifest, weights = self.manifest, under_prefix("model", self.weights)
        if not weights:
            return None
        kind = model_class(manifest.model, bool(manifest.series))
        settings = msgspec.convert(manifest.settings, kind.Settings)
        model = kind(
            shape_of(manifest.schema.inputs),
            settings,
            manifest.series.frequency if manifest.series else None,
        )
        model.load(weights, device)
        self._loaded[device] = model
        return model

    def calibration(self, device: str = "cpu") -> Calibration | None:
        model = self.model(device)
        return Calibration(model, under_prefix("calibration", self.weights)) if model else None

    def predictor(self, device: str = "cpu") -> Predictor:
        target, calibration = self.manifest.schema.target, self.calibration(device)
        if not (target and calibration):
            raise UsageError("This bundle has no label to predict. Fit one with --target.")
        settings = msgspec.convert(self.manifest.predictor, PredictorSettings)
        n_classes = len(target.labels.names) if target.labels else 0
        return Predictor(calibration, settings, n_classes, under_prefix("predictor", self.weights))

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
    try:
        # safetensors checks every array's size against the file's before it reads any.
        with safetensors.safe_open(path, "numpy") as file:
            envelope = msgspec.json.decode(file.metadata()[_KEY], type=_Envelope)
            if envelope.format > FORMAT:
                raise ImputeError(f"{path} is from a newer impute-cli. Upgrade, or fit again.")
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if envelope.format != FORMAT or envelope.sha256 != _checksum(
            bytes(envelope.manifest), weights
        ):
            raise ValueError("checksum")
        bundle = Bundle(msgspec.json.decode(envelope.manifest, type=Manifest), weights)
        if bundle.manifest.model not in MODELS:
            raise ImputeError(f"{path} needs a newer impute-cli, with {bundle.manifest.model!r}.")
        if model := bundle.model():  # weights that do not fit the columns fail now, not halfway
            best_guess(model, lone_row(model))
    except ImputeError:
        raise
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError, AssertionError):
        raise ImputeError(f"{path} is cut off, damaged or edited. Fit it again.") from None
    return bundle


def _checksum(manifest: bytes, weights: Weights) -> str:
    digest = hashlib.sha256(manifest)
    for name, array in sorted(weights.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
