"""Walking a data folder, and finding the image that a label means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from wheatedge.data.header import RAW_SUFFIXES
from wheatedge.data.images import IMAGE_SUFFIXES
from wheatedge.errors import WheatedgeError

_SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation|val)?(?:set)?(?![a-z])")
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


def photos_under(paths: Iterable[Path], besides: Iterable[Path] = ()) -> Photos:
    """The photos among `paths`, which are files, and folders to search. There may be none.

    A file that is named is taken whatever its suffix, and a folder whatever its name or mark.
    The photos `besides` are known already: neither they nor links to them are given again.
    """
    left_out: dict[str, list[Path]] = defaultdict(list)
    files: set[Path] = set()
    for root in paths:
        if not root.exists():
            raise WheatedgeError(f"There is no photo or folder at {root}.")
        for file in walk(root, left_out) if root.is_dir() else [root]:
            suffix = file.suffix.lower()
            if file == root or suffix in IMAGE_SUFFIXES:
                files.add(file)
            elif suffix in RAW_SUFFIXES:
                left_out["raw files, which must be developed to JPEG or TIFF first"].append(file)
            else:
                left_out[f"{suffix} files" if suffix else "files with no suffix"].append(file)
    known = set(besides)
    files -= known
    seen = set(map(_identity, known)) if files else set()
    photos = []
    real_folder = cache(os.path.realpath)
    # Of a photo's several names, one that passes through no link is kept.
    for file in sorted(
        files, key=lambda f: (f.is_symlink(), real_folder(f.parent) != str(f.parent.absolute()), f)
    ):
        if (identity := _identity(file)) in seen:
            left_out["links to a photo that is taken already"].append(file)
        elif _is_drawn(file):
            left_out["pictures that wheatedge drew"].append(file)
        else:
            photos.append(file)
        seen.add(identity)
    return Photos(sorted(photos), dict(left_out))


def _identity(file: Path) -> Hashable:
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


def split_named(name: str) -> str | None:
    """The split that a name such as `instances_val2017` or `Validation` stands for."""
    words = _SPLIT_WORD.findall(re.sub("(?<=[a-z])(?=[A-Z][a-z])", "_", name).lower())
    return words[-1] if words else None


def without_split(name: str) -> str:
    """The same text for `train.csv` and `Val.csv`."""
    return _SPLIT_WORD.sub("", name.lower())


def fold(name: str) -> str:
    """The same text for names that differ as Windows and macOS allow: in case or accents' form."""
    return unicodedata.normalize("NFC", name).casefold()


def image_key(name: str) -> str:
    """A file's folded name without an image suffix, which labels often omit or get wrong."""
    stem, dot, suffix = fold(name).rpartition(".")
    return stem if dot + suffix in IMAGE_SUFFIXES else stem + dot + suffix


class DataFolder:
    """The files under one root, listed once."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.split_of_folder = cache(self._split_of_folder)
        self._by_suffix: dict[str, list[Path]] = defaultdict(list)
        self.errors: list[OSError] = []
        left_out: dict[str, list[Path]] = {}
        files = list(walk(root, left_out, self.errors.append))
        if not any(file.suffix.lower() in IMAGE_SUFFIXES for file in files):
            files += (file for ours in left_out.get(OUR_FOLDERS, ()) for file in walk(ours))
        for path in files:
            self._by_suffix[path.suffix.lower()].append(path)
        self.images = self.files(*sorted(IMAGE_SUFFIXES))

    def files(self, *suffixes: str) -> list[Path]:
        return [path for suffix in suffixes for path in self._by_suffix[suffix]]

    def split_of(self, label_file: Path) -> str | None:
        return split_named(label_file.stem) or self.split_of_folder(label_file.parent)

    def find_image(self, name: str, label_file: Path, split: str) -> Path | None:
        """The image that `label_file` calls `name`, which may be a path on another machine."""
        *folders, base = re.split(r"[\\/]", name)
        found = self._images_of_key.get(image_key(base), [])
        # A namesake in another plot's or another split's folder is not the missing photo.
        if folders and fold(folders[-1]) in self._image_folder_names:
            found = [path for path in found if fold(path.parent.name) == fold(folders[-1])]
        if own := self.split_of_folder(label_file.parent):
            found = [path for path in found if self.split_of_folder(path.parent) in (own, None)]
        if len(found) < 2:
            as_written = label_file.parent / name if folders and not found else None
            return as_written if as_written and as_written.is_file() else next(iter(found), None)

        def likeness(path: Path) -> tuple[int, ...]:
            return (
                _shared_start(folders[::-1], path.parts[-2::-1]),
                _shared_start(label_file.parts[:-1], path.parts[:-1]),
                self.split_of_folder(path.parent) == split,
                fold(path.parent.name) in fold(label_file.stem),
                path.name == base,
                fold(path.parent.name) in ("images", "jpegimages"),
                -len(path.parts),
            )

        best, second = sorted(found, key=likeness, reverse=True)[:2]
        if likeness(best) == likeness(second) and not best.samefile(second):
            raise WheatedgeError(
                f"{label_file} lists {name}, which could be {best} or {second}: "
                "write its folder and suffix in the label, or move one away."
            )
        return best

    def unlisted_images(self, listed: Iterable[Path | None]) -> dict[Path, list[Path]]:
        """The other images of each folder that holds a listed one."""
        known = {str(path) for path in listed if path}
        folders = {name.rpartition(os.sep)[0] for name in known}
        others = defaultdict(list)
        for path in self.images:
            if str(path) not in known and str(path.parent) in folders:
                others[path.parent].append(path)
        return others

    @cached_property
    def _images_of_key(self) -> dict[str, list[Path]]:
        images = defaultdict(list)
        for path in self.images:
            images[image_key(path.name)].append(path)
        return images

    @cached_property
    def _image_folder_names(self) -> set[str]:
        return {fold(path.parts[-2]) for path in self.images}

    def _split_of_folder(self, folder: Path) -> str | None:
        """The split named by the nearest folder. The root's name counts only if it is just that."""
        names = folder.parts[len(self.root.parts) :][::-1]
        if _SPLIT_WORD.fullmatch(self.root.name.lower()):
            names += (self.root.name,)
        return next(filter(None, map(split_named, names)), None)


def _shared_start(first: list[str] | tuple[str, ...], second: tuple[str, ...]) -> int:
    same = [fold(a) == fold(b) for a, b in zip(first, second, strict=False)]
    return [*same, False].index(False)
