"""Photos of every common kind, as upright 8-bit RGB: whole, or not at all."""

from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from wheatedge.data.bands import Bands, valid_in_all
from wheatedge.data.borders import blank_border
from wheatedge.data.header import ends_properly, open_image, orientation_of, read_header
from wheatedge.data.jpeg import decode_jpeg
from wheatedge.data.tiff import TiffFile
from wheatedge.data.tiff_blocks import decode_with_opencv
from wheatedge.kernels.records import PAD

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp", ".bmp"}
    | {".heic", ".heif", ".hif"}
)

# From the stored pixels, transposed first for the EXIF codes 5 to 8, to the upright ones.
_FLIP_OF_ORIENTATION = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}


class Pixels(NamedTuple):
    rgb: NDArray[np.uint8]
    """(height, width, 3). Where it is not valid, it is the grey that pads a network's input."""
    valid: NDArray[np.bool_] | None
    """(height, width): False where the photo is transparent or has no data. None if nowhere."""


def image_size(path: Path | str) -> tuple[int, int]:
    """Width and height of the upright image, from its header."""
    return read_header(Path(path)).size


def read_image(path: Path | str, reduction: int = 1) -> NDArray[np.uint8]:
    """Decode to a new (height, width, 3) RGB array, upright by EXIF.

    With a `reduction` of 2, 4 or 8, an ordinary JPEG comes out that many times smaller, and sooner.
    """
    return _read(Path(path), reduction).rgb


def read_pixels(path: Path | str) -> Pixels:
    """As `read_image`, together with which pixels show ground. Only this sees a blank border."""
    rgb, valid = _read(Path(path))
    if valid is None and (border := blank_border(rgb)) is not None:
        np.copyto(rgb, PAD, where=border[..., None])
        valid = ~border
    return Pixels(rgb, valid)


def _read(path: Path, reduction: int = 1) -> Pixels:
    with open_image(path) as (image, file):
        orientation = orientation_of(image)
        bands = _decode(image, file, path, reduction)
    orientation = 1 if bands.upright else orientation
    rgb = bands.rgb()
    if bands.valid is None:
        return Pixels(_turn_upright(rgb, orientation), None)
    np.copyto(rgb, PAD, where=~bands.valid[..., None])
    valid = _turn_upright(bands.valid.view(np.uint8), orientation).view(bool)
    return Pixels(_turn_upright(rgb, orientation), valid)


def _decode(image: ImageFile.ImageFile, file: BinaryIO, path: Path, reduction: int) -> Bands:
    if image.format in ("TIFF", "HEIF") and not ends_properly(image, file, path.stat().st_size):
        raise ValueError("it ends before its pixels do")
    if isinstance(image, TiffFile):
        return image.bands(file, path)
    if image.format == "HEIF":
        return _apart_from_alpha(np.atleast_3d(np.array(image)), image)
    file.seek(0)
    content = file.read()
    if image.format == "JPEG" and image.mode == "CMYK":  # Adobe's convention stores it inverted.
        inks = Image.frombytes("CMYK", image.size, ~decode_jpeg(content, "CMYK"))
        return Bands(np.array(inks.convert("RGB")))
    if image.format == "JPEG":
        least = (image.width // reduction, image.height // reduction) if reduction > 1 else (0, 0)
        return Bands(decode_jpeg(content, least=least))
    if image.format == "PNG" and content.rfind(b"IEND") < 0:
        raise ValueError("it ends before its pixels do")  # Before libpng prints its own error.
    return _apart_from_alpha(decode_with_opencv(content), image)


def _apart_from_alpha(values: np.ndarray, image: Image.Image) -> Bands:
    valid = None
    if values.shape[2] in (2, 4):
        values, valid = values[..., :-1], values[..., -1] > 0
        if image.format == "BMP" and (image.mode != "RGBA" or not valid.any()):
            valid = None  # Its fourth byte is mostly padding.
    elif values.shape[2] == 1 and isinstance(image.info.get("transparency"), int):
        valid = values[..., 0] != image.info["transparency"]
    return Bands(values, valid_in_all([valid]), 8 * values.itemsize)


def _turn_upright(pixels: np.ndarray, orientation: int) -> NDArray[np.uint8]:
    if orientation > 4:
        pixels = cv2.transpose(pixels)
    if orientation in _FLIP_OF_ORIENTATION:
        pixels = cv2.flip(pixels, _FLIP_OF_ORIENTATION[orientation], dst=pixels)
    return pixels
