"""What every model is given, and what it must give back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from msgspec import Struct

from impute_cli.layout.timeline import Frequency, Timeline
from impute_cli.models.arrays import PANEL

Weights = dict[str, np.ndarray]
Progress = Callable[[str, float], None]  # what is being done, and the share of it that is done

EFFORTS = {"fast": 0.35, "normal": 1.0, "thorough": 4.0}
LEVELS = (0.02, 0.1, 0.28, 0.5, 0.72, 0.9, 0.98)  # of the quantiles that a model may give


def no_progress(stage: str, share: float) -> None:
    pass


@dataclass(frozen=True)
class Shape:
    """The shape of a table's matrix X and of its reconstruction Z.

    X is (rows, n_columns) float32: standardized numbers, then label codes, and NaN where unknown.
    Z is (rows, width): the numbers, then a probability for each label of each column.
    """

    n_numbers: int
    n_labels: tuple[int, ...] = ()

    @property
    def n_columns(self) -> int:
        return self.n_numbers + len(self.n_labels)

    @cached_property
    def width(self) -> int:
        return self.n_numbers + sum(self.n_labels)

    @cached_property
    def label_spans(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(accumulate((self.n_numbers, *self.n_labels)))]

    @cached_property
    def column_of(self) -> np.ndarray:
        """(width,) the column of X that each column of Z belongs to."""
        return np.repeat(np.arange(self.n_columns), [1] * self.n_numbers + list(self.n_labels))

    @cached_property
    def code_of(self) -> np.ndarray:
        """(width - n_numbers,) the label that each probability in Z is for."""
        return np.concatenate([np.zeros(0), *map(np.arange, self.n_labels)]).astype(np.float32)

    def spread_out(self, values: np.ndarray) -> np.ndarray:
        """X in the shape of Z: labels one-hot, and NaN wherever X is unknown."""
        wide = values[:, self.column_of]
        codes = wide[:, self.n_numbers :]
        codes[:] = np.where(np.isnan(codes), np.nan, codes == self.code_of)
        return wide

    def normalized(self, z: np.ndarray) -> np.ndarray:
        """Z with each column's label scores made into probabilities."""
        for span in self.label_spans:
            scores = np.maximum(z[:, span], 1e-6)
            z[:, span] = scores / scores.sum(axis=1, keepdims=True)
        return z


@dataclass(frozen=True)
class Run:
    effort: str = "normal"
    seed: int = 0
    device: str = "auto"
    threads: int = 1
    progress: Progress = field(default=no_progress, compare=False)
    extra: float = 1.0  # times the effort, for a model that wants more of its members

    @property
    def budget(self) -> float:
        """How much work to do, where 1 is the normal effort."""
        return EFFORTS[self.effort] * self.extra

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose.encode()])


@dataclass(frozen=True)
class Task:
    """Held-out cells are NaN in `values`. A model may choose a few settings by them, no more."""

    values: np.ndarray
    held_out: np.ndarray  # like X, and NaN but for the held-out cells
    run: Run
    timeline: Timeline | None = None
    target: np.ndarray | None = None  # (rows,) the label; NaN where it is unknown or held out
    n_classes: int = 0  # 0 for a numeric label

    def whole(self) -> "Task":
        values = np.where(np.isnan(self.values), self.held_out, self.values)
        return replace(self, values=values, held_out=np.full_like(values, np.nan))

    @cached_property
    def held_out_rows(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.held_out).all(axis=1))


class NoSettings(Struct, frozen=True, forbid_unknown_fields=True):
    pass


SettingsT = TypeVar("SettingsT", bound=NoSettings)


class Model(ABC, Generic[SettingsT]):
    """A model is its shape, its settings and its `weights`; a bundle stores nothing else."""

    Settings: ClassVar[type[Any]] = NoSettings
    learns_the_label: ClassVar[bool] = False  # from `task.target`; else trees learn it from fills
    splits_on_holes: ClassVar[bool] = False  # those trees see the holes as well as the fills

    def __init__(
        self, shape: Shape, settings: SettingsT, frequency: Frequency | None = None
    ) -> None:
        self.shape, self.settings, self.frequency = shape, settings, frequency
        self.weights: Weights = {}
        # Most rows in a call of `reconstruct`; None if it makes no matrix products of its own.
        self.block_rows: int | None = PANEL * (6 if shape.width < 100 else 1)

    def load(self, weights: Weights, device: str = "cpu") -> None:
        """Take on stored weights. Override it to derive from them what `reconstruct` needs."""
        self.weights = weights

    @abstractmethod
    def fit(self, task: Task) -> None:
        """Learn from `task.values`, and pass what was learnt to `load`."""

    def refit(self, task: Task) -> None:
        """Learn from the held-out cells too, now that they have been scored."""
        self.fit(task)

    def inputs(self, values: np.ndarray, timeline: Timeline | None, rows: np.ndarray) -> np.ndarray:
        """The given rows of X. A model of time appends the level that the neighbours show in
        each number, or NaN, and then whatever else it needs from them.
        """
        return values[rows]

    @abstractmethod
    def reconstruct(self, inputs: np.ndarray) -> np.ndarray:
        """Z for a block of rows, each independent of the others. Only its unknown cells count."""

    @property
    def has_quantiles(self) -> bool:
        return type(self).quantiles is not Model.quantiles

    def quantiles(self, inputs: np.ndarray) -> np.ndarray:
        """Optional: (rows, n_numbers, LEVELS) quantiles of each number's error."""
        raise NotImplementedError

    def difficulty(self, inputs: np.ndarray) -> np.ndarray:
        """Without quantiles, held-out errors widen with this: by default a row's share of holes."""
        return np.isnan(inputs).mean(axis=1, keepdims=True, dtype=np.float32)

    def predict_label(self, inputs: np.ndarray) -> np.ndarray:
        """If the model `learns_the_label`: (rows, 1) numbers or (rows, classes) probabilities."""
        raise NotImplementedError


def with_prefix(prefix: str, weights: Weights) -> Weights:
    return {f"{prefix}.{name}": array for name, array in weights.items()}


def under_prefix(prefix: str, weights: Weights) -> Weights:
    start = len(prefix) + 1
    return {name[start:]: array for name, array in weights.items() if name[:start] == f"{prefix}."}
