"""What every model is given, and what it must give back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from msgspec import Struct

from impute_cli.models.parts.arrays import PANEL
from impute_cli.models.parts.blocks import steady_blocks

Weights = dict[str, np.ndarray]
Progress = Callable[[str, float], None]  # what is being done, and the share of it that is done

EFFORTS = {"fast": 0.35, "normal": 1.0, "thorough": 4.0}
LEVELS = (0.02, 0.1, 0.28, 0.5, 0.72, 0.9, 0.98)  # of the quantiles that a model may give


def no_progress(stage: str, share: float) -> None:
    pass


@dataclass(frozen=True)
class Layout:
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

    def rng(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose.encode()])


@dataclass(frozen=True)
class Timeline:
    """When each row was read. A model gets its rows in order of series, then of time."""

    series: np.ndarray  # (rows,) int64
    elapsed: np.ndarray  # (rows,) int64 milliseconds
    wall: np.ndarray  # (rows,) int64 milliseconds as the local clock shows them

    @classmethod
    def join(cls, parts: Sequence["Timeline"]) -> "Timeline":
        arrays = [np.array([part.series, part.elapsed, part.wall]) for part in parts]
        return cls(*np.concatenate([np.zeros((3, 0), np.int64), *arrays], axis=1))

    def take(self, rows: np.ndarray | slice) -> "Timeline":
        return Timeline(self.series[rows], self.elapsed[rows], self.wall[rows])

    def order(self) -> np.ndarray:
        return np.lexsort((self.elapsed, self.series))

    def keys(self, rhythm: "Rhythm") -> np.ndarray:
        """Ordered rows on one line of time, with each series out of sight of the others."""
        apart = 2 * rhythm.lookahead
        steps = np.diff(self.elapsed, prepend=self.elapsed[:1]).clip(0, apart)
        return np.where(np.diff(self.series, prepend=self.series[:1]) == 0, steps, apart).cumsum()


class Rhythm(Struct, frozen=True):
    """The pace of a series, in milliseconds. A fill depends on nothing further than `lookahead`."""

    step: int
    horizon: int  # the furthest reading that counts as an outage's edge
    cycles: tuple[int, int]  # a short and a long period, such as a day and a week
    is_calendar: bool  # whether the hour and the weekday mean something

    @property
    def near(self) -> int:
        """The furthest reading that bridges a hole among the neighbours of an edge."""
        return 24 * self.step

    @property
    def reach(self) -> int:
        """How far beyond an outage's edges its fills look."""
        return max(7 * self.cycles[0], 3 * self.cycles[1]) // 2 + 3 * self.near + self.step

    @property
    def lookahead(self) -> int:
        return self.horizon + self.reach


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
    """A model is its layout, its settings and its `weights`; a bundle stores nothing else."""

    Settings: ClassVar[type[Any]] = NoSettings
    learns_the_label: ClassVar[bool] = False  # from `task.target`; else trees learn it from fills
    splits_on_holes: ClassVar[bool] = False  # those trees see the holes as well as the fills

    def __init__(self, layout: Layout, settings: SettingsT, rhythm: Rhythm | None = None) -> None:
        self.layout, self.settings, self.rhythm = layout, settings, rhythm
        self.weights: Weights = {}
        # Most rows in a call of `reconstruct`; None if it makes no matrix products of its own.
        self.block_rows: int | None = PANEL * (6 if layout.width < 100 else 1)

    def load(self, weights: Weights, device: str = "cpu") -> None:
        """Take on stored weights. Override it to derive from them what `reconstruct` needs."""
        self.weights = weights

    @abstractmethod
    def fit(self, task: Task) -> None:
        """Learn from `task.values`, and pass what was learnt to `load`."""

    def absorb(self, task: Task) -> None:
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


def in_blocks(
    model: Model[Any], inputs: np.ndarray, compute: Callable[[np.ndarray], np.ndarray]
) -> Iterator[np.ndarray]:
    if model.block_rows:
        return steady_blocks(inputs, model.block_rows, compute)
    return map(compute, np.array_split(inputs, len(inputs) * model.layout.width // 4_000_000 + 1))


def reconstruct_all(model: Model[Any], inputs: np.ndarray) -> np.ndarray:
    return np.concatenate(list(in_blocks(model, inputs, model.reconstruct)))


def likeliest(layout: Layout, z: np.ndarray) -> np.ndarray:
    """Z in the shape of X: each number, and each column's likeliest label."""
    codes = [z[:, span].argmax(axis=1) for span in layout.label_spans]
    return np.column_stack([z[:, : layout.n_numbers], *codes]).astype(np.float32)


def best_guess(model: Model[Any], inputs: np.ndarray) -> np.ndarray:
    blocks = in_blocks(model, inputs, model.reconstruct)
    return np.concatenate([likeliest(model.layout, z) for z in blocks])


def with_prefix(prefix: str, weights: Weights) -> Weights:
    return {f"{prefix}.{name}": array for name, array in weights.items()}


def under_prefix(prefix: str, weights: Weights) -> Weights:
    start = len(prefix) + 1
    return {name[start:]: array for name, array in weights.items() if name[:start] == f"{prefix}."}


def lone_row(model: Model[Any]) -> np.ndarray:
    """The inputs of a row of holes with no neighbours."""
    zero = np.zeros(1, np.int64)
    holes = np.full((1, model.layout.n_columns), np.nan, np.float32)
    return model.inputs(holes, Timeline(zero, zero, zero), zero)
