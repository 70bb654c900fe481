"""The plainly named files in a result's folder, which are for people and are never read back."""

import hashlib
import itertools
import json
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

Writers = Mapping[str, Callable[[Path], object]]


def digest(path: Path) -> str:
    """Returns a name for a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def earlier_copies(index: Path) -> list[str]:
    """Returns the digests of those that the result in the folder wrote."""
    try:
        return list(map(str, json.loads(index.read_bytes())["copies"]))
    except (OSError, ValueError, KeyError, TypeError):
        return []


def stage_copies(
    writers: Writers, scratch: Path, folder: Path, ours: Collection[str]
) -> Iterator[tuple[Path, Path]]:
    """Writes each in `scratch`, and yields it with a place that is no file of the user's."""
    for name, write in writers.items():
        write(partial := scratch / name)
        numbered = (f"{partial.stem}-{n}{partial.suffix}" for n in itertools.count(2))
        paths = (folder / own for own in itertools.chain([name], numbered))
        place = next(path for path in paths if _is_free(path, ours))
        if place.name != name:
            warnings.warn(
                f"{str(folder / name)!r} is not a file that `result.save` wrote, so it was kept. "
                f"This result's is {place.name!r}.",
                stacklevel=5,
            )
        yield partial, place


def _is_free(path: Path, ours: Collection[str]) -> bool:
    if path.is_symlink():
        return False
    return not path.exists() or (path.is_file() and digest(path) in ours)
