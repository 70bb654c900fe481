"""The user's argument `model`: one model, a list of them, or a tuner that has searched."""

import contextlib
import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_pcs.data.wrappers import Coding, unwrap
from keras_pcs.models.weights import require_built
from keras_pcs.predecessors.sweep import is_tuner

MOST_TRIALS = 12  # Each has to be built and run, and the worse ones seldom add to an ensemble.


class Given(NamedTuple):
    """One of the models.

    Attributes:
        name: What messages and the summary call it.
        load: Returns it. That of a trial is built anew each time, so that none has to be held.
        trial_id: The tuner's.
    """

    name: str
    load: Callable[[], Any]
    trial_id: str | None = None


@dataclasses.dataclass
class Models:
    """The models, of which the first is the baseline.

    Attributes:
        first: Its network.
        coding: That of its wrapper.
        each: All of them, with the first.
        notes: Which of a sweep's trials were left out, and why.
    """

    first: keras.Model
    coding: Coding
    each: list[Given]
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def is_sweep(self) -> bool:
        """Whether they are a tuner's trials."""
        return self.each[0].trial_id is not None

    def blaming(self, given: Given) -> contextlib.AbstractContextManager:
        """Names the model in any error. A trial is left out instead, unless it is the first."""
        is_spare = self.is_sweep and given is not self.each[0]
        return _blaming(given, self.notes if is_spare else None)


def read_models(model: Any) -> Models:
    """Reads the argument, and refuses a list in which some model has no sound weights."""
    if is_tuner(model):
        return _read_sweep(model)
    if not isinstance(model, list | tuple):
        network, coding = unwrap(model)
        require_built(network)
        return Models(network, coding, [Given("your model", lambda: model)])
    if not model:
        raise ValueError("`model` is an empty list. Pass at least one trained model.")
    each = [_listed(number, item) for number, item in enumerate(model)]
    for given in each:
        with _blaming(given, None):
            open_sound(given)
    return Models(*unwrap(model[0]), each)


def open_sound(given: Given) -> tuple[keras.Model, Coding]:
    """Returns a model's network, unless it has no weights or some that are not finite."""
    network, coding = unwrap(given.load())
    require_built(network)
    for weight in network.weights:
        # A fixed mask may well hold infinity.
        is_broken = np.isnan if not weight.trainable else lambda a: ~np.isfinite(a)
        if "float" in weight.dtype and is_broken(weight.numpy()).any():
            raise ValueError(
                f"Its weight {weight.path!r} holds NaN or infinity, so its training has diverged."
            )
    return network, coding


def _listed(number: int, item: Any) -> Given:
    name = f" ({item.name!r})" if isinstance(item, keras.Model) else ""
    return Given(f"model[{number}]{name}", lambda: item)


@contextlib.contextmanager
def _blaming(given: Given, notes: list[str] | None) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        if notes is None:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"Cannot use {given.name}. {error}") from error
        notes.append(f"The sweep's {given.name} was left out. {str(error).splitlines()[0]}")


def _read_sweep(tuner: Any) -> Models:
    trials, notes = tuner.oracle.trials, list[str]()
    if not trials:
        raise ValueError("The tuner has no trials. Call its `search` first, or its `reload`.")
    each, first = [], None
    ranked = {t.trial_id: t for t in tuner.oracle.get_best_trials(len(trials))} | trials
    for trial in ranked.values():
        load = functools.partial(_load_trial, tuner, trial)
        with _blaming(given := Given(f"trial {trial.trial_id}", load, trial.trial_id), notes):
            if trial.status != "COMPLETED" or trial.score is None or math.isnan(trial.score):
                cause = (trial.message or "").strip().rpartition("\n")[2] or "it has no score"
                raise ValueError(f"It did not end well: {cause.removesuffix('.')}.")
            first = first or open_sound(given)
            each.append(given)
    if first is None:
        raise ValueError(f"None of the tuner's {len(trials)} trials can be used. {notes[0]}")
    if len(each) > MOST_TRIALS:
        notes.append(f"Only the best {MOST_TRIALS} of the sweep's {len(each)} trials were used.")
    return Models(*first, each[:MOST_TRIALS], notes)


def _load_trial(tuner: Any, trial: Any) -> keras.Model:
    # KerasTuner clears Keras's global state before it builds a model.
    policy, distribution = keras.config.dtype_policy(), keras.distribution.distribution()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Skipping variable loading for optimizer")
        try:
            return tuner.load_model(trial)
        except Exception as error:  # The user's own `build` runs here.
            raise ValueError(f"Its model cannot be loaded: {error}") from error
        finally:
            keras.config.set_dtype_policy(policy)
            keras.distribution.set_distribution(distribution)
