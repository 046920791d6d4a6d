"""Detections as a data set, to be corrected in a labelling tool and trained on."""

import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from wheatedge.data.folders import GENERATED_MARK
from wheatedge.data.write_yolo import describe_with_val, write_label_file
from wheatedge.field.result import Counted
from wheatedge.files import unused_old_name

ReadCounted = Callable[[], Iterable[Counted]]
"""Reads the results afresh, one at a time, each time it is called."""
_USUAL_SUFFIX = {".jfif": ".jpg", ".jpe": ".jpg", ".hif": ".heif"}
"""Other programs pass over files with these suffixes."""
_CREDIT = "Model-labelled by wheatedge"
_log = logging.getLogger(__name__)


def write_labels(
    folder: Path, layout: str, results: ReadCounted, class_names: Sequence[str]
) -> None:
    """Fill `folder` with copies of any counted photos and their labels, laid out by `WRITERS`."""
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        fresh = Path(scratch, "fresh")
        (fresh / "images").mkdir(parents=True)
        (fresh / GENERATED_MARK).touch()
        gone = {counted.photo.name for counted in results() if not _copy(counted, fresh / "images")}
        if gone:
            _log.warning(
                f"Photos that were moved or deleted during the count, such as {min(gone)}, are "
                f"left out of {folder}: {len(gone):,}."
            )
        if not any((fresh / "images").iterdir()):
            return
        WRITERS[layout](
            fresh, lambda: (each for each in results() if each.photo.name not in gone), class_names
        )
        if folder.exists():
            # Set aside, never deleted: it may hold hours of corrections.
            folder.rename(unused_old_name(folder))
        fresh.rename(folder)


def _copy(counted: Counted, folder: Path) -> bool:
    """False if the photo is gone. With a link, a labelling tool could edit the original."""
    try:
        shutil.copyfile(counted.photo.path, folder / _file_name(counted))
    except FileNotFoundError:
        return False
    return True


def _file_name(counted: Counted) -> str:
    suffix = counted.photo.path.suffix.lower()
    return counted.photo.stem + _USUAL_SUFFIX.get(suffix, suffix)


def _write_yolo(folder: Path, results: ReadCounted, class_names: Sequence[str]) -> None:
    (folder / "labels").mkdir()
    for counted in results():
        found, path = counted.detections, folder / "labels" / f"{counted.photo.stem}.txt"
        write_label_file(path, found.boxes_xyxy, found.labels, (counted.width, counted.height))
    describe_with_val(folder, class_names, _CREDIT)


def _write_coco(folder: Path, results: ReadCounted, class_names: Sequence[str]) -> None:
    images = (
        {"file_name": _file_name(counted), "width": counted.width, "height": counted.height}
        for counted in results()
    )
    with (folder / "annotations.json").open("w", encoding="utf-8") as file:
        file.write(f'{{"info": {json.dumps({"description": _CREDIT})}, "licenses": []')
        _write_numbered(file, "categories", ({"name": name} for name in class_names))
        _write_numbered(file, "images", images)
        _write_numbered(file, "annotations", _coco_annotations(results()))
        file.write("}\n")


def _coco_annotations(results: Iterable[Counted]) -> Iterator[dict[str, Any]]:
    for image_id, counted in enumerate(results, 1):
        boxes = counted.detections.boxes_xyxy.astype(float)
        boxes[:, 2:] -= boxes[:, :2]
        for box, label in zip(
            boxes.round(2).tolist(), counted.detections.labels.tolist(), strict=True
        ):
            yield {
                "image_id": image_id,
                "category_id": label + 1,
                "bbox": box,
                "area": round(box[2] * box[3], 2),
                "iscrowd": 0,
                "segmentation": [],
            }


def _write_numbered(file: TextIO, key: str, entries: Iterable[dict[str, Any]]) -> None:
    """One entry at a time: a season's boxes would not fit in memory as dictionaries."""
    file.write(f',\n"{key}": [')
    for number, entry in enumerate(entries, 1):
        file.write(("\n" if number == 1 else ",\n") + json.dumps({"id": number, **entry}))
    file.write("]")


WRITERS = {"coco": _write_coco, "yolo": _write_yolo}
