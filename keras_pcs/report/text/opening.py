"""The lines with which a summary opens."""

from collections.abc import Mapping, Sequence

from keras_pcs.report.compare.calibration_tests import Assessment
from keras_pcs.report.compare.intervals import Interval
from keras_pcs.report.compare.outcome import Outcome, in_percent
from keras_pcs.report.compare.subgroups import Subgroup
from keras_pcs.report.text.names import quoted

_HARM = 1.25  # A calibration seldom costs more than a few percent by chance.
_OUTCOMES = {
    "better": "better than the baseline",
    "worse": "worse than the baseline",
    "same": "the same as the baseline",
    "undecided": "too few samples to tell",
}


def identify(result: str, own: str, baseline: str) -> list[str]:
    """Says what the user got, and what it is set against."""
    if "scaling" in baseline:
        baseline = f"your model with {baseline.replace('with a probability', 'and a')}"
    return [
        f"Result: {'the baseline itself, ' * (result == own)}the row {quoted(result)}.",
        f"Baseline: {baseline}.",
    ]


def weigh(
    outcome: Outcome,
    change: Mapping[str, Interval] | None,
    baseline: float,
    objective_name: str,
    independent: bool,
    better_rows: Sequence[str],
) -> str:
    """Says how much better the result is, or how unsure. `change` is None for the baseline."""
    unsure = outcome == "undecided"
    if change is None and better_rows:
        return f"Outcome: the row {quoted(better_rows[0])} clearly beats it here."
    if change is None:
        gain = "too few samples to tell whether any row gains" if unsure else "no row gains over 1%"
        return f"Outcome: {gain}."
    said = "these figures are optimistic" if unsure and not independent else _OUTCOMES[outcome]
    estimate, reach = in_percent(change["objective"], baseline)
    return f"Outcome: {said}. {objective_name} changes by {estimate}, in a range {reach}."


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


def advise(
    outcome: Outcome,
    result: str,
    own: str,
    better_rows: Sequence[str],
    found: Assessment,
    subgroups: Sequence[Subgroup],
    final: bool,
    nlls: tuple[float, float],
) -> str:
    """Says what to do.

    `final` is true of a test set, which would be none if it chose a row. `nlls` are those of the
    user's bare model and of the result.
    """
    is_off, again = found.faults and found.matters, "search again with validation data like these"
    if not final and (outcome == "worse" or better_rows):
        name = own if outcome == "worse" else better_rows[0]
        step = f'take `result.candidate("{name}")`, which did better here'
    elif nlls[1] > _HARM * nlls[0]:
        step = f"keep your model as it was: its NLL here is {nlls[0]:.3g}, against {nlls[1]:.3g}"
    elif outcome == "worse":
        step = f"do not ship it. Instead, {again}, and test that result on fresh data"
    elif any(subgroup.faults for subgroup in subgroups):
        step = "if that fault matters to you, `calibrate` each such subgroup on samples of its own"
    elif is_off:
        step = f"before you rely on its probabilities, {again}, or with more of them"
    elif not final:
        step = "score it once on test data with `result.compare`. Unless it is worse there, ship it"
    elif outcome == "undecided" and result != own:
        step = "compare on more samples, since these rule out neither a gain nor a loss"
    else:
        step = "ship `result.model`"
    return f"Next: {step}."
