"""Where a detector reads pixels from: any image that can give a window of itself."""

import math
from typing import Protocol, runtime_checkable

import cv2
import numpy as np
from numpy.typing import NDArray

from wheatedge.kernels.records import PAD
from wheatedge.pixels import AnyImage, as_pixels

Window = tuple[int, int, int, int]
"""Left, top, right and bottom, in whole pixels."""


@runtime_checkable
class ImageSource(Protocol):
    """An upright RGB image, which need not be in memory as a whole.

    `reduction` is a power of two. A window is in the pixels of the image shrunk by that factor,
    whose size is `width // reduction` by `height // reduction`, and lies wholly inside it.
    """

    width: int
    height: int

    def read(self, window: Window, reduction: int) -> NDArray[np.uint8]:
        """The window's pixels (height, width, 3). The caller does not write to them."""

    def valid(self, window: Window, reduction: int) -> NDArray[np.bool_] | None:
        """False (height, width) at transparent and no-data pixels. None means all are valid."""


class ArraySource:
    """An image in memory. Its halvings are kept, which makes any shrink fast and smooth."""

    def __init__(self, image: NDArray[np.uint8], valid: NDArray[np.bool_] | None = None) -> None:
        self.height, self.width = image.shape[:2]
        self._levels: dict[int, np.ndarray] = {1: image}
        self._valid = valid

    def read(self, window: Window, reduction: int) -> NDArray[np.uint8]:
        left, top, right, bottom = window
        return self._level(reduction)[top:bottom, left:right]

    def valid(self, window: Window, reduction: int) -> NDArray[np.bool_] | None:
        if self._valid is None:
            return None
        left, top, right, bottom = window
        middle = reduction // 2
        return self._valid[middle::reduction, middle::reduction][top:bottom, left:right]

    def _level(self, reduction: int) -> np.ndarray:
        if reduction not in self._levels:
            width, height = self.width // reduction, self.height // reduction
            even = self._level(reduction // 2)[: 2 * height, : 2 * width]
            half = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
            self._levels[reduction] = half
        return self._levels[reduction]


def level_for(source: ImageSource, scale: float) -> tuple[Window, int]:
    """The whole window of the smallest level that has `scale` of the size, and its reduction."""
    reduction = 2 ** max(0, int(math.log2(min(1 / scale, source.width, source.height))))
    return (0, 0, source.width // reduction, source.height // reduction), reduction


def open_source(image: "AnyImage | ImageSource") -> ImageSource:
    return image if isinstance(image, ImageSource) else ArraySource(*as_pixels(image))


def read_masked(source: ImageSource, window: Window, reduction: int) -> NDArray[np.uint8]:
    """The window, with the grey that pads a network's input in place of invalid pixels."""
    pixels, valid = source.read(window, reduction), source.valid(window, reduction)
    if valid is None or valid.all():
        return pixels
    masked = np.full_like(pixels, PAD, order="C")
    cv2.copyTo(pixels, valid.view(np.uint8), masked)
    return masked


def centred_on_valid(boxes_xyxy: np.ndarray, valid: NDArray[np.bool_] | None) -> NDArray[np.bool_]:
    if valid is None:
        return np.ones(len(boxes_xyxy), bool)
    x, y = (boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]).astype(int).T // 2
    return valid[y.clip(0, valid.shape[0] - 1), x.clip(0, valid.shape[1] - 1)]
