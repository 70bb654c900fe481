"""The ensemble, which is a row of the summary and never the result."""

from collections.abc import Sequence

from keras_pcs.calibration.calibrators import calibrator_for_model
from keras_pcs.engine.blueprint import Blueprint
from keras_pcs.engine.ensemble import ENSEMBLE, joined
from keras_pcs.engine.student import Teacher
from keras_pcs.engine.working import WorkingModel
from keras_pcs.report.compare.rows import Row
from keras_pcs.search.outcome import Contender
from keras_pcs.study.study import Study


def ensemble_row(study: Study, members: Sequence[Teacher]) -> tuple[Contender, Row]:
    """Calibrates and scores the very model that the user would get."""
    working, holdout = (
        running(study.working.detached_blueprint(), members),
        study.data.split.holdout,
    )
    calibrator = calibrator_for_model(
        study.settings.method, working.network, working.heads, study.working.blueprint.sample
    )
    calibration, calibrated = calibrator.cross_fit(raw := working.predict(study.samples))
    row = Row(ENSEMBLE, raw, calibrated, eligible=False)
    if holdout:
        row = Row.of(ENSEMBLE, working.predict(holdout), calibration, eligible=False)
    return Contender({}, calibration, None, members), row


def running(blueprint: Blueprint, members: Sequence[Teacher]) -> WorkingModel:
    """Returns some networks' mean, ready to predict."""
    whole = joined(blueprint, members)
    return WorkingModel(whole.model, whole.sample, heads=whole.heads)


def describe_cost(members: Sequence[Teacher]) -> str:
    """Says what the row is, and what it costs."""
    return (
        f'The row "{ENSEMBLE}" is the mean of {len(members)} networks, so it costs {len(members)} '
        f'times as much to serve. It is never the result; `result.candidate("{ENSEMBLE}")` '
        "returns it."
    )
