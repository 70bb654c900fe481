"""A search in KerasTuner's terms: blocks as hyperparameters, and records as metrics."""

import math

import keras_tuner

from keras_pcs.study.proposals import Choices
from keras_pcs.study.records import Record

SCORE = "score"
_UNNAMED_OBJECTIVE = "default_objective"  # What KerasTuner makes of `objective=None`.


def tolerate_failures(oracle: keras_tuner.Oracle) -> None:
    """Keeps an oracle going when combinations diverge, or a worker dies."""
    oracle.max_consecutive_failed_trials = math.inf
    # A trial whose worker died runs once more, but no oftener: it may be what killed it.
    oracle.max_retries_per_trial = max(1, oracle.max_retries_per_trial)


def declare(choices: Choices, oracle: keras_tuner.Oracle) -> None:
    """Gives the oracle an ordered choice of epochs for each block that the user has not narrowed.

    Raises:
        ValueError: If the oracle has an objective or a hyperparameter that the search has not.
    """
    objective = oracle.objective
    if objective.name not in (SCORE, _UNNAMED_OBJECTIVE) or objective.direction != "min":
        raise ValueError(
            "The oracle minimises the search's objective, so leave its own `objective` unset and "
            f"give yours to `PredecessorCombinationSearch`. Received: {objective}."
        )
    for given in oracle.get_space().space:
        if given.name not in choices:
            raise ValueError(
                f"The oracle's hyperparameter {given.name!r} is none of the blocks {list(choices)}."
            )
        if not all(value in choices[given.name] for value in given.values):
            raise ValueError(
                f"Block {given.name!r} can take the epochs {list(choices[given.name])}. "
                f"Received: {given}."
            )
    space = keras_tuner.HyperParameters()
    for block, epochs in choices.items():
        # A `Choice` holds values of one type.
        kind = int if all(epoch == int(epoch) for epoch in epochs) else float
        space.Choice(block, list(map(kind, epochs)), default=kind(epochs[-1]))
    oracle.update_space(space)


def term_names(count: int) -> list[str]:
    """Returns the metrics that carry the objective's terms to the strategy."""
    return [SCORE] if count == 1 else [f"{SCORE}_term_{number + 1}" for number in range(count)]


def metrics_of(record: Record) -> dict[str, float]:
    """Returns the figures of a trial that succeeded."""
    trial, terms = record.trial, record.terms or ()
    return {
        **dict(zip(term_names(len(terms)), terms, strict=True)),
        SCORE: trial.score,
        **{name: getattr(trial, name) for name in trial.calibrated._fields},
        **{f"calibrated_{name}": value for name, value in trial.calibrated._asdict().items()},
    }
