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
_UNITS = ("year", "quarter", "period", "month", "week", "date", "day")
_NOT_WHEN = {"of", "per", "birth", "age"}  # As in "day_of_week" and "birth_year".
_MIDNIGHT = re.compile(r"(?<=\d{4}-\d\d-\d\d)[T ]00:00(:00(\.0+)?)?$")


def without_midnight(name: str) -> str:
    """Returns a date without a time of day that says nothing."""
    return _MIDNIGHT.sub("", name)


def in_order_of_time(names: Sequence[str], columns: Sequence[object]) -> list[str] | None:
    """Returns the names but `MISSING` from the earliest on, or None if they are no periods.

    Bare numbers are periods if each of their `columns` has a name such as "month".
    """
    known, units = [name for name in names if name != MISSING], list(map(_unit, columns))
    moments = [_moment(name, units) for name in known]
    if len(known) < 2 or len({len(m) for m in moments}) > 1 or not moments[0]:
        return None
    pairs, start = sorted(zip(moments, known, strict=True)), 0
    if len(moments[0]) == 1 and units[0] in ("month", None) and pairs[-1][0][0] <= 12:
        # Months without a year begin after their longest gap, so that January follows December.
        months = [moment[0] for moment, _ in pairs]
        start = int(np.diff([months[-1] - 12, *months]).argmax())
    return [name for _, name in pairs[start:] + pairs[:start]]


def _unit(column: object) -> str | None:
    words = re.findall(r"[a-z]+", str(column).lower())
    return words[-1] if words and words[-1] in _UNITS and not _NOT_WHEN & set(words) else None


def _moment(name: str, units: Sequence[str | None]) -> tuple:
    """Returns what a period sorts by, and nothing for any other name."""
    if date := _DATE.fullmatch(name):
        return int(date[1]), int(date[2]), int(date[3] or 0), date[4] or ""
    if named := _NAMED_MONTH.fullmatch(name.strip()):
        months = [n for n, month in enumerate(_MONTHS, 1) if month.startswith(named[1].lower())]
        return (*([int(named[2])] if named[2] else []), months[0]) if months else ()
    parts = name.split(", ")  # Those of several columns, such as a year and a month.
    if len(parts) != len(units) or None in units or not all(map(str.isdecimal, parts)):
        return ()
    ranks = (_UNITS.index(str(unit)) for unit in units)
    return tuple(number for _, number in sorted(zip(ranks, map(int, parts), strict=True)))
