"""Tables, as the manual's Markdown."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from benchmarks.figures import change
from benchmarks.records import Record

Cell = Callable[[list[Record]], str]


def table(heading: Sequence[str], lines: Iterable[Iterable[Any]]) -> str:
    """Returns a table with these cells."""
    head, *body = (f"| {' | '.join(map(str, line))} |" for line in [heading, *lines])
    return "\n".join([head, "|---" * len(heading) + "|", *body])


def crossed(corner: str, columns: Mapping[str, list[Record]], lines: Mapping[str, Cell]) -> str:
    """Returns a table in which each line computes its cells from each column's records."""
    cells = ([name, *map(cell, columns.values())] for name, cell in lines.items())
    return table([corner, *columns], cells)


def spread(values: Sequence[float], digits: int = 2, sign: str = "") -> str:
    """Returns the mean, and the standard deviation of several values."""
    deviation = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):{sign}.{digits}f}{deviation}"


def against(row: str, reference: str) -> Cell:
    """Returns the cell of one row's change in NLL against another's, in percent."""
    return lambda runs: spread([change(run, row, reference) for run in runs], 1, "+")


def share_of_gain(row: str, rival: str, reference: str) -> Cell:
    """Returns the cell of how much of a rival's gain over `reference` a row has."""

    def cell(runs: list[Record]) -> str:
        ours, most = (sum(change(run, own, reference) for run in runs) for own in (row, rival))
        return f"{ours / most:.0%}" if most else ""

    return cell
