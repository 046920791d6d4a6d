"""`counts.csv`, `detections.csv` and the other tables of a run."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from wheatedge.detections import Detections
from wheatedge.field.result import Counted, Failed, Result
from wheatedge.files import replacing
from wheatedge.tables import Row

DETECTION_COLUMNS = ("x1", "y1", "x2", "y2", "score", "label")
_COUNT_COLUMNS = "image count heads_per_m2 scale taken latitude longitude error check"
_FORMULA_STARTS = ("=", "+", "-", "@")
_NUMBER_OR_SIGN = re.compile(r"[+-](\d*[.,]?\d+)?")


def count_row(result: Result, class_names: Sequence[str]) -> Row:
    """A photo's row of `counts.csv`, with None in its empty cells."""
    class_columns = [f"count_{name}" for name in class_names] if len(class_names) > 1 else []
    row = dict.fromkeys(_COUNT_COLUMNS.split() + class_columns) | {"image": result.photo.name}
    if isinstance(result, Failed):
        return row | {"error": result.reason}
    row |= result.capture._asdict()
    if result.withheld:
        return row | {"error": result.withheld}
    by_class = np.bincount(result.detections.labels, minlength=len(class_columns)).tolist()
    return row | {
        "count": len(result.detections),
        "heads_per_m2": result.heads_per_m2,
        "scale": result.scale,
        "check": "; ".join(result.checks) or None,
        **dict(zip(class_columns, by_class, strict=False)),
    }


def write_counts(path: Path, rows: Sequence[Row]) -> None:
    cells = (
        {"image": _image_cell(row["image"]), "scale": row["scale"] and f"{row['scale']:.3g}"}
        for row in rows
    )
    write_table(path, [row | shown for row, shown in zip(rows, cells, strict=True)])


def write_table(path: Path, rows: Sequence[Row]) -> None:
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [_as_text(cell, "'") if isinstance(cell, str) else cell for cell in cells]
            for cells in [[*rows[0]], *([*row.values()] for row in rows)]
        )


def write_detections(
    path: Path, results: Iterable[Counted], class_names: Sequence[str], has_videos: bool = False
) -> None:
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", *DETECTION_COLUMNS, *["head", "frame"] * has_videos])
        for counted in results:
            image, frames = _image_cell(counted.photo.name), counted.frames
            for index, cells in enumerate(detection_cells(counted.detections, class_names)):
                in_video = [index + 1, frames[index]] if frames else [None, None] * has_videos
                writer.writerow([image, *cells, *in_video])


def detection_cells(found: Detections, class_names: Sequence[str]) -> Iterator[list[object]]:
    labels = [_as_text(name, "'") for name in class_names]
    boxes = found.boxes_xyxy.astype(float).round(1).tolist()
    # Rounded up, so that no score seems to lie under the threshold that it passed.
    scores = (np.ceil(found.scores.astype(float) * 1e4) / 1e4).tolist()
    for box, score, label in zip(boxes, scores, found.labels.tolist(), strict=True):
        yield [*box, score, labels[label]]


def _image_cell(name: str) -> str:
    # Unlike the usual apostrophe, this guard leaves a path that still opens the photo.
    return _as_text(name, "./")


def _as_text(cell: str, guard: str) -> str:
    """Keep a spreadsheet from running the cell as a formula."""
    is_formula = cell.lstrip().startswith(_FORMULA_STARTS) and not _NUMBER_OR_SIGN.fullmatch(cell)
    return guard + cell if is_formula else cell
