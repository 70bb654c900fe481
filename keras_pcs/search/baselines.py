"""The first stage: what the user can have without a search."""

import numpy as np

from keras_pcs.evaluation.evaluator import Evaluator
from keras_pcs.models.parking import ParkedWeights
from keras_pcs.predecessors.reader import Combination
from keras_pcs.predecessors.schedule import best_epochs
from keras_pcs.search.journal import Journal
from keras_pcs.search.trial import Kind, Scorer

BASELINES = (Kind.BEFORE, Kind.EARLY_STOPPING, Kind.AVERAGE)

_EPOCHS_TRIED = 8  # For early stopping, where `fit` logged no validation scores.


def run_baselines(
    evaluator: Evaluator, scorer: Scorer, journal: Journal, before: ParkedWeights
) -> None:
    """Scores the user's model, the early-stopped epochs and the plain average."""
    epochs = evaluator.reader.epochs
    later = [epoch for epoch in epochs[:-2] if epoch > epochs[-1] / 2] + epochs[-2:]
    candidates: list[tuple[Kind, Combination]] = [
        (Kind.BEFORE, {}),
        *((Kind.EARLY_STOPPING, dict.fromkeys(evaluator.choices, e)) for e in _stops(evaluator)),
        (Kind.AVERAGE, {name: dict.fromkeys(later, 1 / len(later)) for name in evaluator.choices}),
    ]
    for kind, combination in candidates[len(journal.of_kind(*BASELINES)) :]:
        load_baseline(evaluator, kind, combination, before)
        journal.append(scorer(kind, combination, evaluator.predict()), evaluator.working.weights)


def load_baseline(
    evaluator: Evaluator, kind: Kind, combination: Combination, before: ParkedWeights
) -> None:
    """Gives the working model a baseline's weights."""
    if kind is Kind.BEFORE:
        evaluator.load_weights(before)
    else:
        evaluator.load(combination)
    if kind is Kind.AVERAGE:
        evaluator.refresh()


def _stops(evaluator: Evaluator) -> list[float]:
    if logged := best_epochs(evaluator.reader.manifest.entries):
        return sorted(set(logged.values()))
    epochs = evaluator.reader.epochs
    if len(epochs) <= _EPOCHS_TRIED:
        return epochs
    # Closer together early on, where one epoch changes most. The user's model stands for the last.
    shares = (np.arange(1, _EPOCHS_TRIED + 1) / (_EPOCHS_TRIED + 1)) ** 1.5
    return [epochs[index] for index in np.unique((shares * (len(epochs) - 1)).astype(int))]
