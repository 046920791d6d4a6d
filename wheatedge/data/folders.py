"""Walking a data folder, and finding the image that a label means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path

from wheatedge.data.images import IMAGE_SUFFIXES
from wheatedge.errors import WheatedgeError

_SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation|val)?(?:set)?(?![a-z])")
_SYSTEM_FOLDERS = (".", "__MACOSX", "lost+found", "$RECYCLE.BIN", "System Volume Information")


def _stop(error: OSError) -> None:
    raise WheatedgeError(f"{error.filename} cannot be listed: {error.strerror}.") from error


def walk(folder: Path, on_error: Callable[[OSError], None] = _stop) -> Iterator[Path]:
    """Every file under `folder` but hidden ones, in a fixed order. Links are followed."""
    ancestry = {str(folder): {os.path.realpath(folder)}}
    for name, children, files in os.walk(folder, onerror=on_error, followlinks=True):
        parent, above = Path(name), ancestry.pop(name)
        wanted = sorted(c for c in children if not c.startswith(_SYSTEM_FOLDERS))
        children.clear()
        for child in wanted:
            real = os.path.realpath(parent / child)
            if real not in above:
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
        for path in walk(root, self.errors.append):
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
