"""The five lines with which a summary opens."""

from collections.abc import Mapping, Sequence

from keras_pcs.report.intervals import Interval
from keras_pcs.report.judging import Outcome, in_percent
from keras_pcs.report.names import quoted
from keras_pcs.report.subgroups import Subgroup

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


def advise(
    outcome: Outcome,
    result: str,
    own: str,
    better_rows: Sequence[str],
    faults: Sequence[str],
    subgroups: Sequence[Subgroup],
    final: bool,
    nlls: tuple[float, float],
) -> list[str]:
    """Says whether the result is calibrated, and what to do.

    `final` is true of a test set. `nlls` are those of the user's bare model and of the result.
    """
    flagged = sum(bool(subgroup.faults) for subgroup in subgroups)
    where = ["overall"] * bool(faults)
    where += [f"in {flagged} of {len(subgroups)} subgroups"] * bool(flagged)
    calibration = f"clearly off {' and '.join(where)}; see below" if where else "no fault is clear"
    if outcome == "worse" or better_rows:
        name = own if outcome == "worse" else better_rows[0]
        step = f'take `result.candidate("{name}")`, which did better here'
    elif nlls[1] > _HARM * nlls[0]:
        step = f"keep your model as it was: its NLL here is {nlls[0]:.3g}, against {nlls[1]:.3g}"
    elif faults and not flagged and final and outcome == "better":
        step = "ship `result.model`. If that fault matters, search again with more validation data"
    elif flagged:
        step = "if that fault matters to you, `calibrate` each such subgroup on samples of its own"
    elif faults:
        step = "if that fault matters to you, search again with more validation data like these"
    elif not final:
        step = "score it once on test data with `result.compare`. Unless it is worse there, ship it"
    elif outcome == "undecided" and result != own:
        step = "compare on more samples, since these rule out neither a gain nor a loss"
    else:
        step = "ship `result.model`"
    return [f"Calibration: {calibration}.", f"Next: {step}."]
