"""What a reviewer needs in order to know which model and which search a page is about."""

import datetime
from typing import Any

from keras_pcs.calibration.maps import Calibration, describe
from keras_pcs.models.heads.name_tags import untagged_name
from keras_pcs.report.comparison import Comparison, findings_of, with_facts
from keras_pcs.report.text.layout import shorten
from keras_pcs.search.outcome import SearchOutcome
from keras_pcs.study.objectives import read_objective

_MOST_NAMES = 30


def identified(comparison: Comparison, outcome: SearchOutcome, **fingerprints: str) -> Comparison:
    """Returns a comparison whose page names the model, today's date and the search's settings."""
    settings, contenders = outcome.settings, outcome.verdict.contenders
    names, objective = findings_of(comparison).class_names, outcome.objective
    facts = {
        "Model": untagged_name(outcome.blueprint.model),
        "Date": f"{datetime.datetime.now(datetime.UTC):%Y-%m-%d} (UTC)",
        "Classes": names and _listed(names),
        "Result's calibration": _calibration(contenders[outcome.verdict.winner].calibration),
        "Baseline's calibration": _calibration(next(iter(contenders.values())).calibration),
        "Candidates": ", ".join(contenders),
        "Search": _pairs(
            objective=objective and read_objective(objective).name,
            **({"strategy": settings["strategy"][0]} if outcome.trials else {}),
            trials=len(outcome.trials),
            **{key: settings[key] for key in ("calibration", "holdout", "seed")},
        ),
        "Fine-tuning": _fine_tuning(settings),
        "Fingerprints": _pairs(
            **{key: settings[key] for key in ("model", "train_data", "validation_data")},
            **fingerprints,
        ),
        "Versions": _pairs(**outcome.versions),
    }
    return with_facts(comparison, [(key, text) for key, text in facts.items() if text])


def _listed(names: list[str]) -> str:
    shown = ", ".join(f"{k}: {shorten(name, 60)}" for k, name in enumerate(names[:_MOST_NAMES]))
    return f"{shown}, and {len(names) - _MOST_NAMES:,} more" if names[_MOST_NAMES:] else shown


def _calibration(calibration: Calibration) -> str:
    if calibration == Calibration():
        return "none"
    if calibration.outputs is not None:
        return " | ".join(map(_calibration, calibration.outputs))
    text = f"{describe(calibration)}; temperature {calibration.temperature:.3g}"
    if calibration.bias is not None and len(calibration.bias) == 2:
        text += f", bias {calibration.bias[1]:+.3g}"
    return text


def _fine_tuning(settings: dict[str, Any]) -> str:
    if not (tuning := settings["fine_tune"]):
        return "none"
    if settings["screened"]:
        return "auto"
    return _pairs(**tuning["optimizer"], **{k: tuning[k] for k in ("epochs", "steps_per_epoch")})


def _pairs(**values: Any) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())
