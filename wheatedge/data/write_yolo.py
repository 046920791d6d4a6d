"""Writing labels in the layout that Ultralytics reads."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from wheatedge.data.load import check_labels


def write_label_file(
    path: Path, boxes_xyxy: np.ndarray, labels: np.ndarray, size: tuple[int, int]
) -> None:
    """A row for each box: its class, centre and sides, as shares of the image's `size`."""
    corners = boxes_xyxy.astype(float).reshape(-1, 2, 2) / size
    rows = np.column_stack([labels, corners.mean(axis=1), corners[:, 1] - corners[:, 0]])
    np.savetxt(path, rows, "%d %.7f %.7f %.7f %.7f")


def write_description(file: Path, class_names: Sequence[str], credit: str, **folders: str) -> None:
    """A `data.yaml`. `folders` are its `train`, `val` and `path`."""
    description = yaml.safe_dump({**folders, "names": dict(enumerate(class_names))})
    file.write_text(f"# {credit}\n{description}", encoding="utf-8")


def describe_with_val(folder: Path, class_names: Sequence[str], credit: str) -> None:
    """Describe `images/` and `labels/` with train and val apart, since Ultralytics needs both."""
    write_description(file := folder / "data.yaml", class_names, credit, train="images")
    entries = check_labels(file).entries
    for split in ("train", "val"):
        # A single photo must serve as both.
        chosen = [entry for entry in entries if entry.split == split] or entries
        lines = "".join(f"./images/{entry.name}\n" for entry in chosen)
        (folder / f"{split}.txt").write_text(lines, encoding="utf-8")
    write_description(file, class_names, credit, train="train.txt", val="val.txt")
