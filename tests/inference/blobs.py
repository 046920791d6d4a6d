"""Drawn discs, and a runtime that really finds them, with a network's limits."""

import cv2
import numpy as np

from wheatedge.export.runtime.base import RawOutputs
from wheatedge.model_info import ModelInfo

SOIL = (70, 50, 40)
BLOB = (230, 220, 90)


class BlobRuntime:
    """Has a fixed number of queries, and is less sure of a blob the stranger its size."""

    def __init__(self, queries=100, input_size=128, trained=True, batch_size=1):
        usual = {"threshold": 0.5, "most_doubt": 0.3}
        self.info = ModelInfo(
            {}, input_size, ("blob",), (256, 256), 0.5, 12.0, 0.5, trained, usual=usual
        )
        self.queries, self.concurrency, self.inputs = queries, 1, []
        self.device, self.batch_size, self.batches = "cpu", batch_size, []

    def run(self, images):
        self.batches.append(len(images))
        outputs = [self._run_one(images[index : index + 1]) for index in range(len(images))]
        return RawOutputs(*map(np.concatenate, zip(*outputs, strict=True)))

    def _run_one(self, images):
        assert images.shape == (1, self.info.input_size, self.info.input_size, 3)
        assert images.dtype == np.uint8
        self.inputs.append(images)
        stats = cv2.connectedComponentsWithStats((images[0, ..., 0] > 150).astype(np.uint8))[2][1:]
        stats = stats[: self.queries]
        boxes = np.zeros((1, self.queries, 4), np.float32)
        scores = np.zeros((1, self.queries), np.float32)
        boxes[0, : len(stats)] = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:4]])
        octaves = np.log2(stats[:, 2:4].max(axis=1) / self.info.object_size)
        scores[0, : len(stats)] = 0.9 * np.exp(-((octaves / 1.4) ** 4))
        return RawOutputs(boxes, scores, np.zeros((1, self.queries), np.int32))

    def close(self):
        pass


def draw_blobs(width, height, diameter=24, spacing=2.0, seed=0):
    """A jittered grid of discs that do not touch, and their boxes."""
    rng = np.random.default_rng(seed)
    image = np.full((height, width, 3), SOIL, np.uint8)
    radius, cell = diameter // 2, round(diameter * spacing)
    margin = radius + max(2, diameter // 8)
    boxes = []
    for top in range(0, height - cell + 1, cell):
        for left in range(0, width - cell + 1, cell):
            x, y = (rng.integers(margin, cell - margin + 1, 2) + np.array([left, top])).tolist()
            cv2.circle(image, (x, y), radius, BLOB, -1)
            boxes.append((x - radius, y - radius, x + radius + 1, y + radius + 1))
    return image, np.array(boxes, np.float32).reshape(-1, 4)
