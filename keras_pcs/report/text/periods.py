"""Telling subgroups that follow each other in time, such as months, from others."""

import re
from collections.abc import Sequence

import numpy as np

MISSING = "(missing)"
_MONTHS = [
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
]
# As Python, NumPy and pandas print days, weeks, months and quarters.
_DATE = re.compile(r"(\d{4})(?:[-/]|-?[QW])(\d{1,2})(?:[-/](\d{1,2}))?([T /].*)?")
_NAMED_MONTH = re.compile(r"([A-Za-z]{3,9})\.?(?:[ -](\d{4}))?")
_UNIT = re.compile(r"(?:^|[^a-z])(day|week|month|quarter|year|date|period)s?$")
_MIDNIGHT = re.compile(r"(?<=\d{4}-\d\d-\d\d)[T ]00:00(:00(\.0+)?)?$")


def without_midnight(name: str) -> str:
    """Returns a date without a time of day that says nothing."""
    return _MIDNIGHT.sub("", name)


def in_order_of_time(names: Sequence[str], column: object) -> list[str] | None:
    """Returns the names from the earliest on, or None if they are no periods.

    Bare numbers are periods if their `column` has a name such as "month". A missing one is first.
    """
    known = [name for name in names if name != MISSING]
    unit = _UNIT.search(str(column).lower())
    moments = [_moment(name, bool(unit)) for name in known]
    if len(known) < 2 or None in moments or len({len(m or ()) for m in moments}) > 1:
        return None
    pairs = sorted(zip((m or () for m in moments), known, strict=True))
    is_bare = len(pairs[0][0]) == 1
    start = 0
    if is_bare and (unit[1] == "month" if unit else True) and pairs[-1][0][0] <= 12:
        # Months without a year begin after their longest gap, so that January follows December.
        months = [moment[0] for moment, _ in pairs]
        start = int(np.diff([months[-1] - 12, *months]).argmax())
    ordered = [name for _, name in pairs[start:] + pairs[:start]]
    return [MISSING] * (MISSING in names) + ordered


def _moment(name: str, is_counted: bool) -> tuple | None:
    if date := _DATE.fullmatch(name):
        return int(date[1]), int(date[2]), int(date[3] or 0), date[4] or ""
    if named := _NAMED_MONTH.fullmatch(name.strip()):
        months = [n for n, month in enumerate(_MONTHS, 1) if month.startswith(named[1].lower())]
        return (*([int(named[2])] if named[2] else []), months[0]) if months else None
    parts = name.split(", ")  # Several columns, such as a year and a month.
    return tuple(map(int, parts)) if is_counted and all(map(str.isdecimal, parts)) else None
