"""What a user calls their classes and subgroups."""

from collections.abc import Mapping, Sequence, Set
from numbers import Real
from typing import Any

import numpy as np

from keras_pcs.report.compare.subgroups import Membership
from keras_pcs.report.text.layout import shorten
from keras_pcs.report.text.periods import MISSING, in_order_of_time, without_midnight
from keras_pcs.scoring.predictions import Predictions

_MOST_SUBGROUPS = 200
_WIDTH = 40
_MOST_LISTED = 4


def read_class_names(given: Any, num_classes: int) -> list[str] | None:
    """Returns each class's name as text, in the order of the model's outputs.

    Args:
        given: A sequence, `{index: name}`, `{name: index}`, or None.
        num_classes: Two for one sigmoid.
    """
    if given is None:
        return None
    if isinstance(given, str | bytes | Set):
        raise TypeError(
            f"`class_names` must list the classes in order. Received a {type(given).__name__}."
        )
    if isinstance(given, Mapping):
        indices = range(len(given))
        if set(given) != set(indices):
            given = {index: name for name, index in given.items()}
        if set(given) != set(indices):
            raise ValueError(
                "As a dict, `class_names` must have the indices 0, 1, ... as its keys or values."
            )
        given = [given[index] for index in indices]
    names = list(map(as_name, given))
    if len(names) != num_classes:
        raise ValueError(
            f"`class_names` has {len(names)} names, and the model has {num_classes} classes. Give "
            "one for each class, in order; one sigmoid has two, the negative class first."
        )
    return names


def read_names_of_outputs(given: Any, widths: Mapping[str, int]) -> list[str] | None:
    """Returns the names of all outputs' classes in one list. Several outputs need a dict."""
    if given is None or len(widths) == 1:
        named = isinstance(given, Mapping) and list(given) == list(widths)
        return read_class_names(
            next(iter(given.values())) if named else given, sum(widths.values())
        )
    if not isinstance(given, Mapping) or not set(map(str, given)) <= set(widths):
        raise ValueError(
            f"With several outputs, `class_names` must be a dict from any of {list(widths)} to "
            "that output's names."
        )
    given = {str(output): names for output, names in given.items()}
    lists = (read_class_names(given.get(name, range(size)), size) for name, size in widths.items())
    return [name for names in lists for name in names or ()]


def names_by_output(p: Predictions, names: Sequence[str] | None) -> list[list[str] | None]:
    """Divides the list that `read_names_of_outputs` returned."""
    widths = [part.width for part in p.parts]
    ends = np.cumsum(widths).tolist()
    return [[*names[end - n : end]] if names else None for n, end in zip(widths, ends, strict=True)]


def name_subgroups(codes: np.ndarray, ids: Sequence[Any], given: Any) -> Membership:
    """Returns the subgroups' names in order, and each sample's position among them.

    The order is that of the categories of `given` if it has ordered ones, and else that of time if
    they are periods.
    """
    if len(ids) > _MOST_SUBGROUPS:
        raise ValueError(
            f"`by` has {len(ids):,} different values, and a report takes at most "
            f"{_MOST_SUBGROUPS} subgroups. Cut a number such as age into bands, and dates into "
            'months, as with `dates.dt.to_period("M")`. Ids that only keep samples together, such '
            "as a patient's, belong in `groups`."
        )
    categories = getattr(getattr(given, "dtype", None), "categories", ())
    ordered = [key for key in categories if key in ids] + sorted(ids, key=_order)
    # Ids that print alike, such as 1 and "1", are one subgroup.
    named = {key: without_midnight(as_name(key)) for key in ordered}
    names = list(dict.fromkeys(named.values()))
    periods = in_order_of_time(names, getattr(given, "columns", [getattr(given, "name", None)]))
    if periods:
        is_ordered = getattr(getattr(given, "dtype", None), "ordered", False)
        later = [name for name in names if name in periods] if is_ordered else periods
        names = [MISSING] * (MISSING in names) + later  # The last is taken for the latest.
    return Membership(
        names, np.array([names.index(named[key]) for key in ids])[codes], bool(periods)
    )


def _order(key: Any) -> tuple[Any, ...]:
    if isinstance(key, tuple):
        return 0, tuple(map(_order, key))
    key = getattr(key, "left", key)  # A band from `pandas.cut`.
    return (1, key) if isinstance(key, Real) else (2 + (key is None), as_name(key))


def as_name(value: Any) -> str:
    """Returns a label as text. TensorFlow's strings arrive as bytes."""
    if isinstance(value, tuple):
        return ", ".join(map(as_name, value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, float) and float(np.float32(value)) == value:
        return str(np.float32(value))  # Without the digits that widening it has added.
    return MISSING if value is None else str(value)


def quoted(name: str) -> str:
    """Returns a name as it stands in a sentence."""
    return f'"{shorten(name, _WIDTH)}"'


def listed(names: Sequence[str]) -> str:
    """Returns a few names as they stand in a sentence, and the number of any others."""
    words, more = list(map(quoted, names[:_MOST_LISTED])), len(names[_MOST_LISTED:])
    words += [f"{more:,} more"] * bool(more)
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def positive_label(multi_label: bool, names: Sequence[str] | None) -> str:
    """Returns what a sentence calls the positive side of a yes or no."""
    return "a label" if multi_label else class_label(1, names)


def class_label(index: int, names: Sequence[str] | None) -> str:
    """Returns what a sentence calls a class."""
    return f"class {index}" if names is None else f"class {quoted(names[index])}"
