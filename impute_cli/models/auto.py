"""A blend of the other models, weighed column by column on held-out cells."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from impute_cli.errors import UsageError
from impute_cli.models.applying import in_blocks, reconstruct_all
from impute_cli.models.contract import Model, NoSettings, Task, Weights, under_prefix, with_prefix
from impute_cli.models.registry import entry, model_class
from impute_cli.models.stacker import blended, fit_blend

_EXTRA_EFFORT = 2.25
_MUST_GAIN = 0.002  # of the squared error, or a member is not worth its time in every fill


class AutoSettings(NoSettings, frozen=True):
    members: Annotated[
        str, Meta(description="The models to try, joined by +; the first is always kept")
    ] = "mdae+mdae+forest+mean"


class Auto(Model[AutoSettings]):
    Settings = AutoSettings

    def load(self, weights: Weights, device: str = "cpu") -> None:
        self.weights, self.block_rows = weights, None
        self._members = {index: self._new_member(index) for index in weights["kept"].tolist()}
        for index, member in self._members.items():
            member.load(under_prefix(str(index), weights), device)

    def fit(self, task: Task) -> None:
        self._members = {index: self._new_member(index) for index in range(len(self._names))}
        for index, member in self._members.items():
            member.fit(self._for_member(task, index))
        inputs, truth = task.values[task.held_out_rows], task.held_out[task.held_out_rows]
        fills = {index: reconstruct_all(member, inputs) for index, member in self._members.items()}

        def blend_of(kept: list[int]) -> tuple[np.ndarray, float]:
            prior = np.array([self._names[index] != "mean" or index == 0 for index in kept], float)
            weights = fit_blend(
                self.shape, [fills[index] for index in kept], truth, prior / prior.sum()
            )
            z = blended(weights, [fills[index] for index in kept])
            return weights, float(np.nansum((z - self.shape.spread_out(truth)) ** 2))

        kept = list(self._members)
        for index in reversed(kept[1:]):
            others = [other for other in kept if other != index]
            if blend_of(others)[1] <= (1 + _MUST_GAIN) * blend_of(kept)[1]:
                kept = others
        self._store(kept, blend_of(kept)[0])

    def refit(self, task: Task) -> None:
        for index, member in self._members.items():
            member.refit(self._for_member(task, index))
        self._store(list(self._members), self.weights["blend"])

    def reconstruct(self, inputs: np.ndarray) -> np.ndarray:
        return blended(
            self.weights["blend"], [reconstruct_all(m, inputs) for m in self._members.values()]
        )

    @property
    def has_quantiles(self) -> bool:
        return self._members[0].has_quantiles

    def quantiles(self, inputs: np.ndarray) -> np.ndarray:
        return np.concatenate(list(in_blocks(self._members[0], inputs, self._members[0].quantiles)))

    @property
    def _names(self) -> list[str]:
        return self.settings.members.split("+")

    def _new_member(self, index: int) -> Model[Any]:
        name = self._names[index]
        if name == "auto" or not entry(name).table:
            raise UsageError(f"--set members: {name} cannot be a member.")
        kind = model_class(name)
        return kind(self.shape, kind.Settings())

    def _for_member(self, task: Task, index: int) -> Task:
        return replace(
            task,
            run=replace(task.run, seed=task.run.seed + 7_919 * index, extra=_EXTRA_EFFORT),
            target=None,
        )

    def _store(self, kept: list[int], blend: np.ndarray) -> None:
        self._members = {index: self._members[index] for index in kept}
        self.weights, self.block_rows = {"kept": np.array(kept), "blend": blend}, None
        for index, member in self._members.items():
            self.weights |= with_prefix(str(index), member.weights)
