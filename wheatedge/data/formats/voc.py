"""Pascal VOC, and LabelMe's older XML, which is built like it: a file for each image."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from wheatedge.data.formats.collector import Collector
from wheatedge.data.formats.shapes import Box, Shape, around, centred, turned
from wheatedge.data.formats.text import bad_line, quote, read_xml
from wheatedge.data.listing import LARGEST_COORDINATE
from wheatedge.errors import WheatedgeError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SIZES = (("size/width", "size/height"), ("imagesize/ncols", "imagesize/nrows"))


def read_voc(file: Path, found: Collector) -> None:
    """Corners are taken as written."""
    root = read_xml(file)
    if root.tag != "annotation":
        found.problems.add("unread_labels", f"{file} is not Pascal VOC")
        return
    shapes = []
    for index, item in enumerate(root.findall("object")):
        if (deleted := item.findtext("deleted")) and deleted.strip() == "1":
            continue
        try:
            name, box = item.findtext("name", "").strip(), _box(item)
            if not name or not math.hypot(*box or ()) < LARGEST_COORDINATE:
                raise ValueError("no name, or not finite")
        except (ValueError, TypeError) as error:
            given = " ".join(" ".join(item.itertext()).split())
            fault = f"the object needs a name and four numbers, not {quote(given)}"
            raise bad_line(file, _line_of_object(file, index), fault) from error
        shapes.append(Shape(name, box))
    try:
        sides = _SIZES[root.find("size") is None]
        size = tuple(float(root.findtext(side, "").strip() or 0) for side in sides)
    except ValueError as error:
        raise WheatedgeError(f"{file}: its <size> is not two numbers.") from error
    name = root.findtext("filename", "").strip() or file.stem
    found.add_shapes(name, file, shapes, own_file=True, stated_size=size)


def _box(item: Element) -> Box | None:
    if (box := item.find("bndbox")) is not None or (box := item.find("segm/box")) is not None:
        return turned(map(box.findtext, _CORNERS), _rotation(item))
    if (box := item.find("robndbox")) is not None:  # roLabelImg's.
        *sides, angle = (float(box.findtext(tag, "")) for tag in ("cx", "cy", "w", "h", "angle"))
        return turned(centred(*sides), math.degrees(angle))
    if (polygon := item.find("polygon")) is not None:
        numbers = [e.text or "" for e in polygon.iter() if re.fullmatch(r"[xy]\d*", e.tag)]
        is_box = item.findtext("type") == "bounding_box"
        return turned(around(numbers), is_box and _rotation(item))
    return None


def _rotation(item: Element) -> str | None:
    """CVAT writes a turned box as it was before the turn, with the degrees as an attribute."""
    if (attributes := item.find("attributes")) is None:
        return None
    for attribute in attributes:
        if attribute.findtext("name") == "rotation":
            return attribute.findtext("value")
    written = re.search(r"(?:^|, )rotation=([^,]+)", attributes.text or "")
    return written[1] if written else None


def _line_of_object(file: Path, index: int) -> int:
    content = file.read_bytes()
    starts = [tag.start() for tag in re.finditer(rb"<object\b", content, re.IGNORECASE)]
    return content.count(b"\n", 0, starts[index]) + 1 if index < len(starts) else 1
