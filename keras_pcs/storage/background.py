"""The one write to a folder that may be pending while training goes on."""

import os
import threading
from collections.abc import Callable
from pathlib import Path


class _Write:
    """Work that is done once, by its own thread or by the first to wait for it.

    Waiting takes a lock and never calls `Thread.join`, which after Ctrl-C can report a running
    thread as ended.
    """

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = [work]
        self._running = threading.RLock()

    def finish(self) -> None:
        with self._running:
            if self._work:
                self._work.pop()()  # Popped, so that the weights it holds are freed at once.


_LATEST: dict[Path, _Write] = {}
if hasattr(os, "register_at_fork"):
    # A forked data loader has no copy of the thread, and would wait for ever.
    os.register_at_fork(after_in_child=_LATEST.clear)


def start_write(folder: Path, work: Callable[[], None]) -> None:
    """Does `work` in the background, once the folder's earlier write has ended."""
    finish_write(folder)
    write = _LATEST[folder] = _Write(work)
    try:
        # Python waits for a thread that is no daemon, so an exit cannot cut the write short.
        threading.Thread(target=write.finish, name="keras-pcs-writer", daemon=False).start()
    except RuntimeError:  # No thread is to be had.
        write.finish()


def finish_write(folder: Path) -> None:
    """Returns when this process has no write to `folder` pending."""
    if write := _LATEST.get(folder):
        write.finish()
