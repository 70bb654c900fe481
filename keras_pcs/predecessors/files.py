"""Local folders that one process writes, a whole file at a time."""

import contextlib
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path

import filelock

PathLike = str | os.PathLike[str]

_LOCK_NAME = ".pcs-lock"


def local_folder(directory: PathLike) -> Path:
    """Returns an absolute path, and refuses a URL rather than make a folder of it."""
    text = os.fspath(directory)
    # One slash is enough: `pathlib` turns "gs://bucket" into "gs:/bucket".
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+:[/\\]", text):
        raise ValueError(
            f"{text!r} is a remote location ({text.split(':')[0]}://), and only local folders are "
            "supported. Use a local or mounted folder, and copy it there afterwards."
        )
    folder = Path(text).expanduser().resolve()
    if folder.is_file():
        raise NotADirectoryError(f"{text!r} is a file. Expected a folder.")
    return folder


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path beside `path` to write to, which takes its place only once it is complete."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class FolderLock:
    """The right to write in a folder, which ends with `release` or with the process.

    Keras tells a callback nothing when `fit` raises, so a lock can outlive its use. A thread may
    therefore take over a lock that it took earlier, or that a finished thread left behind.
    """

    _held: dict[Path, "FolderLock"] = {}  # noqa: RUF012

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._thread = threading.current_thread()
        earlier = self._held.get(folder)
        if earlier and (earlier._thread is self._thread or not earlier._thread.is_alive()):
            earlier.release()
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = filelock.FileLock(folder / _LOCK_NAME, thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            raise RuntimeError(
                f"Another training run or search is writing to {str(folder)!r}. Wait for it to "
                "end, or use another folder."
            ) from None
        self._held[folder] = self

    @property
    def held(self) -> bool:
        """Whether it has been neither released nor taken over."""
        return self._lock.is_locked

    def release(self) -> None:
        """Lets others write."""
        self._lock.release()
        if self._held.get(self._folder) is self:
            del self._held[self._folder]
