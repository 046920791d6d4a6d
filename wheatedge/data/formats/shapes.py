"""The upright box around each kind of shape that labelling tools draw."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""


class Shape(NamedTuple):
    name: str
    box: Box | None
    """None for a point, a line, or anything else that has no extent to find."""
    group: object = None
    """Shared by the outlines of one object that is seen in parts, and by a box around them."""
    is_outline: bool = False


def around(points: Any) -> Box:
    """The box around (x, y) pairs, nested or in a flat list."""
    xy = np.asarray(points, float).reshape(-1, 2)
    (left, top), (right, bottom) = xy.min(axis=0).tolist(), xy.max(axis=0).tolist()
    return left, top, right, bottom


def centred(x: float, y: float, width: float, height: float) -> Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def turned(corners: Iterable[Any], degrees: Any = 0, ellipse: bool = False) -> Box:
    """The box around a rectangle, or the ellipse inside it, that is rotated about its centre."""
    left, top, right, bottom = map(float, corners)
    if not degrees or not (angle := math.radians(float(degrees))):
        return left, top, right, bottom
    width, height, cos, sin = abs(right - left), abs(bottom - top), math.cos(angle), math.sin(angle)
    reach = math.hypot if ellipse else lambda first, second: abs(first) + abs(second)
    sides = reach(width * cos, height * sin), reach(width * sin, height * cos)
    return centred((left + right) / 2, (top + bottom) / 2, *sides)


def around_runs(runs: Iterable[tuple[int, int]], width: int) -> Box | None:
    """The box around a mask's runs of pixels, each [start, stop) in row-major order."""
    corners = []
    for start, stop in runs:
        if stop > start:
            (top, left), (bottom, right) = divmod(start, width), divmod(stop - 1, width)
            across = (left, right + 1) if top == bottom else (0, width)
            corners += [across[0], top, across[1], bottom + 1]
    return around(corners) if corners else None


def around_coco_mask(mask: dict[str, Any]) -> Box | None:
    """COCO's run lengths alternate between background and object, in column-major order."""
    counts = _decompressed(mask["counts"]) if isinstance(mask["counts"], str) else mask["counts"]
    edges = np.cumsum(counts, dtype=np.int64).tolist()
    box = around_runs(zip(edges[::2], edges[1::2], strict=False), int(mask["size"][0]))
    return box and (box[1], box[0], box[3], box[2])


def _decompressed(text: str) -> list[int]:
    """COCO's compressed run lengths. A character holds five bits, and a flag that more follow.

    From the fourth on, a length is stored as its difference from the last but one.
    """
    counts, value, shift = list[int](), 0, 0
    for character in text:
        code = ord(character) - 48
        value, shift = value | (code & 31) << shift, shift + 5
        if shift > 60:
            raise ValueError("a mask's count is too long")
        if not code & 32:
            value -= (1 << shift) * bool(code & 16)
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts


def whole_objects(shapes: Sequence[Shape]) -> list[Shape]:
    """One box for an object's outlines together, unless a box of their group is drawn already."""
    boxed = {(s.name, s.group) for s in shapes if s.group is not None and not s.is_outline}
    objects: dict[object, Shape] = {}
    for index, shape in enumerate(shapes):
        key = (shape.name, shape.group)
        if shape.group is None or not shape.is_outline:
            objects[index] = shape
        elif key not in boxed:
            objects[key] = shape._replace(box=around([shape.box, objects.get(key, shape).box]))
    return list(objects.values())
