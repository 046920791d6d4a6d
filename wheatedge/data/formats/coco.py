"""COCO JSON files."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wheatedge.data.formats.collector import Collector
from wheatedge.data.formats.shapes import around, around_coco_mask, turned
from wheatedge.data.formats.text import FAULTS, quote, read_json
from wheatedge.data.listing import NO_BOXES, Entry, boxes_array
from wheatedge.errors import WheatedgeError

# An annotation is kept as a plain tuple with these fields: a file may hold millions, and as
# dictionaries with their polygons they take several times the memory and slow garbage collection.
_ID, _IMAGE, _CATEGORY, _CROWD, _BOX = range(5)
_PLACEHOLDERS = ("_background_", "__background__", "__ignore__")


def read_coco(file: Path, found: Collector) -> None:
    """Classes are joined by name across files, in the order of their ids."""
    document = read_json(file, _compact)
    document = document if isinstance(document, dict) else {}
    annotations = document.get("annotations")
    if annotations is None or (isinstance(annotations, list) and annotations[:1] == [None]):
        found.problems.add("unread_labels", f"{file} has no annotations with boxes")
        return
    for key in ("images", "annotations"):
        if not isinstance(document.get(key), list):
            raise WheatedgeError(f'{file} is not a COCO label file: it has no "{key}" list.')
    for number, annotation in enumerate(annotations, 1):
        if not isinstance(annotation, tuple):
            raise WheatedgeError(f"{file}, annotation {number}: it has no image_id.")
    names = _categories(file, document)
    class_of_id = dict(zip(names, found.declare(names.values()).tolist(), strict=True))
    is_crowd = np.array([annotation[_CROWD] for annotation in annotations], bool)
    if is_crowd.any():
        found.problems.add("crowd_boxes", str(file), int(is_crowd.sum()))
    entry_of_id = _images(file, document["images"], found)
    index_of_id = {key: index for index, key in enumerate(entry_of_id)}
    try:
        owners = _look_up([annotation[_IMAGE] for annotation in annotations], index_of_id)
        labels = _look_up([annotation[_CATEGORY] for annotation in annotations], class_of_id)
        boxes = boxes_array([annotation[_BOX] for annotation in annotations])
    except FAULTS as error:
        for number, annotation in enumerate(annotations, 1):
            if fault := _fault(annotation, index_of_id, class_of_id):
                where = f"{file}, annotation {number} (id {quote(annotation[_ID])})"
                raise WheatedgeError(f"{where}: {fault}.") from error
        raise
    boxes[:, 2:] += boxes[:, :2]
    order = np.argsort(owners, kind="stable")
    groups = np.split(order, np.searchsorted(owners[order], np.arange(1, len(entry_of_id))))
    for entry, chosen in zip(entry_of_id.values(), groups, strict=False):
        if (crowds := chosen[is_crowd[chosen]]).size:
            entry.crowds = replace(entry, boxes_xyxy=boxes[crowds], labels=labels[crowds])
            chosen = chosen[~is_crowd[chosen]]
        entry.boxes_xyxy = boxes[chosen]
        entry.labels = entry.listed_labels = labels[chosen]


def _compact(item: dict[str, Any]) -> object:
    """An annotation as a tuple; None for a caption, or a panoptic map."""
    if "image_id" not in item or ("file_name" in item and "segments_info" not in item):
        return item
    box, crowd = item.get("bbox"), item.get("iscrowd") in (1, "1")
    if box is None and ("caption" in item or "segments_info" in item):
        return None
    if not box or box == [0, 0, 0, 0] or "attributes" in item:
        with suppress(*FAULTS):  # The box as written will be named as the fault.
            box, crowd = _unusual_box(item, box, crowd)
    box = tuple(box) if isinstance(box, list) else box
    return item.get("id"), item["image_id"], item.get("category_id"), crowd, box


def _unusual_box(item: dict[str, Any], box: Any, crowd: bool) -> tuple[Any, bool]:
    outline, attributes = item.get("segmentation"), item.get("attributes")
    is_mask, corners = isinstance(outline, dict), None
    if outline and not any(box or ()):
        nested = isinstance(outline, list) and isinstance(outline[0], list)
        polygons = np.concatenate(outline) if nested else outline
        corners = around_coco_mask(outline) if is_mask else around(polygons)
    if isinstance(attributes, dict):
        # CVAT marks every mask as a crowd, and writes a turned box as it was before the turn.
        crowd = crowd and (not is_mask or attributes.get("is_crowd") is True)
        if attributes.get("rotation") and not outline:
            x, y, width, height = map(float, box)
            corners = turned((x, y, x + width, y + height), attributes["rotation"])
    if corners:
        box = corners[0], corners[1], corners[2] - corners[0], corners[3] - corners[1]
    return box, crowd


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
            or (category.get("name") not in parents and category.get("name") not in _PLACEHOLDERS)
            or category.get("supercategory") == category.get("name")
        }
    except FAULTS as error:
        raise WheatedgeError(f"{file}: each category needs one id and a name.") from error
    return dict(sorted(names.items(), key=lambda item: (len(item[0]), item[0])))


def _images(file: Path, images: list[Any], found: Collector) -> dict[str, Entry]:
    entry_of_id: dict[str, Entry] = {}
    where = str(file)
    for number, image in enumerate(images, 1):
        try:
            name, key = str(image["file_name"]).strip(), _id(image["id"])
            size = (float(image.get("width") or 0), float(image.get("height") or 0))
        except FAULTS as error:
            fault = "needs an id, a file_name, and numbers for its size"
            raise WheatedgeError(f"{file}: image {number}, {quote(image)}, {fault}.") from error
        if key in entry_of_id:
            other = entry_of_id[key].name
            raise WheatedgeError(f"{file}: the images {other} and {name} share the id {key}.")
        entry = found.add(name, file, *NO_BOXES, where=where, stated_size=size, from_sizes=True)
        entry.domain, entry_of_id[key] = str(image.get("domain") or ""), entry
    return entry_of_id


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
    except FAULTS:
        return f"its bbox {quote(annotation[_BOX])} is not four numbers"
    return None
