"""What a label table's headings mean."""

import re
from typing import NamedTuple

# The earlier heading wins where a table has several.
_HEADINGS_OF_COLUMN = {
    "image": "imagename imageid image filename imagepath imagefile filepath file path img photo",
    "class": "classname labelname categoryname class label category classes labels cls species",
    "domain": "domain source",
    "split": "split subset",
    "width": "imagewidth imgwidth width",
    "height": "imageheight imgheight height",
    "score": "score confidence conf",
    "rotation": "rotation angle theta",
}
_CLASS_HEADING = re.compile(r".*([ck]lasse?|clase|label|categor(y|ie|ia))(id|idx|index|no|number)?")
_CLASS_OF_A_BOX = re.compile(rf"{_CLASS_HEADING.pattern}|name|tag|type|kind|object(type|name)?")
_BOX_HEADINGS = {
    "boxes of an image": ["boxesstring"],
    "corners": [
        "xmin ymin xmax ymax",
        "x1 y1 x2 y2 x3 y3 x4 y4",
        "x1 y1 x2 y2",
        "x0 y0 x1 y1",
        "xtl ytl xbr ybr",
        "minx miny maxx maxy",
        "left top right bottom",
    ],
    "bbox": ["bbox"],
    "centre": [
        f"{centre} {size}"
        for centre in ("xcenter ycenter", "xcentre ycentre", "centerx centery", "cx cy", "xc yc")
        for size in ("w h", "bboxwidth bboxheight", "boxwidth boxheight", "width height")
    ],
    "corner and size": [
        f"{corner} {size}"
        for corner in ("xmin ymin", "left top", "bboxx bboxy", "x y")
        for size in ("w h", "bboxwidth bboxheight", "boxwidth boxheight", "width height")
    ],
}


class Columns(NamedTuple):
    layout: str
    """A key of `_BOX_HEADINGS`, or "Label Studio", whose cells hold JSON."""
    headings: list[str]
    box: list[int]
    index_of: dict[str, int]
    """For the keys of `_HEADINGS_OF_COLUMN` that the table has."""

    @property
    def used(self) -> set[int]:
        return {*self.box, *self.index_of.values()}


def heading(cell: str) -> str:
    return re.sub("[^a-z0-9]", "", cell.lower())


def find_columns(cells: list[str]) -> Columns | None:
    """None unless the cells are the header of a label table."""
    headings = list(map(heading, cells))
    while headings and not headings[-1]:
        headings.pop()
    present = set(headings)
    if {"annotationid", "annotator"} <= present:
        return Columns("Label Studio", headings, [], {"image": headings.index("annotationid")})
    if present.isdisjoint(_HEADINGS_OF_COLUMN["image"].split()):
        return None
    for layout, choices in _BOX_HEADINGS.items():
        for box in map(str.split, choices):
            if present.issuperset(box):
                index_of = {
                    column: headings.index(name)
                    for column, names in _HEADINGS_OF_COLUMN.items()
                    for name in reversed(names.split())
                    if name in present and name not in box
                }
                other = _CLASS_HEADING if layout == "boxes of an image" else _CLASS_OF_A_BOX
                # Names come before numbers.
                for name in sorted(filter(other.fullmatch, headings), key=lambda h: "id" in h[-3:]):
                    index_of.setdefault("class", headings.index(name))
                return Columns(layout, headings, list(map(headings.index, box)), index_of)
    return None
