"""The search's arguments that say how to search, checked before any data are read."""

import dataclasses
import numbers
from typing import Any, Self

from keras_pcs.calibration.fit.scaling import check_method
from keras_pcs.engine.cache import usual_cache_bytes
from keras_pcs.engine.fine_tuning import FineTuning
from keras_pcs.strategies import GumbelSearch
from keras_pcs.strategies.base import Strategy
from keras_pcs.study.objectives import Objective, ObjectiveSpec, read_objective


@dataclasses.dataclass(frozen=True)
class SearchSettings:
    """The arguments of those names, with their defaults filled in.

    Attributes:
        fine_tuning: None where no weight may be trained.
        screened: Whether `fine_tune` is "auto", so that trials are only estimated.
        method: The argument `calibration`.
    """

    objective: Objective
    strategy: Strategy
    fine_tuning: FineTuning | None
    screened: bool
    blend: bool
    method: str | None
    cache_bytes: int
    seed: int

    @classmethod
    def read(
        cls,
        objective: ObjectiveSpec,
        strategy: Strategy | None,
        fine_tune: Any,
        blend: bool,
        calibration: str | None,
        cache_bytes: int | None,
        seed: int,
    ) -> Self:
        """Reads the user's arguments, and refuses those that cannot work."""
        check_method(calibration)
        check_counts(0, cache_bytes=cache_bytes, seed=seed)
        if seed is None:
            raise ValueError("`seed` must be an integer, so that the search can resume.")
        return cls(
            read_objective(objective),
            _read_strategy(strategy),
            _read_fine_tune(fine_tune),
            fine_tune == "auto",
            bool(blend),
            calibration,
            usual_cache_bytes() if cache_bytes is None else int(cache_bytes),
            int(seed),
        )


def check_counts(least: int, **values: int | None) -> None:
    """Refuses arguments that are neither None nor an integer of at least `least`."""
    for name, value in values.items():
        if value is not None and not (isinstance(value, numbers.Integral) and value >= least):
            raise ValueError(f"`{name}` must be an integer, {least} or more. Received: {value!r}.")


def _read_strategy(strategy: Strategy | None) -> Strategy:
    if strategy is not None and not isinstance(strategy, Strategy):
        raise TypeError(
            "`strategy` must be `strategies.GumbelSearch()` or `strategies.RandomSearch()`. "
            f"Received: {strategy!r}."
        )
    return strategy or GumbelSearch()


def _read_fine_tune(fine_tune: Any) -> FineTuning | None:
    if fine_tune is None or isinstance(fine_tune, FineTuning):
        return fine_tune
    if fine_tune != "auto":
        raise TypeError(
            f'`fine_tune` must be "auto", a `FineTuning` or None. Received: {fine_tune!r}.'
        )
    return FineTuning()
