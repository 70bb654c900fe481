"""The trials that one plot can set side by side."""

from collections.abc import Sequence
from typing import Any


def comparable(trials: Sequence[Any], name: str) -> list[Any]:
    """Returns the trials that succeeded, on one scale: a screened search's finalist is left out."""
    scored = [trial for trial in trials if not trial.failed]
    if not scored:
        raise ValueError(f"{name} holds no trial that succeeded. Pass a search's `trials`.")
    return [trial for trial in scored if trial.screened] or scored
