"""The candidates of several other models, for the stacker to weigh."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from impute_cli.errors import UsageError
from impute_cli.models.contract import (
    Candidates,
    Inputs,
    Model,
    NoSettings,
    Task,
    Weights,
    under_prefix,
    with_prefix,
)
from impute_cli.models.registry import entry, model_class

_EXTRA_EFFORT = 1.8


class AutoSettings(NoSettings, frozen=True):
    members: Annotated[
        str, Meta(description="The models to weigh, joined by +; intervals follow the first")
    ] = "mdae+mdae+mdae"


class Auto(Model[AutoSettings]):
    Settings = AutoSettings

    def load(self, weights: Weights, device: str = "cpu") -> None:
        self.weights, self.block_rows, self._members = weights, None, self._new_members()
        for index, member in enumerate(self._members):
            member.load(under_prefix(str(index), weights), device)

    def fit(self, task: Task) -> None:
        self._members = self._new_members()
        for index, member in enumerate(self._members):
            member.fit(self._for_member(task, index))
        self._gather()

    def refit(self, task: Task) -> None:
        for index, member in enumerate(self._members):
            member.refit(self._for_member(task, index))
        self._gather()

    def candidates(self, inputs: Inputs) -> Candidates:
        offers = [member.all_candidates(inputs) for member in self._members]
        return Candidates(
            [z for own in offers for z in own.numbers], [z for own in offers for z in own.labels]
        )

    def prior(self) -> tuple[list[float], list[float]]:
        numbers, labels = zip(*(member.prior() for member in self._members), strict=True)
        return [trust for own in numbers for trust in own], [
            trust for own in labels for trust in own
        ]

    @property
    def has_quantiles(self) -> bool:
        return self._members[0].has_quantiles

    def quantiles(self, inputs: Inputs) -> np.ndarray:
        return np.concatenate(list(self._members[0].in_blocks(inputs, self._members[0].quantiles)))

    def _new_members(self) -> list[Model[Any]]:
        names = self.settings.members.split("+")
        for name in (name for name in names if name == "auto" or not entry(name).table):
            raise UsageError(f"--set members: {name} cannot be a member.")
        return [kind(self.shape, kind.Settings()) for kind in map(model_class, names)]

    def _for_member(self, task: Task, index: int) -> Task:
        run = replace(task.run, seed=task.run.seed + 7_919 * index, extra=_EXTRA_EFFORT)
        return replace(task, run=run, target=None)

    def _gather(self) -> None:
        self.weights, self.block_rows = {}, None
        for index, member in enumerate(self._members):
            self.weights |= with_prefix(str(index), member.weights)
