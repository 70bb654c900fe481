"""Choosing among candidates whose scores are noisy, and some of them flattering.

This is a decision and no test: the row of least expected loss wins, however unsure its gain is. The
constants were tuned on the benchmark suites `choice` and `harm`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from scipy import special

from keras_pcs.report.compare.outcome import NOTHING
from keras_pcs.report.compare.rows import Row
from keras_pcs.study.objectives import Objective

# The standard errors that come off a lead. A cross-fitted score is that of models which each
# learned from less than the candidate, so less comes off it.
_NOISE, _CROSSED_NOISE = 0.5, 0.2
# The share of the luck of independent tries that a run's candidates have, being much alike.
_LUCK = 0.25
# Where nothing can be gained, a row that leads by luck is worse by up to this share of the score.
_PRICE = 0.01


class Entrant(NamedTuple):
    """A row, and whether it was cross-fitted to these samples' labels."""

    row: Row
    crossed: bool = False


def preferences(entrants: Sequence[Entrant], objective: Objective, seed: int) -> list[str]:
    """Returns the rows that are expected to beat the first, the best first, and then that one."""
    own = entrants[0].row
    score = abs(objective(own.raw, own.calibrated))
    gains = {}
    for row, crossed in entrants[1:]:
        gain, error = objective.gain(row, own, seed)
        luck = _LUCK * float(special.ndtri(row.tried / (row.tried + 1)))
        noise = _CROSSED_NOISE if crossed else _NOISE
        # With many samples a small gain is certain, and the price falls away.
        if gain >= NOTHING * score:
            gains[row.name] = gain - (noise + luck) * error - min(_PRICE * score, error)
    better = [name for name, gain in gains.items() if gain > 0]
    return [*sorted(better, key=lambda name: -gains[name]), own.name]
