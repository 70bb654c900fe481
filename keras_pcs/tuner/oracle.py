"""A strategy as a KerasTuner oracle."""

import collections
from typing import Any

import keras_tuner
from keras_tuner.engine.trial import Trial, TrialStatus

from keras_pcs.evaluation.replicas import one_device
from keras_pcs.search.trials import indices_of, picks_of
from keras_pcs.strategies.base import Indices, Proposer, Space, Strategy
from keras_pcs.tuner.space import SCORE, Choices, term_names


class StrategyOracle(keras_tuner.Oracle):
    """Proposes what the strategy proposes, while any number of trials are pending.

    Args:
        strategy: What chooses the trials.
        space: What it chooses from.
        choices: The epochs that the space's indices stand for.
        max_trials: How many trials in all.
        ahead: How many proposals are made before they are needed.
        seed: The search's seed.
    """

    def __init__(
        self,
        strategy: Strategy,
        space: Space,
        choices: Choices,
        *,
        max_trials: int,
        ahead: int,
        seed: int,
    ) -> None:
        super().__init__(objective=keras_tuner.Objective(SCORE, "min"), max_trials=max_trials)
        self._start = lambda: strategy._start(space, seed)
        self._choices, self._ahead = choices, ahead
        self._terms = term_names(len(space.term_weights))
        self._proposer: Proposer | None = None
        # For each proposal, how many trials had ended. With that, a strategy can be replayed.
        self._ended_before: list[int] = []

    @one_device()
    def populate_space(self, trial_id: str) -> dict[str, Any]:
        """Returns the next combination, or stops the search if none is left."""
        if self._proposer is None:
            self._proposer, self._num_told = self._start(), 0
            self._waiting = collections.deque(self._proposer.ask() for _ in range(self._ahead))
            for ended in self._ended_before:
                self._ask(self._proposer, ended)
        # On other hardware a replay can take another course, and miss a trial that is running.
        started = set(map(self._indices, self.trials.values()))
        while (indices := self._ask(self._proposer, len(self.end_order))) is not None:
            self._ended_before.append(len(self.end_order))
            if indices not in started:
                values = picks_of(indices, self._choices)
                return {"status": TrialStatus.RUNNING, "values": values}
        return {"status": TrialStatus.STOPPED, "values": None}

    def get_state(self) -> dict[str, Any]:
        """Returns what `oracle.json` holds."""
        return super().get_state() | {"ended_before": self._ended_before}

    def set_state(self, state: dict[str, Any]) -> None:
        """Takes up a stored search. The strategy catches up when it is next asked."""
        super().set_state(state)
        self._ended_before, self._proposer = state["ended_before"], None

    def _indices(self, trial: Trial) -> Indices:
        return indices_of(trial.hyperparameters.values, self._choices)

    def _ask(self, proposer: Proposer, ended: int) -> Indices | None:
        for trial in map(self.get_trial, self.end_order[self._num_told : ended]):
            completed = trial.status == TrialStatus.COMPLETED
            terms = list(map(trial.metrics.get_last_value, self._terms)) if completed else None
            proposer.tell(self._indices(trial), terms)
        self._num_told = ended
        self._waiting.append(proposer.ask())
        return self._waiting.popleft()
