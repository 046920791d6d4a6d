"""The photos to count, each with a name of its own."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from wheatedge.data.folders import fold, photos_under
from wheatedge.errors import WheatedgeError
from wheatedge.files import checksum
from wheatedge.video.file import VIDEO_SUFFIXES, live_photo_clips

if TYPE_CHECKING:
    from wheatedge.trial.mosaic import Piece

_LONGEST_STEM, _MOST_STEM_BYTES = 80, 200
"""A file's name holds 255 bytes, and a temporary one adds to the stem."""


class Photo(NamedTuple):
    path: Path
    name: str
    """Its path from the deepest folder that holds everything asked for."""
    stem: str
    """A file name without folders or suffix that no other photo has, in any letter case."""
    piece: "Piece | None" = None
    """The part of the file that is meant, if it is a mosaic."""


class Found(NamedTuple):
    photos: list[Photo]
    """In order of name."""
    notes: list[str]
    """Sentences on the files and folders that were left out."""


def find_photos(paths: Sequence[str | os.PathLike[str]]) -> Found:
    """`paths` are photos, videos, and folders to search for them."""
    if any(re.match(r"(rtsp|rtmp|http)s?:/", os.fspath(path), re.IGNORECASE) for path in paths):
        # Not quoted, as it may hold a password.
        raise WheatedgeError("count takes files: for a camera's address, use wheatedge live.")
    roots = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links keep their names)
    if len({root.anchor for root in roots}) > 1:
        raise WheatedgeError("The photos are on several drives: count each drive's by themselves.")
    found = photos_under(roots, also=VIDEO_SUFFIXES)
    if clips := live_photo_clips(found.files):
        found.left_out["Live Photos' clips"] = sorted(clips)
    if not found.files:
        where = ", ".join(map(str, paths))
        reason = f"There are no JPEG, PNG, TIFF, WebP, BMP or HEIC photos in {where}, nor videos."
        raise WheatedgeError(" ".join([reason, *found.notes()]))
    base = os.path.commonpath([root if root.is_dir() else root.parent for root in roots])
    taken: set[str] = set()
    photos = []
    for file in (file for file in found.files if file not in clips):
        name = printable(file.relative_to(base).as_posix())
        photos.append(Photo(file, name, unused_stem(name, taken)))
    return Found(photos, [printable(note) for note in found.notes()])


def version_of(photo: Photo) -> str:
    """Changes when the file's content does, or when its pictures would get another name."""
    content = photo.piece.version if photo.piece else f"sha256:{checksum(photo.path)}"
    return f"{content} {photo.stem}"


def printable(text: str) -> str:
    """The text with any bytes of a file name that are not UTF-8 spelt out."""
    return os.fsencode(text).decode(errors="backslashreplace")


def unused_stem(name: str, taken: set[str]) -> str:
    flat = Path(name.replace("/", "_").replace("\\", "_")).stem[-_LONGEST_STEM:]
    flat = flat.encode()[-_MOST_STEM_BYTES:].decode(errors="ignore").lstrip(".")
    stem, number = flat, 1
    while not stem or fold(stem) in taken:
        number += 1
        stem = f"{flat}-{number}"
    taken.add(fold(stem))
    return stem
