"""The ensemble, which is a row of the summary and never the result."""

from collections.abc import Sequence

from keras_pcs.calibration.maps import Calibration
from keras_pcs.engine.blueprint import Blueprint
from keras_pcs.engine.ensemble import ENSEMBLE, joined, running
from keras_pcs.engine.student import Teacher
from keras_pcs.report.compare.rows import Row
from keras_pcs.search.outcome import Contender
from keras_pcs.study.study import Study


def ensemble_row(
    study: Study, blueprint: Blueprint, members: Sequence[Teacher]
) -> tuple[Contender, Row | None]:
    """Calibrates and scores the very model that the user would get, if any samples can."""
    holdout, calibration, row = study.data.split.holdout, Calibration(), None
    if study.others.folds and not study.has_fresh_holdout:
        return Contender({}, calibration, None, members), None
    working = running(joined(blueprint, members))
    if not study.others.folds:
        raw = working.predict(study.samples)
        calibration, calibrated = working.calibrator(study.settings.method).cross_fit(raw)
        # Its members were selected on these samples.
        row = Row(ENSEMBLE, raw, calibrated, max(len(study.others.members), 1), eligible=False)
    if holdout:
        row = Row.of(ENSEMBLE, working.predict(holdout), calibration, eligible=False)
    return Contender({}, calibration, None, members), row


def describe_cost(members: Sequence[Teacher]) -> str:
    """Says what the row is, and what it costs."""
    count = len(members)
    what = f"the mean of {count} networks, so it costs {count} times as much to serve"
    if count == 1:
        what = "one of your models alone, since no other added to it"
    elif any(member.blueprint for member in members):
        what = f"the mean of {count} of your models, and costs as much to serve as they all do"
    return (
        f'The row "{ENSEMBLE}" is {what}. It is never the result; '
        f'`result.candidate("{ENSEMBLE}")` returns it.'
    )
