"""A difference between two scores, in words."""

import math

from keras_pcs.report.compare.intervals import Interval

Ways = tuple[str, str]  # The words for a score that has fallen, and for one that has risen.
_USUAL = "lower", "higher"


def score_name(objective_name: str) -> str:
    """Returns what a sentence calls the search's score."""
    return "log loss" if objective_name == "NLL" else objective_name


def amount(difference: float, reference: float, ways: Ways = _USUAL) -> str:
    """Returns words such as "2.5% lower"."""
    # Nothing is a percentage of zero.
    size = f"{abs(difference / reference):.1%}" if reference else f"{abs(difference):.4f}"
    if not float(size.rstrip("%")):
        return "the same"
    return f"{size} {ways[int(difference > 0)]}"


def than(difference: float, reference: float, other: str) -> str:
    """Returns words such as "2.5% lower than that of your model"."""
    words = amount(difference, reference)
    return f"{words} {'as' if words == 'the same' else 'than'} {other}"


def reach(change: Interval, reference: float, ways: Ways = _USUAL) -> str:
    """Returns words for an interval, such as "0.4% to 3.1% lower"."""
    if not (math.isfinite(change.low) and math.isfinite(change.high)):
        return "anything"
    near, far = (amount(end, reference, ways) for end in sorted(change[1:], key=abs))
    if near == far:
        return near
    if near == "the same":
        return f"up to {far}"
    if change.low * change.high < 0:
        return "from {} to {}".format(*(amount(end, reference, ways) for end in change[1:]))
    return f"{near.split()[0]} to {far}"


def how_sure(change: Interval, reference: float) -> str:
    """Returns a sentence that says whether chance can explain a difference."""
    clear = change.high < 0 or change.low > 0
    opening = "That is more than chance" if clear else "That could be chance"
    return f"{opening}: the true figure may be {reach(change, reference)}."
