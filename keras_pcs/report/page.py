"""The report as HTML that runs no script and fetches nothing."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from keras_pcs.report import drawing, layout, plots
from keras_pcs.report.comparison import Comparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TITLE = "Predecessor combination search"
_WIDTH_INCHES = 10.0
# The browser sets the text, in fonts that cover more scripts than matplotlib's. The salt makes
# the same report the same bytes.
_SVG_STYLE: dict[Any, str] = {"svg.fonttype": "none", "svg.hashsalt": "keras-pcs"}


def render_page(
    comparison: Comparison, *, combination: Mapping[str, Any] | None, trials: Sequence[Any]
) -> str:
    """Returns the report as one self-contained page, to be saved as UTF-8.

    Args:
        comparison: The result beside its baselines.
        combination: The epochs that each part took, or `None` if the user's own weights won.
        trials: Records with `score`, `failed` and `screened`, in the order in which they ran.
    """
    fragment = render_fragment(comparison, combination=combination, trials=trials)
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta name="color-scheme" content="light dark">\n<title>{_TITLE}</title>\n</head>\n'
        '<body style="font:15px system-ui,sans-serif;max-width:64em;margin:2em auto;'
        f'padding:0 1em">\n<h1 style="font-size:1.6em">{_TITLE}</h1>\n{fragment}\n'
        "</body>\n</html>\n"
    )


def render_fragment(
    comparison: Comparison, *, combination: Mapping[str, Any] | None, trials: Sequence[Any]
) -> str:
    """Returns the report as one element for a notebook. The arguments are `render_page`'s."""
    parts = [
        layout.as_html(comparison._sections),
        _reliability(comparison),
        _combination(combination),
        _progress(trials),
    ]
    return layout.enclose(comparison.verdict, "\n".join(parts))


def _reliability(comparison: Comparison) -> str:
    def draw(figure: "Figure") -> None:
        axes = figure.subplots(1, len(comparison._curves))
        for ax, (title, curve) in zip(axes, comparison._curves.items(), strict=True):
            drawing.draw_curve(ax, curve)
            ax.set_title(title)

    return _heading(
        "Reliability",
        "A calibrated model lies on the diagonal. The band is each bin's 95% interval. Larger "
        "points hold more samples, and bins with very few are not joined.",
    ) + _image(draw, 3.6, "Reliability diagrams: before, before with calibration, and the result")


def _combination(combination: Mapping[str, Any] | None) -> str:
    title = "Which epochs each block took"
    if combination is None:
        return _heading(title, "None: the result keeps your own model's weights.")
    return _heading(title, "The parts of the model run from top to bottom.") + _image(
        lambda figure: plots.combination(combination, ax=figure.subplots()),
        drawing.combination_height(len(combination)),
        title,
    )


def _progress(trials: Sequence[Any]) -> str:
    title = "The search's progress"
    if not len(trials):
        return _heading(title, "The search ran no trials.")
    text = "Lines follow the best score so far. The best of many scores is optimistic."
    return _heading(title, text) + _image(
        lambda figure: plots.search_progress(trials, ax=figure.subplots()),
        3.4,
        "The score of each trial",
    )


def _heading(title: str, text: str) -> str:
    return f'<h2 style="font-size:1.2em;margin:1.6em 0 0">{title}</h2>{layout.as_html([text])}'


def _image(draw: Callable[["Figure"], object], height: float, description: str) -> str:
    from matplotlib import rc_context, style
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    # The default style has a white ground, on which a plot is legible in any theme.
    with style.context("default"), rc_context(_SVG_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(_WIDTH_INCHES, height), layout="constrained")
        draw(figure)
        figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None})
    # Inline SVG would bring matplotlib's style sheet and element ids into a notebook.
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return f'<img alt="{description}" style="max-width:100%;border-radius:4px" src="{source}">'
