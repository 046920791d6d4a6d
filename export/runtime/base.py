"""What a runtime offers, whichever file it opened."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from wheatedge.errors import WheatedgeError
from wheatedge.model_info import ModelInfo

INPUT_NAME = "images"
BATCH_AXIS = "batch"
GPU_BATCH = 4
"""Tiles to a run on a GPU. Each smaller batch is planned apart, so larger is not always faster."""


class RawOutputs(NamedTuple):
    """One row a query, unsorted and unthresholded; boxes are in the input's pixels."""

    boxes_xyxy: NDArray[np.float32]  # (batch, queries, 4)
    scores: NDArray[np.float32]  # (batch, queries)
    labels: NDArray[np.int32]  # (batch, queries)

    def of(self, images: int | list[int]) -> "RawOutputs":
        return RawOutputs(self.boxes_xyxy[images], self.scores[images], self.labels[images])


class Runtime(Protocol):
    info: ModelInfo
    device: str
    """cpu, cuda or cuda:N."""
    concurrency: int
    """How many threads can usefully call `run` at once."""
    batch_size: int
    """How many images to give `run` together. More are accepted, but are no faster."""

    def run(self, images: NDArray[np.uint8]) -> RawOutputs:
        """Run on RGB images of shape (batch, input_size, input_size, 3)."""

    def close(self) -> None: ...


def check_images(images: NDArray[np.uint8], info: ModelInfo) -> None:
    size = info.input_size
    if images.dtype != np.uint8 or images.shape[1:] != (size, size, 3) or len(images) == 0:
        raise WheatedgeError(
            f"The model takes uint8 images of shape (batch, {size}, {size}, 3), "
            f"not {images.dtype} of shape {images.shape}."
        )
