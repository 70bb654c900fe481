"""The sentences of a comparison that describe its data and its result."""

from collections.abc import Sequence

import numpy as np

from keras_pcs.report.compare import calibration_tests, parts, units
from keras_pcs.report.compare.calibration_tests import Assessment
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions

_MOST_FAULTS = 3


def describe_data(p: Predictions, data_name: str, independent: bool, chosen_here: bool) -> str:
    """Says what the figures were measured on, and whether they can be trusted."""
    count, groups = units.count_samples(p), units.count(p)
    weighted = "" if p.origin or np.allclose(p.weights, p.weights[0]) else "weighted "
    size = f"{count:,} {weighted}samples"
    if p.units is not None and (p.origin is None or groups < count):
        size += f" in {groups:,} group{'s' * (groups > 1)}"
    holds = parts.describe(p) if not p.is_plain else f"{p.logits.shape[1]:,} classes"
    text = f"Measured on {data_name}: {size}, {holds}."
    if not independent:
        text += " These samples made or chose the winner, so the figures are optimistic."
    elif chosen_here:
        text += (
            " No sample was predicted by weights trained on it, but the result was picked on these "
            "samples, so the intervals are widened to allow for that choice."
        )
    return text


def describe_calibration(p: Predictions, found: Assessment, names: Sequence[str] | None) -> str:
    """Says how the result is miscalibrated, or what was tested."""
    if faults := found.faults:
        more = len(faults[_MOST_FAULTS:])
        rest = f" The tests found {more:,} more fault{'s' * (more > 1)}." * bool(more)
        opening = f"The result is {'slightly ' * (not found.matters)}miscalibrated"
        return f"{opening}: {'; '.join(faults[:_MOST_FAULTS])}.{rest}"
    event = calibration_tests.main_event(p, names)
    stated, observed = event.means()
    slope = f", and their slope is {event.slope():.2f}, where 1 is right" * (0 < observed < 1)
    opening = (
        "These samples are too few, or too much alike, to tell whether the result is calibrated"
        if found.matters
        else "Tests of the mean prediction, the slope and each class's probabilities find no clear "
        "fault in the result"
    )
    return (
        f"{opening}. Its probabilities of {event.subject} average {stated:.1%}, against "
        f"{observed:.1%} observed{slope}."
    )


def describe_noise_floor(
    p: Predictions, floor: tuple[float, float, float], has_faults: bool
) -> str:
    """Sets the result's ECE beside that of a perfectly calibrated model."""
    (mean, low, high), ece = floor, scores.ece(p)
    place = "above" if ece > high else "below" if ece < low else "within"
    if has_faults and place != "above":
        return (
            f"The result's ECE of {ece:.2%} does not show this. ECE looks only at the top class, "
            "and faults can cancel in it."
        )
    grouped = p.units is not None and (p.origin is None or units.count(p) < units.count_samples(p))
    hint = ", which hints at a fault that the tests cannot confirm"
    return (
        f"On this many {'groups' if grouped else 'samples'}, a perfectly calibrated model "
        f"would show an ECE of {mean:.2%} (95% range {low:.2%} to {high:.2%}). The result's "
        f"{ece:.2%} is {place} that range{hint * (place == 'above' and not has_faults)}."
    )
