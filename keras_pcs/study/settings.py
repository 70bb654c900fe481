"""The search's arguments that say how to search, checked before any data are read."""

import dataclasses
import math
import numbers
from typing import Any, Self

from keras_pcs.calibration.fit.scaling import check_method
from keras_pcs.engine.cache import usual_cache_bytes
from keras_pcs.engine.fine_tuning import FineTuning
from keras_pcs.perturbations.menu import read_perturb
from keras_pcs.strategies import GumbelSearch
from keras_pcs.strategies.base import Strategy
from keras_pcs.study.objectives import Objective, ObjectiveSpec, read_objective

NEEDS_AUTO = 'is used only with `fine_tune="auto"`. Leave one of the two out.'


@dataclasses.dataclass(frozen=True)
class SearchSettings:
    """The arguments of those names, with their defaults filled in.

    Attributes:
        fine_tuning: None where no weight may be trained.
        screened: Whether `fine_tune` is "auto", so that trials are only estimated.
        perturb: "auto", None or the user's function.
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
    perturb: Any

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
        perturb: Any = "auto",
    ) -> Self:
        """Reads the user's arguments, and refuses those that cannot work."""
        check_method(calibration)
        check_counts(0, cache_bytes=cache_bytes, seed=seed)
        if seed is None:
            raise ValueError("`seed` must be an integer, so that the search can resume.")
        if callable(perturb) and fine_tune != "auto":
            raise ValueError(f"`perturb` {NEEDS_AUTO}")
        return cls(
            read_objective(objective),
            _read_strategy(strategy),
            _read_fine_tune(fine_tune),
            fine_tune == "auto",
            bool(blend),
            calibration,
            usual_cache_bytes() if cache_bytes is None else int(cache_bytes),
            int(seed),
            read_perturb(perturb),
        )


def check_counts(least: int, **values: int | None) -> None:
    """Refuses arguments that are neither None nor an integer of at least `least`."""
    for name, value in values.items():
        if value is not None and not (isinstance(value, numbers.Integral) and value >= least):
            raise ValueError(f"`{name}` must be an integer, {least} or more. Received: {value!r}.")


def check_amounts(**values: float | None) -> None:
    """Refuses arguments that are neither None nor a finite number of at least zero."""
    for name, value in values.items():
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if value is not None and not (is_number and 0 <= value < math.inf):
            raise ValueError(f"`{name}` must be zero or more. Received: {value!r}.")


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
