"""Photos of every common kind, as upright 8-bit RGB."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from wheatedge.errors import WheatedgeError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp"})
MAX_PIXELS = 250_000_000


def image_size(path: Path | str) -> tuple[int, int]:
    """Width and height of the upright image, from its header."""
    try:
        with Image.open(path) as image:
            turned = Image.Image.getexif(image).get(274, 1) > 4
            return (image.height, image.width) if turned else image.size
    except OSError as error:
        raise WheatedgeError(f"{path} is not a readable image: {error}.") from error


def read_image(path: Path | str) -> NDArray[np.uint8]:
    """Decode to (height, width, 3) RGB, upright."""
    try:
        with Image.open(path) as image:
            return np.array(ImageOps.exif_transpose(image).convert("RGB"))
    except OSError as error:
        raise WheatedgeError(f"{path} is not a readable image: {error}.") from error
