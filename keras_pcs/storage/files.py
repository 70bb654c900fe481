"""Local folders that one process writes, a whole file at a time, and temporary files."""

import contextlib
import errno
import os
import re
import shutil
import stat
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import filelock

from keras_pcs.storage.background import finish_write

PathLike = str | os.PathLike[str]

PARTIAL_PREFIX = ".partial-"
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


def require_plain(path: Path) -> None:
    """Refuses a link, which could lead out of its folder, and a pipe, which could never end."""
    with contextlib.suppress(FileNotFoundError):
        _require_regular(path, path.lstat().st_mode)


def require_plain_tree(folder: Path) -> None:
    """Refuses a folder that is a link, or that holds anything but plain files and folders."""
    with contextlib.suppress(FileNotFoundError):  # Another process may be tidying up.
        if stat.S_ISDIR(mode := folder.lstat().st_mode):
            for path in folder.iterdir():
                require_plain_tree(path)
        else:
            _require_regular(folder, mode)


def _require_regular(path: Path, mode: int) -> None:
    if not stat.S_ISREG(mode):
        raise ValueError(
            f"{str(path)!r} is a link or otherwise not a plain file, and nothing outside its "
            "folder is opened. If you trust it, put a copy in its place, as `cp -rL` does."
        )


def remove(path: Path) -> None:
    """Deletes whatever is at `path`, and follows no link."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of `path` only once it is complete."""
    # safetensors makes a temporary file of its own, under a random name and for its owner only.
    # In a folder of ours, it can be found after a crash.
    scratch = path.with_name(PARTIAL_PREFIX + path.name)
    partial = scratch / path.name
    remove(scratch)
    scratch.mkdir()
    try:
        partial.touch()
        usual_mode = partial.stat().st_mode
        yield partial
        with contextlib.suppress(OSError):  # Some mounted folders have no modes.
            partial.chmod(usual_mode)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


class FolderLock:
    """The right to write in a folder, which ends with `release` or with the process.

    Keras tells a callback nothing when `fit` raises, so a lock can outlive its use. A thread may
    therefore take over a lock that it took earlier, or that a finished thread left behind.
    """

    _held: dict[Path, "FolderLock"] = {}  # noqa: RUF012

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._thread = threading.current_thread()
        finish_write(folder)
        earlier = self._held.get(folder)
        if earlier and (earlier._thread is self._thread or not earlier._thread.is_alive()):
            earlier.release()
        folder.mkdir(parents=True, exist_ok=True)
        require_plain(folder / _LOCK_NAME)
        self._lock = filelock.FileLock(folder / _LOCK_NAME, thread_local=False)
        self.acquire()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    @property
    def held(self) -> bool:
        """Whether it has been neither released nor taken over."""
        return self._lock.is_locked

    def acquire(self) -> None:
        """Takes the lock if it is free, and raises otherwise."""
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            raise RuntimeError(
                f"Another training run or search is writing to {str(self.folder)!r}. Wait for it "
                "to end, or use another folder."
            ) from None
        self._held[self.folder] = self

    def release(self) -> None:
        """Lets others write."""
        self._lock.release()
        if self._held.get(self.folder) is self:
            del self._held[self.folder]


class TemporaryFolder:
    """A folder that is deleted with this object. `tempfile`'s own would warn of that."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="keras-pcs-")).resolve()
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


@contextlib.contextmanager
def temporary_room() -> Iterator[None]:
    """Names the folder that is full. A temporary file has no name for the error to show."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise OSError(
            error.errno,
            f"No room for a temporary file in {tempfile.gettempdir()!r}. Make room there, or set "
            "`TMPDIR` to a larger disk. A search then resumes with the same call.",
        ) from error
