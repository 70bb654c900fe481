"""Reading a saved result of format version 1."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.numpy

from keras_pcs.data.checks.overlap import Used


def from_version_1(
    fields: dict[str, Any], path: Callable[[str], Path]
) -> tuple[dict[str, Any], list[Used]]:
    """Returns the index as version 2 has it, and the hashes of samples that only version 1 saved.

    Args:
        fields: Those of the index.
        path: Finds one of the result's files, and checks it.
    """
    seen = list(map(Used, safetensors.numpy.load_file(path(fields["seen"])).values()))
    heads = [_flags(head, "from_logits", "mixable") for head in fields["heads"]]
    heads = [head | {"kind": _flags(head["kind"], "multi_label")} for head in heads]
    return fields | {"heads": heads, "thresholds": None}, seen


def _flags(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    """Version 1 wrote NumPy's booleans as 0.0 and 1.0."""
    return fields | {name: bool(fields[name]) for name in names}
