"""Which of the user's other runs can be averaged with the first, as measured."""

import functools
from typing import NamedTuple

import numpy as np

from keras_pcs.predecessors.combination import OWN_RUN, Predecessor, Reference
from keras_pcs.predecessors.snapshot import snapshot
from keras_pcs.stages.pairing import steady_nll
from keras_pcs.study.study import Study

_SAMPLES = 1024
# Halfway between two runs, the NLL may be so much above the mean of theirs. Between runs from
# different starts it is far above both.
_BARRIER = 0.05
_MOST_IN_WINDOW = 4

Window = tuple[Reference, ...]  # Predecessors of one run, which stand for their mean.


class Ingredient(NamedTuple):
    """A run that can go into a soup.

    Attributes:
        run: Its number.
        windows: First its model alone and then, if it has a store, the second half of its training.
    """

    run: int
    windows: tuple[Window, ...]


def ingredients(study: Study) -> tuple[Ingredient, ...]:
    """Returns the user's own run and those that pass, the best first, or none if no other does."""
    return study.remembered("ingredients", functools.partial(_admit, study))


def _admit(study: Study) -> tuple[Ingredient, ...]:
    if not (study.others.kin and study.choices):
        return ()
    reader = study.run.reader
    own = Predecessor(OWN_RUN, reader.epoch_of(study.run.checksums) or reader.epochs[-1])
    scores = {own: _screened(study, own)}
    for run, store in study.others.kin.items():
        member = study.others.members[run]
        fixed = reader.entry(own).checksums
        if any(member.checksums[index] != fixed[index] for index in reader.constants):
            continue
        if not store or store.epoch_of(member.checksums) is None:
            store = snapshot(reader.manifest, dict(member.weights))
        reader.borrow(run, store)
        other = Predecessor(run, store.epoch_of(member.checksums) or 0)
        alone, halfway = _screened(study, other), _screened(study, own, other)
        if np.isfinite(alone) and halfway <= (1 + _BARRIER) * (scores[own] + alone) / 2:
            scores[other] = alone
    ranked = sorted(scores, key=scores.__getitem__) if len(scores) > 1 else []
    return tuple(Ingredient(end.run, _windows(study, end)) for end in ranked)


def _screened(study: Study, *ends: Predecessor) -> float:
    mean = study.mean_of("", [end.short for end in ends])
    return steady_nll(study, study.screen(mean, study.working.task.fewer(_SAMPLES)))


def _windows(study: Study, end: Predecessor) -> tuple[Window, ...]:
    reader = study.run.reader
    epochs = reader.epochs if end.run == OWN_RUN else reader.epochs_of(end.run)
    inside = [epoch for epoch in epochs if end.epoch / 2 <= epoch < end.epoch]
    parts = np.array_split(range(len(inside)), min(_MOST_IN_WINDOW, len(inside))) if inside else []
    earlier = tuple(Predecessor(end.run, inside[part[len(part) // 2]]).short for part in parts)
    return ((end.short,), earlier) if earlier else ((end.short,),)
