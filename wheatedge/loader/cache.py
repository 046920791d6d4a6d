"""Decoded images, kept wherever they fit."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wheatedge.augment.levels import Levels
from wheatedge.errors import WheatedgeError
from wheatedge.kernels.records import HEADER_WORDS
from wheatedge.loader import memory
from wheatedge.loader.backend import Backend

CACHES = ("auto", "gpu", "ram", "disk", "stream")


@dataclass(frozen=True, eq=False)
class Cache:
    kind: str
    words: Any
    """The backend's own array for `gpu`, a NumPy array for `ram` and `disk`, else None."""
    headers: NDArray[np.int64]
    """Each image's first word."""
    ready: NDArray[np.int32]
    """Non-zero once an image is in. It lies in the mapped file, for other ranks to see."""


def fingerprint(paths: Sequence[Path]) -> str:
    """Changes whenever one of the files does, even if its modification time is put back."""
    digest = hashlib.blake2b(digest_size=16)
    for path in paths:
        try:
            stat = path.stat()
        except OSError as error:
            raise WheatedgeError(f"{path} cannot be read: {error.strerror}.") from error
        stamp = stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        digest.update(repr(stamp).encode())
    return digest.hexdigest()


def choose_cache(wanted: str, need: int, *, gpu: int, ram: int, disk: int, shared: bool) -> str:
    """Where `need` bytes go, given free GPU memory, usable RAM and room on disk, in bytes."""
    if wanted == "auto":
        if need <= gpu / 4:
            return "gpu"
        if need <= ram / 2 and not shared:
            return "ram"
        # The system takes a file's pages back when it needs them, but then reading them is slow.
        return "disk" if need <= min(ram, disk) else "stream"
    room = {"gpu": gpu, "ram": ram, "disk": disk, "stream": need}[wanted]
    if need > room:
        raise WheatedgeError(
            f"The decoded images take {need / 1e9:.2f} GB and the {wanted} cache has room for "
            f"{room / 1e9:.2f} GB: use the auto cache."
        )
    return wanted


def open_cache(wanted: str, levels: Levels, files: str, backend: Backend, shared: bool) -> Cache:
    """An empty cache, or the one that another rank has opened. `files` is their fingerprint."""
    images = len(levels.words)
    flags = -(-images // HEADER_WORDS) * HEADER_WORDS
    headers = flags + np.cumsum(levels.words) - levels.words
    count = flags + int(levels.words.sum())
    layout = [levels.table[field].tobytes() for field in levels.table.dtype.names or ()]
    name = hashlib.blake2b(b"".join([files.encode(), *layout]), digest_size=16).hexdigest()
    ram = memory.usable_ram()
    may_use_disk = wanted == "disk" or (wanted == "auto" and (shared or 4 * count > ram / 2))
    disk = memory.disk_room(name) if may_use_disk else 0
    gpu = backend.free_gpu_memory()
    kind = choose_cache(wanted, 4 * count, gpu=gpu, ram=ram, disk=disk, shared=shared)
    if kind == "disk":
        words = memory.shared_words(name, count)
        return Cache(kind, words, headers, words[:images])
    allocate = {"gpu": backend.allocate, "ram": lambda count: np.empty(count, np.int32)}.get(kind)
    return Cache(kind, allocate and allocate(count), headers, np.zeros(images, np.int32))
