"""Large photos with known heads, stitched from labelled images."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from wheatedge.data.dataset import Sample
from wheatedge.data.images import read_image


def stitch(
    samples: Sequence[Sample], columns: int, size: tuple[int, int]
) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """The images in rows of `columns`, each at `size`, and their boxes."""
    width, height = size
    photo = np.zeros((-(-len(samples) // columns) * height, columns * width, 3), np.uint8)
    boxes = []
    for index, sample in enumerate(samples):
        left, top = index % columns * width, index // columns * height
        image = read_image(sample.path)
        photo[top : top + height, left : left + width] = cv2.resize(
            image, size, interpolation=cv2.INTER_AREA
        )
        stretch = [width / image.shape[1], height / image.shape[0]] * 2
        boxes.append(sample.boxes_xyxy * stretch + [left, top] * 2)
    return photo, np.concatenate(boxes).astype(np.float32)


def write_stitched(
    folder: Path,
    samples: Sequence[Sample],
    photos: int,
    grid: tuple[int, int],
    size: tuple[int, int],
) -> list[Sample]:
    """Write JPEG photos of `grid` (columns, rows) images. Each uses the images in a new order."""
    folder.mkdir()
    each = grid[0] * grid[1]
    rng = np.random.default_rng(0)
    rounds = [rng.permutation(len(samples)) for _ in range(-(-photos * each // len(samples)))]
    order = iter(np.concatenate(rounds))
    written = []
    for number in range(photos):
        members = [samples[index] for index in islice(order, each)]
        photo, boxes = stitch(members, grid[0], size)
        path = folder / f"{number:05}.jpg"
        Image.fromarray(photo).save(path, quality=92)
        written.append(Sample(path, boxes, np.concatenate([member.labels for member in members])))
    return written
