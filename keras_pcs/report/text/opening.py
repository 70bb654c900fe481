"""The lines with which a summary opens."""

from collections.abc import Sequence

from keras_pcs.report.compare.calibration_tests import Assessment
from keras_pcs.report.compare.measurements import Measurements
from keras_pcs.report.compare.outcome import Judgement
from keras_pcs.report.compare.rows import Lineup
from keras_pcs.report.compare.subgroups import Subgroup
from keras_pcs.report.text.closing import in_percent
from keras_pcs.report.text.names import quoted

_HARM = 1.25  # A calibration seldom costs more than a few percent by chance.
_OUTCOMES = {
    "better": "better than the baseline",
    "worse": "worse than the baseline",
    "same": "the same as the baseline",
    "undecided": "too few samples to tell",
}


def identify(lineup: Lineup) -> list[str]:
    """Says what the user got, and what it is set against."""
    baseline, is_own = lineup.baseline, lineup.position == 0
    if "scaling" in baseline:
        baseline = f"your model with {baseline.replace('with a probability', 'and a')}"
    return [
        f"Result: {'the baseline itself, ' * is_own}the row {quoted(lineup.result)}.",
        f"Baseline: {baseline}.",
    ]


def weigh(judgement: Judgement) -> str:
    """Says how much better the result is, or how unsure."""
    change, unsure = judgement.change, judgement.outcome == "undecided"
    if change is None and judgement.better_rows:
        return f"Outcome: the row {quoted(judgement.better_rows[0])} clearly beats it here."
    if change is None:
        gain = "too few samples to tell whether any row gains" if unsure else "no row gains over 1%"
        return f"Outcome: {gain}."
    optimistic = unsure and not judgement.independent
    said = "these figures are optimistic" if optimistic else _OUTCOMES[judgement.outcome]
    estimate, reach = in_percent(change, judgement.baseline_score)
    return f"Outcome: {said}. {judgement.objective_name} changes by {estimate}, in a range {reach}."


def rate(found: Assessment, subgroups: Sequence[Subgroup]) -> str:
    """Says whether the result is calibrated, how far off it is, and whether that matters."""
    size = f"{100 * found.size:.{1 if found.size >= 0.00095 else 2}f} points"
    if found.faults and found.matters:
        rare = " for something so rare" if found.is_small else ""
        text = f"clearly off, by {size} on average, which is enough to matter{rare}; see below"
    elif found.faults:
        text = f"off by {size} on average, which is too little to matter for most uses"
    elif found.matters:
        text = f"these samples cannot tell. It could be off by {size} on average"
    else:
        text = f"no fault is clear, and on average it is off by at most {size}"
    if flagged := sum(bool(subgroup.faults) for subgroup in subgroups):
        text += f". It is clearly off in {flagged} of {len(subgroups)} subgroups"
    return f"Calibration: {text}."


def advise(measured: Measurements) -> str:
    """Says what to do."""
    own, result = measured.lineup.own.name, measured.lineup.result
    outcome, better_rows = measured.judgement.outcome, measured.judgement.better_rows
    bare, shipped = measured.figures[own]["nll"], measured.figures[result]["calibrated_nll"]
    # A test set would be none if it chose a row.
    final = measured.data.final and measured.data.independent
    again = "search again with validation data like these"
    if not final and (outcome == "worse" or better_rows):
        name = own if outcome == "worse" else better_rows[0]
        step = f'take `result.candidate("{name}")`, which did better here'
    elif shipped > _HARM * bare:
        step = f"keep your model as it was: its NLL here is {bare:.3g}, against {shipped:.3g}"
    elif outcome == "worse":
        step = f"do not ship it. Instead, {again}, and test that result on fresh data"
    elif any(subgroup.faults for subgroup in measured.subgroups or ()):
        step = "if that fault matters to you, `calibrate` each such subgroup on samples of its own"
    elif measured.assessment.faults and measured.assessment.matters:
        step = f"before you rely on its probabilities, {again}, or with more of them"
    elif not final:
        step = "score it once on test data with `result.compare`. Unless it is worse there, ship it"
    elif outcome == "undecided" and result != own:
        step = "compare on more samples, since these rule out neither a gain nor a loss"
    else:
        step = "ship `result.model`"
    return f"Next: {step}."
