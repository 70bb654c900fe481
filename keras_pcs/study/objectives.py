"""The objectives, and one form for them all."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from keras_pcs.report.compare.intervals import standard_error
from keras_pcs.report.compare.rows import Row
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions


@dataclasses.dataclass(frozen=True)
class NLL:
    """Negative log-likelihood, the default. It is a proper score: only the truth minimises it.

    Args:
        calibrated: Whether to score predictions after calibration, as they will be used.
    """

    calibrated: bool = True


@dataclasses.dataclass(frozen=True)
class ErrorPlusECE:
    """The paper's objective, `error + weight * ECE`, before calibration.

    It is no proper score. With 1% positives, always saying 1% beats the best possible model.

    Args:
        weight: The paper's λ.
    """

    weight: float = 25.0

    def __post_init__(self) -> None:
        if not 0 <= self.weight < math.inf:
            raise ValueError(f"`weight` must be zero or more. Received: {self.weight!r}.")


ObjectiveSpec = NLL | ErrorPlusECE | Callable[[np.ndarray, np.ndarray, np.ndarray], float] | None


@dataclasses.dataclass(frozen=True)
class Objective:
    """Any objective, as a weighted sum of terms that a strategy can learn apart.

    Attributes:
        spec: The user's argument.
        name: For the report.
        terms: Computes them from the predictions before and after calibration.
        term_weights: One for each term.
        calibrated: Whether it looks at the predictions after calibration.
    """

    spec: ObjectiveSpec
    name: str
    terms: Callable[[Predictions, Predictions], tuple[float, ...]]
    term_weights: tuple[float, ...] = (1.0,)
    calibrated: bool = True

    def __call__(self, raw: Predictions, calibrated: Predictions) -> float:
        return self.score(self.terms(raw, calibrated))

    @property
    def is_nll(self) -> bool:
        """Whether it is an NLL, with or without calibration."""
        return isinstance(self.spec, NLL)

    def gain(self, row: Row, rival: Row, seed: int) -> tuple[float, float]:
        """Returns how much better `row` scores than `rival`, and the standard error of that."""
        gain = self(rival.raw, rival.calibrated) - self(row.raw, row.calibrated)
        return gain, standard_error(row, rival, None if self.spec == NLL() else self, seed)

    def lead(self, row: Row, rival: Row, seed: int) -> float:
        """Returns by how many standard errors `row` scores better than `rival`."""
        gain, error = self.gain(row, rival, seed)
        return gain / max(error, 1e-12)

    def score(self, terms: tuple[float, ...]) -> float:
        """Returns the weighted sum of the terms."""
        return float(np.dot(terms, self.term_weights))


def read_objective(spec: ObjectiveSpec) -> Objective:
    """Reads the user's `objective` argument."""
    if spec is None or spec == NLL():
        return Objective(NLL(), "NLL", lambda raw, calibrated: (scores.nll(calibrated),))
    if isinstance(spec, NLL):
        return Objective(
            spec, "uncalibrated NLL", lambda raw, calibrated: (scores.nll(raw),), calibrated=False
        )
    if isinstance(spec, ErrorPlusECE):
        return Objective(
            spec,
            f"error + {spec.weight:g} ECE",
            lambda raw, calibrated: (scores.error(raw), scores.ece(raw)),
            (1.0, float(spec.weight)),
            calibrated=False,
        )
    if isinstance(spec, type) or not callable(spec):
        raise TypeError(
            "`objective` must be `objectives.NLL()`, `objectives.ErrorPlusECE()` or a function "
            f"`(y_true, probabilities, sample_weight) -> float`. Received: {spec!r}."
        )
    return Objective(
        spec, "objective", lambda raw, p: (float(spec(p.labels, p.probabilities, p.weights)),)
    )
