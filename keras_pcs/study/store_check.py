"""Telling whether a model comes from the run that filled a store."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from keras_pcs.data.reading import TrainingData
from keras_pcs.data.tables import Table
from keras_pcs.engine.working import WorkingModel
from keras_pcs.models.weights import transfer_weights
from keras_pcs.predecessors.kinship import (
    Corners,
    corners_of,
    headway,
    related,
    stored_corners,
    unlearned,
)
from keras_pcs.predecessors.reader import StoreReader
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.scoring.tasks.samples import Samples

_ONWARD = 0.8  # The least headway of weights that trained on.
_EARLY = 0.1  # The most of weights that never trained.
_LIKELY, _CLEAR = 2.0, 3.0  # Standard errors.
_UNINFORMED = 0.2  # The correlation of a model's predictions with those of a trained one.

_UNTRAINED = (
    "The model is untrained, so to it {folder} is the store of another run. Most likely it was "
    "built again and never loaded. Load its trained weights, with `load_weights` or "
    "`PredecessorStore.load_into`."
)
_UNRELATED = (
    "{folder} is the store of another run: its epochs grew from other initial weights than the "
    "model, as those of another seed or fold do. Pass the folder that this model's training "
    "filled. If it filled none, leave out `directory`."
)
_EXPOSED = (
    "{folder} holds epochs of another run, such as another fold's: epoch {epoch} fits "
    "`validation_data` as if it had been trained on them, and the model does not. Any gain would "
    "be an illusion. Give each run its own folder, and pass the one that this model's training "
    "filled. If it filled none, leave out `directory`."
)


def require_same_run(
    state: str, reader: StoreReader, working: WorkingModel, training: TrainingData, samples: Samples
) -> None:
    """Refuses the store of another run, and leaves the model's weights in `working`.

    Args:
        state: The fingerprint of the model's weights.
        reader: The store.
        working: Holds the model's weights.
        training: The training data.
        samples: The validation data.
    """

    def stored(epoch: float) -> Corners:
        return stored_corners(reader.folder, reader.manifest, reader.entry(epoch))

    def refuse(message: str) -> NoReturn:
        raise ValueError(message.format(folder=repr(str(reader.folder)), epoch=suspect))

    progress, epochs, suspect = reader.manifest.progress, reader.epochs, reader.epochs[-1]
    known = state in progress.states
    if known and progress.end:  # The callback, which alone sets `end`, lets no other run in.
        return
    own, first, last = corners_of(working.original), stored(epochs[0]), stored(epochs[-1])
    blank, blank_at_first = unlearned(own, last), unlearned(first, last)
    if blank > blank_at_first or (blank and blank == blank_at_first and epochs[0] == 0):
        refuse(_UNTRAINED)
    if known:
        # Runs from one start may have been added in turn. The model owes least to the others.
        ways = ((headway(first, stored(epoch), own), epoch) for epoch in epochs[1:-1])
        way, suspect = min(ways, default=(1, suspect))
        if way >= _ONWARD:
            return
    elif any(related(own, stored(epoch)) for epoch in epochs[:: -math.ceil(len(epochs) / 4)]):
        # Runs from one start differ most in their second halves. A few last epochs show only noise.
        early = [epoch for epoch in epochs if epoch <= suspect / 2]
        way = headway(stored(early[-1]), last, own) if early else 1
    else:
        refuse(_UNRELATED)

    fit = compare_fits(working, reader, suspect, training, samples)
    if fit is None:
        return
    if not known and fit.agreement < _UNINFORMED and headway(first, last, own) < _EARLY:
        refuse(_UNTRAINED)
    bar = _LIKELY if fit.lead > 0 and not known else _CLEAR
    if fit.prove_exposure() or (way < _ONWARD and fit.suggest_exposure(bar)):
        refuse(_EXPOSED)


_SAMPLES = 2048
_PROOF = 4.0  # Standard errors.


@dataclasses.dataclass(frozen=True)
class Fits:
    """How the model and a stored epoch fit the data.

    A gap is the Brier score on validation samples less that on training samples of the same class.

    Attributes:
        own_gap: The model's.
        stored_gap: The epoch's.
        surprise: By how many standard errors the model's is the wider.
        noise: The standard error of the epoch's gap.
        lead: How much lower the epoch's score is on the validation samples.
        agreement: The correlation of their predictions.
    """

    own_gap: float
    stored_gap: float
    surprise: float
    noise: float
    lead: float
    agreement: float

    def suggest_exposure(self, bar: float) -> bool:
        """Tells whether the validation samples seem new to the model, but not to the epoch.

        A model that trained on from the epoch may seem so too.
        """
        return self.surprise > bar and self.stored_gap < self.own_gap / 2

    def prove_exposure(self, leeway: float = 0) -> bool:
        """Rules out training on too, which widens a gap mostly by fitting its samples better.

        The epoch's gap must be next to none, or within `leeway` standard errors of that.
        """
        return (
            self.surprise > _PROOF
            and self.stored_gap < self.own_gap / 10 + leeway * self.noise
            and self.lead > (self.own_gap - self.stored_gap) / 2
        )


def compare_fits(
    working: WorkingModel,
    reader: StoreReader,
    epoch: float,
    training: TrainingData,
    validation: Samples,
) -> Fits | None:
    """Runs the model and an epoch on some samples of each kind. `working` ends as it began."""
    try:
        known = some_training_samples(working, training, validation)
        parts = [validation.some(working.task.fewer(_SAMPLES)), known]
        own = [working.predict(part) for part in parts]
    except ValueError:  # Training labels may have a form that only the user's loss reads.
        return None
    try:
        working.load(reader.mix({index: {epoch: 1} for index in working.loose}))
        stored = [working.predict(part) for part in parts]
    finally:
        transfer_weights(working.original, working.network, working.loose)
    return fits_of(parts, own, stored)


def fits_of(
    parts: Sequence[Samples], own: Sequence[Predictions], stored: Sequence[Predictions]
) -> Fits:
    """Compares two networks' predictions of some validation and some training samples."""
    scores = np.column_stack([_briers(parts, each) for each in (own, stored)])
    held_out = np.arange(len(scores)) < len(parts[0])
    units = np.arange(len(scores))
    if parts[0].units is not None:
        units[held_out] = np.unique(parts[0].units, return_inverse=True)[1]
    classes = np.concatenate([part.labels for part in parts])
    kept = np.isfinite(scores).all(axis=1)
    gaps = _gaps(scores[kept], held_out[kept], classes[kept], units[kept])
    lead = np.subtract(*scores[kept & held_out].T).mean()
    return Fits(*gaps, float(lead), _correlation(own[0], stored[0]))


def some_training_samples(working: WorkingModel, training: TrainingData, like: Samples) -> Samples:
    """Returns the first samples of a pass, to be predicted in batches as `like` are."""
    steps = math.ceil(working.task.fewer(_SAMPLES) / training.batch_size)
    table = Table.from_batches(itertools.islice(training.source.epoch(0), steps))
    table = dataclasses.replace(table, batch_size=like.table.batch_size)
    return working.task.samples(table, "train_data")


def _briers(parts: Sequence[Samples], predictions: Sequence[Predictions]) -> np.ndarray:
    """Returns each sample's mean over its rows, or NaN if none counts."""
    means = []
    for part, p in zip(parts, predictions, strict=True):
        sums, weights = (np.bincount(part.owners, p.weights * v, len(part)) for v in (p.briers, 1))
        means.append(sums / np.where(weights > 0, weights, np.nan))
    return np.concatenate(means)


def _gaps(
    scores: np.ndarray, held_out: np.ndarray, classes: np.ndarray, units: np.ndarray
) -> tuple[float, float, float, float]:
    """Returns the two gaps, the surprise, and the second gap's standard error."""
    classes = np.unique(classes, return_inverse=True)[1]
    side, own, stored = (
        values - (np.bincount(classes, values) / np.bincount(classes))[classes]
        for values in (held_out.astype(float), *scores.T)
    )
    if not (side.any() and stored.any()):
        return 0, 0, 0, 0

    def error(values: np.ndarray) -> float:
        rest = values - side * (side @ values) / (side @ side)
        return float(np.linalg.norm(np.bincount(units, side * rest)))

    def surprise(values: np.ndarray) -> float:
        return float(side @ values / size) if (size := error(values)) else 0.0

    # Where validation samples are the easier ones, a blunter model has less of that advantage.
    sharpness = min(own @ stored / (stored @ stored), 1)
    least = min(surprise(own - stored), surprise(own - sharpness * stored))
    total = side @ side
    return side @ own / total, side @ stored / total, least, error(stored) / total


def _correlation(one: Predictions, other: Predictions) -> float:
    a, b = (p.probabilities - p.probabilities.mean(axis=0) for p in (one, other))
    size = np.linalg.norm(a) * np.linalg.norm(b)
    return float(np.vdot(a, b) / size) if size else 1.0
