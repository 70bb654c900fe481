"""The report as HTML that runs no script and fetches nothing."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from keras_pcs.report import decision_drawing, drawing, pictures, plots
from keras_pcs.report.compare.findings import Findings
from keras_pcs.report.compare.reliability import Curve
from keras_pcs.report.text import layout
from keras_pcs.report.text.names import positive_label
from keras_pcs.storage.files import PathLike, local_folder

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from keras_pcs.report.compare.comparison import Comparison

_CURVES = ("Your model, uncalibrated", "Baseline", "Result")
_SQUARE, _NARROW, _WIDE = 3.1, 5.2, 9.0  # Inches.
# The browser sets the text, in fonts that cover more scripts than matplotlib's. The salt makes
# the same report the same bytes.
_SVG_STYLE: dict[Any, str] = {"svg.fonttype": "none", "svg.hashsalt": "keras-pcs"}


class _Image(NamedTuple):
    svg: str
    inches: float
    description: str


class _Plot(NamedTuple):
    title: str
    text: str
    images: Sequence[_Image] = ()


def render_page(
    comparison: "Comparison",
    *,
    combination: Mapping[str, Any] | None = None,
    trials: Sequence[Any] | None = None,
) -> str:
    """Returns the report as one self-contained page, to be saved as UTF-8.

    Args:
        comparison: The result beside its baselines.
        combination: The epochs that each part took, or `None` if the user's own weights won.
        trials: Records with `score`, `failed` and `screened`, in the order in which they ran.
            Without these and a combination, the page is of the comparison alone.
    """
    return _render("page", comparison, combination, trials)


def render_fragment(
    comparison: "Comparison",
    *,
    combination: Mapping[str, Any] | None = None,
    trials: Sequence[Any] | None = None,
) -> str:
    """Returns the report as one element for a notebook. The arguments are `render_page`'s."""
    return _render("fragment", comparison, combination, trials)


def save_page(
    path: PathLike,
    comparison: "Comparison",
    *,
    combination: Mapping[str, Any] | None = None,
    trials: Sequence[Any] | None = None,
) -> None:
    """Writes what `render_page` returns to a local file, and makes its folder if need be."""
    folder = local_folder(Path(path).parent)
    page = render_page(comparison, combination=combination, trials=trials)
    folder.mkdir(parents=True, exist_ok=True)
    # JSON can hold half a surrogate pair, which UTF-8 cannot.
    (folder / Path(path).name).write_text(page, encoding="utf-8", errors="replace")


def _render(
    template: str,
    comparison: "Comparison",
    combination: Mapping[str, Any] | None,
    trials: Sequence[Any] | None,
) -> str:
    findings = comparison._findings
    drawn = (
        draw(findings) for draw in (_reliability, _pictures, _subgroups, _abstaining, _benefit)
    )
    shown = list(filter(None, drawn))
    if combination is not None or trials is not None:
        shown.append(_combination(combination))
    if trials is not None:
        shown.append(_progress(trials))
    return layout.as_html(template, findings=findings, plots=shown)


def _reliability(findings: Findings) -> _Plot:
    def diagram(title: str, curve: Curve) -> _Image:
        def draw(ax: "Axes") -> None:
            drawing.draw_curve(ax, curve, _positive(findings))
            ax.set_title(title)

        return _image(draw, _SQUARE, _SQUARE, f"Reliability diagram: {title}")

    return _Plot(
        "Reliability",
        "A calibrated model lies on the diagonal. The band is each bin's 95% interval, and larger "
        "points hold more samples.",
        list(map(diagram, _CURVES, findings.curves)),
    )


def _positive(findings: Findings) -> str:
    return positive_label(findings.multi_label, findings.class_names)


def _pictures(findings: Findings) -> _Plot | None:
    def panel(picture: pictures.Picture, name: str) -> _Image:
        height = 0.7 + (_SQUARE - 0.2) * min(picture.height / picture.width, 1.5)
        text = f"{picture.title}: {name}"
        return _image(lambda ax: pictures.draw_picture(ax, picture, name), _SQUARE, height, text)

    text = (
        "Images on which the result's NLL is lowest, middling or highest; of a volume, the "
        "middle slice. Mistakes are orange and should lie where the confidence is low, which is "
        "dark. Grey pixels have no label."
    )
    images = [panel(picture, name) for picture in findings.pictures for name in pictures.PANELS]
    return _Plot("Confidence in each pixel", text, images) if images else None


def _subgroups(findings: Findings) -> _Plot | None:
    if not (parts := findings.subgroups):
        return None
    title = "Subgroups"
    text = (
        "The result's mean prediction beside the observed rate and its 95% interval, as in the "
        "table above. An exclamation mark shows a subgroup that is clearly miscalibrated."
    )
    height = decision_drawing.subgroups_height(len(parts))
    image = _image(lambda ax: decision_drawing.draw_subgroups(ax, parts), _NARROW, height, title)
    return _Plot(title, text, [image])


def _abstaining(findings: Findings) -> _Plot:
    lines = dict(zip(("baseline", "result"), findings.abstaining, strict=True))
    text = (
        "The error if the model answers only for the samples of which it is most sure, and "
        "leaves the others to a person. Lower is better."
    )
    image = _image(
        lambda ax: decision_drawing.draw_risk_coverage(ax, lines), _NARROW, 3.2, "Risk and coverage"
    )
    return _Plot("Abstaining", text, [image])


def _benefit(findings: Findings) -> _Plot | None:
    if findings.benefits is None:
        return None
    baseline, result, everyone = findings.benefits
    lines, title = {"baseline": baseline, "result": result}, "Net benefit at each threshold"
    text = (
        f"You act on a sample if its probability of {_positive(findings)} reaches "
        "the threshold. Your costs set it: if a miss costs as much as nine false alarms, it is 1 "
        "in 10. Net benefit is the share of samples that are true positives, less that of false "
        "alarms at that exchange rate. Higher is better."
    )
    image = _image(
        lambda ax: decision_drawing.draw_net_benefit(ax, lines, everyone), _NARROW, 3.2, title
    )
    return _Plot(title, text, [image])


def _combination(combination: Mapping[str, Any] | None) -> _Plot:
    title = "Which epochs each block took"
    if combination is None:
        return _Plot(title, "None: the result keeps your own model's weights.")
    height = drawing.combination_height(len(combination))
    image = _image(lambda ax: plots.combination(combination, ax=ax), _WIDE, height, title)
    return _Plot(title, "The parts of the model run from top to bottom.", [image])


def _progress(trials: Sequence[Any]) -> _Plot:
    title = "The search's progress"
    if not len(trials):
        return _Plot(title, "The search ran no trials.")
    text = "Lines follow the best score so far. The best of many scores is optimistic."
    image = _image(
        lambda ax: plots.search_progress(trials, ax=ax), _WIDE, 3.2, "Each trial's score"
    )
    return _Plot(title, text, [image])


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
