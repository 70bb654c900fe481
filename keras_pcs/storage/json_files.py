"""The text of our JSON files, and their format versions.

msgspec checks them against their schemas. The standard library reads the text, and writes any that
may hold `NaN` or `Infinity`, which msgspec refuses to read and writes as `null`.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np

_T = TypeVar("_T")
_MALFORMED = (AttributeError, LookupError, RecursionError, TypeError, ValueError)


class _Header(msgspec.Struct):
    format_version: Annotated[int, msgspec.Meta(gt=0)]


def to_builtins(value: Any) -> Any:
    """Returns a copy made of Python's own types, with NaN and infinity as they are."""
    return msgspec.to_builtins(value, enc_hook=_from_numpy)


def to_text(value: Any, indent: int | None = None) -> str:
    """Returns JSON, in which a number may also be `NaN` or `Infinity`."""
    return json.dumps(to_builtins(value), indent=indent)


def read_versioned(
    path: Path, newest: int, parse: Callable[[dict[str, Any], int], _T], subject: str
) -> _T:
    """Reads a file that has a `format_version`, and refuses one that is damaged or too new.

    Args:
        path: The file.
        newest: The highest version that `parse` knows.
        parse: Is given the file's fields and its version.
        subject: What a message calls damaged.
    """
    try:
        fields = json.loads(path.read_bytes())
        if (version := msgspec.convert(fields, _Header).format_version) <= newest:
            return parse(fields, version)
    except _MALFORMED as error:
        raise damaged(subject, f"{type(error).__name__}: {str(error)[:200]}") from None
    raise ValueError(
        f"{str(path)!r} has format version {version}, and this keras-pcs reads up to version "
        f"{newest}. Upgrade keras-pcs."
    )


def damaged(subject: str, cause: str) -> ValueError:
    """Returns the error for a file that is not what we wrote."""
    return ValueError(f"{subject} is damaged ({cause!r}). Restore it from a copy.")


def _from_numpy(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else float(value)
