"""Decoded images in files that outlive the run.

A set's file is a checksum for each image, and then the images' words. Every read is checked, and
whatever cannot be read or written is decoded instead. So a crash, a full disk, a second run or a
deleted file costs only time, and nothing needs a lock.
"""

import io
import logging
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wheatedge.errors import WheatedgeError
from wheatedge.files import cache_folder

_USER = os.getuid() if hasattr(os, "getuid") else 0
_DEFAULT_GB = 50


def folder() -> Path:
    return cache_folder() / f"images-{_USER}"


def limit() -> float:
    """The most bytes that all the files may take."""
    text = os.environ.get("WHEATEDGE_CACHE_GB") or str(_DEFAULT_GB)
    if not text.replace(".", "", 1).isdecimal():
        raise WheatedgeError(f"WHEATEDGE_CACHE_GB must be a number such as 20, not {text!r}.")
    return float(text) * 1e9


def stored() -> dict[Path, os.stat_result]:
    """Each set's file, the most recently used first."""
    files = {}
    for path in folder().glob("*.pixels"):
        with suppress(OSError):  # Another run may just have deleted it.
            files[path] = path.stat()
    return dict(sorted(files.items(), key=lambda file: -file[1].st_mtime))


def room() -> int:
    """The limit, or half of what would be free without the files; 0 with no private folder."""
    most = limit()
    with suppress(OSError, RuntimeError):  # The second means that the user has no home.
        folder().mkdir(0o700, parents=True, exist_ok=True)
        if folder().lstat().st_uid == _USER and os.access(folder(), os.W_OK):
            folder().chmod(0o700)
            # A file takes its blocks only as it fills.
            taken = (512 * getattr(s, "st_blocks", s.st_size // 512) for s in stored().values())
            return int(min(most, (shutil.disk_usage(folder()).free + sum(taken)) / 2))
    return 0


def _checksum(words: NDArray[np.int32]) -> int:
    return int(words.view(np.uint64).sum()) % 0x7FFFFFFF + 1


class DiskCache:
    """Opening one deletes the least recently used files that no longer fit beside it."""

    def __init__(
        self, name: str, starts: NDArray[np.int64], count: int, *, optional: bool, direct: bool
    ) -> None:
        """`starts` and `count` are in words. If `optional`, it decodes whenever that is quicker.

        `direct` reads go past the system's own cache, which only slows a set that it cannot hold.
        """
        self._flags = getattr(os, "O_DIRECT", 0) if direct else 0
        self._path, self._starts, self._optional = folder() / f"{name}.pixels", starts, optional
        self.checksums = np.zeros(len(starts), np.int32)
        """0 for an image that is not in."""
        self._read_seconds = self._decode_seconds = 0.0
        self._warned = False
        with suppress(OSError), self._path.open("ab") as file:
            file.truncate(4 * count)
        left = room() - 4 * count
        for path, status in stored().items():
            if path != self._path and (left := left - status.st_size) < 0:
                with suppress(OSError):
                    path.unlink()
        self.reload()

    def reload(self) -> None:
        """Learn what other processes have added, and mark the file as used."""
        self._read(0, self.checksums)
        with suppress(OSError):
            os.utime(self._path)

    def forget(self) -> None:
        self.checksums[:] = 0
        self._write(0, self.checksums)

    def fetch(self, image: int, words: NDArray[np.int32]) -> bool:
        """Read an image into `words`, and say whether that worked."""
        if not self.checksums[image]:
            return False
        if self._optional and self._read_seconds > self._decode_seconds:
            self._read_seconds *= 0.99  # So that the disk is tried again.
            return False
        start = time.perf_counter()
        self._read(self._starts[image], words, self._flags)
        self._read_seconds += (time.perf_counter() - start - self._read_seconds) / 8
        if _checksum(words) != self.checksums[image]:
            self.checksums[image] = 0
        return bool(self.checksums[image])

    def keep(self, image: int, decode: Callable[[], NDArray[np.int32]]) -> None:
        start = time.perf_counter()
        words = decode()
        self._decode_seconds += (time.perf_counter() - start - self._decode_seconds) / 8
        if not self.checksums[image] and self._write(self._starts[image], words):
            self.checksums[image] = _checksum(words)
            self._write(image, self.checksums[image : image + 1])

    def _read(self, start: int, words: NDArray[np.int32], flags: int = 0) -> None:
        try:
            with io.FileIO(self._path, opener=lambda at, mode: os.open(at, mode | flags)) as file:
                file.seek(4 * start)
                file.readinto(words.data)
        except OSError:
            if flags:  # Not every file system has direct reads.
                self._read(start, words)

    def _write(self, start: int, words: NDArray[np.int32]) -> bool:
        try:
            with self._path.open("r+b") as file:
                file.seek(4 * start)
                file.write(words.data)
        except OSError as error:
            if not self._warned:
                self._warned = True
                logging.getLogger(__name__).warning(
                    f"Images that are not in the disk cache will be decoded every epoch: {error}."
                )
            return False
        return True
