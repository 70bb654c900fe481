"""Runs the tutorial and the recipe on flights, and renews their output, pictures and notebook.

The Markdown is the one source. In it, a `text` block right after a Python block is what that code
prints, and an image right after one is what it draws.
"""

import base64
import contextlib
import io
import re
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import matplotlib.pyplot as plt
import nbformat
from nbformat import v4

DOCS = Path(__file__).resolve().parents[1]
_STEP = re.compile(
    r"^```python\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<printed>.*?)^```\n)?"
    r"(?:\n!\[(?P<caption>[^\]]*)\]\((?P<picture>[^)]*)\)\n)?",
    re.M | re.S,
)


def run(text: str, names: dict[str, Any], pictures: Path) -> str:
    """Runs the code in `names`, draws below `pictures`, and returns the page with its output."""

    def run_step(step: re.Match[str]) -> str:
        def show() -> None:
            path = pictures / step["picture"]
            path.parent.mkdir(exist_ok=True)
            plt.savefig(path, dpi=100, bbox_inches="tight")
            plt.close()

        with contextlib.redirect_stdout(io.StringIO()) as out, mock.patch.object(plt, "show", show):
            exec(compile(step["code"], "the manual", "exec"), names)
        printed = f"\n```text\n{out.getvalue()}```\n" if out.getvalue() else ""
        picture = f"\n![{step['caption']}]({step['picture']})\n" if step["picture"] else ""
        return f"```python\n{step['code']}```\n{printed}{picture}"

    return _STEP.sub(run_step, text)


def as_notebook(text: str) -> nbformat.NotebookNode:
    """Returns the page as a notebook, with the output and the pictures that the page shows."""
    cells, start = [], 0
    for step in _STEP.finditer(text):
        cells += [v4.new_markdown_cell(text[start : step.start()].strip()), _code_cell(step)]
        start = step.end()
    cells.append(v4.new_markdown_cell(text[start:].strip()))
    cells = [cell for cell in cells if cell.source]
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"  # The default is random, and would change at every run.
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


def _code_cell(step: re.Match[str]) -> nbformat.NotebookNode:
    outputs = [v4.new_output("stream", text=step["printed"])] if step["printed"] else []
    if step["picture"]:
        image = base64.b64encode((DOCS / step["picture"]).read_bytes()).decode()
        outputs.append(
            v4.new_output("display_data", {"image/png": image, "text/plain": step["caption"]})
        )
    return v4.new_code_cell(step["code"].rstrip(), outputs=outputs)


def renew(page: Path) -> str:
    """Runs a page in a folder of its own, and writes it back with its output."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        text = run(page.read_text(encoding="utf-8"), {}, page.parent)
        text = text.replace(str(Path.cwd()), "...")
    page.write_text(text, encoding="utf-8")
    return text


def main() -> None:
    nbformat.write(as_notebook(renew(DOCS / "tutorial.md")), DOCS / "tutorial.ipynb")
    renew(DOCS / "recipes" / "monitoring.md")


if __name__ == "__main__":
    main()
