"""A data set's folder: which image a label means, and which split a file's place names."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import unquote

from wheatedge.data.dataset import grouped
from wheatedge.data.folders import OUR_FOLDERS, fold, photos_under, walk
from wheatedge.data.images import IMAGE_SUFFIXES
from wheatedge.data.problems import Problems
from wheatedge.data.split_names import split_named, split_word
from wheatedge.errors import WheatedgeError


def image_key(name: str) -> str:
    """A file's folded name without an image suffix, which labels often omit or get wrong."""
    stem, dot, suffix = fold(name).rpartition(".")
    return stem if dot + suffix in IMAGE_SUFFIXES else stem + dot + suffix


def shared_start(first: Sequence[str], second: Sequence[str]) -> int:
    """How many leading parts two paths have in common."""
    same = [fold(a) == fold(b) for a, b in zip(first, second, strict=False)]
    return [*same, False].index(False)


class DataFolder:
    """The files under one root, listed once."""

    def __init__(self, root: Path, problems: Problems) -> None:
        self.root, self._problems = root, problems
        self.split_of_folder = cache(self._split_of_folder)
        self._split_in_place = cache(self._split_among_siblings)
        self._passed_over: set[Path] = set()

        def unlisted(error: OSError) -> None:
            problems.add("unread_labels", f"{error.filename} cannot be listed: {error.strerror}")

        left_out: dict[str, list[Path]] = {}
        files = list(walk(root, left_out, unlisted))
        if not any(file.suffix.lower() in IMAGE_SUFFIXES for file in files):
            files += (file for ours in left_out.pop(OUR_FOLDERS, ()) for file in walk(ours))
        self._report(left_out)
        self._by_suffix = grouped(files, lambda path: path.suffix.lower())
        self.images = self.files(*sorted(IMAGE_SUFFIXES))

    def files(self, *suffixes: str) -> list[Path]:
        return [path for suffix in suffixes for path in self._by_suffix[suffix]]

    def has_image(self, name: str) -> bool:
        return image_key(name) in self._images_of_key

    def split_of_name(self, file: Path) -> str | None:
        return self._split_in_place(file, file.suffix)

    def split_of(self, label_file: Path) -> str | None:
        return self.split_of_name(label_file) or self.split_of_folder(label_file.parent)

    def find_image(self, name: str, label_file: Path, split: str | None) -> Path | None:
        """The image that `label_file` calls `name`, which may be a path on another machine."""
        *folders, base = re.split(r"[\\/]", name)
        found = self._images_of_key.get(image_key(base)) or self._uploaded_as(base, folders)
        # A namesake in another plot's or another split's folder is not the missing photo.
        if folders and fold(folders[-1]) in self._image_folder_names:
            found = [path for path in found if fold(path.parent.name) == fold(folders[-1])]
        if own := self.split_of_folder(label_file.parent):
            found = [path for path in found if self.split_of_folder(path.parent) in (own, None)]
        if len(found) < 2:
            as_written = label_file.parent / name if folders and not found else None
            exists = as_written and os.path.isfile(as_written)  # noqa: PTH113  It never raises.
            return as_written if exists else next(iter(found), None)

        def likeness(path: Path) -> tuple[int, ...]:
            return (
                shared_start(folders[::-1], path.parts[-2::-1]),
                shared_start(label_file.parts[:-1], path.parts[:-1]),
                shared_start(label_file.parts[-2::-1], path.parts[-2::-1]),
                self.split_of_folder(path.parent) == (split or "train"),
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

    def further_photos(self, images: Iterable[Path], known: Iterable[Path]) -> list[Path]:
        """Those of `images` that are real photos, and are not links to a `known` one."""
        files = [image for image in images if image not in self._passed_over]
        if not files:
            return []
        photos = photos_under(files, besides=known)
        self._report(photos.left_out)
        return photos.files

    def unlisted_images(self, listed: Iterable[Path | None]) -> list[Path]:
        """The other photos of each folder that holds a listed one."""
        known = {str(path): path for path in listed if path}
        folders = {name.rpartition(os.sep)[0] for name in known}
        others = (p for p in self.images if str(p) not in known and str(p.parent) in folders)
        return self.further_photos(others, known.values())

    def _report(self, left_out: dict[str, list[Path]]) -> None:
        for kind, paths in left_out.items():
            self._passed_over.update(paths)
            self._problems.add("not_photos", f"{kind}, such as {paths[0]}", len(paths))

    def _uploaded_as(self, base: str, folders: list[str]) -> list[Path]:
        """The photos that this name stood for before Label Studio gave it a hexadecimal prefix."""
        name = unquote(base)
        copied = re.sub("^[0-9a-f]{8}__", "", name)
        # Eight decimal digits may be a date, and the photo of another day is not this one.
        dated = copied[:8].isdigit() and "upload" not in folders
        uploaded = copied if dated else re.sub("^[0-9a-f]{8}-", "", copied)
        keys = (_safe_key(other) for other in (name, copied, uploaded) if other != base)
        return next(filter(None, map(self._images_of_safe_key.get, keys)), [])

    @cached_property
    def _images_of_key(self) -> dict[str, list[Path]]:
        return grouped(self.images, lambda path: image_key(path.name))

    @cached_property
    def _images_of_safe_key(self) -> dict[str, list[Path]]:
        return grouped(self.images, lambda path: _safe_key(path.name))

    @cached_property
    def _image_folder_names(self) -> set[str]:
        return {fold(path.parts[-2]) for path in self.images}

    def _split_of_folder(self, folder: Path) -> str | None:
        """The split that the nearest folder names. The root counts only with a bare `val`, say."""
        if len(folder.parts) > len(self.root.parts):
            return self._split_in_place(folder, "") or self.split_of_folder(folder.parent)
        split, others = split_word(self.root.name) or (None, ())
        return split if self.root.name.isalpha() and not others else None

    def _split_among_siblings(self, path: Path, suffix: str) -> str | None:
        def siblings() -> Iterable[str]:
            for other in path.parent.iterdir():
                if other.suffix.lower() == suffix.lower() if suffix else other.is_dir():
                    yield other.stem if suffix else other.name

        return split_named(path.name.removesuffix(suffix), siblings())


def _safe_key(name: str) -> str:
    """A name as a web server stores it."""
    return re.sub(r"[^-\w.]", "", image_key(name).strip().replace(" ", "_"))
