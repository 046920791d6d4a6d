"""YOLO: a text file for each image, in fractions of its sides, with or without a description."""

import re
from functools import cache
from pathlib import Path

import numpy as np

from wheatedge.data.formats import yolo_rows
from wheatedge.data.formats.collector import Collector
from wheatedge.data.formats.shapes import around
from wheatedge.data.formats.text import read_text, reading
from wheatedge.data.formats.yolo_config import Config, read_config
from wheatedge.data.formats.yolo_files import Pair, name_files, names_for, pairs_of
from wheatedge.data.listing import DEFAULT_CLASS, NO_BOXES, Entry, boxes_array
from wheatedge.errors import WheatedgeError

_MOST_UNNAMED_CLASSES = 10_000
# Roboflow's YOLOv5 oriented boxes, and X-AnyLabeling's: four corners in pixels, then the class.
_DOTA_START = re.compile(r"\s*(imagesource:|gsd:|([-\d.e+]+ +){8}[^-\d\s.#])")


def read_described(files: list[Path], found: Collector) -> None:
    config = read_config(files, found)
    read_pairs(pairs_of(config, found), found, config)


def read_pairs(pairs: list[Pair], found: Collector, config: Config | None = None) -> None:
    config = config or Config([], [])
    sources = [] if config.class_names else name_files(found.folder)

    @cache
    def labels_in(folder: Path) -> np.ndarray:
        """The set's label for each class number in a folder's files; none if they have no names."""
        names = config.class_names or names_for(folder, sources)
        if config.class_names:
            return found.declare(name or f"class_{label}" for label, name in enumerate(names))
        labels = np.full(len(names), -1)
        labels[[bool(name) for name in names]] = found.declare(filter(None, names))
        return labels

    def fill(entry: Entry, rows: np.ndarray, labels: np.ndarray) -> None:
        centres, halves = rows[:, 1:3], rows[:, 3:] / 2
        entry.boxes_xyxy = np.concatenate([centres - halves, centres + halves], 1, dtype="f4")
        numbers = rows[:, 0].astype(np.int64)
        entry.labels = entry.listed_labels = labels[numbers] if len(labels) else numbers
        if not config.class_names and entry.labels.min(initial=0) < 0:
            raise WheatedgeError(f"{entry.where} has a class number that notes.json does not name.")

    others = []
    for image, file, split in pairs:
        name = image.name if image else file.stem if file else ""
        entry = Entry(name, str(file or image), image, *NO_BOXES, split, in_fractions=True)
        found.entries.append(entry)
        if file is None:
            if image and image.exists():
                found.problems.add("assumed_empty", str(image))
            continue
        text, labels = read_text(file), labels_in(parent := file.parent)
        if parent.name.lower() == "labeltxt" or _DOTA_START.match(text):
            _fill_from_dota(entry, text, found)
        elif (rows := yolo_rows.plain_boxes(text, len(labels) or _MOST_UNNAMED_CLASSES)) is None:
            others.append((entry, list(yolo_rows.rows_of(file, text)), labels))
        else:
            fill(entry, rows, labels)

    every_row = [row for _, unusual, _ in others for row in unusual]
    # Only CVAT writes a track's number there, and it gives its splits as lists of images.
    yolo_rows.check_sixth_numbers(every_row, tracks=not config.whole_folders)
    key_points = config.key_points or yolo_rows.hold_key_points(every_row)
    for entry, unusual, labels in others:
        classes = len(labels) or _MOST_UNNAMED_CLASSES
        fill(entry, yolo_rows.boxes_of(unusual, classes, key_points), labels)
    numbered = [entry for entry in found.entries if entry.in_fractions and len(entry.labels)]
    if numbered and not len(labels_in(found.folder.root)):
        count = 1 + max(entry.labels.max() for entry in numbered)
        names = [DEFAULT_CLASS] if count == 1 else [f"class_{label}" for label in range(count)]
        found.declare(names)


def _fill_from_dota(entry: Entry, text: str, found: Collector) -> None:
    names, boxes = [], []
    for number, line in enumerate(text.split("\n"), 1):
        if (words := line.split()) and ":" not in words[0]:
            with reading(f"{entry.where}, line {number}"):
                # After the class comes a digit for whether the object is hard to see.
                names.append(" ".join(words[8:-1]) or words[8])
                boxes += boxes_array([around(words[:8])]).tolist()
    entry.boxes_xyxy, entry.in_fractions = boxes_array(boxes), False
    entry.labels = entry.listed_labels = found.labels(names)
