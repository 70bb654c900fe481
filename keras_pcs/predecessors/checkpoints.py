"""Telling which epoch each checkpoint of a finished run belongs to."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from keras_pcs.storage.files import PathLike, local_folder

Checkpoints = PathLike | Iterable[PathLike] | Mapping[float, PathLike]

_SUFFIXES = (".weights.h5", ".keras")


def number_checkpoints(checkpoints: Checkpoints) -> dict[float, Path]:
    """Returns the files by epoch, in order, having checked that they exist."""
    if isinstance(checkpoints, Mapping):
        numbered = {epoch: Path(path).expanduser() for epoch, path in checkpoints.items()}
    elif isinstance(checkpoints, str | os.PathLike):
        files = sorted(local_folder(checkpoints).iterdir())
        numbered = _by_name([path for path in files if path.name.endswith(_SUFFIXES)])
    else:
        numbered = _by_name([Path(path).expanduser() for path in checkpoints])
    for path in numbered.values():
        if not path.is_file():
            raise FileNotFoundError(f"The checkpoint {str(path)!r} does not exist.")
    if not numbered:
        raise ValueError(f"Found no `.keras` or `.weights.h5` checkpoints in {checkpoints!r}.")
    return dict(sorted(numbered.items()))


def _by_name(paths: list[Path]) -> dict[float, Path]:
    """Reads epochs from file names, because a sorted list of names puts 10 before 2."""
    if not paths:
        return {}
    stems = [path.name.removesuffix(_SUFFIXES[0]).removesuffix(_SUFFIXES[1]) for path in paths]
    numbers = [re.findall(r"\d+(?:\.\d+)?", stem) for stem in stems]
    columns = [
        [int(number) for number in column]
        for column in zip(*numbers, strict=False)
        if all(number.isdigit() for number in column) and len(set(column)) == len(paths)
    ]
    if len(columns) != 1:
        raise ValueError(
            "Cannot tell the epochs from these file names: expected one whole number that differs "
            f"from file to file. Received: {[path.name for path in paths]}. Pass a mapping from "
            "epoch to path."
        )
    return dict(zip(columns[0], paths, strict=True))
