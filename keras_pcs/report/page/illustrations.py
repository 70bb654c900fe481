"""Which plots a page shows, and what it says of each."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from keras_pcs.report.compare.pixel_examples import Picture
from keras_pcs.report.compare.reliability import Curve
from keras_pcs.report.findings import Findings
from keras_pcs.report.plots.combination import combination, combination_height
from keras_pcs.report.plots.net_benefit import draw_net_benefit
from keras_pcs.report.plots.over_time import HEIGHT, draw_over_time
from keras_pcs.report.plots.pixel_examples import PANELS, draw_picture
from keras_pcs.report.plots.reliability import draw_curve
from keras_pcs.report.plots.risk_coverage import draw_risk_coverage
from keras_pcs.report.plots.search_progress import search_progress
from keras_pcs.report.plots.subgroups import draw_subgroups, subgroups_height
from keras_pcs.report.text.names import positive_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVES = ("Your model as trained", "After calibration alone", "The result")
_SQUARE, _NARROW, _WIDE = 2.9, 4.6, 7.0  # Inches.
# The browser sets the text, in fonts that cover more scripts than matplotlib's. The salt makes
# the same report the same bytes.
_SVG_STYLE: dict[Any, str] = {"svg.fonttype": "none", "svg.hashsalt": "keras-pcs"}


class SearchHistory(NamedTuple):
    """What a search's page shows besides its comparison.

    Attributes:
        combination: The epochs that each part took, or `None` if no stored epoch was taken.
        trials: Records with `score`, `failed` and `screened`, in the order in which they ran.
    """

    combination: Mapping[str, Any] | None
    trials: Sequence[Any]


class _Image(NamedTuple):
    svg: str
    inches: float
    description: str


class Illustration(NamedTuple):
    """A heading of the page, with its text and its drawings. One that `leads` comes first."""

    title: str
    text: str
    images: Sequence[_Image] = ()
    leads: bool = False


def illustrate(findings: Findings) -> list[Illustration]:
    """Draws the plots of a comparison, in order."""
    if not findings.is_measured:
        return []
    each = (_subgroups, _reliability, _pictures, _abstaining, _benefit)
    return list(filter(None, (draw(findings) for draw in each)))


def illustrate_history(findings: Findings, history: SearchHistory | None) -> list[Illustration]:
    """Draws those of the search itself."""
    if not (history and findings.is_measured):
        return []
    return [_combination(history.combination, findings), _progress(history.trials)]


def _reliability(findings: Findings) -> Illustration:
    def diagram(title: str, curve: Curve) -> _Image:
        def draw(ax: "Axes") -> None:
            draw_curve(ax, curve, _positive(findings))
            ax.set_title(title)

        return _image(draw, _SQUARE, _SQUARE, f"Reliability diagram: {title}")

    return Illustration(
        "Is it right as often as it says?",
        "Each point gathers the samples that got about the same probability. It shows what the "
        "model said, from left to right, against how often that came true, from bottom to top. A "
        "calibrated model follows the dashed line, and below it the model says too much. The band "
        "is each point's 95% interval, and larger points hold more samples.",
        list(map(diagram, _CURVES, findings.curves)),
    )


def _positive(findings: Findings) -> str:
    return positive_label(findings.multi_label, findings.class_names)


def rate_label(findings: Findings) -> str:
    """Returns what a subgroup's observed rate is of."""
    return (
        f"share of {_positive(findings)}"
        if findings.benefits or findings.multi_label
        else "share of right answers"
    )


def _pictures(findings: Findings) -> Illustration | None:
    def panel(picture: Picture, name: str) -> _Image:
        height = 0.7 + (_SQUARE - 0.2) * min(picture.height / picture.width, 1.5)
        text = f"{picture.title}: {name}"
        return _image(lambda ax: draw_picture(ax, picture, name), _SQUARE, height, text)

    text = (
        "Images on which the result's NLL is lowest, middling or highest; of a volume, the "
        "middle slice. Mistakes are orange and should lie where the confidence is low, which is "
        "dark. Grey pixels have no label."
    )
    images = [panel(picture, name) for picture in findings.pictures for name in PANELS]
    return Illustration("Confidence in each pixel", text, images) if images else None


def _subgroups(findings: Findings) -> Illustration | None:
    if not (found := findings.subgroups):
        return None
    if findings.in_time:
        title, subject = "How its probabilities held up over time", rate_label(findings)
        text = (
            "For each period, this shows what the model said on average beside what happened. "
            "Where the two part, its probabilities no longer hold. The band is the 95% interval of "
            "what happened. A ring where the lines meet means that only the average was right: the "
            "model said too much for some samples, and too little for others."
        )
        image = _image(lambda ax: draw_over_time(ax, found, subject), _NARROW, HEIGHT, title)
        return Illustration(title, text, [image], leads=True)
    title = "Does it hold in every subgroup?"
    text = (
        "For each subgroup, this shows what the result predicts on average, beside the observed "
        "rate and its 95% interval. An exclamation mark shows one that is clearly off."
    )
    height = subgroups_height(len(found))
    image = _image(lambda ax: draw_subgroups(ax, found), _NARROW, height, title)
    return Illustration(title, text, [image])


def _abstaining(findings: Findings) -> Illustration:
    lines = dict(zip(("baseline", "result"), findings.abstaining, strict=True))
    text = (
        "The error if the model answers only for the samples of which it is most sure, and "
        "leaves the others to a person. Lower is better. Where the result is as good as the "
        "baseline, its line hides that one."
    )
    image = _image(lambda ax: draw_risk_coverage(ax, lines), _NARROW, 3.2, "Risk and coverage")
    return Illustration("What if it leaves doubtful cases to a person?", text, [image])


def _benefit(findings: Findings) -> Illustration | None:
    if findings.benefits is None:
        return None
    baseline, result, everyone = findings.benefits
    lines, title = {"baseline": baseline, "result": result}, "What is it worth to act on it?"
    text = (
        f"You act on a sample if its probability of {_positive(findings)} reaches "
        "the threshold, which your costs set: if a miss is as bad as nine false alarms, it is 0.1. "
        "Net benefit counts the cases that you rightly act on, and takes off a penalty for each "
        "false alarm. Higher is better."
    )
    image = _image(lambda ax: draw_net_benefit(ax, lines, everyone), _NARROW, 3.2, title)
    return Illustration(title, text, [image])


def _combination(taken: Mapping[str, Any] | None, findings: Findings) -> Illustration:
    title = "Which epochs each part came from"
    if taken is None and findings.result != findings.rows[0].name:
        text = "None of your own run's alone: the result is from further training, or several runs."
        return Illustration(title, text)
    if taken is None:
        return Illustration(title, "None: the result keeps your own model's weights.")
    height = combination_height(len(taken))
    image = _image(lambda ax: combination(taken, ax=ax), _WIDE, height, title)
    return Illustration(title, "The parts of the model run from top to bottom.", [image])


def _progress(trials: Sequence[Any]) -> Illustration:
    title = "The search's progress"
    if not len(trials):
        return Illustration(title, "The search ran no trials.")
    text = (
        "Each mark is one of the trials. Lines follow the best score so far. The best of many "
        "scores is optimistic."
    )
    image = _image(lambda ax: search_progress(trials, ax=ax), _WIDE, 3.2, "Each trial's score")
    return Illustration(title, text, [image])


def _image(draw: Callable[["Axes"], object], width: float, height: float, text: str) -> _Image:
    """Returns a drawing as SVG in base 64."""
    from matplotlib import rc_context, style
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    # The default style has a white ground, on which a plot is legible in any theme.
    with style.context("default"), rc_context(_SVG_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.subplots())
        figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None})
    return _Image(base64.b64encode(svg.getvalue()).decode(), width, text)
