"""Laying out paragraphs and tables, as plain text and as HTML."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

# ASCII, so that a summary prints on any console.
ARROW = " -> "

_WIDTH = 100
_NAME_WIDTH = 32
_GAP = "  "
# Styles are inline and set no text colour, so they neither leak into a notebook nor fight its
# theme.
_CELL = "padding:.3em .8em;border-bottom:1px solid #8885;white-space:nowrap;text-align:"


@dataclass(frozen=True)
class Table:
    """A captioned table of text.

    Attributes:
        caption: What the table shows.
        names: The name of each row.
        columns: Each column's heading and cells.
        marked: The row to set apart, which is the result's.
    """

    caption: str
    names: Sequence[str]
    columns: Sequence[tuple[str, Sequence[str]]]
    marked: int | None


def shorten(name: str, width: int) -> str:
    """Returns a name on one line, cut in the middle if need be: both ends tell paths apart."""
    name = "".join(char if char.isprintable() else " " for char in name)
    if len(name) <= width:
        return name
    head = (width - 3) // 2
    return f"{name[:head]}...{name[head + 3 - width :]}"


def as_text(sections: Sequence[str | Table]) -> str:
    """Returns the sections as text of at most 100 columns."""
    return "\n\n".join(_fill(s) if isinstance(s, str) else _table_text(s) for s in sections)


def _fill(paragraph: str) -> str:
    return textwrap.fill(paragraph, _WIDTH, break_on_hyphens=False)


def _table_text(table: Table) -> str:
    names = [""] + [
        ("* " if index == table.marked else "  ") + shorten(name, _NAME_WIDTH)
        for index, name in enumerate(table.names)
    ]
    margin = [name.ljust(max(map(len, names))) for name in names]
    parts = [margin]
    for heading, cells in table.columns:
        texts = [shorten(text, _WIDTH // 2) for text in (heading, *cells)]
        width = max(map(len, texts))
        if len(parts[-1][0]) + len(_GAP) + width > _WIDTH:
            parts.append(margin)
        parts[-1] = [
            line + _GAP + text.rjust(width) for line, text in zip(parts[-1], texts, strict=True)
        ]
    return "\n".join([_fill(table.caption), *(line for part in parts for line in part)])


def as_html(sections: Sequence[str | Table]) -> str:
    """Returns the sections as HTML, with all their text escaped."""
    return "\n".join(
        f'<p style="margin:.8em 0">{escape(s)}</p>' if isinstance(s, str) else _table_html(s)
        for s in sections
    )


def _table_html(table: Table) -> str:
    headings = "".join(
        f'<th scope="col" style="{_CELL}right">{escape(heading)}</th>'
        for heading, _ in table.columns
    )
    lines = []
    for index, name in enumerate(table.names):
        is_marked = index == table.marked
        cells = "".join(
            f'<td style="{_CELL}right">{escape(column[index].replace(ARROW, " → "))}</td>'
            for _, column in table.columns
        )
        lines.append(
            f'<tr style="background:{"#3b82c42e" if is_marked else "none"}">'
            f'<th scope="row" style="{_CELL}left">{escape(name)}{" *" * is_marked}</th>{cells}</tr>'
        )
    return (
        f'<p style="margin:1.4em 0 .3em">{escape(table.caption.replace(ARROW, " → "))}</p>'
        '<div style="overflow-x:auto;margin-bottom:1.4em"><table style="border-collapse:collapse;'
        'margin:0;color:inherit;font-size:.93em;font-variant-numeric:tabular-nums">'
        f'<thead><tr><td style="{_CELL}left"></td>{headings}</tr></thead>'
        f"<tbody>{''.join(lines)}</tbody></table></div>"
    )


def enclose(verdict: str, html: str) -> str:
    """Returns one element that holds the verdict and then the HTML."""
    # The classes stop a notebook's MathJax from reading a `$` in a user's names.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="max-width:64em;line-height:1.45">\n'
        '<p style="font-size:1.15em;font-weight:600;margin:.8em 0;padding:.6em .9em;'
        f'border-left:4px solid #3b82c4;background:#8882">{escape(verdict)}</p>\n{html}\n</div>'
    )
