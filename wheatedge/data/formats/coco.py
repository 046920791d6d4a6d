"""COCO JSON files."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from wheatedge.data.folders import DataFolder
from wheatedge.data.formats.text import bad_line, quote
from wheatedge.data.listing import DEFAULT_CLASS, Entry, Listing, boxes_array
from wheatedge.data.problems import Problems
from wheatedge.errors import WheatedgeError

_COCO_LIST = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')
_FAULTS = (KeyError, TypeError, ValueError, AttributeError)


def holds_coco(path: Path) -> bool:
    with path.open("rb") as file:
        return _COCO_LIST.search(file.read(1 << 16)) is not None


def read_coco(files: list[Path], folder: DataFolder, problems: Problems) -> Listing:
    """Classes are joined by name across the files, in the order of their ids."""
    entries: list[Entry] = []
    class_names: list[str] = []
    for file in files:
        document = _parse(file)
        if "annotations" not in document and len(files) > 1:
            problems.add("unread_labels", f"{file} has no annotations")
            continue
        for key in ("images", "annotations"):
            if not isinstance(document.get(key), list):
                raise WheatedgeError(f'{file} is not a COCO label file: it has no "{key}" list.')
        class_of_id = {}
        for category_id, name in _categories(file, document).items():
            if name not in class_names:
                class_names.append(name)
            class_of_id[category_id] = class_names.index(name)
        entries += _entries(file, document, class_of_id, folder, problems)
    return Listing("COCO", entries, tuple(class_names) or (DEFAULT_CLASS,), problems)


def _parse(file: Path) -> dict[str, Any]:
    try:
        document = json.loads(file.read_bytes())
    except json.JSONDecodeError as error:
        fault = f"this is not valid JSON ({error.msg}, column {error.colno})"
        raise bad_line(file, error.lineno, fault) from error
    except UnicodeDecodeError as error:
        raise WheatedgeError(f"{file} is not UTF-8 text: save it as UTF-8.") from error
    return document if isinstance(document, dict) else {}


def _id(value: object) -> str:
    """Tools write the same id as 7, 7.0 or "7"."""
    return str(value).removesuffix(".0")


def _categories(file: Path, document: dict[str, Any]) -> dict[str, str]:
    try:
        used = {_id(value) for value in {a.get("category_id") for a in document["annotations"]}}
        categories = document.get("categories") or [{"id": value} for value in used]
        # Roboflow lists the project itself as a category above the real ones.
        parents = {category.get("supercategory") for category in categories}
        names = {
            _id(category["id"]): str(category.get("name") or f"class_{category['id']}")
            for category in categories
            if _id(category["id"]) in used
            or category.get("name") not in parents
            or category.get("supercategory") == category.get("name")
        }
    except _FAULTS as error:
        raise WheatedgeError(f"{file} has a category or annotation that is not COCO's.") from error
    return dict(sorted(names.items(), key=lambda item: (len(item[0]), item[0])))


def _entries(
    file: Path,
    document: dict[str, Any],
    class_of_id: dict[str, int],
    folder: DataFolder,
    problems: Problems,
) -> list[Entry]:
    split = folder.split_of(file) or "train"
    entry_of_id: dict[str, Entry] = {}
    for number, image in enumerate(document["images"], 1):
        try:
            name, key = str(image["file_name"]), _id(image["id"])
            size = (float(image.get("width") or 0), float(image.get("height") or 0))
        except _FAULTS as error:
            fault = "needs an id, a file_name, and numbers for its size"
            raise WheatedgeError(f"{file}: image {number}, {quote(image)}, {fault}.") from error
        if key in entry_of_id:
            other = entry_of_id[key].name
            raise WheatedgeError(f"{file}: the images {other} and {name} share the id {key}.")
        path, domain = folder.find_image(name, file, split), str(image.get("domain") or "")
        labels = np.zeros(0, np.int64)
        entry_of_id[key] = Entry(name, str(file), path, boxes_array(), labels, split, domain, size)

    rows: dict[str, list[tuple[float, ...]]] = {key: [] for key in entry_of_id}
    for number, annotation in enumerate(document["annotations"], 1):
        try:
            key = _id(annotation["image_id"])
            image_rows, label = rows[key], class_of_id[_id(annotation.get("category_id"))]
            if annotation.get("iscrowd") in (1, "1"):
                problems.add("crowd_boxes", f"{file}: {entry_of_id[key].name}")
            else:
                image_rows.append((*_corners(annotation), label))
        except _FAULTS as error:
            if _id(annotation.get("image_id")) not in rows:
                fault = f"its image_id {quote(annotation.get('image_id'))} is not among the images"
            elif _id(annotation.get("category_id")) not in class_of_id:
                fault = f"its category_id {quote(annotation.get('category_id'))} is not listed"
            else:
                fault = f"its bbox {quote(annotation.get('bbox'))} is not four numbers"
            where = f"{file}, annotation {number} (id {annotation.get('id')})"
            raise WheatedgeError(f"{where}: {fault}.") from error
    for key, entry in entry_of_id.items():
        table = np.array(rows[key], np.float32).reshape(-1, 5)
        entry.boxes_xyxy = table[:, :4]
        entry.labels = entry.listed_labels = table[:, 4].astype(np.int64)
    return list(entry_of_id.values())


def _corners(annotation: dict[str, Any]) -> tuple[float, float, float, float]:
    if annotation.get("bbox"):
        x, y, width, height = map(float, annotation["bbox"])
    else:
        points = np.concatenate(annotation["segmentation"]).astype(float).reshape(-1, 2)
        (x, y), (width, height) = points.min(axis=0), np.ptp(points, axis=0)
    if not abs(x) + abs(y) + abs(width) + abs(height) < 1e30:  # Also true of NaN.
        raise ValueError("a box is four finite numbers")
    return x, y, x + width, y + height
