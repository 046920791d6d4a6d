"""Walking a folder, and deciding which of its files are photos."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from wheatedge.data.header import RAW_SUFFIXES
from wheatedge.data.images import IMAGE_SUFFIXES
from wheatedge.errors import WheatedgeError

# Thumbnails, bins and snapshots: of Synology, QNAP, NetApp, Windows, macOS, Linux and cameras.
_SYSTEM_FOLDER = re.compile(
    r"@(eadir|tmp|sharebin|synoresource|__thumb|recycle|recently-snapshot|transcode)"
    r"|#recycle|[#~]snapshot|\$recycle\.bin|recycler|system volume information"
    r"|__macosx|network trash folder|.*\.lrdata|lost\+found|lost\.dir|thmbnl",
    re.IGNORECASE,
)
GENERATED_MARK = ".wheatedge-generated"
"""A file that marks a folder of our own pictures, so that no later run counts them."""
OUR_FOLDERS = "folders that wheatedge wrote"
DRAWN_MARK = "Drawn by wheatedge"
"""Marks a single picture of ours, among the tags at its start."""


class Photos(NamedTuple):
    files: list[Path]
    """Sorted, and each photo once."""
    left_out: dict[str, list[Path]]
    """Files and folders, by what they are."""

    def notes(self) -> list[str]:
        """A sentence for each kind of thing that was left out."""
        return [
            f"Left out {kind}: {len(paths):,} (first: {paths[0]})."
            for kind, paths in self.left_out.items()
        ]


def photos_under(
    paths: Iterable[Path], besides: Iterable[Path] = (), also: Container[str] = ()
) -> Photos:
    """The photos among `paths`, which are files, and folders to search. There may be none.

    A file that is named is taken whatever its suffix, and a folder whatever its name or mark.
    The photos `besides` are known already: neither they nor links to them are given again.
    Files with the suffixes `also` are taken as photos are.
    """
    left_out: dict[str, list[Path]] = defaultdict(list)
    files: set[Path] = set()
    for root in paths:
        if not os.path.lexists(root):
            raise WheatedgeError(f"There is no photo or folder at {root}.")
        for file in walk(root, left_out) if root.is_dir() else [root]:
            suffix = file.suffix.lower()
            if file.exists() and not file.is_file():  # Reading one may never end.
                left_out["pipes and devices"].append(file)
            elif file == root or suffix in IMAGE_SUFFIXES or suffix in also:
                files.add(file)
            elif suffix in RAW_SUFFIXES:
                left_out["raw files, which must be developed to JPEG or TIFF first"].append(file)
            else:
                left_out[f"{suffix} files" if suffix else "files with no suffix"].append(file)
    known = set(besides)
    files -= known
    seen = set(map(identity_of, known)) if files else set()
    photos = []
    real_folder = cache(os.path.realpath)
    # Of a photo's several names, one that passes through no link is kept.
    for file in sorted(
        files, key=lambda f: (f.is_symlink(), real_folder(f.parent) != str(f.parent.absolute()), f)
    ):
        if (identity := identity_of(file)) in seen:
            left_out["links to a photo that is taken already"].append(file)
        elif _is_drawn(file):
            left_out["pictures that wheatedge drew"].append(file)
        else:
            photos.append(file)
        seen.add(identity)
    return Photos(sorted(photos), dict(left_out))


def identity_of(file: Path) -> Hashable:
    """The same value for every link to one file."""
    with suppress(OSError):
        status = file.stat()
        # Some network drives give no file numbers, or repeat them: hence the size and the time.
        if status.st_ino:
            return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    return os.path.realpath(file)


def _is_drawn(file: Path) -> bool:
    with suppress(OSError):  # Reading the photo will name the fault.
        if file.is_file():
            with file.open("rb", buffering=0) as content:
                return DRAWN_MARK.encode() in content.read(1024)
    return False


def _stop(error: OSError) -> None:
    raise WheatedgeError(f"{error.filename} cannot be listed: {error.strerror}.") from error


def walk(
    folder: Path,
    left_out: dict[str, list[Path]] | None = None,
    on_error: Callable[[OSError], None] = _stop,
) -> Iterator[Path]:
    """The user's own files under `folder`, in a fixed order. Links are followed.

    Hidden files are passed over; so are system folders and ours, which `left_out` is told of.
    """
    left_out = {} if left_out is None else left_out
    ancestry = {str(folder): {os.path.realpath(folder)}}
    for name, children, files in os.walk(folder, onerror=on_error, followlinks=True):
        parent, above = Path(name), ancestry.pop(name)
        wanted = sorted(child for child in children if not child.startswith("."))
        children.clear()
        for child in wanted:
            path = parent / child
            if _SYSTEM_FOLDER.fullmatch(child):
                left_out.setdefault("system folders of thumbnails or old files", []).append(path)
            elif os.path.lexists(path / GENERATED_MARK):
                left_out.setdefault(OUR_FOLDERS, []).append(path)
            elif (real := os.path.realpath(path)) not in above:
                children.append(child)
                ancestry[os.path.join(name, child)] = above | {real}  # noqa: PTH118
        yield from (parent / file for file in sorted(files) if not file.startswith("."))


def fold(name: str) -> str:
    """The same text for names that differ as Windows and macOS allow: in case or accents' form."""
    return unicodedata.normalize("NFC", name).casefold()
