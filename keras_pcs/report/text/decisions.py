"""What the result does to the user's decisions, in words."""

from collections.abc import Sequence

import numpy as np

from keras_pcs.report.compare.decisions import Change
from keras_pcs.report.text.names import class_label, names_by_output, quoted
from keras_pcs.report.text.wordings import wording_of
from keras_pcs.scoring.predictions import Predictions

_LARGE_FALL = 0.05  # In a class's recall.


def clauses(
    found: Sequence[Change],
    p: Predictions,
    names: Sequence[str] | None,
    reference: str,
    *errors: float,
) -> list[str]:
    """Says how many decisions differ, and which classes or labels are predicted more or less often.

    Args:
        found: The change in each output. Each that has such a class or label gets its own text.
        p: Any predictions of those outputs.
        names: Those of all their classes.
        reference: What the model is called whose decisions these replace.
        errors: The error rates before and after.
    """
    texts, rate = [], "and the error rate goes from {:.1%} to {:.1%}".format(*errors)
    if len({f"{error:.1%}" for error in errors}) == 1:
        rate = f"and the error rate stays at {errors[0]:.1%}"
    for change, output, own in zip(found, p.output_names, names_by_output(p, names), strict=True):
        if len(moved := change.moved()):
            where = "" if output is None else f" in output {quoted(output)}"
            text = f"{_share(change.share)}{where} differ from those of {reference}"
            effect, remedy = wording_of(change.own.parts[0]).of_change(change, moved, own)
            remedy *= change.thresholds is not None
            texts.append(f"{text}{f', {rate}' * (output is None)}. {effect}{remedy}")
    share, thing = np.mean([c.share for c in found]), "label" if p.is_multi_label else "class"
    if not share:
        texts = [f"all are the same as those of {reference}, and {errors[1]:.1%} are wrong."]
    elif not texts:
        texts = [
            f"{_share(float(share))} differ from those of {reference}, {rate}. No {thing} is "
            "chosen clearly more or less often."
        ]
    return [*texts[:-1], texts[-1] + _never_chosen(found, names)]


def caution(found: Sequence[Change], names: Sequence[str] | None) -> str:
    """Returns a space and what nobody should ship without knowing of the decisions, or nothing."""
    change = found[0]
    if never := _never_chosen(found, names):
        return never
    if found[1:] or change.own.is_multi_label or not len(moved := change.moved()):
        return ""
    before, after = (recalls[moved] for recalls in change.recalls())
    if (before - after)[worst := int(np.argmax(before - after))] < _LARGE_FALL:
        return ""
    return (
        f" Note that this model finds {after[worst]:.0%} of "
        f"{class_label(int(moved[worst]), names)}, down from {before[worst]:.0%}."
    )


def needs_threshold(found: Sequence[Change]) -> bool:
    """Tells whether the model's own decisions are of no use."""
    return bool(_never_chosen(found, None))


def _never_chosen(found: Sequence[Change], names: Sequence[str] | None) -> str:
    """A model that never says yes to something rare has a fine error rate, and is of no use."""
    p = found[0].result
    if found[1:] or p.is_multi_label or p.num_classes != 2:
        return ""
    if len(chosen := np.unique(p.predicted)) == 2:
        return ""
    return (
        f" Note that this model finds none of {class_label(1 - int(chosen[0]), names)}, because it "
        "never puts that above 50%. To act on it, choose a lower threshold from what mistakes cost."
    )


def _share(share: float) -> str:
    return f"{share:.1%}" if share >= 0.0005 else "under 0.1%"


def describe(change: Change, names: Sequence[str] | None) -> list[str]:
    """Says how to decide as the user's model did, where each sample has one class."""
    if change.thresholds is None or np.ptp(np.log(change.thresholds)) < 0.002:
        return []
    if np.ptp(change.own.predicted) == 0:  # Such decisions are not worth restoring.
        return []
    if len(change.thresholds) > 2:
        return [
            "To predict each class as often as your model did, divide the probabilities by "
            "`result.thresholds` before you take the largest."
        ]
    # Near 1 it is the distance from 1 that needs its three digits.
    distance = float(f"{change.thresholds.min():.3g}")
    threshold = 1 - distance if change.thresholds[1] > 0.5 else distance
    return [
        f"To predict {class_label(1, names)} as often as your model did, do so above "
        f"{threshold:.12g} in the place of 0.5. That is in `result.thresholds`."
    ]
