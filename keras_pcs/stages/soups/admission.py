"""Which of the user's other runs can be averaged with the first, as measured."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from keras_pcs.predecessors.combination import OWN_RUN, Predecessor, Reference
from keras_pcs.predecessors.snapshot import snapshot
from keras_pcs.stages.pairing import steady_nll
from keras_pcs.study.study import Study


class Ingredient(NamedTuple):
    """A run that can go into a soup.

    Attributes:
        run: Its number.
        windows: Predecessors that stand for their mean: first its model alone and then, if it has
            a store, some from the second half of its training.
    """

    run: int
    windows: tuple[tuple[Reference, ...], ...]


@dataclasses.dataclass(frozen=True)
class Admission:
    """The test of each run against the first.

    Attributes:
        samples: On how many it is made.
        barrier: Halfway between two runs, the NLL may be so much above the mean of theirs. Between
            runs from different starts it is far above both.
    """

    samples: int = 1024
    barrier: float = 0.05
    most_in_window: int = 4

    def ingredients(self, study: Study) -> tuple[Ingredient, ...]:
        """Returns the user's own run and those that pass, the best first, or none if none does."""
        return study.remembered(self, functools.partial(self._admit, study))

    def _admit(self, study: Study) -> tuple[Ingredient, ...]:
        if not (study.others.kin and study.choices):
            return ()
        reader = study.run.reader
        own = Predecessor(OWN_RUN, reader.epoch_of(study.run.checksums) or reader.epochs[-1])
        scores, fixed = {own: self._screened(study, own)}, reader.entry(own).checksums
        for run, store in study.others.kin.items():
            member = study.others.members[run]
            if any(member.checksums[index] != fixed[index] for index in reader.constants):
                continue
            if not store or store.epoch_of(member.checksums) is None:
                store = snapshot(reader.manifest, dict(member.weights))
            reader.borrow(run, store)
            other = Predecessor(run, store.epoch_of(member.checksums) or 0)
            alone, halfway = self._screened(study, other), self._screened(study, own, other)
            if np.isfinite(alone) and halfway <= (1 + self.barrier) * (scores[own] + alone) / 2:
                scores[other] = alone
        ranked = sorted(scores, key=scores.__getitem__) if len(scores) > 1 else []
        return tuple(self._ingredient(study, end) for end in ranked)

    def _screened(self, study: Study, *ends: Predecessor) -> float:
        mean = study.mean_of("", [end.short for end in ends])
        return steady_nll(study, study.screen(mean, study.working.task.fewer(self.samples)))

    def _ingredient(self, study: Study, end: Predecessor) -> Ingredient:
        reader = study.run.reader
        epochs = reader.epochs if end.run == OWN_RUN else reader.epochs_of(end.run)
        if not (inside := [epoch for epoch in epochs if end.epoch / 2 <= epoch < end.epoch]):
            return Ingredient(end.run, ((end.short,),))
        parts = np.array_split(range(len(inside)), min(self.most_in_window, len(inside)))
        earlier = (Predecessor(end.run, inside[part[len(part) // 2]]).short for part in parts)
        return Ingredient(end.run, ((end.short,), tuple(earlier)))
