"""The blend: each weight becomes a learned mean of its predecessors, and may then be polished."""

import dataclasses
import functools
import gc
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from keras_pcs.calibration.maps import rescale
from keras_pcs.predecessors.combination import Combination, Reference
from keras_pcs.report.compare.rows import Row
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.stages.blend.mixing import Mixer, Mixing
from keras_pcs.stages.blend.polishing import Polisher, Polishing
from keras_pcs.stages.blend.sweeping import Sweeper
from keras_pcs.stages.cross_fit import Crossed, CrossFitting, mean
from keras_pcs.stages.stage import Stage
from keras_pcs.stages.trials import Trials
from keras_pcs.storage.disk_weights import ParkedWeights
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.study import Study

_NEGLIGIBLE_BYTES = 2**25


@dataclasses.dataclass(frozen=True)
class Blend(Stage):
    """Fits each weight's shares of the epochs to the validation data, by cross-fitting.

    Attributes:
        sets: Into how many sets of weights neighbouring epochs are averaged.
        resident: Whether they all stay on the device. If not, they are visited in turn.
        polishing: None trains no weight.
        elite: The share of the trials that decide where the blend starts.
    """

    kind = "blend"
    version = 2
    builds_on = (Trials.kind,)
    sets: int
    resident: bool
    polishing: Polishing | None
    mixing: Mixing = dataclasses.field(default_factory=Mixing)
    cross_fitting: CrossFitting = dataclasses.field(default_factory=CrossFitting)
    elite: float = 0.2

    def run(self, study: Study) -> None:
        if study.records(self.kind):
            return
        size = sum(blended_bytes(study).values())
        best, combination, spread = self._mixed(study)
        _release(self.sets * size)  # The mixer's stacks.
        if self.polishing:
            best = polished(study, best, spread, self.polishing, self.cross_fitting)
            _release(2 * size)  # Adam's moments.
        final = dataclasses.replace(mean(study, best.copies), combination=combination)
        study.record(*self.cross_fitting.finish(study, best, final))

    def members(self, study: Study) -> list[list[Reference]]:
        """Returns the predecessors of each set."""
        epochs = study.run.reader.epochs
        return [[epochs[n] for n in part] for part in np.array_split(range(len(epochs)), self.sets)]

    def nearness(self, sets: Sequence[Sequence[Any]], picks: list[Any]) -> np.ndarray:
        """Returns how near each of a trial's picks is to each set."""
        centres = np.searchsorted([members[-1] for members in sets[:-1]], np.array(picks))
        return np.exp(-0.5 * (np.arange(len(sets)) - centres[:, None]) ** 2)

    def _mixed(self, study: Study) -> tuple[Crossed, Combination, float]:
        """Returns the copies' blends, their mean shares, and how far the weights spread."""
        reader, sizes, crossing = study.run.reader, blended_bytes(study), self.cross_fitting
        sets = self.members(study)
        numbers = {i: n for n, part in enumerate(study.loader.changing.values()) for i in part}
        blocks = {index: numbers[index] for index in sizes}
        start = self._start(study, sets)[: max(blocks.values()) + 1]
        means = [reader.mix(dict.fromkeys(sizes, dict.fromkeys(g, 1 / len(g)))) for g in sets]
        shares = []

        def stacks() -> Iterator[tuple[int, np.ndarray]]:
            for index, size in sizes.items():
                stack = np.empty((len(sets), size // 4), "float32")
                for row, set_mean in zip(stack, means, strict=True):
                    row[:] = next(set_mean)[1].reshape(-1)
                yield index, stack

        def mix(samples: Samples) -> None:
            shares.append(mixer.learn(samples, start, _method(study), study.settings.seed))

        with study.working.replicas.scope():
            mixer = (
                Mixer(study.working, self.mixing, stacks(), blocks)
                if self.resident
                else Sweeper(study.working, self.mixing, list(map(ParkedWeights, means)), blocks)
            )
        crossed = crossing.apart(study, [Candidate(self.kind, {})] * crossing.copies, mix)
        combination: Combination = {
            reader.manifest.weights[index].label: {
                epoch: share / len(members)
                for members, share in zip(sets, row, strict=True)
                for epoch in members
            }
            for index, row in sorted(zip(sizes, np.mean(shares, axis=0).tolist(), strict=True))
        }
        return crossed, combination, math.sqrt(mixer.variance / (sum(sizes.values()) / 4))

    def _start(self, study: Study, sets: list[list[Reference]]) -> np.ndarray:
        """Returns each block's first shares: half even, half near where the best trials were."""
        trials = [r.trial for r in study.records(*self.builds_on) if not r.trial.failed]
        elite = sorted(trials, key=lambda t: t.score)[: math.ceil(self.elite * len(trials))]
        start = np.full((len(study.choices), len(sets)), 1 / len(sets))
        for trial in elite:
            bumps = self.nearness(sets, [trial.combination[block] for block in study.choices])
            start += bumps / bumps.sum(axis=1, keepdims=True) / len(elite)
        return start / start.sum(axis=1, keepdims=True)


def polished(
    study: Study, mixed: Crossed, spread: float, settings: Polishing, crossing: CrossFitting
) -> Crossed:
    """Polishes each copy's blend at rising rates, for as long as that helps."""
    with study.working.replicas.scope():
        polisher, best = Polisher(study.working, settings), mixed
    for rate in settings.rates:
        polish = functools.partial(
            polisher.polish, rate * spread, _method(study), study.settings.seed
        )
        new = crossing.apart(study, mixed.copies, polish)
        if new.record.trial.score >= best.record.trial.score:
            # Much of what a copy's polish loses is noise that the mean of all copies cancels.
            return new if best is mixed and _lead(study, mixed, new) < settings.clear else best
        best = new
    # Even the highest rate helped, and the mean of the copies moves only as far as one. Going
    # further can gain much or lose all that was gained, so that too has to be judged.
    if _lead(study, best, mixed) < settings.clear:
        return best
    further = crossing.together(study, mixed.copies, polish)
    return min(best, further, key=lambda crossed: crossed.record.trial.score)


def _lead(study: Study, first: Crossed, second: Crossed) -> float:
    """Returns by how many standard errors `first` leads."""
    if first.record.trial.failed or second.record.trial.failed:
        return -math.inf if first.record.trial.failed else math.inf
    one, other = (Row("", c.raw, rescale(c.raw, c.record.calibration)) for c in (first, second))
    return study.settings.objective.lead(one, other, study.settings.seed)


def blended_bytes(study: Study) -> dict[int, int]:
    """Returns each blended weight's bytes. The largest come first, while there is most room."""
    weights = study.working.network.weights
    changing = (index for block in study.loader.changing.values() for index in block)
    sizes = {i: 4 * math.prod(weights[i].shape) for i in changing if weights[i].trainable}
    return dict(sorted(sizes.items(), key=lambda item: -item[1]))


def _method(study: Study) -> str | None:
    return study.scaling if study.settings.objective.calibrated else None


def _release(size: int) -> None:
    """Frees a Keras model, which has cycles, if its bytes are worth a collection's half second."""
    if size > _NEGLIGIBLE_BYTES:
        gc.collect()
