"""The record of one candidate."""

import dataclasses
import enum
import math
from typing import Any, NamedTuple, Self

import numpy as np

from keras_pcs.calibration import scores
from keras_pcs.calibration.predictions import Predictions
from keras_pcs.calibration.scaling import Calibration, fit_scaling, rescale
from keras_pcs.predecessors.reader import Combination
from keras_pcs.search.objectives import Objective


class Kind(enum.StrEnum):
    """Where a candidate came from. Journals hold these values."""

    BEFORE = "your model"
    EARLY_STOPPING = "early stopping"
    AVERAGE = "plain average"
    TRIAL = "trial"
    FINALIST = "finalist"  # A screened trial, scored again in full.
    BLEND = "blend"


class Figures(NamedTuple):
    """Error and ECE as fractions, and NLL."""

    error: float
    ece: float
    nll: float


@dataclasses.dataclass(frozen=True)
class Trial:
    """How one combination did on the validation data, less the holdout.

    Attributes:
        combination: The epoch of each block that was searched.
        score: The objective. Lower is better, and a failed trial's is infinite.
        error: Before calibration, as a fraction.
        ece: Likewise.
        nll: Likewise.
        calibrated: The same three after calibration.
        screened: Whether it was only estimated, on fewer samples and without fine-tuning.
    """

    combination: Combination
    score: float
    error: float
    ece: float
    nll: float
    calibrated: Figures
    screened: bool = False

    @property
    def failed(self) -> bool:
        """Whether its predictions or its score were not finite."""
        return not math.isfinite(self.score)


@dataclasses.dataclass(frozen=True)
class Record:
    """A trial with what the search itself needs of it.

    Attributes:
        kind: Where it came from.
        trial: Its figures.
        terms: The objective's terms, or None if it failed.
        calibration: What was fitted to its predictions.
        allowance: What is taken off its score when it is ranked.
        num_groups: Of a blend, into how many groups the epochs were averaged.
    """

    kind: Kind
    trial: Trial
    terms: tuple[float, ...] | None
    calibration: Calibration
    allowance: float = 0.0
    num_groups: int = 0

    @property
    def standing(self) -> float:
        """What it is ranked by. A screened trial is not ranked."""
        return math.inf if self.trial.screened else self.trial.score - self.allowance

    def to_json(self) -> dict[str, Any]:
        """Returns the journal's form. JSON keys are text, so shares become pairs."""
        combination = {
            part: list(choice.items()) if isinstance(choice, dict) else choice
            for part, choice in self.trial.combination.items()
        }
        bias = self.calibration.bias
        return {
            "kind": self.kind,
            "trial": {**vars(self.trial), "combination": combination},
            "terms": self.terms,
            "temperature": self.calibration.temperature,
            "bias": None if bias is None else bias.tolist(),
            "allowance": self.allowance,
            "num_groups": self.num_groups,
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """Reads the journal's form."""
        trial = fields["trial"]
        combination = {
            part: dict(choice) if isinstance(choice, list) else choice
            for part, choice in trial["combination"].items()
        }
        return cls(
            Kind(fields["kind"]),
            Trial(
                **{**trial, "combination": combination, "calibrated": Figures(*trial["calibrated"])}
            ),
            fields["terms"] and tuple(fields["terms"]),
            Calibration(fields["temperature"], fields["bias"]),
            fields["allowance"],
            fields["num_groups"],
        )


@dataclasses.dataclass(frozen=True)
class Scorer:
    """Calibrates and scores every candidate in the same way."""

    objective: Objective
    method: str | None

    def __call__(
        self, kind: Kind, combination: Combination, raw: Predictions, *, screened: bool = False
    ) -> Record:
        if np.isfinite(raw.logits).all():
            calibration = fit_scaling(raw, self.method)
            calibrated = rescale(raw, calibration)
            terms = self.objective.terms(raw, calibrated)
            score = self.objective.score(terms)
            if math.isfinite(score):
                trial = Trial(combination, score, *_figures(raw), _figures(calibrated), screened)
                return Record(kind, trial, terms, calibration)
        unknown = Figures(math.nan, math.nan, math.nan)
        return Record(
            kind, Trial(combination, math.inf, *unknown, unknown, screened), None, Calibration()
        )


def _figures(predictions: Predictions) -> Figures:
    return Figures(scores.error(predictions), scores.ece(predictions), scores.nll(predictions))
