"""Changing what one layer does, for a moment."""

import contextlib
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def overridden(layer: Any, name: str, value: Any) -> Iterator[None]:
    """Gives a layer another value for an attribute, a property or a method."""
    before = getattr(layer, name)
    was_own = name in vars(layer) or isinstance(getattr(type(layer), name, None), property)
    setattr(layer, name, value)
    try:
        yield
    finally:
        if was_own:
            setattr(layer, name, before)
        else:
            delattr(layer, name)
