"""Filling the files in `templates/`, for a file or for a notebook."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from keras_pcs.report.findings import Findings
from keras_pcs.report.page.gains import chart_of
from keras_pcs.report.page.glossary import Glossary
from keras_pcs.report.page.illustrations import (
    Illustration,
    SearchHistory,
    illustrate,
    illustrate_history,
)
from keras_pcs.report.text.layout import ARROW
from keras_pcs.storage.files import PathLike, local_folder

if TYPE_CHECKING:
    import jinja2


def render_page(findings: Findings, history: SearchHistory | None = None) -> str:
    """Returns the report as one self-contained page, to be saved as UTF-8."""
    return _fill("page", findings, illustrate(findings), illustrate_history(findings, history))


def render_fragment(findings: Findings, history: SearchHistory | None = None) -> str:
    """Returns the report as one element for a notebook."""
    return _fill("fragment", findings, illustrate(findings), illustrate_history(findings, history))


def render_summary(findings: Findings) -> str:
    """Returns that element without the plots that need matplotlib."""
    return _fill("fragment", findings, [], [])


def save_page(path: PathLike, findings: Findings, history: SearchHistory | None = None) -> None:
    """Writes what `render_page` returns to a local file, and makes its folder if need be."""
    folder = local_folder(Path(path).parent)
    page = render_page(findings, history)
    folder.mkdir(parents=True, exist_ok=True)
    # JSON can hold half a surrogate pair, which UTF-8 cannot.
    (folder / Path(path).name).write_text(page, encoding="utf-8", errors="replace")


def _fill(
    name: str, findings: Findings, plots: Sequence[Illustration], history: Sequence[Illustration]
) -> str:
    template = _templates().get_template(f"{name}.html.jinja")
    shown = {"chart": chart_of(findings), "plots": plots, "history": history}
    return template.render(findings=findings, glossary=Glossary(), arrow=ARROW, **shown)


def _spans(text: str) -> list[tuple[str, bool]]:
    """Divides a text, and says which parts are code. A name in quotes keeps its backticks."""
    parts = re.split(r'("[^"]*"|`[^`]+`)', text)
    is_code = [number % 2 == 1 and part[0] == "`" for number, part in enumerate(parts)]
    return [(part[1:-1] if code else part, code) for part, code in zip(parts, is_code, strict=True)]


@functools.cache
def _templates() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_pcs.report.page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["spans"] = _spans
    return environment
