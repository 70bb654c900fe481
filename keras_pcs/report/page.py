"""The report as HTML that runs no script and fetches nothing."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from keras_pcs.report import drawing, layout, plots
from keras_pcs.storage.files import PathLike, local_folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from keras_pcs.report.comparison import Comparison

_CURVES = ("Before", "Before, calibrated", "Result")
_WIDTH_INCHES = 10.0
# The browser sets the text, in fonts that cover more scripts than matplotlib's. The salt makes
# the same report the same bytes.
_SVG_STYLE: dict[Any, str] = {"svg.fonttype": "none", "svg.hashsalt": "keras-pcs"}


class _Plot(NamedTuple):
    title: str
    text: str
    svg: str = ""
    description: str = ""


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
    shown = [_reliability(comparison)]
    if combination is not None or trials is not None:
        shown.append(_combination(combination))
    if trials is not None:
        shown.append(_progress(trials))
    sections = comparison._findings.sections
    return layout.as_html(template, verdict=comparison.verdict, sections=sections, plots=shown)


def _reliability(comparison: "Comparison") -> _Plot:
    def draw(figure: "Figure") -> None:
        axes = figure.subplots(1, len(_CURVES))
        for ax, title, curve in zip(axes, _CURVES, comparison._findings.curves, strict=True):
            drawing.draw_curve(ax, curve)
            ax.set_title(title)

    return _Plot(
        "Reliability",
        "A calibrated model lies on the diagonal. The band is each bin's 95% interval. Larger "
        "points hold more samples, and bins with very few are not joined.",
        _svg(draw, 3.6),
        "Reliability diagrams: before, before with calibration, and the result",
    )


def _combination(combination: Mapping[str, Any] | None) -> _Plot:
    title = "Which epochs each block took"
    if combination is None:
        return _Plot(title, "None: the result keeps your own model's weights.")
    height = drawing.combination_height(len(combination))
    svg = _svg(lambda figure: plots.combination(combination, ax=figure.subplots()), height)
    return _Plot(title, "The parts of the model run from top to bottom.", svg, title)


def _progress(trials: Sequence[Any]) -> _Plot:
    title = "The search's progress"
    if not len(trials):
        return _Plot(title, "The search ran no trials.")
    text = "Lines follow the best score so far. The best of many scores is optimistic."
    svg = _svg(lambda figure: plots.search_progress(trials, ax=figure.subplots()), 3.4)
    return _Plot(title, text, svg, "The score of each trial")


def _svg(draw: Callable[["Figure"], object], height: float) -> str:
    """Returns a drawing as SVG in base 64."""
    from matplotlib import rc_context, style
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    # The default style has a white ground, on which a plot is legible in any theme.
    with style.context("default"), rc_context(_SVG_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(_WIDTH_INCHES, height), layout="constrained")
        draw(figure)
        figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()
