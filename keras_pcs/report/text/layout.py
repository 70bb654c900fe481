"""Laying out paragraphs and tables as plain text."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

# ASCII, so that a summary prints on any console.
ARROW = " -> "

_WIDTH = 100
_NAME_WIDTH = 32
_GAP = "  "


@dataclass(frozen=True)
class TextTable:
    """A captioned table of text.

    Attributes:
        caption: What the table shows.
        names: The name of each row.
        columns: Each column's heading and cells.
        marked: The row to set apart, which is the result's.
        is_drawn: Whether the page has a picture in its place.
    """

    caption: str
    names: Sequence[str]
    columns: Sequence[tuple[str, Sequence[str]]]
    marked: int | None
    is_drawn: bool = False

    def __post_init__(self) -> None:
        if any(len(cells) != len(self.names) for _, cells in self.columns):
            raise ValueError("Each column of a table needs one cell for each row")


Section = str | TextTable


def shorten(name: str, width: int) -> str:
    """Returns a name on one line, cut in the middle if need be: both ends tell paths apart."""
    name = _printable(name)
    if len(name) <= width:
        return name
    head = (width - 3) // 2
    return f"{name[:head]}...{name[head + 3 - width :]}"


def as_text(sections: Sequence[Section], opening: Sequence[str] = ()) -> str:
    """Returns the opening lines and the sections as text of at most 100 columns."""
    parts = (_fill(s) if isinstance(s, str) else _table_text(s) for s in sections)
    return "\n\n".join(filter(None, ["\n".join(_fill(line, "  ") for line in opening), *parts]))


def _fill(paragraph: str, indent: str = "") -> str:
    text = _printable(paragraph)
    return textwrap.fill(text, _WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _printable(text: str) -> str:
    # Text from a saved result must not be able to steer a terminal.
    return "".join(char if char.isprintable() else " " for char in text)


def _table_text(table: TextTable) -> str:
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
