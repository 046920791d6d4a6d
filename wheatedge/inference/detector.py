"""One way from a photo to its detections, whichever runtime holds the model."""

from __future__ import annotations

import os
import threading
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wheatedge import bundled
from wheatedge.data.images import read_image
from wheatedge.detections import Detections
from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.base import Runtime
from wheatedge.export.runtime.onnx_runtime import usable_cores
from wheatedge.inference.lanes import open_for
from wheatedge.inference.scale import choose_view
from wheatedge.inference.source import ArraySource, ImageSource
from wheatedge.inference.view import View

LARGEST_SCALE = 8
_DECODERS = min(4, max(1, usable_cores() // 2))
"""Enough to feed a GPU, and few enough that their photos fit a small board's memory."""


class Detector:
    """Finds heads in photos of any size with a `.safetensors`, `.onnx` or `.engine` model.

    `threshold` defaults to the model's own. `scale` fixes the network pixels to one pixel of
    a photo; without it, each photo's scale is found from its heads. `photos` is how many are
    about to be counted together, from several threads; it changes only the speed.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Runtime = bundled.NAME,
        threshold: float | None = None,
        scale: float | None = None,
        photos: int = 1,
    ) -> None:
        if scale is not None and not 0 < scale <= LARGEST_SCALE:
            raise WheatedgeError(f"The scale must be above 0 and at most {LARGEST_SCALE}.")
        self.path: Path | None = None
        if isinstance(model, str | os.PathLike):
            self.path = bundled.locate(model)
            model = open_for(photos, self.path)
        self.runtime: Runtime = model
        self.info = model.info
        self.threshold = self.info.threshold if threshold is None else _checked(threshold)
        self.scale = scale
        self._turn = threading.Semaphore(model.lanes)
        self.threads = model.lanes + _DECODERS
        """How many threads should call this detector to keep its network busy."""

    def __call__(
        self, image: NDArray[np.uint8] | str | os.PathLike[str], threshold: float | None = None
    ) -> Detections:
        """The heads in an RGB image or a photo's file, best first, in its own upright pixels."""
        threshold = self.threshold if threshold is None else _checked(threshold)
        if isinstance(image, str | os.PathLike):
            image = read_image(Path(image))
        if not (
            isinstance(image, np.ndarray)
            and image.dtype == np.uint8
            and image.shape[2:] == (3,)
            and image.size
        ):
            raise WheatedgeError("An image must be a uint8 RGB array of shape (height, width, 3).")
        return self.find(ArraySource(image), threshold)[0]

    def find(
        self, photo: ImageSource, threshold: float, expected_scale: float | None = None
    ) -> tuple[Detections, float]:
        """The photo's heads, and the scale at which they were found."""
        # Whole photos take turns. If tiles did, photos would end together and leave the network
        # idle while the next ones were decoded.
        with self._turn:
            if self.scale is None:
                view = choose_view(self.runtime, photo, expected_scale)
            else:
                view = View(self.runtime, photo, self.scale)
            return view.detect(threshold), view.scale

    def close(self) -> None:
        self.runtime.close()

    def __enter__(self) -> Detector:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _checked(threshold: float) -> float:
    if not 0 <= threshold <= 1:
        raise WheatedgeError(f"The threshold must be between 0 and 1, not {threshold}.")
    return threshold
