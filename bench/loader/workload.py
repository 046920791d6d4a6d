"""The work that every contender is given."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from wheatedge.augment.recipe import RECIPES
from wheatedge.data.dataset import Dataset, Sample
from wheatedge.data.header import open_image
from wheatedge.data.images import image_size, read_image
from wheatedge.data.write_yolo import write_label_file
from wheatedge.kernels.records import PAD

FULL = RECIPES["full"]
"""Peers take their ranges and probabilities from here, wherever they have the operation."""


@dataclass(frozen=True)
class Workload:
    dataset: Dataset
    size: int
    batch_size: int
    cached: bool
    cores: int
    gpu: bool
    disk: str | None = None
    """`second-run` or `cold`, to use a disk cache where the loader has one."""


def stage(dataset: Dataset, folder: Path, image_format: str) -> Dataset:
    """Copies of the images in one format, with YOLO labels beside them.

    Peers never see the user's own files: Ultralytics rewrites those that it thinks are damaged.
    """
    for name in ("images", "labels"):
        (folder / name).mkdir(parents=True)

    def copy(index: int, sample: Sample) -> Sample:
        path = folder / "images" / f"{index:06}.{'jpg' if image_format == 'jpeg' else 'png'}"
        with open_image(sample.path) as (image, _):
            same_format = image.format == image_format.upper()
        if same_format:
            shutil.copyfile(sample.path, path)
        else:
            Image.fromarray(read_image(sample.path)).save(path, quality=95, compress_level=1)
        label_file = folder / "labels" / f"{path.stem}.txt"
        write_label_file(label_file, sample.boxes_xyxy, sample.labels, image_size(path))
        return replace(sample, path=path)

    with ThreadPoolExecutor() as pool:
        samples = tuple(pool.map(copy, range(len(dataset)), dataset.samples))
    return replace(dataset, samples=samples)


class FittedImages:
    """Square images of the workload's size with their boxes: a peer's cache, or its decoder."""

    def __init__(self, work: Workload) -> None:
        self._work = work
        self._kept = None
        if work.cached:
            with ThreadPoolExecutor(work.cores) as pool:
                self._kept = list(pool.map(self._read, work.dataset.samples))

    def __len__(self) -> int:
        return len(self._work.dataset)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self._kept[index] if self._kept else self._read(self._work.dataset.samples[index])

    def _read(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        image: np.ndarray = read_image(sample.path)
        size = self._work.size
        scale = size / max(image.shape)
        if scale != 1:
            image = cv2.resize(image, None, fx=scale, fy=scale)
        below, beside = size - image.shape[0], size - image.shape[1]
        if below or beside:
            image = cv2.copyMakeBorder(image, 0, below, 0, beside, 0, value=(PAD,) * 3)
        return image, (sample.boxes_xyxy * scale).clip(0, size)
