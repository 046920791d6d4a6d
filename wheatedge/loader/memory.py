"""Host memory for the cache: how much there is, and a mapped file that processes share."""

import os
import shutil
import sys
import weakref
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import psutil
from numpy.typing import NDArray

from wheatedge.files import cache_folder
from wheatedge.system.limits import cgroup_limits

if sys.platform != "win32":
    import fcntl


def usable_ram(root: Path = Path("/")) -> int:
    """Bytes of RAM, or less where a container or a job scheduler limits this process."""
    limits = (
        *cgroup_limits(root, "", "memory.max"),
        *cgroup_limits(root, "memory", "memory.limit_in_bytes"),
    )
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def disk_room(name: str) -> int:
    """Bytes that the shared file `name` may take: what it has, and half of what is free."""
    if sys.platform == "win32":
        return 0  # It lacks the shared locks that the file needs, so large sets are streamed.
    path = cache_folder() / f"{name}.pixels"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove_unused(path.parent)
        taken = path.stat().st_size if path.exists() else 0
        writable = os.access(path.parent, os.W_OK)
        return taken + shutil.disk_usage(path.parent).free // 2 if writable else 0
    except OSError:
        return 0


def shared_words(name: str, count: int) -> NDArray[np.int32]:
    """Words, zero at first, that all who give these 32 hex digits share. The last deletes them.

    Each user holds a shared lock, which even a crash releases; so an unlocked file is litter.
    """
    path = cache_folder() / f"{name}.pixels"
    file = _open_locked(path)
    if hasattr(os, "posix_fallocate"):
        # Claim the blocks now: a full disk under a mapped file would kill the process later.
        os.posix_fallocate(file.fileno(), 0, 4 * count)
    else:
        file.truncate(4 * count)
    words = np.memmap(file, np.int32, "r+", shape=count)
    weakref.finalize(words, _leave, file, path, os.getpid())
    return np.asarray(words)


def _open_locked(path: Path) -> BinaryIO:
    while True:
        file = open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b")  # noqa: PTH123, SIM115
        fcntl.flock(file, fcntl.LOCK_SH)
        if os.fstat(file.fileno()).st_nlink:
            return file
        file.close()  # Its last user deleted it just before we took the lock.


def _leave(file: BinaryIO, path: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child shares the lock, and must not release it.
        fcntl.flock(file, fcntl.LOCK_UN)
        _remove_unused(path.parent)
    file.close()


def _remove_unused(folder: Path) -> None:
    for path in folder.glob("[0-9a-f]" * 32 + ".pixels"):
        with suppress(OSError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()
