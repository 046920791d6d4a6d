"""Label Studio's own exports: JSON, and JSON-MIN, CSV and TSV, which flatten it."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import numpy as np

from wheatedge.data.formats.collector import Collector
from wheatedge.data.formats.shapes import Box, Shape, around, around_runs, centred, turned
from wheatedge.data.formats.text import read_json, reading
from wheatedge.data.images import IMAGE_SUFFIXES
from wheatedge.data.listing import DEFAULT_CLASS

_Fields = dict[str, Any]


def read_label_studio(file: Path, found: Collector) -> None:
    document = read_json(file)
    for number, task in enumerate(document if isinstance(document, list) else [document], 1):
        where = f"{file}, task {number}"
        with reading(where):
            if not isinstance(task.get("data"), dict):
                add_flat_task(task, file, where, found)
                continue
            given = task.get("annotations") or task.get("completions") or []
            done = [a for a in given if not a.get("was_cancelled") and not a.get("skipped")]
            labellings = [a for a in done if a.get("ground_truth")] or done
            regions = [[r | r["value"] for r in a["result"] if "value" in r] for a in labellings]
            _add(task["data"], regions, file, where, found)


def add_flat_task(task: _Fields, file: Path, where: str, found: Collector) -> None:
    """One labelling of a task, with a list of regions under each tool's name."""
    lists = (value for value in task.values() if isinstance(value, list))
    regions = [r for value in lists for r in value if isinstance(r, dict) and "original_width" in r]
    done = task.get("annotation_id", 1) not in (None, "")
    _add(task, [regions] if done else [], file, where, found)


def _add(
    data: _Fields, labellings: list[list[_Fields]], file: Path, where: str, found: Collector
) -> None:
    name = _image_name(data)
    # An unfinished task may have heads, so it is left out. If its photo exists, the collector
    # reports that with the other unlabelled ones.
    if not labellings and not found.folder.find_image(name, file, None):
        found.problems.add("unlabelled_images", f"{name}, in {where}")
    for regions in labellings:
        drawn = [region for region in regions if "original_width" in region or "x" in region]
        size = _size(drawn[0]) if drawn else None
        found.add_shapes(name, file, _shapes(drawn), where=where, stated_size=size)


def _image_name(data: _Fields) -> str:
    for value in (data.get("image"), *data.values()):
        if isinstance(value, str):
            address = urlsplit(value)  # An upload, a web address, or `/data/local-files/?d=...`.
            path = parse_qs(address.query).get("d", [address.path])[0]
            if Path(path).suffix.lower() in IMAGE_SUFFIXES:
                return path
    return str(data["image"])


def _size(region: _Fields) -> tuple[float, float]:
    return float(region["original_width"]), float(region["original_height"])


def _shapes(regions: Iterable[_Fields]) -> list[Shape]:
    """A region is repeated, with its place, for each tool that says something of it."""
    shapes: dict[object, Shape] = {}
    for index, region in enumerate(regions):
        box = _box(region)
        names: Any = next(
            (region[key] for key in region if key.endswith("labels") and region[key]), []
        )
        key = (box, str(region.get("id"))) if box else index
        if names or key not in shapes:
            shapes[key] = Shape(str(names[0]) if names else DEFAULT_CLASS, box)
    return list(shapes.values())


def _box(region: _Fields) -> Box | None:
    """Places are percentages of the image's sides, and turns are made in pixels."""
    across, down = (side / 100 for side in _size(region))
    degrees = float(region.get("rotation") or 0)
    if "rle" in region:
        return around_runs(_painted_runs(region["rle"]), int(region["original_width"]))
    if "points" in region:
        return around(np.asarray(region["points"], float) * (across, down))
    if "radiusX" in region:
        sides = 2 * region["radiusX"] * across, 2 * region["radiusY"] * down
        return turned(centred(region["x"] * across, region["y"] * down, *sides), degrees, True)
    if "height" not in region:
        return None
    # A rectangle turns clockwise about its top left corner.
    width, height = float(region["width"]) * across, float(region["height"]) * down
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    x = float(region["x"]) * across + (width * cos - height * sin) / 2
    y = float(region["y"]) * down + (width * sin + height * cos) / 2
    return turned(centred(x, y, width, height), degrees)


def _painted_runs(packed: list[int]) -> Iterator[tuple[int, int]]:
    """A brush mask: RGBA values, as a stream of bits that holds runs of one value or of several."""
    bits, position = "".join(f"{byte:08b}" for byte in bytes(list(packed))), 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        return int(bits[position - count : position], 2)

    total, value_bits = take(32), take(5) + 1
    length_bits, start = [take(4) + 1 for _ in range(4)], 0
    while start < total:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        for step in [length] if repeats else [1] * length:
            if take(value_bits):
                yield start // 4, (start + step) // 4  # The pixels whose alpha is in the run.
            start += step
