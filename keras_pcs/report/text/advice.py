"""What to do next: a sentence for whoever decides, and a step for whoever writes the code."""

from typing import NamedTuple

from keras_pcs.report.compare.decisions import Change
from keras_pcs.report.compare.measurements import Measurements
from keras_pcs.report.compare.outcome import MARGIN
from keras_pcs.report.compare.rivals import Rival
from keras_pcs.report.compare.subgroups import is_off
from keras_pcs.report.text.decisions import caution, needs_threshold
from keras_pcs.report.text.names import listed, quoted

_HARM = 1.25  # A calibration seldom costs more than a few percent by chance.
_AGAIN = "search again with validation data like these"
_RECALIBRATE = (
    "correct its probabilities on recent samples, with `keras_pcs.calibrate(result.model, ...)`. "
    "Then check that on other recent samples, with `result.compare(..., models=...)`"
)


class Advice(NamedTuple):
    """The page's headline, and what follows "Next:" in the summary."""

    recommendation: str
    step: str


def advise(measured: Measurements) -> Advice:
    """Returns the first advice that applies."""
    return _on_rivals(measured) or _on_harm(measured) or _on_faults(measured) or _to_ship(measured)


def _is_final(measured: Measurements) -> bool:
    return measured.data.final and measured.data.independent


def _on_rivals(measured: Measurements) -> Advice | None:
    if not measured.rivals:
        return None
    if not measured.data.independent:
        return Advice(
            "Do not decide on these data: they helped to make the deployed model.",
            "compare again, on samples that neither trained nor chose any of these models",
        )
    is_faulty, least = measured.assessment.is_off, MARGIN * abs(measured.judgement.result_score)

    def is_worth(rival: Rival) -> bool:
        """A model that is clearly off is replaced on less evidence than a sound one."""
        is_large, is_clear = -rival.change.estimate >= least, rival.outcome == "better"
        is_nearer = not rival.assessment.is_off or rival.assessment.size < measured.assessment.size
        return (is_clear and (is_large or is_faulty)) or (is_faulty and is_large and is_nearer)

    worth = filter(is_worth, measured.rivals)
    if best := min(worth, key=lambda rival: rival.change.estimate, default=None):
        name, why = quoted(best.name), "whose probabilities are clearly better"
        if best.outcome != "better":
            ours, theirs = (100 * own.size for own in (measured.assessment, best.assessment))
            most = "at most " * (not best.assessment.faults)
            why = (
                f"whose probabilities are off by {most}{theirs:.1f} points in the place of "
                f"{ours:.1f}. That is the best guess, and not a proven gain"
            )
        caveat = " They are still clearly off, so rely on them with care." * best.assessment.is_off
        caveat += caution(best.changes, measured.data.class_names)
        return Advice(
            f"Replace the deployed model with {name}, {why}.{caveat}",
            f"ship {name} in the place of `result.model`{_threshold(best.changes)}, and compare "
            "again as new labels arrive",
        )
    if is_faulty or _has_drifted(measured):
        return Advice(
            "The deployed model's probabilities are clearly off on recent data, and no other model "
            "here mends that. Recalibrate or retrain it before relying on them.",
            _RECALIBRATE,
        )
    better = [rival.name for rival in measured.rivals if rival.outcome == "better"]
    why = "no other model is clearly better"
    why = f"{quoted(better[0])} is better by too little to matter" if better else why
    return _on_faults(measured) or Advice(f"Keep the deployed model: {why}.", "keep `result.model`")


def _on_harm(measured: Measurements) -> Advice | None:
    own, result, judgement = measured.lineup.own.name, measured.lineup.result, measured.judgement
    bare, shipped = measured.figures[own]["nll"], measured.figures[result]["calibrated_nll"]
    is_worse = judgement.outcome == "worse"
    # A test set would be none if it chose a row.
    if not _is_final(measured) and (is_worse or judgement.better_rows):
        name = own if is_worse else judgement.better_rows[0]
        return Advice(
            f"Do not ship this result: {quoted(name)} did better.",
            f'take `result.candidate("{name}")`, which did better here',
        )
    if shipped > _HARM * bare:
        return Advice(
            "Do not ship this result: the model does better as it was trained.",
            f"keep your model as it was: its log loss here is {bare:.3g}, against {shipped:.3g}",
        )
    if is_worse and not _has_drifted(measured):
        return Advice(
            "Do not ship this result: on these data it does worse than calibration alone.",
            f"do not ship it. Instead, {_AGAIN}, and test that result on fresh data",
        )
    return None


def _has_drifted(measured: Measurements) -> bool:
    latest = (measured.subgroups or [])[-1:] if measured.in_time else []
    return any(map(is_off, latest))


def _on_faults(measured: Measurements) -> Advice | None:
    every = measured.subgroups or []
    flagged = [part.name for part in every if is_off(part)]
    if _has_drifted(measured):
        return Advice(
            "Recalibrate this model on recent samples, and do not rely on its probabilities until "
            f"then. They are clearly off in {len(flagged)} of {len(every)} periods, including the "
            f"latest, {quoted(every[-1].name)}.",
            _RECALIBRATE,
        )
    if flagged and measured.in_time:
        return Advice(
            f"Keep checking this model: its probabilities were clearly off in {listed(flagged)}, "
            "though not in the latest period.",
            "find out what was different then, and compare again as new labels arrive",
        )
    if flagged:
        return Advice(
            f"Do not rely on this model's probabilities for {listed(flagged)}: they are clearly "
            "off there.",
            "if that fault matters to you, `calibrate` each such subgroup on samples of its own",
        )
    if measured.assessment.is_off:
        return Advice(
            "Do not rely on this model's probabilities yet: they are clearly off on these data.",
            f"before you rely on its probabilities, {_AGAIN}, or with more of them",
        )
    return None


def _to_ship(measured: Measurements) -> Advice:
    outcome, is_own = measured.judgement.outcome, not measured.lineup.position
    if is_own:
        standing = "The search added nothing to calibration alone"
    elif outcome == "better":
        standing = "It is clearly better than calibration alone"
    elif outcome == "same":
        standing = "It is about as good as calibration alone"
    else:
        standing = "It is the search's best guess, but no gain over calibration alone is proven"
    if measured.assessment.matters:
        standing += ". These samples are too few to tell whether its probabilities are right"
    elif measured.assessment.faults:
        standing += ", and its probabilities are off by too little to matter"
    else:
        standing += ", and its probabilities show no clear fault"
    standing += "." + caution(measured.changes, measured.data.class_names)
    if not _is_final(measured):
        return Advice(
            f"Test this model on fresh data, and ship it unless it is worse there. {standing}",
            "score it once on test data with `result.compare`. Unless it is worse there, ship it",
        )
    unproven = ". Only more samples can prove a gain" * (outcome == "undecided" and not is_own)
    step = f"ship `result.model`{_threshold(measured.changes)}{unproven}"
    return Advice(f"Ship this model. {standing}", step)


def _threshold(changes: list[Change]) -> str:
    return ", with a threshold of your own" * needs_threshold(changes)
