"""Which text file labels which image in a YOLO set, and which file names the classes."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from wheatedge.data.data_folder import DataFolder, image_key, shared_start
from wheatedge.data.dataset import grouped
from wheatedge.data.folders import fold
from wheatedge.data.formats.collector import Collector
from wheatedge.data.formats.text import read_json, read_lines, reading
from wheatedge.data.formats.yolo_config import Config, class_names, read_settings

_NAME_FILE = re.compile(r"_?classes\.txt|labels\.txt|.*\.names|_darknet\.labels|data\.ya?ml")
_TWINS = ("labels", "labeltxt")
_LABEL_FOLDER = re.compile(r"labels|labeltxt|obj_.*_data")
_IMAGE_FOLDERS = ("images", "jpegimages")


class Pair(NamedTuple):
    image: Path | None
    file: Path | None
    split: str


class _LabelFiles:
    """Pairs images with text files: under `labels` in place of `images`, or else beside them."""

    def __init__(self) -> None:
        self.unclaimed: dict[Path, dict[str, Path]] = {}
        self._in_folder = cache(self._list)

    def claim(self, image: Path) -> Path | None:
        folder, files = self._in_folder(image.parent)
        key = image_key(image.name)
        self.unclaimed[folder].pop(key, None)
        return files.get(key)

    def _list(self, images: Path) -> tuple[Path, dict[str, Path]]:
        folder = images
        for parent in (images, *images.parents):
            if fold(parent.name) in _IMAGE_FOLDERS and parent.parent.is_dir():
                twins = sorted(p for p in parent.parent.iterdir() if fold(p.name) in _TWINS)
                if twins and (twins[0] / images.relative_to(parent)).is_dir():
                    folder = twins[0] / images.relative_to(parent)
                break
        paths = sorted(folder.iterdir(), key=str) if folder.is_dir() else ()
        files = {image_key(path.stem): path for path in paths if _may_be_labels(path)}
        # Beside the images, a text file with no image is as likely to be a README.
        self.unclaimed.setdefault(folder, dict(files) if folder != images else {})
        return folder, files


def _may_be_labels(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(".txt") and name[0] != "." and not _NAME_FILE.fullmatch(name)


def pairs_by_folder(found: Collector) -> list[Pair]:
    """Without a description: the images of every folder in which some image has a text file."""
    files, images = _LabelFiles(), found.folder.images
    labelled = {image.parent for image in images if files.claim(image)}
    chosen = [(i, found.split_of_image(i, i.parent)) for i in images if i.parent in labelled]
    if chosen:
        return pairs_of(Config(chosen, []), found)
    # Labels exported apart from their images, which may lie anywhere.
    pairs = []
    for file in _in_label_folders(found.folder):
        image = found.folder.find_image(file.stem, file, found.folder.split_of_folder(file.parent))
        pairs.append(Pair(image, file, found.split_of_image(image or file.stem, file.parent)))
    return pairs


def pairs_of(config: Config, found: Collector) -> list[Pair]:
    files, pairs, folder = _LabelFiles(), [], found.folder
    apart = cache(lambda: grouped(_in_label_folders(folder), lambda file: image_key(file.stem)))
    for image, split in config.images:
        if config.whole_folders or image.exists():
            pairs.append(Pair(image, files.claim(image), split))
            continue
        # CVAT exports without images unless asked, and users add them where they like.
        namesakes = apart().get(image_key(image.name), [])
        near = max(namesakes, key=lambda file: _shared_end(file, image), default=None)
        pairs.append(
            Pair(folder.find_image(image.name, near or image, split) or image, near, split)
        )
    labelled = [pair.image for pair in pairs if pair.image and pair.file]
    bare = {pair.image for pair in pairs if pair.image and not pair.file and pair.image.exists()}
    if others := bare.difference(folder.further_photos(bare, labelled)):
        pairs = [pair for pair in pairs if pair.file or pair.image not in others]
    if config.whole_folders and any(files.unclaimed.values()):
        split_of = {pair.file.parent: pair.split for pair in pairs if pair.file}
        for parent, lost in files.unclaimed.items():
            pairs += [Pair(None, file, split_of.get(parent, "train")) for file in lost.values()]
    return pairs


def _in_label_folders(folder: DataFolder) -> list[Path]:
    start = len(folder.root.parts)
    return [
        file
        for file in filter(_may_be_labels, folder.files(".txt"))
        if any(_LABEL_FOLDER.fullmatch(fold(part)) for part in file.parts[start:-1])
    ]


def _shared_end(first: Path, second: Path) -> int:
    return shared_start(first.parts[-2::-1], second.parts[-2::-1])


def name_files(folder: DataFolder) -> list[Path]:
    files = folder.files(".yaml", ".yml", ".names", ".labels", ".txt")
    return [file for file in files if _NAME_FILE.fullmatch(file.name.lower())]


def names_for(labels: Path, files: list[Path]) -> list[str]:
    """By the nearest of `name_files`: LabelImg numbers the classes of each folder anew."""
    if not files:
        return []
    file = max(files, key=lambda f: (shared_start(f.parts[:-1], labels.parts), -len(f.parts)))
    if file.suffix.lower() in (".yaml", ".yml"):
        return class_names(file, read_settings(file))
    # Label Studio lets a project number its classes, and then only this file has the numbers.
    if (notes := file.with_name("notes.json")).is_file():
        with reading(notes):
            name_of = {item["id"]: str(item["name"]) for item in read_json(notes)["categories"]}
            if sorted(name_of) != list(range(len(name_of))) or list(name_of) != sorted(name_of):
                return [name_of.get(label, "") for label in range(min(max(name_of), 9999) + 1)]
    return read_lines(file)
