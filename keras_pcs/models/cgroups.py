"""The memory limits of a container or a cluster's job, which Linux keeps in control groups.

psutil tells only of the whole machine, and a process that passes such a limit is killed.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_ROOT = Path("/")
# For each version's name of the controller: its folder, the limit's file, and the counters of what
# cannot be given back. The rest of a group's usage is mostly its cache of files, which can.
_VERSIONS = {
    "": ("sys/fs/cgroup", "memory.max", ("anon", "shmem")),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


def limits() -> Iterator[tuple[int, int]]:
    """Yields the unused and the whole memory of each limited group that this process is within."""
    if not os.access(listing := _ROOT / "proc/self/cgroup", os.R_OK):
        return
    for line in os.fsdecode(listing.read_bytes()).splitlines():
        _, controller, name = line.split(":", 2)
        if controller not in _VERSIONS:
            continue
        (mount, limit_file, counters), own = _VERSIONS[controller], PurePosixPath(name.lstrip("/"))
        for folder in (_ROOT / mount / group for group in (own, *own.parents)):
            # A container sees only some of the folders, and a group without a limit says "max".
            with contextlib.suppress(OSError, ValueError):
                whole = int((folder / limit_file).read_bytes())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield max(whole - sum(int(counts.get(key, 0)) for key in counters), 0), whole
