"""What a user calls their classes and subgroups."""

from collections.abc import Mapping, Set
from typing import Any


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


def as_name(value: Any) -> str:
    """Returns a label as text. TensorFlow's strings arrive as bytes."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
