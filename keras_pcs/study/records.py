"""The record of one candidate."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from keras_pcs.calibration.fit.scaling import fit_scaling
from keras_pcs.calibration.maps import (
    Calibration,
    calibration_from_dict,
    calibration_to_dict,
    rescale,
)
from keras_pcs.predecessors.reader import Combination
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.objectives import Objective

_FURTHER_PARTS = ("by_label", "outputs")  # Of a calibration. Most have neither.


class Figures(NamedTuple):
    """Error and ECE as fractions, and NLL."""

    error: float
    ece: float
    nll: float


@dataclasses.dataclass(frozen=True)
class Trial:
    """How one combination did on the validation data, less any holdout.

    Attributes:
        combination: The epoch of each block that was searched. With `fine_tune="auto"`, the block
            was its mean over a window around that epoch.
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
        kind: That of its stage.
        trial: Its figures.
        terms: The objective's terms, or None if it failed.
        calibration: The temperature and bias with which it was scored.
        tried: Of how many candidates, all scored on the same samples, it was the pick.
        mix: Its shares of the store, where the trial's combination only stands for them.
        stamp: Its stage's settings and version. None for a record of format version 1.
    """

    kind: str
    trial: Trial
    terms: tuple[float, ...] | None
    calibration: Calibration
    tried: int = 1
    mix: Combination | None = None
    stamp: dict[str, Any] | None = None

    @property
    def standing(self) -> float:
        """What it is ranked by. A screened trial is not ranked."""
        return math.inf if self.trial.screened else self.trial.score

    def to_json(self) -> dict[str, Any]:
        """Returns the journal's form."""
        bias, whole = self.calibration.bias, calibration_to_dict(self.calibration)
        return {key: whole[key] for key in _FURTHER_PARTS if key in whole} | {
            "kind": self.kind,
            "trial": trial_to_json(self.trial),
            "terms": self.terms,
            "temperature": self.calibration.temperature,
            "bias": None if bias is None else bias.tolist(),
            "tried": self.tried,
            "mix": combination_to_json(self.mix),
            "stamp": self.stamp,
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """Reads the journal's form."""
        parts = ("temperature", "bias", *_FURTHER_PARTS)
        return cls(
            fields["kind"],
            trial_from_json(fields["trial"]),
            fields["terms"] and tuple(fields["terms"]),
            calibration_from_dict({key: fields[key] for key in parts if key in fields}),
            fields.get("tried", 1),
            combination_from_json(fields.get("mix")),
            fields.get("stamp"),
        )


def assess(
    candidate: Candidate, raw: Predictions, objective: Objective, method: str | None, screened: bool
) -> Record:
    """Calibrates and scores a candidate, as every other is."""
    combination = candidate.combination or {}
    if len(raw) and np.isfinite(raw.logits).all():
        calibration = fit_scaling(raw, method)
        calibrated = rescale(raw, calibration)
        terms = objective.terms(raw, calibrated)
        if math.isfinite(score := objective.score(terms)):
            trial = Trial(combination, score, *_figures(raw), _figures(calibrated), screened)
            return Record(candidate.kind, trial, terms, calibration)
    unknown = Figures(math.nan, math.nan, math.nan)
    trial = Trial(combination, math.inf, *unknown, unknown, screened)
    return Record(candidate.kind, trial, None, Calibration())


def combination_to_json(parts: Combination | None) -> Any:
    """JSON keys are text, so shares become pairs."""
    return parts and {p: [*c.items()] if isinstance(c, Mapping) else c for p, c in parts.items()}


def combination_from_json(parts: Any) -> Any:
    """Undoes `combination_to_json`."""
    return parts and {p: dict(c) if isinstance(c, list) else c for p, c in parts.items()}


def trial_to_json(trial: Trial) -> dict[str, Any]:
    """Returns a trial's fields."""
    return vars(trial) | {"combination": combination_to_json(trial.combination)}


def trial_from_json(fields: dict[str, Any]) -> Trial:
    """Undoes `trial_to_json`."""
    fields = fields | {"calibrated": Figures(*fields["calibrated"])}
    fields["combination"] = combination_from_json(fields["combination"])
    return Trial(**fields)


def _figures(predictions: Predictions) -> Figures:
    return Figures(scores.error(predictions), scores.ece(predictions), scores.nll(predictions))
