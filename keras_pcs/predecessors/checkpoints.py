"""A finished run's checkpoints: which epoch each is of, and whether all are of one run."""

import collections
import contextlib
import itertools
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, NoReturn

import h5py
import keras
import numpy as np

from keras_pcs.predecessors.kinship import Corners, corners_of, follows, headway
from keras_pcs.storage.files import PathLike, local_folder

Checkpoints = PathLike | Iterable[PathLike] | Mapping[float, PathLike]

_SUFFIXES = (".weights.h5", ".keras")
_LABEL = re.compile(r"(?<![a-z])(seed|k?fold|trial)[-_= ]?(\d+)", re.IGNORECASE)
# Of three runs from one start, each is as near to one as to the other, which is a headway of 0.5.
_ONWARD = 0.75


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


def require_one_run(paths: Mapping[float, Path], load: Callable[[Path], keras.Model]) -> None:
    """Refuses checkpoints whose names, weights or counts of steps show several runs.

    Args:
        paths: The files by epoch, in order.
        load: Returns a model that has a file's weights.
    """
    labelled: dict[str, tuple[int, Path]] = {}
    for path in paths.values():
        for word, number in {w.lower(): int(n) for w, n in _LABEL.findall(str(path))}.items():
            known, other = labelled.setdefault(word, (number, path))
            if known != number:
                _refuse(f"{str(other)!r} and {str(path)!r} are named after different {word}s")

    recent: collections.deque[Corners] = collections.deque(maxlen=3)
    recent.append(corners_of(load(paths[min(paths)])))
    headways = []
    for before, path in itertools.pairwise(paths.values()):
        recent.append(corners_of(load(path)))
        if not follows(recent[-2], recent[-1]):
            _refuse(f"{str(before)!r} and {str(path)!r} grew from different initial weights")
        if len(recent) == 3:
            headways.append(headway(*recent))

    # Neither sign is enough alone: a run may hover around its optimum, or be compiled anew.
    if not headways or np.median(headways) < _ONWARD:
        steps = {epoch: count for epoch, path in paths.items() if (count := _steps(path))}
        pairs = itertools.pairwise(steps.items())
        rates = [round((high - low) / (end - start)) for (start, low), (end, high) in pairs]
        if rates and not any(rate > 0 and 2 * rates.count(rate) > len(rates) for rate in rates):
            _refuse(
                f"their optimizers had taken {list(steps.values())} steps, which does not fit the "
                f"epochs {list(steps)}",
                " If it was one run that was compiled anew, load each file and store it with "
                "`PredecessorStore.add`.",
            )


def _steps(path: Path) -> int | None:
    """Reads the optimizer's count of steps, if the file has one."""
    with contextlib.ExitStack() as stack, contextlib.suppress(KeyError, OSError, TypeError):
        source: IO[bytes] = stack.enter_context(path.open("rb"))
        if path.suffix == ".keras":
            archive = stack.enter_context(zipfile.ZipFile(source))
            source = stack.enter_context(archive.open("model.weights.h5"))
        return int(stack.enter_context(h5py.File(source))["optimizer/vars/0"][()])
    return None


def _refuse(cause: str, otherwise: str = "") -> NoReturn:
    raise ValueError(
        f"These checkpoints are not the epochs of one run: {cause}. A store holds one run, since "
        "an average with another run's weights is no sound model. Load each run's model, and pass "
        f"the list to `PredecessorCombinationSearch` or `keras_pcs.calibrate`.{otherwise}"
    )
