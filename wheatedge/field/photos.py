"""Finding the photos to count, and giving each a name of its own."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from wheatedge.data.folders import fold, walk
from wheatedge.data.images import IMAGE_SUFFIXES
from wheatedge.errors import WheatedgeError

GENERATED_MARK = ".wheatedge-generated"
"""A file that marks a folder of our own pictures, so that no later run counts them."""
_LONGEST_STEM = 80


class Photo(NamedTuple):
    path: Path
    name: str
    """Its path from the deepest folder that holds everything asked for."""
    stem: str
    """A file name without folders or suffix that no other photo has, in any letter case."""


class Listing(NamedTuple):
    photos: list[Photo]
    """In order of name."""
    left_out: Counter[str]
    """The suffixes of the other files in their folders."""


def find_photos(paths: Sequence[str | os.PathLike[str]]) -> Listing:
    """`paths` are photos, and folders to search for them."""
    roots = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links keep their names)
    files: set[Path] = set()
    left_out: Counter[str] = Counter()
    for root in roots:
        if not root.exists():
            raise WheatedgeError(f"There is no photo or folder at {root}.")
        for file in _users_files(root) if root.is_dir() else [root]:
            if file == root or file.suffix.lower() in IMAGE_SUFFIXES:
                files.add(file)
            else:
                left_out[file.suffix.lower() or "no suffix"] += 1
    if not files:
        where = ", ".join(map(str, paths))
        raise WheatedgeError(f"There are no JPEG, PNG, TIFF, WebP or BMP photos in {where}.")
    base = os.path.commonpath([root if root.is_dir() else root.parent for root in roots])
    taken: set[str] = set()
    photos = []
    for file in sorted(files):
        name = printable(file.relative_to(base).as_posix())
        photos.append(Photo(file, name, _unused_stem(name, taken)))
    return Listing(photos, left_out)


def version_of(photo: Photo) -> str:
    """Changes when the file does, or when its pictures would get another name."""
    status = photo.path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {photo.stem}"


def printable(text: str) -> str:
    """The text with any bytes of a file name that are not UTF-8 spelt out."""
    return os.fsencode(text).decode(errors="backslashreplace")


def _users_files(root: Path) -> Iterator[Path]:
    @cache
    def is_ours(folder: Path) -> bool:
        return folder != root and ((folder / GENERATED_MARK).exists() or is_ours(folder.parent))

    return (file for file in walk(root) if not is_ours(file.parent))


def _unused_stem(name: str, taken: set[str]) -> str:
    flat = Path(name.replace("/", "_").replace("\\", "_")).stem[-_LONGEST_STEM:].lstrip(".")
    stem, number = flat, 1
    while not stem or fold(stem) in taken:
        number += 1
        stem = f"{flat}-{number}"
    taken.add(fold(stem))
    return stem
