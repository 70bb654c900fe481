"""What the user gets, decided from the records."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from keras_pcs.calibration.scaling import Calibration
from keras_pcs.predecessors.reader import Combination
from keras_pcs.report.comparison import Comparison
from keras_pcs.search.tabulating import row_of, tabulate
from keras_pcs.study.study import Study


@dataclasses.dataclass(frozen=True)
class Contender:
    """One row of the summary: all its weights, its calibration, and the epochs that it is from."""

    weights: Mapping[int, np.ndarray]
    calibration: Calibration
    combination: Combination | None


@dataclasses.dataclass(frozen=True)
class Verdict:
    """Each stage's best candidate by name, the user's own first, and which of them won."""

    contenders: Mapping[str, Contender]
    winner: str
    comparison: Comparison


def decide(study: Study, notes: Sequence[str]) -> Verdict:
    """Sets the best candidate against the user's own model, on samples that did not choose it."""
    leaders = {study.stage(record.kind).title: record for record in study.leaders()}
    own, winner = study.own.kind, min(leaders, key=lambda name: leaders[name].standing)
    holdout, rows, contenders = study.split.holdout, {}, {}
    for name, record in leaders.items():
        candidate = study.candidate(record)
        rows[name] = row_of(name, study.predict(candidate, holdout), record.calibration)
        mix = None if name == own else study.loader.in_store_terms(record.trial.combination)
        contenders[name] = Contender(study.loader.weights(candidate), record.calibration, mix)

    scores = {name: study.objective(row.raw, row.calibrated) for name, row in rows.items()}
    if holdout is None:
        if winner == "blend":
            notes = [*notes, "The blend was fitted to these samples."]
        # With nothing to check it, the blend gets no allowance against the user's own model.
        winner = winner if leaders[winner].trial.score < leaders[own].trial.score else own
    elif winner != own and not scores[winner] < scores[own]:
        notes = [*notes, f"The winner ({winner}) lost on the holdout, so you get your own model."]
        winner = own
    comparison = tabulate(
        list(rows.values()),
        winner,
        study.objective,
        leaders[own].calibration,
        data_name="the validation data" if holdout is None else "the holdout",
        independent=holdout is not None,
        notes=notes,
        seed=study.seed,
    )
    if study.split.fraction:
        # Without a search, the user would calibrate on the holdout too. That is what they get if
        # their model wins, and what the result is set against from here on.
        free = study.score(study.own, study.predict(study.own, study.split.validation))
        contenders[own] = dataclasses.replace(contenders[own], calibration=free.calibration)
    return Verdict(contenders, winner, comparison)
