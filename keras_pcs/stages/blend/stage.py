"""The blend: each weight becomes a learned mean of its predecessors, and may then be polished."""

import dataclasses
import functools
import gc
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from keras_pcs.calibration.fit.scaling import rescale
from keras_pcs.engine.samples import Samples
from keras_pcs.predecessors.reader import Combination
from keras_pcs.report.compare.rows import Row
from keras_pcs.stages.blend.mixing import Mixer, Mixing
from keras_pcs.stages.blend.polishing import Polisher, Polishing
from keras_pcs.stages.blend.sweeping import Sweeper
from keras_pcs.stages.cooling import CoolDown
from keras_pcs.stages.cross_fit import Crossed, cross_fit, cross_fit_together, lacks_units, mean
from keras_pcs.stages.trials import Trials, trials_so_far
from keras_pcs.storage.disk_weights import ParkedWeights
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.stage import Stage
from keras_pcs.study.study import Study

_NEGLIGIBLE_BYTES = 2**25


@dataclasses.dataclass(frozen=True)
class Blend(Stage):
    """Fits each weight's shares of the epochs to the validation data, by cross-fitting.

    Attributes:
        cache_bytes: The room for the predecessors, or for the state of polishing's optimizer.
        polishing: None trains no weight.
        copies: Into how many parts the samples are divided for cross-fitting.
        most_groups: Into how many groups neighbouring epochs are averaged.
        fewest_groups: If not even so many fit, they wait on disk and are visited in turn.
        elite: The share of the trials that decide where the blend starts.
        plenty: With so many training samples, and `ratio` times as many as validate, there is no
            blend after a cool-down, unless the user's model needs a temperature above `overfitted`.
    """

    kind = "blend"
    version = 2
    cache_bytes: int = dataclasses.field(compare=False)
    polishing: Polishing | None = dataclasses.field(default_factory=Polishing)
    mixing: Mixing = dataclasses.field(default_factory=Mixing)
    copies: int = 3
    most_groups: int = 12
    fewest_groups: int = 6
    elite: float = 0.2
    plenty: int = 20_000
    ratio: float = 5
    overfitted: float = 1.5

    def obstacle(self, study: Study) -> str | None:
        if not _sizes(study):
            return "every weight that changed in training is now frozen"
        if self.is_needless(study):
            return (
                "on a run with this much training data that has not overfitted, it would add time "
                "and nothing to the cool-down"
            )
        return lacks_units(study)

    def work(self, study: Study) -> float:
        samples, in_turn = study.samples, not self._resident_groups(study)
        steps = self.mixing.count_steps(samples.take(np.s_[:: self.copies]), study.working, in_turn)
        return 3 * self.copies * steps * samples.table.batch_size + 17 * len(samples)

    def basis(self, study: Study) -> Any:
        plan = self._resident_groups(study), bool(self._polishing(study))
        return {"trials": trials_so_far(study), "plan": plan}

    def run(self, study: Study) -> None:
        if study.records(self.kind):
            return
        size = sum(_sizes(study).values())
        best, combination, spread = self._mixed(study)
        _release(self.most_groups * size)  # The mixer's stacks.
        if polishing := self._polishing(study):
            best = polished(study, best, spread, polishing)
            _release(2 * size)  # Adam's moments.
        final = dataclasses.replace(mean(study, best.copies), combination=combination)
        study.record(*best.finish(study, final))

    def is_needless(self, study: Study) -> bool:
        """Tells whether the run was trained so well that only the cool-down can improve it."""
        # A sample with many labels teaches more than its count says.
        if study.samples.rows or study.method is None:
            return False
        cooled = any(isinstance(s, CoolDown) and s.learns_labels(study) for s in study.stages)
        enough = len(study.split.seen[0]) >= max(self.plenty, self.ratio * len(study.samples))
        return cooled and enough and study.own_record.calibration.temperature <= self.overfitted

    def _polishing(self, study: Study) -> Polishing | None:
        return self.polishing if 2 * sum(_sizes(study).values()) <= self.cache_bytes else None

    def _resident_groups(self, study: Study) -> int:
        """Returns how many groups stay on the device, or 0 if too few would."""
        sizes, wanted = _sizes(study).values(), min(self.most_groups, len(study.reader.epochs))
        # A stack is copied on its way to the device.
        room = self.cache_bytes // max(1, sum(sizes), 2 * max(sizes, default=0))
        return int(min(wanted, room)) if room >= min(wanted, self.fewest_groups) else 0

    def _mixed(self, study: Study) -> tuple[Crossed, Combination, float]:
        """Returns the copies' blends, their mean shares, and how far the weights spread."""
        reader, sizes, resident = study.reader, _sizes(study), self._resident_groups(study)
        count = resident or min(self.fewest_groups, self.most_groups, len(reader.epochs))
        members = np.array_split(np.arange(len(reader.epochs)), count)
        groups = [[reader.epochs[member] for member in group] for group in members]
        numbers = {i: n for n, part in enumerate(study.loader.changing.values()) for i in part}
        blocks = {index: numbers[index] for index in sizes}
        start = self._start(study, groups)[: max(blocks.values()) + 1]
        means = [reader.mix(dict.fromkeys(sizes, dict.fromkeys(g, 1 / len(g)))) for g in groups]
        shares = []

        def stacks() -> Iterator[tuple[int, np.ndarray]]:
            for index, size in sizes.items():
                stack = np.empty((len(groups), size // 4), "float32")
                for row, group_mean in zip(stack, means, strict=True):
                    row[:] = next(group_mean)[1].reshape(-1)
                yield index, stack

        def mix(samples: Samples) -> None:
            shares.append(mixer.learn(samples, start, _method(study), study.seed))

        with study.working.replicas.scope():
            mixer = (
                Mixer(study.working, self.mixing, stacks(), blocks)
                if resident
                else Sweeper(study.working, self.mixing, list(map(ParkedWeights, means)), blocks)
            )
        crossed = cross_fit(study, [Candidate(self.kind, {})] * self.copies, mix)
        combination: Combination = {
            reader.manifest.weights[index].label: {
                epoch: share / len(group)
                for group, share in zip(groups, row, strict=True)
                for epoch in group
            }
            for index, row in sorted(zip(sizes, np.mean(shares, axis=0).tolist(), strict=True))
        }
        return crossed, combination, math.sqrt(mixer.variance / (sum(sizes.values()) / 4))

    def _start(self, study: Study, groups: list[list[float]]) -> np.ndarray:
        """Returns each block's first shares: half even, half near where the best trials were."""
        trials = [record.trial for record in study.records(Trials.kind) if not record.trial.failed]
        elite = sorted(trials, key=lambda t: t.score)[: math.ceil(self.elite * len(trials))]
        start = np.full((len(study.choices), len(groups)), 1 / len(groups))
        ends = [group[-1] for group in groups[:-1]]
        for trial in elite:
            centres = np.searchsorted(ends, np.array([trial.combination[b] for b in study.choices]))
            bumps = np.exp(-0.5 * (np.arange(len(groups)) - centres[:, None]) ** 2)
            start += bumps / bumps.sum(axis=1, keepdims=True) / len(elite)
        return start / start.sum(axis=1, keepdims=True)


def polished(study: Study, mixed: Crossed, spread: float, settings: Polishing) -> Crossed:
    """Polishes each copy's blend at rising rates, for as long as that helps."""
    with study.working.replicas.scope():
        polisher, best = Polisher(study.working, settings), mixed
    for rate in settings.rates:
        polish = functools.partial(polisher.polish, rate * spread, _method(study), study.seed)
        new = cross_fit(study, mixed.copies, polish)
        if new.record.trial.score >= best.record.trial.score:
            # Much of what a copy's polish loses is noise that the mean of all copies cancels.
            return new if best is mixed and not _clearly_better(study, mixed, new) else best
        best = new
    # Even the highest rate helped, and the mean of the copies moves only as far as one. Going
    # further can gain much or lose all that was gained, so that too has to be judged.
    if not _clearly_better(study, best, mixed):
        return best
    further = cross_fit_together(study, mixed.copies, polish)
    return min(best, further, key=lambda crossed: crossed.record.trial.score)


def _clearly_better(study: Study, first: Crossed, second: Crossed) -> bool:
    """Tells whether `first` leads by two standard errors."""
    if first.record.trial.failed or second.record.trial.failed:
        return not first.record.trial.failed
    one, other = (Row("", c.raw, rescale(c.raw, c.record.calibration)) for c in (first, second))
    return study.objective.lead(one, other, study.seed) >= 2


def _sizes(study: Study) -> dict[int, int]:
    """Returns each blended weight's bytes. The largest come first, while there is most room."""
    weights = study.working.network.weights
    changing = (index for block in study.loader.changing.values() for index in block)
    sizes = {i: 4 * math.prod(weights[i].shape) for i in changing if weights[i].trainable}
    return dict(sorted(sizes.items(), key=lambda item: -item[1]))


def _method(study: Study) -> str | None:
    return study.scaling if study.objective.calibrated else None


def _release(size: int) -> None:
    """Frees a Keras model, which has cycles, if its bytes are worth a collection's half second."""
    if size > _NEGLIGIBLE_BYTES:
        gc.collect()
