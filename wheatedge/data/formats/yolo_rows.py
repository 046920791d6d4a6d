"""The rows of YOLO's text files. What a long row means is judged from all the set's rows."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wheatedge.data.dataset import spread
from wheatedge.data.formats.shapes import around
from wheatedge.data.formats.text import bad_line, quote
from wheatedge.errors import WheatedgeError

# A box may overhang the frame a little; beyond this its numbers must be pixels.
_LARGEST_FRACTION = 2.0
_ROWS_SAMPLED = 500


class Row(NamedTuple):
    file: Path
    line: int
    numbers: np.ndarray

    def fault(self, fault: str) -> WheatedgeError:
        text = " ".join(f"{number:g}" for number in self.numbers)
        return bad_line(self.file, self.line, f"{quote(text)} {fault}")


def plain_boxes(text: str, classes: int) -> np.ndarray | None:
    """Rows (n, 5) of class, centre x, centre y, width and height, if the file has just such."""
    if not text.strip():
        return np.zeros((0, 5))
    with suppress(ValueError):
        rows = np.loadtxt(text.split("\n"), ndmin=2, comments=None)
        if rows.shape[1] == 5 and not _fault(rows, classes):
            return rows
    return None


def rows_of(file: Path, text: str) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):
        if words := line.partition("#")[0].split():
            try:
                numbers = np.array(words, float)
                if len(numbers) < 5 or not np.isfinite(numbers).all():
                    raise ValueError("too few numbers")
            except ValueError as error:
                fault = f"{quote(line)} is not a class and then a box or a polygon"
                raise bad_line(file, number, fault) from error
            yield Row(file, number, numbers)


def boxes_of(rows: list[Row], classes: int, key_points: bool) -> np.ndarray:
    """As `plain_boxes`. After a box or a polygon may come a score, or a track's number."""
    boxes = np.zeros((len(rows), 5))
    for box, (_, _, numbers) in zip(boxes, rows, strict=True):
        box[:] = numbers[:5]
        if len(numbers) > 6 and not key_points:
            left, top, right, bottom = around(numbers[1 : len(numbers) - 1 + len(numbers) % 2])
            box[1:] = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    if len(boxes) and _fault(boxes, classes):
        for box, row in zip(boxes, rows, strict=True):
            if fault := _fault(box[None], classes):
                raise row.fault(fault)
    return boxes


def check_sixth_numbers(rows: list[Row], tracks: bool) -> None:
    """A sixth number is dropped as a score or a track's number, so it must be nothing else."""
    rows = [row for row in rows if len(row.numbers) == 6]
    for row in rows:
        if not (0 <= (last := row.numbers[5]) <= 1 or (tracks and last > 0 and last % 1 == 0)):
            raise row.fault("ends in an angle or a track's number: write four corners, or drop it")
    outside = [row for row in spread(rows, _ROWS_SAMPLED) if not _in_frame(row.numbers)]
    if len(outside) > min(len(rows), _ROWS_SAMPLED) / 4:
        raise outside[0].fault("leaves the frame, as if its score came before the box, not after")


def hold_key_points(rows: list[Row]) -> bool:
    """Whether the long rows are a box and its key points, as against polygons."""
    rows = [row for row in rows if len(row.numbers) > 6]
    if len({len(row.numbers) for row in rows}) != 1:  # Polygons vary; key points never do.
        return False
    numbers = np.array([row.numbers for row in spread(rows, _ROWS_SAMPLED)])
    flags = numbers[:, 7::3]  # 2 marks a point in plain view, and is no polygon's coordinate.
    if numbers.shape[1] % 3 != 1 and np.isin(flags, (0, 1, 2)).all() and 2 in flags:
        return True
    for step in (2, 3):
        if np.mean([_like_key_points(row, step) for row in numbers]) > 0.5:
            raise rows[0].fault("could be key points or a polygon: put kpt_shape in a data.yaml")
    return False


def _like_key_points(numbers: np.ndarray, step: int) -> bool:
    """The points lie in the box; and its size, read as a polygon's corner, lies far from them."""
    centre, size, count = numbers[1:3], numbers[3:5], (len(numbers) - 5) // step
    points = numbers[5 : 5 + count * step].reshape(-1, step)[:, :2]
    points = np.vstack([centre, points[points.any(axis=1)]])
    low, high = points.min(axis=0), points.max(axis=0)
    far = np.maximum(low - size, size - high).max() > (high - low).max()
    inside = (np.abs(points - centre) <= 0.6 * size).all()
    return bool(count and far and inside and _in_frame(numbers))


def _in_frame(numbers: np.ndarray) -> bool:
    return bool((np.abs(numbers[1:3] - 0.5) + numbers[3:5] / 2 < 0.55).all())


def _fault(rows: np.ndarray, classes: int) -> str | None:
    labels = rows[:, 0]
    if not (labels == labels.round().clip(0, classes - 1)).all():
        return f"does not start with a class from 0 to {classes - 1}"
    if not np.abs(rows[:, 1:]).max() <= _LARGEST_FRACTION:
        return "is not in fractions of the image's width and height"
    return None
