"""CVAT's own formats: its XML, for images or for video, and Datumaro's JSON."""

from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from wheatedge.data.formats.collector import Collector
from wheatedge.data.formats.shapes import Shape, around, around_coco_mask, centred, turned
from wheatedge.data.formats.text import read_json, read_xml, reading

_WITH_EXTENT = ("any", "rectangle", "polygon", "ellipse", "mask")


def read_cvat(file: Path, found: Collector) -> None:
    root = read_xml(file)
    found.declare(
        label.findtext("name", "")
        for label in root.iterfind("meta/*/labels/label")
        if label.findtext("type", "any") in _WITH_EXTENT
    )
    subsets = {item.get("subset", "") for item in root} - {""}
    split_of = {name: found.split_of_subset(name, subsets, file) for name in sorted(subsets)}

    def add(subset: str, name: str, shapes: list[Shape], size: tuple[Any, Any]) -> None:
        details = {"split": split_of.get(subset), "stated_size": tuple(map(float, size))}
        found.add_shapes(f"{subset}/{name}" if subset else name, file, shapes, **details)

    for number, image in enumerate(root.iterfind("image"), 1):
        with reading(f"{file}, image {number}"):
            shapes = [_shape(item, item) for item in image if item.tag != "tag"]
            size = image.get("width", 0), image.get("height", 0)
            add(image.get("subset", ""), image.attrib["name"], shapes, size)

    frames: dict[tuple[str, int], list[Shape]] = defaultdict(list)
    for number, track in enumerate(root.iterfind("track"), 1):
        with reading(f"{file}, track {number}"):
            for item in track:
                if item.tag != "attribute":  # A track that has left the view stays listed.
                    shapes = frames[track.get("subset", ""), int(item.attrib["frame"])]
                    shapes += [] if item.get("outside") == "1" else [_shape(item, track)]
    for (subset, frame), shapes in sorted(frames.items()):
        add(subset, f"frame_{frame:06}", shapes, (0, 0))


def _shape(item: Element, owner: Element) -> Shape:
    def numbers(*names: str) -> list[float]:
        return [float(item.attrib[name]) for name in names]

    box = None
    if item.tag == "box":
        box = turned(numbers("xtl", "ytl", "xbr", "ybr"), item.get("rotation"))
    elif item.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        box = turned(centred(x, y, 2 * across, 2 * down), item.get("rotation"), ellipse=True)
    elif item.tag == "polygon":
        box = around(item.attrib["points"].replace(";", ",").split(","))
    elif item.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        box = left, top, left + width, top + height
    group = int(owner.get("group_id", 0)) or None
    return Shape(owner.attrib["label"], box, group, item.tag in ("polygon", "mask"))


def read_datumaro(file: Path, found: Collector) -> None:
    document = read_json(file)
    labels = document["categories"]["label"]["labels"]
    names = [str(label["name"]) for label in labels]
    found.declare(str(label["name"]) for label in labels if not label.get("parent"))
    for number, item in enumerate(document["items"], 1):
        with reading(f"{file}, item {number}"):
            marks = [
                mark for mark in item["annotations"] if mark["type"] not in ("label", "caption")
            ]
            shapes = [_datumaro_shape(mark, names) for mark in marks]
            height, width = map(float, item.get("image", {}).get("size") or (0, 0))
            name = f"{file.stem}/{item['id']}"  # Each subset has a file, and a folder of images.
            found.add_shapes(name, file, shapes, stated_size=(width, height))


def _datumaro_shape(mark: dict[str, Any], names: list[str]) -> Shape:
    kind, box, rotation = mark["type"], None, mark.get("attributes", {}).get("rotation")
    if kind == "bbox":
        x, y, width, height = map(float, mark["bbox"])
        box = turned((x, y, x + width, y + height), rotation)
    elif kind == "ellipse":
        box = turned(mark["points"], rotation, ellipse=True)
    elif kind == "polygon":
        box = around(mark["points"])
    elif kind == "mask":
        box = around_coco_mask(mark["rle"])
    group = mark.get("group") or None
    return Shape(names[mark["label_id"]], box, group, kind in ("polygon", "mask"))
