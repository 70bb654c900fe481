"""The sentences of a comparison that describe its data and its result."""

from collections.abc import Sequence

from scipy import special

from keras_pcs.report import checking, classes, parts, units
from keras_pcs.report.names import class_label
from keras_pcs.report.reliability import noise_floor
from keras_pcs.report.rows import Row
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions

# A shift of the log-odds that moves a probability of 0.5 by under 0.0005.
_NO_SHIFT = 0.002
_MOST_FAULTS = 3


def describe_data(p: Predictions, data_name: str, independent: bool, chosen_here: bool) -> str:
    """Says what the figures were measured on, and whether they can be trusted."""
    count, groups = units.count_samples(p), units.count(p)
    weighted = "" if p.origin or (p.weights == p.weights[0]).all() else "weighted "
    size = f"{count:,} {weighted}samples"
    if p.units is not None and (p.origin is None or groups < count):
        size += f" in {groups:,} group{'s' * (groups > 1)}"
    holds = parts.describe(p) if p.origin else f"{p.logits.shape[1]:,} classes"
    text = f"Measured on {data_name}: {size}, {holds}."
    if not independent:
        text += " These samples made or chose the winner, so the figures are optimistic."
    elif chosen_here:
        text += (
            " No sample was predicted by weights trained on it, but the result was picked on these "
            "samples, so the intervals are widened to allow for that choice."
        )
    return text


def describe_calibration(p: Predictions, faults: Sequence[str], names: Sequence[str] | None) -> str:
    """Says how the result is miscalibrated, or what was tested."""
    if faults:
        more = len(faults[_MOST_FAULTS:])
        rest = f" The tests found {more:,} more fault{'s' * (more > 1)}." * bool(more)
        return f"The result is miscalibrated: {'; '.join(faults[:_MOST_FAULTS])}.{rest}"
    event = checking.main_event(p, names)
    stated, observed = event.means()
    slope = f", and their slope is {event.slope():.2f}, where 1 is right" * (0 < observed < 1)
    return (
        "Tests of the mean prediction, the slope and each class's probabilities find no clear "
        f"fault in the result. Its probabilities of {event.subject} average {stated:.1%}, against "
        f"{observed:.1%} observed{slope}."
    )


def describe_noise_floor(p: Predictions, seed: int, has_faults: bool) -> str:
    """Sets the result's ECE beside that of a perfectly calibrated model."""
    mean, low, high = noise_floor(p, seed)
    ece = scores.ece(p)
    place = "above" if ece > high else "below" if ece < low else "within"
    if has_faults and place != "above":
        return (
            f"The result's ECE of {ece:.2%} does not show this. ECE looks only at the top class, "
            "and faults can cancel in it."
        )
    grouped = p.units is not None and (p.origin is None or units.count(p) < units.count_samples(p))
    return (
        f"On this many {'groups' if grouped else 'samples'}, a perfectly calibrated model "
        f"would show an ECE of {mean:.2%} (95% range {low:.2%} to {high:.2%}). The result's "
        f"{ece:.2%} is {place} that range."
    )


def describe_decisions(row: Row, names: Sequence[str] | None) -> str:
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
        f"{old} now maps to 0.5. To decide as before calibration, predict "
        f"{class_label(1, names)} above {new}."
    )


def _probability(log_odds: float) -> str:
    # Near 1 it is the distance from 1 that needs its three digits.
    distance = float(f"{special.expit(-abs(log_odds)):.3g}")
    return f"{1 - distance if log_odds > 0 else distance:.12g}"
