"""The one sentence that a user should take away."""

import math

from keras_pcs.report.compare.intervals import Interval
from keras_pcs.report.compare.outcome import Judgement

_CLAIMS = {"better": "better", "worse": "worse", "same": "no better"}


def verdict(judgement: Judgement, baseline: str, data_name: str) -> str:
    """Says how the result stands against `baseline`, and whether another row beats it."""
    if judgement.outcome in _CLAIMS:
        text = f"The result is {_CLAIMS[judgement.outcome]} than {baseline} on {data_name}"
        text += ": it is your own model" * (judgement.change is None)
    elif judgement.change is None:
        text = _own_model_undecided(judgement, baseline, data_name)
    elif judgement.independent:
        text = (
            f"There are too few samples to tell whether the result improves on {baseline} on "
            f"{data_name}: {_size(judgement.change, judgement)}"
        )
    else:
        text = (
            f"The result was chosen on {data_name}, so its figures are optimistic and only fresh "
            f"data can show a gain over {baseline}: {_size(judgement.change, judgement)}"
        )
    if better := judgement.better_rows:
        names = " and ".join(f'"{name}"' for name in better)
        conjunction = "but" if judgement.outcome == "better" else "and"
        text += f", {conjunction} {names} clearly {'beat' if better[1:] else 'beats'} it"
    return f"{text}."


def _own_model_undecided(judgement: Judgement, baseline: str, data_name: str) -> str:
    if not judgement.independent:
        return (
            f"The result is your own model. It was chosen on {data_name}, where the figures are "
            "optimistic, so only fresh data can show what could be gained"
        )
    if judgement.better_rows:
        return f"The result is your own model, measured on {data_name}"
    # The open question is the row that may gain the most.
    name, change = min(judgement.changes.items(), key=lambda pair: pair[1].low)
    return (
        f'The result is your own model, and there are too few samples to tell whether "{name}" '
        f"would improve on {baseline} on {data_name}: {_size(change, judgement)}"
    )


def _size(change: Interval, judgement: Judgement) -> str:
    estimate, reach = in_percent(change, judgement.baseline_score)
    return f"the estimated change in {judgement.objective_name} is {estimate}, in a range {reach}"


def in_percent(change: Interval, baseline: float) -> tuple[str, str]:
    """Returns a change as a percentage of `baseline`, and words for its range."""
    # Nothing is a percentage of zero.
    estimate, low, high = (f"{x / abs(baseline):+.1%}" if baseline else f"{x:+.4f}" for x in change)
    is_bounded = math.isfinite(change.low) and math.isfinite(change.high)
    return estimate, f"from {low} to {high}" if is_bounded else "that has no bounds"
