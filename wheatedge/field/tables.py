"""`counts.csv` and `detections.csv`."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from wheatedge.field.result import Counted, Failed, Result
from wheatedge.files import replacing

_COUNT_COLUMNS = "image count heads_per_m2 scale taken latitude longitude error"
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_counts(path: Path, results: Iterable[Result], class_names: Sequence[str]) -> None:
    class_columns = [f"count_{name}" for name in class_names] if len(class_names) > 1 else []
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, _COUNT_COLUMNS.split() + class_columns)
        writer.writeheader()
        for result in results:
            if isinstance(result, Failed):
                cells: dict[str, object] = {"error": _as_text(result.reason, "'")}
            else:
                cells = _count_cells(result, class_columns)
            writer.writerow({"image": _image_cell(result), **cells})


def _count_cells(counted: Counted, class_columns: Sequence[str]) -> dict[str, object]:
    by_class = np.bincount(counted.detections.labels, minlength=len(class_columns)).tolist()
    return {
        "count": len(counted.detections),
        "heads_per_m2": counted.heads_per_m2,
        "scale": f"{counted.scale:.3g}",
        **counted.capture._asdict(),
        **dict(zip(class_columns, by_class, strict=False)),
    }


def write_detections(path: Path, results: Iterable[Counted], class_names: Sequence[str]) -> None:
    labels = [_as_text(name, "'") for name in class_names]
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["image", "x1", "y1", "x2", "y2", "score", "label"])
        for counted in results:
            writer.writerows(_detection_rows(counted, labels))


def _detection_rows(counted: Counted, labels: Sequence[str]) -> Iterator[list[object]]:
    image, found = _image_cell(counted), counted.detections
    boxes = found.boxes_xyxy.astype(float).round(1).tolist()
    # Rounded up, so that no score seems to lie under the threshold that it passed.
    scores = (np.ceil(found.scores.astype(float) * 1e4) / 1e4).tolist()
    for box, score, label in zip(boxes, scores, found.labels.tolist(), strict=True):
        yield [image, *box, score, labels[label]]


def _image_cell(result: Result) -> str:
    # Unlike the usual apostrophe, this guard leaves a path that still opens the photo.
    return _as_text(result.photo.name, "./")


def _as_text(cell: str, guard: str) -> str:
    """Keep a spreadsheet from running the cell as a formula."""
    return guard + cell if cell.lstrip().startswith(_FORMULA_STARTS) else cell
