"""One way from a photo to its detections, whichever runtime holds the model."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wheatedge.data.images import read_image
from wheatedge.detections import Detections
from wheatedge.errors import WheatedgeError
from wheatedge.export.runtime.base import Runtime
from wheatedge.inference.scale import choose_view
from wheatedge.inference.view import Pyramid, View

LARGEST_SCALE = 8


class Detector:
    """Finds heads in photos of any size with a `.safetensors`, `.onnx` or `.engine` model.

    `threshold` defaults to the model's own. `scale` fixes the network pixels to one pixel of
    a photo; without it, each photo's scale is found from its heads.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Runtime,
        threshold: float | None = None,
        scale: float | None = None,
    ) -> None:
        if scale is not None and not 0 < scale <= LARGEST_SCALE:
            raise WheatedgeError(f"The scale must be above 0 and at most {LARGEST_SCALE}.")
        if isinstance(model, str | os.PathLike):
            from wheatedge.export.runtime.open import open_runtime

            model = open_runtime(Path(model))
        self.runtime: Runtime = model
        self.info = model.info
        self.threshold = self.info.threshold if threshold is None else _checked(threshold)
        self.scale = scale

    def __call__(
        self, image: NDArray[np.uint8] | str | os.PathLike[str], threshold: float | None = None
    ) -> Detections:
        """The heads in an RGB image or a photo's file, best first, in its own upright pixels."""
        threshold = self.threshold if threshold is None else _checked(threshold)
        if isinstance(image, str | os.PathLike):
            image = read_image(Path(image))
        return self.view(image).detect(threshold)

    def view(self, image: NDArray[np.uint8], expected_scale: float | None = None) -> View:
        """The image at the scale at which it will be counted."""
        if not (
            isinstance(image, np.ndarray)
            and image.dtype == np.uint8
            and image.shape[2:] == (3,)
            and image.size
        ):
            raise WheatedgeError("An image must be a uint8 RGB array of shape (height, width, 3).")
        if self.scale is None:
            return choose_view(self.runtime, Pyramid(image), expected_scale)
        return View(self.runtime, Pyramid(image), self.scale)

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
