"""The blend: each weight becomes a learned mean of its predecessors, and may then be polished."""

import dataclasses
import functools
import gc
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from keras_pcs.calibration.scaling import rescale
from keras_pcs.evaluation.samples import Samples
from keras_pcs.predecessors.reader import Combination
from keras_pcs.report.rows import Row
from keras_pcs.stages.blend.mixing import Mixer, Mixing
from keras_pcs.stages.blend.polishing import Polisher, Polishing
from keras_pcs.stages.crossing import Crossed, cross_fit, lacks_units, mean
from keras_pcs.stages.trials import Trials, trials_so_far
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.stage import Stage
from keras_pcs.study.study import Study

_NEGLIGIBLE_BYTES = 2**25


@dataclasses.dataclass(frozen=True)
class Blend(Stage):
    """Fits each weight's shares of the epochs to the validation data, by cross-fitting.

    Attributes:
        cache_bytes: The room for the predecessors. Only the groups that fit it shape the blend.
        polishing: None trains no weight.
        copies: Into how many parts the samples are divided for cross-fitting.
        most_groups: Into how many groups neighbouring epochs are averaged.
        elite: The share of the trials that decide where the blend starts.
    """

    kind = "blend"
    least_lead = 2  # It learns from nothing but validation labels, so a lucky one can do harm.
    cache_bytes: int = dataclasses.field(compare=False)
    polishing: Polishing | None = dataclasses.field(default_factory=Polishing)
    mixing: Mixing = dataclasses.field(default_factory=Mixing)
    copies: int = 3
    most_groups: int = 12
    elite: float = 0.2

    def obstacle(self, study: Study) -> str | None:
        needed = 2 * sum(_sizes(study).values())
        if not needed:
            return "every weight that changed in training is now frozen"
        if self.cache_bytes < needed:
            return f"it needs `cache_bytes` of at least {needed:,}"
        return lacks_units(study)

    def basis(self, study: Study) -> Any:
        return {"trials": trials_so_far(study), "groups": self._num_groups(study)}

    def run(self, study: Study) -> None:
        if study.records(self.kind):
            return
        size = sum(_sizes(study).values())
        best, combination, spread = self._mixed(study)
        _release(self.most_groups * size)  # The mixer's stacks.
        final = mean(study, best.copies)
        if self.polishing:
            best, final = polished(study, best, spread, self.polishing)
            _release(2 * size)  # Adam's moments.
        study.record(best.finish(study, dataclasses.replace(final, combination=combination)))

    def _num_groups(self, study: Study) -> int:
        sizes = _sizes(study).values()
        # A stack is copied on its way to the device.
        room = self.cache_bytes // max(1, sum(sizes), 2 * max(sizes, default=0))
        return int(min(self.most_groups, len(study.reader.epochs), max(2, room)))

    def _mixed(self, study: Study) -> tuple[Crossed, Combination, float]:
        """Returns the copies' blends, their mean shares, and how far the weights spread."""
        reader, sizes = study.reader, _sizes(study)
        members = np.array_split(np.arange(len(reader.epochs)), self._num_groups(study))
        groups = [[reader.epochs[member] for member in group] for group in members]
        numbers = {i: n for n, part in enumerate(study.loader.changing.values()) for i in part}
        start = self._start(study, groups)[: max(numbers[index] for index in sizes) + 1]
        shares, variances = [], []

        def stacks() -> Iterator[tuple[int, np.ndarray]]:
            means = [reader.mix(dict.fromkeys(sizes, dict.fromkeys(g, 1 / len(g)))) for g in groups]
            for index, size in sizes.items():
                stack = np.empty((len(groups), size // 4), "float32")
                for row, group_mean in zip(stack, means, strict=True):
                    row[:] = next(group_mean)[1].reshape(-1)
                centre = stack.mean(axis=0)
                variances.append(np.mean([np.square(row - centre).sum() for row in stack]))
                yield index, stack

        def mix(samples: Samples) -> None:
            shares.append(mixer.learn(samples, start, _method(study), study.seed))

        with study.working.replicas.scope():
            blocks = {index: numbers[index] for index in sizes}
            mixer = Mixer(study.working, self.mixing, stacks(), blocks)
        crossed = cross_fit(study, [Candidate(self.kind, {})] * self.copies, mix)
        combination: Combination = {
            reader.manifest.weights[index].label: {
                epoch: share / len(group)
                for group, share in zip(groups, row, strict=True)
                for epoch in group
            }
            for index, row in sorted(zip(sizes, np.mean(shares, axis=0).tolist(), strict=True))
        }
        return crossed, combination, math.sqrt(sum(variances) / (sum(sizes.values()) / 4))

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


def polished(
    study: Study, mixed: Crossed, spread: float, settings: Polishing
) -> tuple[Crossed, Candidate]:
    """Polishes each copy's blend at rising rates, for as long as that helps.

    Returns:
        The copies that stand for the result, and the result.
    """
    with study.working.replicas.scope():
        polisher, best = Polisher(study.working, settings), mixed
    for rate in settings.rates:
        polish = functools.partial(polisher.polish, rate * spread, _method(study), study.seed)
        new = cross_fit(study, mixed.copies, polish)
        if new.record.trial.score >= best.record.trial.score:
            # Much of what a copy's polish loses is noise that the mean of all copies cancels.
            if best is mixed and not _clearly_better(study, mixed, new):
                best = new
            return best, mean(study, best.copies)
        best = new
    # Even the highest rate helped, and the mean of the copies moves only as far as one. Short of
    # that, a polish on all samples gains little and is more confident than the copies were.
    if _clearly_better(study, best, mixed):
        whole = study.train(mean(study, mixed.copies), lambda: polish(study.samples))
        if all(np.isfinite(value).all() for value in whole.weights.values()):
            return best, whole
    return best, mean(study, best.copies)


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
    return study.method if study.objective.calibrated else None


def _release(size: int) -> None:
    """Frees a Keras model, which has cycles, if its bytes are worth a collection's half second."""
    if size > _NEGLIGIBLE_BYTES:
        gc.collect()
