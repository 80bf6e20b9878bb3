"""What every model is given, and what it must give back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from impute_cli.layout.shared import Company
from impute_cli.layout.timeline import Frequency, Timeline
from impute_cli.models.arrays import PANEL
from impute_cli.models.blocks import ByRow, steady_blocks

Weights = dict[str, np.ndarray]
Progress = Callable[[str, float], None]  # what is being done, and the share of it that is done

EFFORTS = {"fast": 0.35, "normal": 1.0, "thorough": 4.0}
LEVELS = (0.02, 0.1, 0.28, 0.5, 0.72, 0.9, 0.98)  # of the quantiles that a model may give
_FEW_ROWS = 2_750
_MARGIN = 0.05  # of the range; any new sample strays this far now and then
_MOST_CELLS_AT_ONCE = 4_000_000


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

    def likeliest(self, z: np.ndarray) -> np.ndarray:
        """Z in the shape of X: each number, and each column's likeliest label."""
        codes = [z[:, span].argmax(axis=1) for span in self.label_spans]
        return np.column_stack([z[:, : self.n_numbers], *codes]).astype(np.float32)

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
class Subjects:
    n_stations: int = 0  # that the model may know by their numbers
    is_panel: bool = False
    has_clock: bool = True


class Habit(NamedTuple):
    """How a number behaves in time."""

    kind: Literal["", "state", "counter"] = ""
    zero: float = 0.0  # standardized


@dataclass(frozen=True)
class Task:
    """Held-out cells are NaN in `values`. A model may choose a setting by them, no more."""

    values: np.ndarray
    held_out: np.ndarray  # like X, and NaN but for the held-out cells
    run: Run
    timeline: Timeline | None = None
    target: np.ndarray | None = None  # (rows,) the label; NaN where it is unknown or held out
    n_classes: int = 0  # 0 for a numeric label
    subjects: Subjects | None = None
    habits: Sequence[Habit] = ()  # of each number
    periods: Sequence[Sequence[int]] = ()  # runs of numbers that are one quantity, time after time

    def whole(self) -> Task:
        values = np.where(np.isnan(self.values), self.held_out, self.values)
        return replace(self, values=values, held_out=np.full_like(values, np.nan))

    def range_of(self, n_numbers: int) -> np.ndarray:
        """(2, n_numbers) where more rows like these would lie."""
        whole = self.whole().values[:, :n_numbers]
        low, high = np.nanmin(whole, axis=0, initial=0), np.nanmax(whole, axis=0, initial=0)
        return np.array([low - _MARGIN * (high - low), high + _MARGIN * (high - low)])

    @property
    def is_small(self) -> bool:
        """Whether a flexible part would fit the table's own noise."""
        return len(self.values) < _FEW_ROWS

    @cached_property
    def held_out_rows(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.held_out).all(axis=1))


class _Changed(Mapping[str, np.ndarray]):
    """Changes an array when it is first read. Most steps read only some of the context."""

    def __init__(
        self, arrays: Mapping[str, np.ndarray], change: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self._names, self._read = list(arrays), cache(lambda name: change(arrays[name]))

    def __getitem__(self, name: str) -> np.ndarray:
        return self._read(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@dataclass(frozen=True)
class Inputs:
    """What a model reads of some rows."""

    values: np.ndarray  # like X
    context: Mapping[str, np.ndarray] = field(default_factory=dict)  # by row, from its neighbours

    @classmethod
    def join(cls, parts: Sequence[Inputs]) -> Inputs:
        context = {
            name: np.concatenate([part.context[name] for part in parts])
            for name in parts[0].context
        }
        return cls(np.concatenate([part.values for part in parts]), context)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: np.ndarray | slice) -> Inputs:
        return self.map(lambda array: array[rows])

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> Inputs:
        return Inputs(change(self.values), _Changed(self.context, change))

    @cached_property
    def memo(self) -> dict[object, Any]:
        """Where a model keeps what its candidates and its quantiles of these rows share."""
        return {}

    @property
    def nearby(self) -> np.ndarray | None:
        """(rows, n_numbers) in a series, the level that the neighbours show, or NaN."""
        return self.context.get("nearby")

    @property
    def tracks(self) -> np.ndarray | None:
        """(5, rows, n_numbers) of a state or a counter, and else NaN: its fill, the two ends that it
        lies between, how far a draw may run ahead or behind, and a number for its outage.
        """
        return self.context["tracks"].swapaxes(0, 1) if "tracks" in self.context else None

    @property
    def difficulty(self) -> np.ndarray:
        """What errors grow with: the logarithm of the depth in an outage, or a row's share of holes."""
        if "depth" in self.context:
            return self.context["depth"]
        return np.isnan(self.values).mean(axis=1, keepdims=True, dtype=np.float32)


@dataclass(frozen=True)
class Candidates:
    """The fills that a model offers for some rows. The stacker weighs them."""

    numbers: list[np.ndarray]  # each (rows, n_numbers)
    labels: list[np.ndarray]  # each (rows, width - n_numbers) probabilities
    situations: list[np.ndarray] = field(default_factory=list)  # each number's share in each

    def __getitem__(self, rows: np.ndarray) -> Candidates:
        return Candidates(*([array[rows] for array in own] for own in vars(self).values()))


class NoSettings(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Model[SettingsT: NoSettings](ABC):
    """A model is its shape, its settings and its `weights`; a bundle stores nothing else."""

    Settings: ClassVar[type[Any]] = NoSettings
    learns_the_label: ClassVar[bool] = False  # from `task.target`; else trees learn it from fills
    splits_on_holes: ClassVar[bool] = False  # those trees see the holes as well as the fills
    # For each situation of its candidates, how far to do without the first one: 0 not at all, 1 as
    # far as the others come near it on held-out cells, and infinity wholly.
    caution: Sequence[float] = (0.0,)
    # Held-out outages with which a column's weights are half its own, and half the table's. Chance can
    # lend weight to a poor candidate, but never take it.
    doubt = 0
    company = Company()
    reads_other_channels = True
    has_uneven_errors = False  # as its `quantiles` show
    n_passes = 1  # each further one is fed the fills of the last

    def __init__(
        self, shape: Shape, settings: SettingsT, frequency: Frequency | None = None
    ) -> None:
        self.shape, self.settings, self.frequency = shape, settings, frequency
        self.weights: Weights = {}
        # Most rows in a call of `reconstruct`; None if it makes no matrix products of its own.
        self.block_rows: int | None = PANEL * (6 if shape.width < 100 else 1)

    @property
    def neighbours(self) -> Weights:
        """In a series, the regression of each channel on its peers, if the model has learnt one."""
        return {}

    def in_blocks[Result: ByRow](
        self, inputs: Inputs, compute: Callable[[Inputs], Result]
    ) -> Iterator[Result]:
        """`compute` over any number of rows. It runs at least once."""
        if self.block_rows:
            return steady_blocks(inputs, self.block_rows, compute)
        size = _MOST_CELLS_AT_ONCE // self.shape.width + 1
        return (compute(inputs[i : i + size]) for i in range(0, max(len(inputs), 1), size))

    def all_candidates(self, inputs: Inputs) -> Candidates:
        blocks = [vars(block).values() for block in self.in_blocks(inputs, self.candidates)]
        kinds = zip(*blocks, strict=True)
        return Candidates(
            *([np.concatenate(same) for same in zip(*kind, strict=True)] for kind in kinds)
        )

    def lone_row(self) -> Inputs:
        """The inputs of a row of holes with no neighbours."""
        zero = np.zeros(1, np.int64)
        holes = np.full((1, self.shape.n_columns), np.nan, np.float32)
        return self.inputs(holes, Timeline.of_one_series(zero), zero)

    def load(self, weights: Weights, device: str = "cpu") -> None:
        """Take on stored weights. Override it to derive from them what `reconstruct` needs."""
        self.weights = weights

    @abstractmethod
    def fit(self, task: Task) -> None:
        """Learn from `task.values`, and pass what was learnt to `load`."""

    def refit(self, task: Task) -> None:
        """Learn from the held-out cells too, now that they have been scored."""
        self.fit(task)

    def inputs(self, values: np.ndarray, timeline: Timeline | None, rows: np.ndarray) -> Inputs:
        """The given rows of X. A model of time adds their `nearby` level and `depth`, at least."""
        return Inputs(values[rows])

    def reconstruct(self, inputs: Inputs) -> np.ndarray:
        """Z for a block of rows, each independent of the others. Only its unknown cells count."""
        raise NotImplementedError

    def candidates(self, inputs: Inputs) -> Candidates:
        """A model that has several fills to offer gives them here, in place of `reconstruct`."""
        z, n = self.reconstruct(inputs), self.shape.n_numbers
        return Candidates([z[:, :n]], [z[:, n:]])

    def prior(self) -> tuple[list[float], list[float]]:
        """The trust in the candidates for numbers, and for labels, before any cell is scored."""
        return [1.0], [1.0]

    @property
    def has_quantiles(self) -> bool:
        return type(self).quantiles is not Model.quantiles

    def quantiles(self, inputs: Inputs) -> np.ndarray:
        """Optional: (rows, n_numbers, LEVELS) quantiles of each number's error."""
        raise NotImplementedError

    def predict_label(self, inputs: Inputs) -> np.ndarray:
        """If the model `learns_the_label`: (rows, 1) numbers or (rows, classes) probabilities."""
        raise NotImplementedError


def with_prefix(prefix: str, weights: Weights) -> Weights:
    return {f"{prefix}.{name}": array for name, array in weights.items()}


def under_prefix(prefix: str, weights: Weights) -> Weights:
    start = len(prefix) + 1
    return {name[start:]: array for name, array in weights.items() if name[:start] == f"{prefix}."}
