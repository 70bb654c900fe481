"""The record of one candidate, and its form in JSON."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import msgspec

from keras_pcs.calibration.fit.scaling import fit_scaling
from keras_pcs.calibration.maps import (
    Calibration,
    calibration_from_dict,
    calibration_to_dict,
    rescale,
)
from keras_pcs.predecessors.combination import (
    OWN_RUN,
    Combination,
    Predecessor,
    Reference,
    predecessor_of,
)
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions
from keras_pcs.storage.json_files import to_builtins, to_text
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.objectives import Objective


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


def assess(
    candidate: Candidate,
    raw: Predictions,
    objective: Objective,
    method: str | None,
    screened: bool,
    fitted: Calibration | None = None,
) -> Record:
    """Calibrates and scores a candidate, as every other is. It may already have been `fitted`."""
    combination = candidate.combination or {}
    if len(raw) and raw.finite.all():
        calibration = fitted or fit_scaling(raw, method)
        calibrated = rescale(raw, calibration)
        terms = objective.terms(raw, calibrated)
        if math.isfinite(score := objective.score(terms)):
            trial = Trial(combination, score, *_figures(raw), _figures(calibrated), screened)
            return Record(candidate.kind, trial, terms, calibration)
    unknown = Figures(math.nan, math.nan, math.nan)
    trial = Trial(combination, math.inf, *unknown, unknown, screened)
    return Record(candidate.kind, trial, None, Calibration())


def _figures(predictions: Predictions) -> Figures:
    return Figures(scores.error(predictions), scores.ece(predictions), scores.nll(predictions))


# Their forms in journals and saved results, which `docs/formats.md` describes.


class _OfOtherRun(msgspec.Struct):
    run: int
    epoch: int | float


_SavedReference = int | float | _OfOtherRun
# The keys of a JSON object are text, so shares are pairs.
SavedCombination = dict[str, _SavedReference | list[tuple[_SavedReference, float]]]


class SavedTrial(msgspec.Struct):
    """A `Trial` as files hold it."""

    combination: SavedCombination
    score: float
    error: float
    ece: float
    nll: float
    calibrated: Figures
    screened: bool = False

    @classmethod
    def of(cls, trial: Trial) -> Self:
        """Returns a trial's form."""
        fields: dict[str, Any] = vars(trial) | {"combination": save_combination(trial.combination)}
        return cls(**fields)

    def restore(self) -> Trial:
        """Undoes `of`."""
        fields = msgspec.structs.asdict(self)
        fields["combination"] = restore_combination(self.combination)
        return Trial(**fields)


class _Line(msgspec.Struct):
    kind: str
    trial: SavedTrial
    terms: tuple[float, ...] | None
    temperature: float
    bias: list[float] | None
    tried: int = 1
    mix: SavedCombination | None = None
    stamp: dict[str, Any] | None = None
    by_label: list[list[float]] | msgspec.UnsetType = msgspec.UNSET
    outputs: list[dict[str, Any]] | msgspec.UnsetType = msgspec.UNSET


_CALIBRATION_PARTS = ("temperature", "bias", "by_label", "outputs")


def encode_line(record: Record) -> str:
    """Returns a record's line in a journal, without its end."""
    calibration = calibration_to_dict(record.calibration)
    line = _Line(
        kind=record.kind,
        trial=SavedTrial.of(record.trial),
        terms=record.terms,
        tried=record.tried,
        mix=None if record.mix is None else save_combination(record.mix),
        stamp=record.stamp,
        **{part: calibration[part] for part in _CALIBRATION_PARTS if part in calibration},
    )
    return to_text(line)


def decode_line(text: bytes | str) -> Record:
    """Undoes `encode_line`, and ignores any fields that it does not know.

    Raises:
        ValueError: If the text is no such line.
    """
    line = msgspec.convert(json.loads(text), _Line)
    parts = {part: getattr(line, part) for part in _CALIBRATION_PARTS}
    return Record(
        kind=line.kind,
        trial=line.trial.restore(),
        terms=line.terms,
        calibration=calibration_from_dict(
            {k: v for k, v in parts.items() if v is not msgspec.UNSET}
        ),
        tried=line.tried,
        mix=None if line.mix is None else restore_combination(line.mix),
        stamp=line.stamp,
    )


def save_combination(combination: Combination) -> SavedCombination:
    """Returns a combination's form. The epochs of the user's own run stay plain numbers."""

    def one(reference: Reference) -> _SavedReference:
        run, epoch = predecessor_of(reference)
        return epoch if run == OWN_RUN else _OfOtherRun(run, epoch)

    return {
        name: [(one(reference), share) for reference, share in choice.items()]
        if isinstance(choice, Mapping)
        else one(choice)
        for name, choice in combination.items()
    }


def restore_combination(saved: SavedCombination) -> Combination:
    """Undoes `save_combination`."""

    def one(named: _SavedReference) -> Reference:
        return (
            Predecessor(named.run, named.epoch).short if isinstance(named, _OfOtherRun) else named
        )

    return {
        name: {one(named): share for named, share in choice}
        if isinstance(choice, list)
        else one(choice)
        for name, choice in saved.items()
    }


def combination_to_json(combination: Combination | None) -> Any:
    """Returns what a file would hold, in Python's own types."""
    return None if combination is None else to_builtins(save_combination(combination))


def trial_to_json(trial: Trial) -> dict[str, Any]:
    """Returns what a file would hold, in Python's own types."""
    return to_builtins(SavedTrial.of(trial))
