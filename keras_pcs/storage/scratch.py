"""What to say when a temporary file cannot be written."""

import contextlib
import errno
import tempfile
from collections.abc import Iterator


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
