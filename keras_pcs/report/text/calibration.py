"""What the tests of calibration and the noise floor show, in words."""

from collections.abc import Sequence

from keras_pcs.report.compare.calibration_tests import Assessment, Event, Fault, Subject, main_event
from keras_pcs.report.text.names import class_label, positive_label, quoted
from keras_pcs.scoring import scores
from keras_pcs.scoring.predictions import Predictions

_MOST_FAULTS = 3


def describe_subject(subject: Subject, names: Sequence[str] | None) -> str:
    """Returns what a sentence calls an event. `names` are those of all outputs' classes."""
    own = names[subject.offset :] if names else None
    match subject.kind:
        case "top class":
            text = "the top class"
        case "class":
            text = class_label(subject.number, own)
        case "any label":
            text = positive_label(multi_label=True, names=own)
        case "label":
            text = f"label {quoted(own[subject.number]) if own else subject.number}"
    return text if subject.output is None else f"{text} in output {quoted(subject.output)}"


def describe_fault(fault: Fault, names: Sequence[str] | None) -> str:
    """Returns a clause that says how an event is misjudged."""
    opening = f"its probabilities of {describe_subject(fault.subject, names)}"
    if fault.slope is not None:
        way = "too extreme" if fault.slope < 1 else "too cautious"
        return f"{opening} are {way} (slope {fault.slope:.2f}, where 1 is right)"
    band = f" from {fault.band[0]:.0%} to {fault.band[1]:.0%}" if fault.band else ""
    stated, observed = (f"{100 * x:.3g}%" if x > 1e-6 else "0%" for x in fault.means)
    return f"{opening}{band} average {stated}, against {observed} observed"


def describe_means(event: Event, names: Sequence[str] | None) -> str:
    """Sets the mean prediction beside what happened."""
    stated, observed = event.means()
    if event.subject.kind == "top class":
        return f"It is {stated:.1%} sure on average, and right {observed:.1%} of the time."
    subject = describe_subject(event.subject, names)
    return f"Its probabilities of {subject} average {stated:.1%}, against {observed:.1%} observed."


def describe_calibration(p: Predictions, found: Assessment, names: Sequence[str] | None) -> str:
    """Says how the result is miscalibrated, or what was tested."""
    if faults := found.faults:
        more = len(faults[_MOST_FAULTS:])
        rest = f" The tests found {more:,} more fault{'s' * (more > 1)}." * bool(more)
        opening = f"The result is {'slightly ' * (not found.matters)}miscalibrated"
        clauses = (describe_fault(fault, names) for fault in faults[:_MOST_FAULTS])
        return f"{opening}: {'; '.join(clauses)}.{rest}"
    event = main_event(p)
    subject, (stated, observed) = describe_subject(event.subject, names), event.means()
    slope = f", and their slope is {event.slope():.2f}, where 1 is right" * (0 < observed < 1)
    opening = (
        "These samples are too few, or too much alike, to tell whether the result is calibrated"
        if found.matters
        else "Tests of the mean prediction, the slope and each class's probabilities find no clear "
        "fault in the result"
    )
    return (
        f"{opening}. Its probabilities of {subject} average {stated:.1%}, against "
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
    hint = ", which hints at a fault that the tests cannot confirm"
    return (
        f"On this many {'groups' if p.has_groups else 'samples'}, a perfectly calibrated model "
        f"would show an ECE of {mean:.2%} (95% range {low:.2%} to {high:.2%}). The result's "
        f"{ece:.2%} is {place} that range{hint * (place == 'above' and not has_faults)}."
    )
