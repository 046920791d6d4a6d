"""Writing labels in the layout that Ultralytics reads."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml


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
