"""The search of the paper: Gumbel-Softmax selection, guided by an LSTM estimator."""

import dataclasses
import numbers
from typing import Literal, Self

import numpy as np

from keras_pcs.strategies.base import Indices, Proposer, Space, Strategy
from keras_pcs.strategies.estimator import Estimator
from keras_pcs.strategies.memory import Memory
from keras_pcs.strategies.selection import Selection
from keras_pcs.strategies.settings import PRESETS, Settings

# Where α has settled, most draws repeat a trial. Ever wider noise then finds a new combination
# near the favoured ones, which a uniform draw would not.
_NOISE_WIDENINGS = (1.0, 1.25, 1.5, 2.0, 3.0, 5.0)
_DRAWS_PER_WIDENING = 8


@dataclasses.dataclass(frozen=True, kw_only=True)
class GumbelSearch(Strategy):
    """Learns from its trials which epochs suit each block, and tries more of those.

    After some random trials, a small LSTM is fitted to predict a combination's result. Its
    gradient then moves a Gumbel-Softmax distribution, from which each further trial is drawn.

    Args:
        warmup_trials: How many results are gathered at random before the estimator is used.
            `None` takes the preset's number: 16 by default, and 100 as published.
        preset: `"default"`, or `"published"` for the settings of Tao et al. (2023).

    Example:
        ```python
        search = keras_pcs.PredecessorCombinationSearch(
            model,
            "run",
            train_data=(x, y),
            validation_data=(x_val, y_val),
            strategy=keras_pcs.strategies.GumbelSearch(warmup_trials=30),
        )
        ```
    """

    warmup_trials: int | None = None
    preset: Literal["default", "published"] = "default"

    def __post_init__(self) -> None:
        if not isinstance(self.preset, str) or self.preset not in PRESETS:
            raise ValueError(
                f"`preset` must be one of {list(PRESETS)}. Received: preset={self.preset!r}"
            )
        count = self.warmup_trials
        if count is None:
            count = PRESETS[self.preset].warmup_trials
        if isinstance(count, bool) or not isinstance(count, numbers.Integral) or count < 1:
            raise ValueError(
                "`warmup_trials` must be a positive integer, or `None` for the preset's number. "
                f"Received: warmup_trials={count!r}"
            )
        # Settings that mean the same compare equal, and a NumPy integer would not fit in JSON.
        object.__setattr__(self, "warmup_trials", int(count))

    @classmethod
    def published(cls) -> Self:
        """Returns the search with the settings of the paper and of its authors' code.

        Its first 100 trials are random, and the paper runs 100 more.
        """
        return cls(preset="published")

    def _start(self, space: Space, seed: int) -> Proposer:
        settings = PRESETS[self.preset]
        if self.warmup_trials is not None:
            settings = dataclasses.replace(settings, warmup_trials=self.warmup_trials)
        return _GumbelProposer(space, seed, settings)


class _GumbelProposer(Proposer):
    def __init__(self, space: Space, seed: int, settings: Settings) -> None:
        super().__init__(space, seed)
        self._settings = settings
        self._memory = Memory(space, settings)
        self._models: tuple[Estimator, Selection] | None = None
        self._num_told = 0
        self._warmed_up = False
        # For each proposal that α made and that awaits its result: its noise, and its ρ.
        self._pending: dict[Indices, tuple[np.ndarray, np.ndarray]] = {}

    def _propose(self) -> Indices:
        if not self._warmed_up:
            return self._draw_unseen()
        _, selection = self._prepared_models()
        for widening in _NOISE_WIDENINGS:
            draws = widening * selection.draw_noise(_DRAWS_PER_WIDENING)
            for noise, indices in zip(draws, selection.pick(draws), strict=True):
                if indices not in self._seen:
                    self._pending[indices] = noise, selection.relax(noise)
                    return indices
        return self._draw_unseen()

    def _learn(self, indices: Indices, terms: tuple[float, ...] | None) -> None:
        settings = self._settings
        if self._space.num_combinations <= settings.warmup_trials:
            # The warm-up alone uses this space up, so the models would be built for nothing.
            return
        # Built at the first result, so that all tracing is over when the first trial is.
        estimator, selection = self._prepared_models()

        noise, choice = self._pending.pop(indices, (None, None))
        if choice is None or not settings.remember_relaxed:
            choice = np.arange(max(self._space.sizes)) == np.array(indices)[:, None]
        self._memory.add(choice, terms)
        self._num_told += 1
        if self._num_told < settings.warmup_trials or not self._memory.has_success:
            return

        estimator.learn(self._memory.choices(), self._memory.targets(), first=not self._warmed_up)
        selection.descend(estimator, noise)
        self._warmed_up = True

    def _prepared_models(self) -> tuple[Estimator, Selection]:
        if self._models is None:
            estimator = Estimator(self._space, self._settings, self._rng)
            selection = Selection(self._space, self._settings, self._rng)
            estimator.prepare()
            selection.prepare()
            self._models = estimator, selection
        return self._models
