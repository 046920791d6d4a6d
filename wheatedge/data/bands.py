"""From the numbers that a decoder gives to 8-bit RGB."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

_SENSOR_BITS = (8, 10, 12, 14, 16)
_HOT_SHARE = 0.001


class NoPhoto(Exception):
    """A whole file that cannot be taken as a photo. The message follows the file's name."""

    @classmethod
    def raw(cls) -> "NoPhoto":
        return cls("is a camera's raw file: develop it to JPEG or TIFF first")


class Bands(NamedTuple):
    values: np.ndarray
    """(height, width, 1 or 3)."""
    valid: NDArray[np.bool_] | None = None
    bits: int = 8
    no_data: float | None = None
    upright: bool = False
    """The decoder has applied the file's rotation already."""

    def rgb(self) -> NDArray[np.uint8]:
        values = np.ascontiguousarray(self.values)
        if self.bits != 8 or values.dtype != np.uint8:
            bits = self._bits_in_use(values) if self.bits == 16 else self.bits
            values = cv2.convertScaleAbs(values, alpha=255 / (2**bits - 1))
        grey = values.shape[2:] != (3,)
        return np.asarray(cv2.cvtColor(values, cv2.COLOR_GRAY2RGB) if grey else values, np.uint8)

    def _bits_in_use(self, values: np.ndarray) -> int:
        """Cameras store 10 to 14 bits in 16 unscaled, which would otherwise come out black."""
        mask = None if self.valid is None else self.valid.view(np.uint8)
        counts = np.zeros(2**16)
        for band in range(values.shape[2]):
            counts += cv2.calcHist([values], [band], mask, [2**16], [0, 2**16]).ravel()
        # Fill values and hot pixels say nothing of the sensor's range.
        counts[-1] = 0
        counts[np.arange(2**16) == self.no_data] = 0
        hot = _HOT_SHARE * counts.sum()
        return next(bits for bits in _SENSOR_BITS if counts[2**bits :].sum() <= hot)


def valid_in_all(masks: Iterable[np.ndarray | None]) -> NDArray[np.bool_] | None:
    """None stands for a mask in which every pixel is valid."""
    partial = [mask for mask in masks if mask is not None and not mask.all()]
    return reduce(np.logical_and, partial) if partial else None
