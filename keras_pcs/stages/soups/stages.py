"""The soups: of whole runs, of a run and a window for each block, and a learned one."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_pcs.engine.working import REFRESH_SAMPLES
from keras_pcs.predecessors.combination import Combination, Reference
from keras_pcs.stages.baselines import greedy_mean
from keras_pcs.stages.blend.stage import Blend
from keras_pcs.stages.soups.admission import Ingredient
from keras_pcs.stages.stage import Stage
from keras_pcs.stages.trials import Finalist, Trials
from keras_pcs.study.proposals import Choices, Picks
from keras_pcs.study.study import Study


@dataclasses.dataclass(frozen=True)
class UniformSoup(Stage):
    """The mean of all the models that can be averaged."""

    kind = "uniform soup"
    ingredients: tuple[Ingredient, ...]
    refresh_samples: int = REFRESH_SAMPLES

    def run(self, study: Study) -> None:
        if not study.records(self.kind):
            mean = study.mean_of(self.kind, _ends(self.ingredients))
            study.record(study.refresh(mean, self.refresh_samples))


@dataclasses.dataclass(frozen=True)
class GreedySoup(UniformSoup):
    """Takes those models from the best down, and keeps each if the mean then scores better."""

    kind = "greedy soup"

    def run(self, study: Study) -> None:
        if not study.records(self.kind):
            ends = _ends(self.ingredients)
            kept, tried = greedy_mean(study, ends, None, patience=len(ends))
            mean = study.refresh(study.mean_of(self.kind, kept), self.refresh_samples)
            study.record(mean, tried=len(ends) + tried)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SoupTrials(Trials):
    """Trials in which each block picks one of the runs' windows. Their records name its position.

    Attributes:
        picked: The share of a block that its pick has. The rest is the greedy soup's, since a block
            of one run alone gives up all that averaging gains.
    """

    kind = "soup trial"
    title = "best soup trial"
    builds_on = (GreedySoup.kind,)
    ingredients: tuple[Ingredient, ...]
    picked: float = 0.5

    def choices(self, study: Study) -> Choices:
        return dict.fromkeys(study.choices, range(len(windows_of(self.ingredients))))

    def first_picks(self, study: Study) -> list[Picks]:
        return [dict.fromkeys(study.choices, 0)]

    def windows(self, study: Study, picks: Picks, most: int | None = None) -> Combination:
        greedy: Any = study.leaders(GreedySoup.kind)
        base = greedy[0].trial.combination if greedy else {}
        options, mix = windows_of(self.ingredients), {}
        for block, pick in picks.items():
            window = options[int(pick)]
            rest = base.get(block, {window[0]: 1})
            shares = {reference: (1 - self.picked) * share for reference, share in rest.items()}
            for reference in window:
                shares[reference] = shares.get(reference, 0) + self.picked / len(window)
            mix[block] = shares
        return mix


@dataclasses.dataclass(frozen=True)
class SoupFinalist(Finalist):
    """Completes the best of those."""

    kind = "soup finalist"
    title = SoupTrials.title
    builds_on = (SoupTrials.kind,)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SoupBlend(Blend):
    """Fits each weight's shares of the runs' windows."""

    kind = "learned soup"
    builds_on = (SoupTrials.kind,)
    ingredients: tuple[Ingredient, ...]

    def members(self, study: Study) -> list[list[Reference]]:
        # Where there is no room for all, the models themselves come first.
        ends = _ends(self.ingredients)
        ranked = sorted(windows_of(self.ingredients), key=lambda window: window[0] not in ends)
        return [list(window) for window in ranked[: self.sets]]

    def nearness(self, sets: Sequence[Sequence[Reference]], picks: list[Any]) -> np.ndarray:
        options = windows_of(self.ingredients)
        return np.array([[tuple(s) == options[int(pick)] for s in sets] for pick in picks]) + 1e-3


def windows_of(ingredients: tuple[Ingredient, ...]) -> list[tuple[Reference, ...]]:
    """Returns what a block can pick. Those of one run are neighbours, and the best run is first."""
    return [window for ingredient in ingredients for window in ingredient.windows]


def _ends(ingredients: tuple[Ingredient, ...]) -> list[Reference]:
    return [ingredient.windows[0][0] for ingredient in ingredients]
