"""Several models: each is run, set against the first, and calibrated, one at a time."""

import dataclasses
import functools
import gc
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_pcs.calibration.fit.scaling import fit_scaling
from keras_pcs.calibration.maps import Calibration, rescale, tempering
from keras_pcs.data.wrappers import unwrap
from keras_pcs.engine.blueprint import Blueprint
from keras_pcs.engine.given import Given, Models, open_sound
from keras_pcs.engine.member_checks import require_own_folds, require_same_classes, runnable_copy
from keras_pcs.engine.selection import Likelihoods, select
from keras_pcs.engine.student import Teacher
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.copy.augmentation import without_augmentation
from keras_pcs.models.heads.detect import Hints
from keras_pcs.models.heads.head import Head
from keras_pcs.predecessors.fingerprints import checksum
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.storage.disk_weights import ParkedWeights

_COMPARED_SAMPLES = 1024
_NEGLIGIBLE_BYTES = 2**25


@dataclasses.dataclass(frozen=True)
class Member:
    """What is kept of one model. Its weights wait on disk.

    Attributes:
        given: The user's argument.
        checksums: Of each weight.
        size: Their bytes.
        temperatures: Those that calibrate its heads.
        likelihoods: Of its held-out labels, at those temperatures.
        raw: For a fold's model, its predictions of that fold.
        calibration: For such a model, all that its own held-out data support.
        architecture: Returns its blueprint. The first model has None.
    """

    given: Given
    weights: Mapping[int, np.ndarray]
    checksums: list[int]
    size: int
    temperatures: tuple[float, ...]
    likelihoods: Likelihoods
    raw: Predictions | None
    calibration: Calibration | None
    architecture: Callable[[], Blueprint] | None

    def teacher(self, share: float) -> Teacher:
        """Returns it as a part of an ensemble. Only now does a trial's model stay in memory."""
        blueprint = self.architecture() if self.architecture else None
        return Teacher(self.weights, self.temperatures, share, blueprint, self.calibration)


def read_members(
    models: Models,
    first: WorkingModel,
    hints: Hints,
    held_out: Sequence[Samples],
    method: str | None,
    inspect: Callable[[Given, WorkingModel, Predictions], object] = lambda *_: None,
) -> list[Member]:
    """Returns a member for each model, and refuses by name any that does not go with the first.

    Args:
        models: A sweep's trials are left out instead, and noted here.
        first: Holds the first model's weights.
        hints: The user's word on the outputs.
        held_out: The samples of each fold, or one set for all the models.
        method: How a fold's model is calibrated.
        inspect: Is shown each of the other models with its predictions, and may refuse it too.
    """
    are_folds, members, briers = len(held_out) > 1, [], []
    some = [samples.some(first.task.fewer(_COMPARED_SAMPLES)) for samples in held_out]
    firsts: list[Predictions] = []

    def read(number: int, given: Given) -> Member:
        working, samples = first, held_out[number * are_folds]
        if number:
            working = runnable_copy(*open_sound(given), models, first, hints, samples)
        name = f"validation_data[{number}]" if are_folds else "validation_data"
        raw = working.predict_finite(samples, name)
        common = [working.predict(part) for part in some] if are_folds else [raw]
        if number:
            require_same_classes(common[0], firsts[0])
            inspect(given, working, raw)
        else:
            firsts.append(common[0])
        calibration = None
        if are_folds:
            briers.append([part.briers for part in common])
            calibration = working.calibrator(method).fit(raw)
        weights = ParkedWeights.of(working.original)
        lazy = functools.partial(_blueprint, given, working.heads, first.blueprint.sample)
        return Member(
            given,
            weights,
            [checksum(value) for value in weights.values()],
            _bytes_of(working.network),
            *tempered(raw),
            raw.with_logits(raw.stored) if are_folds else None,  # Without its softmax.
            calibration,
            functools.cache(lazy) if number else None,
        )

    for number, given in enumerate(models.each):
        with models.blaming(given):
            members.append(read(number, given))
        if members[-1].size > _NEGLIGIBLE_BYTES:
            gc.collect()  # A Keras model has circles of references.
    if are_folds:
        require_own_folds(models.each, [member.checksums for member in members], briers)
    return members


def tempered(raw: Predictions) -> tuple[tuple[float, ...], Likelihoods]:
    """Returns the temperature that calibrates each head, and the labels' likelihoods at those."""
    fitted = fit_scaling(raw, "temperature")
    temperatures = tuple(float(own.temperature) for own in fitted.outputs or [fitted])
    return temperatures, Likelihoods(rescale(raw, fitted))


def out_of_fold(members: Sequence[Member]) -> Predictions:
    """Returns each fold's predictions by its own model, all on the first one's scale of logits.

    They show what the models get wrong in common, such as the bias that class weights leave.
    """
    scales = (np.divide(member.temperatures, members[0].temperatures) for member in members)
    pairs = zip(members, scales, strict=True)
    return Predictions.pooled(
        [rescale(m.raw, tempering(own.tolist())) for m, own in pairs if m.raw]
    )


def require_unexposed(members: Sequence[Member]) -> None:
    """Refuses what looks like the folds' models with one fold's data, without their training data.

    They have one architecture, and all but one fit that fold far better and are not overconfident.
    """
    if len({(member.size, len(member.checksums)) for member in members}) > 1:
        return
    *others, worst = sorted(members, key=lambda member: member.likelihoods.nll)
    heat, nll = max(worst.temperatures), worst.likelihoods.nll
    if all(
        max(m.temperatures) < min(1.1, heat / 1.2) and m.likelihoods.nll < 0.85 * nll
        for m in others
    ):
        raise ValueError(
            f"Every model but {worst.given.name} fits `validation_data` as if it had been trained "
            "on them. For the models of a cross-validation, pass a list with each one's own "
            "held-out data. If no model has seen these samples, leave that weaker one out."
        )


def shares_of(members: Sequence[Member], first: WorkingModel) -> list[float]:
    """Returns each member's share of the ensemble. Folds have no samples in common to select on."""
    if members[0].calibration is not None:
        return [1 / len(members)] * len(members)
    shares = select([member.likelihoods for member in members])
    if first.other_outputs and not shares[0]:  # Those come from the first model.
        shares[0] = shares[shares > 0].min()
    return (shares / shares.sum()).tolist()


def _blueprint(given: Given, heads: tuple[Head, ...], sample: Any) -> Blueprint:
    return Blueprint(*without_augmentation(unwrap(given.load())[0], heads, sample), sample)


def _bytes_of(model: keras.Model) -> int:
    return sum(4 * math.prod(weight.shape) for weight in model.weights)
