"""COCO JSON files."""

import json
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wheatedge.data.folders import DataFolder
from wheatedge.data.formats.text import bad_line, quote
from wheatedge.data.listing import DEFAULT_CLASS, Entry, Listing, boxes_array
from wheatedge.data.problems import Problems
from wheatedge.errors import WheatedgeError

_COCO_LIST = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')
_FAULTS = (KeyError, TypeError, ValueError, AttributeError)

# An annotation is kept as a plain tuple with these fields: a file may hold millions, and as
# dictionaries with their polygons they take several times the memory and keep the collector busy.
_ID, _IMAGE, _CATEGORY, _CROWD, _BOX = range(5)


def holds_coco(path: Path) -> bool:
    with path.open("rb") as file:
        return _COCO_LIST.search(file.read(1 << 16)) is not None


def read_coco(files: list[Path], folder: DataFolder, problems: Problems) -> Listing:
    """Classes are joined by name across the files, in the order of their ids."""
    entries: list[Entry] = []
    class_of_name: dict[str, int] = {}
    for file in files:
        document = _parse(file)
        if "annotations" not in document and len(files) > 1:
            problems.add("unread_labels", f"{file} has no annotations")
            continue
        for key in ("images", "annotations"):
            if not isinstance(document.get(key), list):
                raise WheatedgeError(f'{file} is not a COCO label file: it has no "{key}" list.')
        for number, annotation in enumerate(document["annotations"], 1):
            if not isinstance(annotation, tuple):
                raise WheatedgeError(f"{file}, annotation {number}: it has no image_id.")
        class_of_id = {
            key: class_of_name.setdefault(name, len(class_of_name))
            for key, name in _categories(file, document).items()
        }
        entry_of_id = _images(file, document["images"], folder)
        _attach_boxes(file, document["annotations"], entry_of_id, class_of_id, problems)
        entries += entry_of_id.values()
    return Listing("COCO", entries, tuple(class_of_name) or (DEFAULT_CLASS,), problems)


def _parse(file: Path) -> dict[str, Any]:
    try:
        document = json.loads(file.read_bytes(), object_hook=_compact)
    except json.JSONDecodeError as error:
        fault = f"this is not valid JSON ({error.msg}, column {error.colno})"
        raise bad_line(file, error.lineno, fault) from error
    except UnicodeDecodeError as error:
        raise WheatedgeError(f"{file} is not UTF-8 text: save it as UTF-8.") from error
    return document if isinstance(document, dict) else {}


def _compact(item: dict[str, Any]) -> object:
    if "image_id" not in item or "file_name" in item:
        return item
    box = item.get("bbox") or _box_around(item.get("segmentation"))
    box = tuple(box) if isinstance(box, list) else box
    return item.get("id"), item["image_id"], item.get("category_id"), item.get("iscrowd"), box


def _box_around(polygons: Any) -> list[float] | None:
    try:
        points = np.concatenate(polygons).astype(float).reshape(-1, 2)
        return [*points.min(axis=0), *np.ptp(points, axis=0)]
    except _FAULTS:
        return None


def _id(value: object) -> str:
    """Tools write the same id as 7, 7.0 or "7"."""
    return str(value).removesuffix(".0")


def _categories(file: Path, document: dict[str, Any]) -> dict[str, str]:
    try:
        used = set(map(_id, {annotation[_CATEGORY] for annotation in document["annotations"]}))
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
        raise WheatedgeError(f"{file}: each category needs one id and a name.") from error
    return dict(sorted(names.items(), key=lambda item: (len(item[0]), item[0])))


def _images(file: Path, images: list[Any], folder: DataFolder) -> dict[str, Entry]:
    split = folder.split_of(file) or "train"
    entry_of_id: dict[str, Entry] = {}
    no_boxes = boxes_array(), np.zeros(0, np.int64)
    for number, image in enumerate(images, 1):
        try:
            name, key = str(image["file_name"]).strip(), _id(image["id"])
            size = (float(image.get("width") or 0), float(image.get("height") or 0))
        except _FAULTS as error:
            fault = "needs an id, a file_name, and numbers for its size"
            raise WheatedgeError(f"{file}: image {number}, {quote(image)}, {fault}.") from error
        if key in entry_of_id:
            other = entry_of_id[key].name
            raise WheatedgeError(f"{file}: the images {other} and {name} share the id {key}.")
        path, domain = folder.find_image(name, file, split), str(image.get("domain") or "")
        entry_of_id[key] = Entry(name, str(file), path, *no_boxes, split, domain, size)
    return entry_of_id


def _attach_boxes(
    file: Path,
    annotations: list[tuple],
    entry_of_id: dict[str, Entry],
    class_of_id: dict[str, int],
    problems: Problems,
) -> None:
    index_of_id = {key: index for index, key in enumerate(entry_of_id)}
    objects = [annotation for annotation in annotations if annotation[_CROWD] not in (1, "1")]
    if crowds := len(annotations) - len(objects):
        problems.add("crowd_boxes", str(file), crowds)
    try:
        owners = _look_up([annotation[_IMAGE] for annotation in objects], index_of_id)
        labels = _look_up([annotation[_CATEGORY] for annotation in objects], class_of_id)
        boxes = boxes_array([annotation[_BOX] for annotation in objects])
    except _FAULTS as error:
        for number, annotation in enumerate(annotations, 1):
            if fault := _fault(annotation, index_of_id, class_of_id):
                where = f"{file}, annotation {number} (id {annotation[_ID]})"
                raise WheatedgeError(f"{where}: {fault}.") from error
        raise
    boxes[:, 2:] += boxes[:, :2]
    order = np.argsort(owners, kind="stable")
    groups = np.split(order, np.searchsorted(owners[order], np.arange(1, len(entry_of_id))))
    for entry, chosen in zip(entry_of_id.values(), groups, strict=False):
        entry.boxes_xyxy = boxes[chosen]
        entry.labels = entry.listed_labels = labels[chosen]


def _look_up(ids: list[Hashable], index_of_id: dict[str, int]) -> NDArray[np.int64]:
    index_of_value = {value: index_of_id[_id(value)] for value in set(ids)}
    return np.fromiter(map(index_of_value.get, ids), np.int64, len(ids))


def _fault(annotation: tuple, images: dict[str, int], classes: dict[str, int]) -> str | None:
    if _id(annotation[_IMAGE]) not in images:
        return f"its image_id {quote(annotation[_IMAGE])} is not among the images"
    if _id(annotation[_CATEGORY]) not in classes:
        return f"its category_id {quote(annotation[_CATEGORY])} is not among the categories"
    try:
        boxes_array([annotation[_BOX]])
    except _FAULTS:
        return f"its bbox {quote(annotation[_BOX])} is not four numbers"
    return None
