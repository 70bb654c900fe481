"""What the user gets: each stage's best candidate is calibrated, and one of them is chosen."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from keras_pcs.calibration.calibrators import Calibrator
from keras_pcs.calibration.maps import describe, rescale
from keras_pcs.decisions.thresholds import fit_thresholds
from keras_pcs.engine.blueprint import Blueprint
from keras_pcs.engine.ensemble import ENSEMBLE
from keras_pcs.engine.members import out_of_fold
from keras_pcs.engine.student import Teacher
from keras_pcs.report.compare.judging_data import JudgingData
from keras_pcs.report.compare.rows import Lineup, Row
from keras_pcs.report.comparison import compare_rows, with_unmeasured_result
from keras_pcs.report.text.layout import Section
from keras_pcs.report.text.names import quoted
from keras_pcs.report.text.unmeasured import no_row
from keras_pcs.search.choice import Entrant, preferences
from keras_pcs.search.ensemble_row import describe_cost, ensemble_row
from keras_pcs.search.leaders import Leader, Leaders
from keras_pcs.search.other_outputs import describe_moves
from keras_pcs.search.outcome import Contender, Verdict
from keras_pcs.search.pixel_examples import take_pictures
from keras_pcs.study.candidate import Candidate
from keras_pcs.study.study import Study

_LEARNED = (
    "The result learned from validation labels, and does better on those samples than it will on "
    "new ones. Use other data to score it yourself or to tune a threshold."
)


class _Choice(NamedTuple):
    """The leader that was preferred, and the one that the user gets after the holdout's check."""

    preferred: str
    winner: str


def decide(
    study: Study,
    known: Leaders,
    blueprint: Callable[[], Blueprint],
    remarks: Sequence[str],
    notes: Sequence[Section],
    members: Sequence[Teacher] = (),
    student: Candidate | None = None,
) -> Verdict:
    """Chooses on predictions that nothing was fitted to. A holdout then checks the choice.

    Args:
        study: Its journal is open.
        known: Its leaders.
        blueprint: Returns what the result's models are built from, which takes a copy.
        remarks: For the summary's opening.
        notes: For its end.
        members: Those of the ensemble, if there is one.
        student: That of several folds. The validation samples cannot rank it, so it is preferred.
    """
    working, split, own = study.working, study.data.split, study.own.kind
    calibrator = known.calibrator
    leaders = {leader.ranked.name: leader for leader in map(known.of, study.leaders())}
    order = _order(study, leaders)
    unranked = _unranked(study, student, calibrator) if student else None
    if unranked and unranked.held:
        leaders[unranked.ranked.name], order = unranked, [unranked.ranked.name, *order]
    choice = _checked(study, leaders, order)
    contenders = {name: leader.contender for name, leader in leaders.items()}
    contenders[own], baseline = _baseline(study, calibrator, contenders[own])

    winner, chosen = leaders[choice.winner], contenders[choice.winner]
    returned = Row.of(choice.winner, winner.shown.raw, chosen.calibration).calibrated
    thresholds = _thresholds(leaders[own], winner, chosen)
    samples = split.holdout or study.samples
    study.loader.load(winner.candidate)
    pictures = list(take_pictures(working, samples, returned, chosen.calibration))
    moves = describe_moves(working, contenders[own], chosen, samples)
    rows = [leader.shown for leader in leaders.values()]
    if members:
        contenders[ENSEMBLE], row = ensemble_row(study, blueprint(), members)
        rows += [row] if row else []
        notes = [*notes, describe_cost(members) if row else no_row(ENSEMBLE)]
    comparison = compare_rows(
        Lineup(rows, choice.winner, baseline, returned, thresholds),
        study.settings.objective,
        _judging_data(study, choice),
        remarks=remarks,
        notes=[*notes, *_explain(choice, own, winner), *_rough_rows(leaders), *moves],
        pictures=pictures,
        seed=study.settings.seed,
    )
    if not unranked or unranked.held:
        return Verdict(contenders, choice.winner, comparison, thresholds)
    name, chosen = unranked.ranked.name, unranked.contender
    comparison = with_unmeasured_result(comparison, name, notes)
    thresholds = _thresholds(leaders[own], unranked, chosen)
    return Verdict(contenders | {name: chosen}, name, comparison, thresholds)


def _unranked(study: Study, student: Candidate, calibrator: Calibrator) -> Leader:
    """Gives the folds' student the calibration that its teachers need on their own folds.

    Its predictions of the ranking samples serve only the thresholds, which read no label.
    """
    name, holdout = student.kind, study.data.split.holdout
    calibration = calibrator.fit(out_of_fold(list(study.others.members.values())))
    held = None
    if study.has_fresh_holdout:
        held = Row.of(name, study.predict(student, holdout), calibration)
    contender = Contender(study.loader.weights(student), calibration, None)
    return Leader(student, contender, Row.of(name, study.predict(student), calibration), held)


def _order(study: Study, leaders: Mapping[str, Leader]) -> list[str]:
    """Returns the rows that are preferred, the best first."""
    if study.data.split.kind is None:
        return [study.recipes[min(study.leaders(), key=lambda record: record.standing).kind].title]
    entrants = [Entrant(leader.ranked, leader.crossed) for leader in leaders.values()]
    return preferences(entrants, study.settings.objective, study.settings.seed)


def _checked(study: Study, leaders: Mapping[str, Leader], order: list[str]) -> _Choice:
    objective, own = study.settings.objective, study.own.kind
    if not study.data.split.holdout:
        return _Choice(order[0], order[0])

    def score(name: str) -> float:
        return objective(leaders[name].shown.raw, leaders[name].shown.calibrated)

    return _Choice(
        order[0], next(name for name in order if name == own or score(name) < score(own))
    )


def _baseline(study: Study, calibrator: Calibrator, own: Contender) -> tuple[Contender, str]:
    """Returns the user's model as they would calibrate it, and what the summary calls that."""
    name = describe(own.calibration)
    if study.data.split.ranking is study.data.split.validation:
        return own, name
    # Without a search, the user would calibrate on the holdout too. That is what they get if their
    # model wins, and what the result is set against from here on. One name must hold for both.
    free = calibrator.fit(study.data.baseline)
    name = name if describe(free) == name else "your calibrated model"
    return dataclasses.replace(own, calibration=free), name


def _thresholds(own: Leader, winner: Leader, chosen: Contender) -> list[np.ndarray]:
    """Returns, for each output, those at which the result decides as the user's model did."""
    unflattered = rescale(winner.ranked.raw, chosen.calibration)
    return list(map(fit_thresholds, own.ranked.raw.by_output(), unflattered.by_output()))


def _judging_data(study: Study, choice: _Choice) -> JudgingData:
    split = study.data.split
    return JudgingData(
        "the holdout" if split.holdout else "the validation data",
        independent=split.kind is not None,
        chosen_here=split.kind == "auto" or choice.winner not in (choice.preferred, study.own.kind),
        class_names=study.data.class_names,
    )


def _explain(choice: _Choice, own: str, winner: Leader) -> Iterator[str]:
    if choice.winner != choice.preferred:
        instead = "your own model" if choice.winner == own else f"the next best ({choice.winner})"
        yield f"The winner ({choice.preferred}) lost on the holdout, so you get {instead}."
    if winner.crossed:
        yield _LEARNED


def _rough_rows(leaders: Mapping[str, Leader]) -> Iterator[str]:
    if names := [quoted(name) for name, leader in leaders.items() if leader.is_rough]:
        yield (
            "With this many predictions the full calibration is slow. So the rows that had clearly "
            f"lost to your model got only a temperature, and may look worse: {', '.join(names)}."
        )
