"""What the summary says of a network whose teachers have seen every validation sample."""

import dataclasses
from collections.abc import Sequence

from keras_pcs.report.text.layout import ARROW, Section, TextTable
from keras_pcs.report.text.names import quoted
from keras_pcs.report.text.rows import meaning

_WHY = "every validation sample has trained some of the folds' models"
_HOW = "score it on samples that no model trained on, with `result.compare`"
RECOMMENDATION = "Test this model on fresh data before shipping it: its gain is not measured yet."


def answer(result: str) -> list[str]:
    """Returns the opening lines."""
    return [
        f"Result: the {result} of all the folds' models, which is {meaning(result)}.",
        f"Gain: it is not measured, because {_WHY}.",
        f"Next: {_HOW}. Unless it is worse there, ship it.",
    ]


def verdict() -> str:
    """Returns the last sentence."""
    return f"The result's gain is not measured: {_HOW}, or pass such samples as `holdout`."


def without_result(sections: Sequence[Section], best: str) -> list[Section]:
    """Returns the sentence on the data and the first table, which hold for the other rows."""
    data, table = sections[:2]
    assert isinstance(table, TextTable)
    caption = (
        f"Uncalibrated{ARROW}calibrated. Lower is better. These rows are made from the first model "
        f"alone, so its own fold can measure them. Among them, {quoted(best)} would be chosen."
    )
    return [data, dataclasses.replace(table, caption=caption, marked=None)]


def no_row(name: str) -> str:
    """Says why a candidate is in no table."""
    return f'The gain of `result.candidate("{name}")` is not measured, because {_WHY}: {_HOW}.'
