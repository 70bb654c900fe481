"""Choosing among candidates whose scores are noisy, and some of them flattering."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from scipy import special

from keras_pcs.report.rows import Row
from keras_pcs.study.objectives import Objective

# The lead, in standard errors, that a row needs over one that fitted less. Cross-fitted scores are
# those of models that each learned from less, so they need less.
_LEAD, _CROSSED_LEAD = 1.0, 0.5


class Entrant(NamedTuple):
    """A row, whether it was cross-fitted to these samples' labels, and its stage's `least_lead`."""

    row: Row
    crossed: bool = False
    least_lead: float = 0


def preferences(entrants: Sequence[Entrant], objective: Objective, seed: int) -> list[str]:
    """Returns the winner's name, then the winner's among the rest, and so on to the user's model.

    The user's model is the first entrant. The others challenge in turn, from the one that fitted
    least, and a lead within the noise displaces nothing.
    """
    lead = functools.cache(lambda a, b: objective.lead(entrants[a].row, entrants[b].row, seed))
    left = [n for n, entrant in enumerate(entrants) if n and lead(n, 0) > entrant.least_lead]
    left.sort(key=lambda n: (entrants[n].crossed, entrants[n].row.tried))
    order: list[int] = []
    while 0 not in order:
        best = 0
        for number in (n for n in left if n not in order):
            row, crossed, _ = entrants[number]
            needed = (_CROSSED_LEAD if crossed else _LEAD) + _luck(row) - _luck(entrants[best].row)
            best = number if lead(number, best) > max(needed, 0) else best
        order.append(best)
    return [entrants[number].row.name for number in order]


def _luck(row: Row) -> float:
    """Returns by how many standard errors the best of so many tries is expected to flatter.

    It is half of what independent tries would give, since a run's candidates are much alike.
    """
    return float(special.ndtri(row.tried / (row.tried + 1))) / 2
