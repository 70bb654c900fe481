"""The outcome of a comparison, and the one sentence that a user should take away."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

from keras_pcs.report.compare.intervals import Interval

Outcome = Literal["better", "worse", "same", "undecided"]

# A change smaller than this share of the first row's objective is taken to be none.
_MARGIN = 0.01


def judge(
    changes: Mapping[str, Interval],
    result: str,
    better_rows: Sequence[str],
    *,
    baseline: float,
    objective_name: str,
    data_name: str,
    independent: bool,
    calibration_name: str,
) -> tuple[Outcome, str]:
    """Returns the outcome and the verdict.

    Args:
        changes: The objective of each other row minus that of the user's own model.
        result: The name of the result's row. It is not in `changes` if it is the user's model.
        better_rows: The names of the other rows that clearly beat the result.
        baseline: The objective of the user's own model.
        objective_name: What the objective is called.
        data_name: What the samples are called.
        independent: Whether they can support a claim.
        calibration_name: What the user's own, calibrated model is called.
    """
    outcome = _outcome(changes, result, _MARGIN * abs(baseline), independent)
    rival, is_own = f"{calibration_name} on {data_name}", result not in changes
    # For the user's own model, the open question is the row that may gain the most.
    subject = min(changes, key=lambda name: changes[name].low, default=None) if is_own else result
    size = "" if subject is None else _change(changes[subject], baseline, objective_name)
    if outcome != "undecided":
        # Programs look for "is better than", so no other verdict may hold those words.
        text = f"The result is {'no better' if outcome == 'same' else outcome} than {rival}"
        text += ": it is your own model" * is_own
    elif not independent and is_own:
        text = (
            f"The result is your own model. It was chosen on {data_name}, where the figures are "
            "optimistic, so without fresh data there are too few samples to tell what could be "
            "gained"
        )
    elif not independent:
        text = (
            f"The result was chosen on {data_name}, so its figures are optimistic and cannot show "
            f"a gain over {calibration_name}: without fresh data there are too few samples to tell "
            f"({size})"
        )
    elif is_own and better_rows:
        text = f"The result is your own model, measured on {data_name}"
    elif is_own:
        text = (
            "The result is your own model, and there are too few samples to tell whether "
            f'"{subject}" would improve on {rival}: {size}'
        )
    else:
        text = f"There are too few samples to tell whether the result improves on {rival}: {size}"
    if better_rows:
        names = " and ".join(f'"{name}"' for name in better_rows)
        conjunction = "but" if outcome == "better" else "and"
        text += f", {conjunction} {names} clearly {'beat' if better_rows[1:] else 'beats'} it"
    return outcome, f"{text}."


def _outcome(
    changes: Mapping[str, Interval], result: str, margin: float, independent: bool
) -> Outcome:
    change = changes.get(result)
    if change is not None and change.low > 0:
        return "worse"
    if not independent:
        return "undecided"
    if change is None:
        return "same" if all(other.low >= -margin for other in changes.values()) else "undecided"
    if change.high < 0:
        return "better"
    return "same" if -margin <= change.low and change.high <= margin else "undecided"


def _change(change: Interval, baseline: float, objective_name: str) -> str:
    estimate, reach = in_percent(change, baseline)
    return f"the estimated change in {objective_name} is {estimate}, in a range {reach}"


def in_percent(change: Interval, baseline: float) -> tuple[str, str]:
    """Returns a change as a percentage of `baseline`, and words for its range."""
    # Nothing is a percentage of zero.
    estimate, low, high = (f"{x / abs(baseline):+.1%}" if baseline else f"{x:+.4f}" for x in change)
    is_bounded = math.isfinite(change.low) and math.isfinite(change.high)
    return estimate, f"from {low} to {high}" if is_bounded else "that has no bounds"
