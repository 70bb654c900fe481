"""The search of the paper: Gumbel-Softmax selection, guided by an LSTM estimator."""

import dataclasses
import itertools
import numbers
from collections.abc import Iterator
from typing import Literal, cast

import numpy as np

from keras_pcs.strategies.base import Indices, Proposer, Space, Strategy
from keras_pcs.strategies.estimator import Estimator
from keras_pcs.strategies.memory import Memory
from keras_pcs.strategies.selection import Selection
from keras_pcs.strategies.settings import PRESETS, Settings
from keras_pcs.strategies.surrogate import Surrogate

# Where α has settled, most draws repeat a trial. Ever wider noise then finds a new combination
# near the favoured ones, which a uniform draw would not.
_NOISE_WIDENINGS = (1.0, 1.25, 1.5, 2.0, 3.0, 5.0)
_DRAWS_PER_WIDENING = 8
# How far a neighbour of the best trial strays, as a share of each block's epochs.
_NEIGHBOUR_DEVIATIONS = (0.03, 0.1, 0.3)


@dataclasses.dataclass(frozen=True, kw_only=True)
class GumbelSearch(Strategy):
    """Learns from its trials which epochs suit each block, and tries more of those.

    After some random trials, a small LSTM is fitted to predict a combination's result. Its
    gradient then moves a Gumbel-Softmax distribution, from which candidates are drawn. A Gaussian
    process chooses each further trial among those and the neighbours of the best so far.

    Args:
        warmup_trials: How many results are gathered at random before the estimator is used.
            `None` takes the preset's number: 10 by default, and 100 as published.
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

    def start(self, space: Space, seed: int) -> Proposer:
        count = cast(int, self.warmup_trials)
        settings = dataclasses.replace(PRESETS[self.preset], warmup_trials=count)
        return _GumbelProposer(space, seed, settings)


class _GumbelProposer(Proposer):
    def __init__(self, space: Space, seed: int, settings: Settings) -> None:
        super().__init__(space, seed)
        self._settings = settings
        self._memory = Memory(space, settings)
        self._models: tuple[Estimator, Selection] | None = None
        self._num_told = 0
        self._traced = self._warmed_up = False
        self._surrogate = Surrogate(space)
        # Each proposal that awaits its result. With it are its noise and its ρ, if it is one draw.
        self._pending: dict[Indices, tuple[np.ndarray, np.ndarray] | None] = {}

    def _propose(self) -> Indices:
        count, draw = self._settings.num_candidates, None
        if not self._warmed_up:
            indices = self._draw_unseen()
        elif count is not None:
            drawn = [indices for indices, _ in itertools.islice(self._unseen_draws(count), count)]
            candidates = drawn + self._unseen_neighbours(count // 2) or [self._draw_unseen()]
            indices = self._surrogate.choose(candidates, list(self._pending))
        elif first := next(self._unseen_draws(_DRAWS_PER_WIDENING), None):
            indices, noise = first
            draw = noise, self._built_models()[1].relax(noise)
        else:
            indices = self._draw_unseen()
        self._pending[indices] = draw
        return indices

    def _unseen_draws(self, batch_size: int) -> Iterator[tuple[Indices, np.ndarray]]:
        """Yields new combinations from α, each with the noise that selected it."""
        _, selection = self._built_models()
        for widening in _NOISE_WIDENINGS:
            draws = widening * selection.draw_noise(batch_size)
            for noise, indices in zip(draws, selection.pick(draws), strict=True):
                if indices not in self._seen:
                    yield indices, noise

    def _unseen_neighbours(self, count: int) -> list[Indices]:
        """Draws around the best trial, in finer steps than the estimator can tell apart."""
        last = np.array(self._space.sizes) - 1
        deviations = self._rng.choice(_NEIGHBOUR_DEVIATIONS, (count, 1)) * last
        near = np.rint(self._rng.normal(self._surrogate.best, deviations)).clip(0, last)
        return [row for row in map(tuple, near.astype(int).tolist()) if row not in self._seen]

    def _learn(self, indices: Indices, terms: tuple[float, ...] | None) -> None:
        settings = self._settings
        if self._space.num_combinations <= settings.warmup_trials:
            # The warm-up alone uses this space up, so the models would be built for nothing.
            return
        estimator, selection = self._built_models()
        self._num_told += 1
        # Traced at the first result, so that all tracing is over when the first trial is. The last
        # planned result comes too late to teach anything.
        needed = max(self._space.budget - 1, self._num_told) >= settings.warmup_trials
        if needed and not self._traced:
            estimator.prepare()
            selection.prepare()
            self._traced = True

        noise, choice = self._pending.pop(indices, None) or (None, None)
        if choice is None or not settings.remember_relaxed:
            choice = np.arange(max(self._space.sizes)) == np.array(indices)[:, None]
        self._memory.add(choice, terms)
        self._surrogate.add(indices, terms)
        if self._num_told < settings.warmup_trials or not self._memory.has_success:
            return

        estimator.learn(self._memory.choices(), self._memory.targets(), first=not self._warmed_up)
        selection.descend(estimator, noise)
        self._warmed_up = True

    def _built_models(self) -> tuple[Estimator, Selection]:
        if self._models is None:
            estimator = Estimator(self._space, self._settings, self._rng)
            selection = Selection(self._space, self._settings, self._rng)
            self._models = estimator, selection
        return self._models
