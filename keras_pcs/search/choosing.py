"""Choosing among candidates whose scores are noisy, and some of them flattering."""

from collections.abc import Collection, Sequence

from scipy import special

from keras_pcs.report.rows import Row
from keras_pcs.study.objectives import Objective

# The lead, in standard errors, that a row needs over one that fitted less. Cross-fitted scores are
# those of models that each learned from half as much, so they need less.
_LEAD, _CROSSED_LEAD = 1.0, 0.5


def preferences(
    rows: Sequence[Row], crossed: Collection[str], objective: Objective, seed: int
) -> list[str]:
    """Returns the winner's name, then the winner's among the rest, and so on to the user's model.

    Args:
        rows: The user's own model, then the others.
        crossed: The names of those that learned from these samples' labels, by cross-fitting.
        objective: The search's.
        seed: Fixes any resamples.
    """
    left, order = sorted(rows, key=lambda row: (row.name in crossed, row.tried)), list[str]()
    while rows[0].name not in order:
        best = left[0]
        for row in left[1:]:
            needed = (_CROSSED_LEAD if row.name in crossed else _LEAD) + _luck(row) - _luck(best)
            if objective.lead(row, best, seed) > max(needed, 0):
                best = row
        order.append(best.name)
        left = [row for row in left if row is not best]
    return order


def _luck(row: Row) -> float:
    """Returns by how many standard errors the best of so many tries is expected to flatter.

    It is half of what independent tries would give, since a run's candidates are much alike.
    """
    return float(special.ndtri(row.tried / (row.tried + 1))) / 2
