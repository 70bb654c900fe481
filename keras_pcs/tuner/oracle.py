"""A strategy as a KerasTuner oracle."""

from collections.abc import Callable, Iterable
from typing import Any

import keras_tuner
from keras_tuner.engine.trial import TrialStatus

from keras_pcs.study.proposals import Proposals
from keras_pcs.tuner.space import SCORE, term_names


class StrategyOracle(keras_tuner.Oracle):
    """Proposes what the strategy proposes, while any number of trials are pending.

    Args:
        start: Sets the strategy to work, from the history of its earlier proposals.
        num_terms: How many terms the objective has.
        max_trials: How many trials in all.
    """

    def __init__(
        self, start: Callable[[Iterable[int]], Proposals], num_terms: int, max_trials: int
    ) -> None:
        super().__init__(objective=keras_tuner.Objective(SCORE, "min"), max_trials=max_trials)
        self._start, self._proposals, self._terms = start, start([]), term_names(num_terms)

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        """Returns the next combination, or stops the search if none is left."""
        ended = []
        for trial in map(self.get_trial, self.end_order):
            completed = trial.status == TrialStatus.COMPLETED
            terms = list(map(trial.metrics.get_last_value, self._terms)) if completed else None
            ended.append((trial.hyperparameters.values, terms))
        picks = self._proposals.ask(ended, [t.hyperparameters.values for t in self.trials.values()])
        return {"status": TrialStatus.RUNNING if picks else TrialStatus.STOPPED, "values": picks}

    def get_state(self) -> dict[str, Any]:
        """Returns what `oracle.json` holds."""
        return super().get_state() | {"ended_before": self._proposals.history}

    def set_state(self, state: dict[str, Any]) -> None:
        """Takes up a stored search. The strategy catches up when it is next asked."""
        super().set_state(state)
        self._proposals = self._start(state["ended_before"])
