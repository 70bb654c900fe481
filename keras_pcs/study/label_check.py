"""Whether held-out labels mean what the training labels mean, and belong to their inputs."""

import math
from typing import NamedTuple, NoReturn

import numpy as np
from scipy import special, stats

from keras_pcs.data.reading import TrainingData
from keras_pcs.engine.working import WorkingModel
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.scoring.tasks.samples import Samples
from keras_pcs.study.store_check import some_training_samples

_MOST_SAMPLES, _MOST_CLASSES = 4096, 100
_CLEAR, _LIKELY = 4.5, 3.0  # Standard errors.
_WEAK, _GOOD = 0.1, 0.25  # Leads.


class _Lead(NamedTuple):
    """How far an area under the ROC curve is above a half, and its standard error by chance."""

    size: float
    error: float


def check_labels(
    held: Predictions, working: WorkingModel, training: TrainingData, samples: Samples, name: str
) -> None:
    """Refuses labels that the model gets backwards, or cannot predict at all, unlike in training.

    Args:
        held: The model's predictions of `samples`.
        working: Holds the model's weights.
        training: Its training data, which are predicted only where the labels look wrong.
        samples: Held-out samples.
        name: Their argument.
    """
    if not samples.one_class_each:
        return

    def refuse(cause: str) -> NoReturn:
        raise ValueError(
            f"The labels in `{name}` do not fit its inputs: {cause}. If they are right, and new "
            "samples will differ from the training data just as much, pass `allow_shift=True`."
        )

    counted = np.flatnonzero(held.weights)
    own = held.take(np.random.default_rng(0).permutation(counted)[:_MOST_SAMPLES])
    classes, counts = np.unique(own.labels, return_counts=True)
    if len(classes) < 2:
        return
    classes = classes[np.argsort(-counts, kind="stable")[:_MOST_CLASSES]]
    sharing = math.sqrt(max(len(own) * held.redundancy / samples.num_units, 1))
    leads = {pair: _between(own, *pair) for pair in _likeliest_mixups(own, classes)}
    backwards = [
        p for p, (size, error) in leads.items() if -size > max(_WEAK, _CLEAR * error * sharing)
    ]
    size, error = _overall(own, classes)
    is_blind = size < _LIKELY * error and size + _LIKELY * error * sharing < _WEAK
    if not (backwards or is_blind):
        return
    try:
        known = working.predict(some_training_samples(working, training, samples))
    except ValueError:  # Training labels may have a form that only the user's loss reads.
        return

    def is_good(lead: _Lead) -> bool:
        return lead.size > max(_GOOD, _CLEAR * lead.error)

    for first, second in backwards:
        if is_good(_between(known, first, second)):
            refuse(
                f"the model takes class {first} for class {second} there, and tells the two apart "
                "in `train_data`. Number the classes in the same way in both"
            )
    if is_blind and is_good(_overall(known, classes)):
        refuse(
            "the model predicts them no better than chance, though it predicts those of "
            "`train_data`. Check that inputs and labels were not shuffled or sorted apart"
        )


def _scores(p: Predictions) -> np.ndarray:
    return np.maximum(special.log_softmax(p.logits, axis=1), -1e4)


def _likeliest_mixups(p: Predictions, classes: np.ndarray) -> list[tuple[int, int]]:
    """Pairs each class with the other one whose score its samples raise most."""
    scores = _scores(p)
    raised = np.array([scores[p.labels == k].mean(axis=0) for k in classes])[:, classes]
    raised -= raised.mean(axis=0)
    np.fill_diagonal(raised, -np.inf)
    return list(zip(classes.tolist(), classes[raised.argmax(axis=1)].tolist(), strict=True))


def _between(p: Predictions, first: int, second: int) -> _Lead:
    pair = p.take(np.flatnonzero(np.isin(p.labels, (first, second))))
    scores = _scores(pair)
    return _lead(scores[:, first] - scores[:, second], pair.labels == first)


def _overall(p: Predictions, classes: np.ndarray) -> _Lead:
    """Averages each class against the rest, each by its precision."""
    scores = _scores(p)
    sizes, errors = np.array([_lead(scores[:, k], p.labels == k) for k in classes]).T
    if not (total := (errors**-2).sum()):
        return _Lead(0, math.inf)
    # With two classes, both say the same.
    return _Lead(sizes @ errors**-2 / total, math.sqrt(len(classes) / (len(classes) - 1) / total))


def _lead(scores: np.ndarray, members: np.ndarray) -> _Lead:
    inside, outside = int(members.sum()), int((~members).sum())
    if not (inside and outside):
        return _Lead(0, math.inf)
    area = (stats.rankdata(scores)[members].mean() - (inside + 1) / 2) / outside
    return _Lead(area - 0.5, math.sqrt((len(scores) + 1) / (12 * inside * outside)))
