"""Give every candidate the same trials, and score them on the same cells."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from impute_cli.bundle import Bundle
from impute_cli.columns.column import Column
from impute_cli.engine.prepare import prepare_for, prepare_like
from impute_cli.engine.prepared import Prepared
from impute_cli.engine.train import train
from impute_cli.errors import ImputeError, explain
from impute_cli.evaluation.fills import Fills, fills_of
from impute_cli.evaluation.metrics import Scores, Trial, score
from impute_cli.evaluation.plan import BUNDLE, DEFAULT_LEVEL, Candidate
from impute_cli.models.contract import Progress
from impute_cli.models.registry import entry
from impute_cli.options import Options
from impute_cli.rules.registry import LEAVING


@dataclass
class Contest:
    base: Prepared
    bundle: Bundle | None
    candidates: Sequence[Candidate]
    target: Column | None
    options: Options
    scores: dict[str, list[Scores]] = field(default_factory=dict)  # by label, then by repeat
    failures: dict[str, str] = field(default_factory=dict)

    def run(self, trial: Trial, repeat: int, progress: Progress) -> tuple[Trial, dict[str, Fills]]:
        """The trial without the cells that would stay holes, and each candidate's fills."""
        seen, fills, seconds = self._without_the_answers(trial), {}, {}
        for number, candidate in enumerate(self.candidates):
            if candidate.label in self.failures:
                continue
            started, done = time.perf_counter(), number / len(self.candidates)
            stage = f"{candidate.label}, repeat {repeat + 1}"
            progress(stage, done)
            try:
                # The bar stays alive, at its place, while one model trains.
                holding = partial(_hold, progress, stage, done)
                fills[candidate.label] = self._fills(candidate, seen, trial, repeat, holding)
            except Exception as error:  # one model's failure must not cost the others' results
                self.failures[candidate.label] = explain(error)
                self.scores.pop(candidate.label, None)
            seconds[candidate.label] = time.perf_counter() - started
        if not fills:
            raise ImputeError(next(iter(self.failures.values())))
        is_written = np.all([~np.isnan(own.written) for own in fills.values()], axis=0)
        n_left = int((trial.is_hidden & ~is_written).sum())
        trial = replace(trial, is_hidden=trial.is_hidden & is_written)
        if not trial.is_hidden.any() and trial.labels is None:
            raise ImputeError("Every hidden cell would stay a hole, so there is nothing to score.")
        for label, own in fills.items():
            scores = score(trial, own, self.target)
            scores.overall |= {
                "seconds": seconds[label],
                "left": n_left,
                "broken_rows": self._share_broken(trial, own),
            }
            self.scores.setdefault(label, []).append(scores)
        return trial, fills

    def _share_broken(self, trial: Trial, fills: Fills) -> float:
        """Of the rows with a fill, those that it makes break one of the table's rules."""
        rules, known = (
            [r for r in self.base.rulebook().rules if not isinstance(r, LEAVING)],
            self.base.known(),
        )
        if not (rules and (has_fill := trial.is_hidden.any(axis=1)).any()):
            return np.nan
        written = {
            column.name: np.where(
                trial.is_hidden[:, j], fills.written[:, j], known.values[column.name]
            )
            for j, column in enumerate(trial.columns)
        }
        filled = replace(known, values={**known.values, **written})
        is_broken = np.any(
            [rule.check(filled)[1] & ~rule.check(known)[1] for rule in rules], axis=0
        )
        return float(is_broken[has_fill].mean())

    def _without_the_answers(self, trial: Trial) -> Prepared:
        positions = self.base.codec.positions
        hidden = dict(
            zip((positions[c.name] for c in trial.columns), trial.is_hidden.T, strict=True)
        )
        if self.target and trial.labels is not None and not self.bundle:
            hidden[positions[self.target.name]] = ~np.isnan(trial.labels)
        sample = self.base.sample.hiding(hidden)
        if self.bundle:
            return prepare_for(self.bundle.manifest, sample)
        return prepare_like(self.base, sample, self.options)

    def _fills(
        self, candidate: Candidate, seen: Prepared, trial: Trial, repeat: int, progress: Progress
    ) -> Fills:
        options, bundle, target = self.options, self.bundle, self.target
        if not (bundle and candidate.model == BUNDLE):
            own = replace(
                options,
                model=candidate.model,
                settings=candidate.settings,
                seed=options.seed + repeat,
            )
            seen = seen.plain() if entry(candidate.model).is_plain else seen
            if not entry(candidate.model).series:
                seen = replace(seen, series=None, timeline=None, order=None)
            bundle, target = train(seen, own, progress), target if options.target else None
        return fills_of(
            bundle,
            seen.sample,
            trial.columns,
            target,
            options.interval or DEFAULT_LEVEL,
            options,
            bundle is not self.bundle,
        )


def _hold(progress: Progress, stage: str, done: float, *_: object) -> None:
    progress(stage, done)
