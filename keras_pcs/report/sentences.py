"""The sentences of a comparison, down to its verdict."""

from collections.abc import Sequence

from scipy import special

from keras_pcs.calibration import scores
from keras_pcs.calibration.predictions import Predictions
from keras_pcs.report import classes
from keras_pcs.report.intervals import Interval
from keras_pcs.report.reliability import noise_floor
from keras_pcs.report.rows import Row

# A shift of the log-odds that moves a probability of 0.5 by under 0.0005.
_NO_SHIFT = 0.002


def describe_data(p: Predictions, data_name: str, independent: bool) -> str:
    """Says what the figures were measured on, and whether they can be trusted."""
    counts = classes.class_counts(p)
    weighted = "" if (p.weights == p.weights[0]).all() else "weighted "
    text = f"Measured on {data_name}: {counts.sum():,} {weighted}samples, {len(counts):,} classes."
    if not independent:
        text += " These samples made or chose the winner, so the figures are optimistic."
    return text


def describe_noise_floor(p: Predictions, seed: int) -> str:
    """Sets the result's ECE beside that of a perfectly calibrated model."""
    mean, low, high = noise_floor(p, seed)
    ece = scores.ece(p)
    place = "above" if ece > high else "below" if ece < low else "within"
    return (
        f"On this many samples, a perfectly calibrated model would show an ECE of {mean:.2%} "
        f"(95% range {low:.2%} to {high:.2%}). The result's {ece:.2%} is {place} that range."
    )


def describe_decisions(row: Row) -> str:
    """Says whether calibration changed which class the result predicts."""
    changed = classes.changed_decisions(row)
    counts = classes.class_counts(row.raw)
    change = f"changed {changed:,} of the result's {counts.sum():,} decisions"
    thresholds = classes.moved_thresholds(row) if len(counts) == 2 else None
    if thresholds is None:
        return (
            f"Calibration {change}."
            if changed
            else "Calibration changed no decision of the result."
        )
    if not changed and max(map(abs, thresholds)) < _NO_SHIFT:
        return "Calibration did not move the decision threshold."
    old, new = map(_probability, thresholds)
    return (
        f"Calibration moved the decision threshold and {change}: an uncalibrated probability of "
        f"{old} now maps to 0.5. To decide as before calibration, predict class 1 above {new}."
    )


def _probability(log_odds: float) -> str:
    # Near 1 it is the distance from 1 that needs its three digits.
    distance = float(f"{special.expit(-abs(log_odds)):.3g}")
    return f"{1 - distance if log_odds > 0 else distance:.12g}"


def verdict(
    difference: Interval | None,
    better_rows: Sequence[str],
    *,
    data_name: str,
    independent: bool,
    calibration_name: str,
) -> str:
    """Returns the one sentence that a user should take away.

    Args:
        difference: The result's objective minus that of the user's own model, or `None` if the
            result is that model.
        better_rows: The names of the other rows that clearly beat the result.
        data_name: What the samples are called.
        independent: Whether they played no part in choosing the winner.
        calibration_name: What the user's own, calibrated model is called.
    """
    rival = f"{calibration_name} on {data_name}"
    conjunction = "and"
    if difference is None:
        text = f"The result is no better than {rival}: it is your own model"
    elif difference.low > 0:
        text = f"The result is worse than {rival}"
    elif not independent:
        text = (
            f"The result was chosen on {data_name}, so its figures are optimistic and cannot show "
            f"a gain over {calibration_name}"
        )
    elif difference.high < 0:
        text, conjunction = f"The result is better than {rival}", "but"
    else:
        text = f"The result is no better than {rival}"
    if better_rows:
        names = " and ".join(f'"{name}"' for name in better_rows)
        text += f", {conjunction} {names} clearly {'beat' if better_rows[1:] else 'beats'} it"
    return f"{text}."
