"""From a folder or a label file to a `Dataset`."""

import csv
from pathlib import Path

import numpy as np

from wheatedge.data.dataset import Dataset, Sample
from wheatedge.errors import WheatedgeError


def load_dataset(path: Path | str) -> Dataset:
    samples = []
    for split in ("train", "val", "test"):
        file = Path(path) / f"competition_{split}.csv"
        if not file.exists():
            continue
        for row in csv.DictReader(file.read_text(encoding="utf-8-sig").splitlines()):
            numbers = row["BoxesString"].replace("no_box", "").replace(";", " ").split()
            boxes = np.array(numbers, np.float32).reshape(-1, 4)
            image = Path(path) / "images" / row["image_name"]
            labels = np.zeros(len(boxes), np.int64)
            samples.append(Sample(image, boxes, labels, row["domain"], split))
    if not samples:
        raise WheatedgeError(f"{path} holds no labels.")
    return Dataset(tuple(samples), ("wheat_head",))
