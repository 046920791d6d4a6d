"""Decoded images, kept wherever they fit."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil
import simplejpeg
from numpy.typing import NDArray

from wheatedge import __version__
from wheatedge.augment.levels import PAGE_WORDS, Levels
from wheatedge.errors import WheatedgeError
from wheatedge.loader import disk
from wheatedge.loader.backend import Backend
from wheatedge.loader.cpu_backend import aligned_words
from wheatedge.system.limits import cgroup_limits

CACHES = ("auto", "gpu", "ram", "disk", "stream")
_SLOW_PIXELS = 100_000_000
"""This many pixels of any format but JPEG take seconds to decode, and so are worth keeping."""


@dataclass(frozen=True, eq=False)
class Cache:
    kind: str
    words: Any
    """The backend's own array for `gpu`, a NumPy array for `ram`, else None."""
    headers: NDArray[np.int64]
    """Each image's first word."""
    ready: NDArray[np.int32]
    """Non-zero once an image is in."""
    file: disk.DiskCache | None = None


def usable_ram(root: Path = Path("/")) -> int:
    """Bytes of RAM, or less where a container or a job scheduler limits this process."""
    limits = (
        *cgroup_limits(root, "", "memory.max"),
        *cgroup_limits(root, "memory", "memory.limit_in_bytes"),
    )
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def are_jpeg(paths: Sequence[Path]) -> NDArray[np.bool_]:
    return np.array([path.suffix.lower() in (".jpg", ".jpeg") for path in paths])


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


def choose_cache(
    wanted: str, need: int, *, gpu: int, ram: int, disk: int, shared: bool, slow: bool
) -> str:
    """Where `need` bytes go, given the room in each place and whether decoding is `slow`."""
    if wanted == "auto":
        if need <= gpu / 4:
            return "gpu"
        in_ram = need <= ram / 2 and not shared
        if need <= disk and (slow or not in_ram):
            return "disk"
        return "ram" if in_ram else "stream"
    room = {"gpu": gpu, "ram": ram, "disk": disk, "stream": need}[wanted]
    if need > room:
        raise WheatedgeError(
            f"The decoded images take {need / 1e9:.2f} GB and the {wanted} cache has room for "
            f"{room / 1e9:.2f} GB: use the auto cache."
        )
    return wanted


def open_cache(
    wanted: str,
    photos: Sequence[Path],
    files: str,
    sizes: np.ndarray,
    levels: Levels,
    backend: Backend,
    *,
    shared: bool,
    dali: bool,
) -> Cache:
    """An empty cache, or the one that another run has opened. `files` is the fingerprint."""
    flags = -(-len(photos) // PAGE_WORDS) * PAGE_WORDS
    headers = flags + np.cumsum(levels.words) - levels.words
    count = flags + int(levels.words.sum())
    ram, gpu = usable_ram(), backend.free_gpu_memory()
    slow = sizes[~are_jpeg(photos)].prod(axis=1).sum() > _SLOW_PIXELS
    room = disk.room() if wanted in ("auto", "disk") else 0
    if dali and wanted == "auto" and not slow:
        room = min(room, ram)  # Past that, the disk itself is read, and nvJPEG is quicker.
    kind = choose_cache(wanted, 4 * count, gpu=gpu, ram=ram, disk=room, shared=shared, slow=slow)
    if kind != "disk":
        words = {"gpu": backend.allocate, "ram": aligned_words}.get(kind)
        return Cache(kind, words and words(count), headers, np.zeros(len(photos), np.int32))
    # The name covers all that the words depend on.
    decoders = __version__, cv2.__version__, simplejpeg.__version__, backend.gpu is None, dali
    layout = [levels.table[field].tobytes() for field in levels.table.dtype.names or ()]
    parts = repr((files, decoders, levels.finest)).encode(), levels.reductions.tobytes(), *layout
    label = re.sub(r"\W+", "-", " ".join(photos[0].absolute().parts[-3:-1]))[-40:].strip("-")
    name = f"{label}-{hashlib.blake2b(b''.join(parts), digest_size=16).hexdigest()}"
    # A slow disk loses to decoding. Only our own decoder would give the same pixels again.
    optional = wanted == "auto" and not slow and not dali
    file = disk.DiskCache(name, headers, count, optional=optional, direct=4 * count > ram)
    return Cache(kind, None, headers, file.checksums, file)
