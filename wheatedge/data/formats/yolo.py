"""YOLO: a text file for each image, in fractions of its sides, with or without a `data.yaml`."""

from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from wheatedge.data.folders import DataFolder, fold, image_key
from wheatedge.data.formats.text import bad_line, quote, read_text
from wheatedge.data.formats.yolo_config import read_config
from wheatedge.data.listing import DEFAULT_CLASS, Entry, Listing, boxes_array
from wheatedge.data.problems import Problems

_NAME_FILES = ("classes.txt", "obj.names", "classes.names")
_MOST_UNNAMED_CLASSES = 10_000
# A box may overhang the frame a little; beyond this its numbers must be pixels.
_LARGEST_FRACTION = 2.0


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
            if fold(parent.name) == "images" and parent.parent.is_dir():
                twins = [p for p in parent.parent.iterdir() if fold(p.name) == "labels"]
                if twins and (twins[0] / images.relative_to(parent)).is_dir():
                    folder = twins[0] / images.relative_to(parent)
                break
        files = {
            fold(path.stem): path
            for path in (sorted(folder.iterdir(), key=str) if folder.is_dir() else ())
            if path.suffix.lower() == ".txt" and not path.name.startswith(".")
            if fold(path.name) not in _NAME_FILES
        }
        # Beside the images, a text file with no image is as likely to be a README.
        self.unclaimed.setdefault(folder, dict(files) if folder != images else {})
        return folder, files


def labelled_images(folder: DataFolder) -> list[Path]:
    """The images of every folder in which some image has a YOLO text file."""
    label_files = _LabelFiles()
    labelled = {image.parent for image in folder.images if label_files.claim(image)}
    return [image for image in folder.images if image.parent in labelled]


def read_yolo_config(files: list[Path], folder: DataFolder, problems: Problems) -> Listing:
    images_of_split, class_names, whole_folders = read_config(files, problems)
    return _read(images_of_split, class_names, whole_folders, problems)


def read_yolo_folders(images: list[Path], folder: DataFolder, problems: Problems) -> Listing:
    images_of_split = defaultdict(list)
    for image in images:
        images_of_split[folder.split_of_folder(image.parent) or "train"].append(image)
    lists = [path for path in folder.files(".txt", ".names") if fold(path.name) in _NAME_FILES]
    names = [line.strip() for line in read_text(lists[0]).strip().splitlines()] if lists else []
    return _read(images_of_split, names, True, problems)


def _read(
    images_of_split: dict[str, list[Path]],
    class_names: list[str],
    whole_folders: bool,
    problems: Problems,
) -> Listing:
    classes = len(class_names) or _MOST_UNNAMED_CLASSES
    label_files, entries = _LabelFiles(), []
    split_of_folder = {}
    for split, images in images_of_split.items():
        for image in images:
            file = label_files.claim(image)
            if file is None:
                problems.add("assumed_empty", str(image))
            else:
                split_of_folder[file.parent] = split
            entries.append(_entry(image.name, image, file, split, classes))
    for parent, files in label_files.unclaimed.items() if whole_folders else ():
        split = split_of_folder.get(parent, "train")
        entries += [_entry(file.stem, None, file, split, classes) for file in files.values()]
    if not class_names:
        count = 1 + max((entry.labels.max(initial=0) for entry in entries), default=0)
        class_names = [f"class_{index}" for index in range(count)] if count > 1 else [DEFAULT_CLASS]
    return Listing("YOLO", entries, tuple(class_names), problems)


def _entry(name: str, image: Path | None, file: Path | None, split: str, classes: int) -> Entry:
    rows = _parse(file, classes) if file else np.zeros((0, 5))
    centres, halves = rows[:, 1:3], rows[:, 3:] / 2
    boxes = boxes_array(np.concatenate([centres - halves, centres + halves], axis=1))
    labels = rows[:, 0].astype(np.int64)
    return Entry(name, str(file or image), image, boxes, labels, split, in_fractions=True)


def _parse(file: Path, classes: int) -> np.ndarray:
    """Rows (n, 5) of class, centre x, centre y, width and height."""
    text = read_text(file)
    if not text.strip():
        return np.zeros((0, 5))
    lines = text.split("\n")
    with suppress(ValueError):  # Plain boxes are read at once; anything else, line by line.
        rows = np.loadtxt(lines, ndmin=2, comments=None)
        if rows.shape[1] == 5 and not _fault(rows, classes):
            return rows
    found = []
    for number, line in enumerate(lines, 1):
        if words := line.partition("#")[0].split():
            try:
                row = _box_of(np.array(words, float))
            except ValueError as error:
                fault = f"{quote(line)} is not a class and then a box or a polygon"
                raise bad_line(file, number, fault) from error
            if wrong := _fault(row[None], classes):
                raise bad_line(file, number, f"{quote(line)} {wrong}")
            found.append(row)
    return np.array(found).reshape(-1, 5)


def _box_of(numbers: np.ndarray) -> np.ndarray:
    if len(numbers) in (5, 6):  # The sixth is a detector's score.
        return numbers[:5]
    if len(numbers) < 5:
        raise ValueError("too few numbers")
    points = numbers[1:].reshape(-1, 2)
    low, high = points.min(axis=0), points.max(axis=0)
    return np.concatenate([numbers[:1], (low + high) / 2, high - low])


def _fault(rows: np.ndarray, classes: int) -> str | None:
    labels = rows[:, 0]
    if not (labels == labels.round().clip(0, classes - 1)).all():
        return f"does not start with a class from 0 to {classes - 1}"
    if not np.abs(rows[:, 1:]).max() <= _LARGEST_FRACTION:
        return "is not in fractions of the image's width and height"
    return None
