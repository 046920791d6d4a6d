"""The JSON that LabelMe and X-AnyLabeling save for each image."""

import math
from pathlib import Path
from typing import Any

from wheatedge.data.formats.collector import Collector
from wheatedge.data.formats.shapes import Shape, around, centred
from wheatedge.data.formats.text import read_json, reading

_RECTANGLES = ("rectangle", "rotation", "oriented_rectangle", "quadrilateral")
_IGNORED = "__ignore__"


def read_labelme(file: Path, found: Collector) -> None:
    document = read_json(file)
    if not isinstance(document, dict) or "shapes" not in document:
        found.problems.add("unread_labels", f"{file} has no shapes")
        return
    shapes = []
    for number, shape in enumerate(document["shapes"], 1):
        with reading(f"{file}, shape {number}"):
            shapes.append(_shape(shape))
    objects = [shape for shape in shapes if shape.name != _IGNORED]
    if len(objects) < len(shapes):
        found.problems.add("crowd_boxes", str(file), len(shapes) - len(objects))
    size = tuple(float(document.get(side) or 0) for side in ("imageWidth", "imageHeight"))
    name = str(document.get("imagePath") or file.stem)
    found.add_shapes(name, file, objects, own_file=True, stated_size=size)


def _shape(shape: dict[str, Any]) -> Shape:
    kind, points, box = shape.get("shape_type") or "polygon", shape["points"], None
    if kind in (*_RECTANGLES, "polygon"):
        box = around(points)
    elif kind == "circle":  # Its centre, and a point on it.
        (x, y), diameter = points[0], 2 * math.dist(*points)
        box = centred(x, y, diameter, diameter)
    elif kind == "mask":  # Its first and last pixel.
        left, top, right, bottom = around(points)
        box = left, top, right + 1, bottom + 1
    return Shape(str(shape["label"]), box, shape.get("group_id"), kind in ("polygon", "mask"))
