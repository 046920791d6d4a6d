"""Photos of every common kind, as upright 8-bit RGB: whole, or not at all."""

import re
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image
from PIL import TiffImagePlugin as tiff

from wheatedge.data.header import ends_properly, open_image, orientation_of, read_header
from wheatedge.errors import WheatedgeError

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp", ".bmp"}
    | {".heic", ".heif", ".hif"}
)
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".gpr", ".iiq", ".kdc"}
    | {".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl"}
    | {".sr2", ".srf", ".srw", ".x3f"}
)

# libjpeg's warnings that mean pixels were made up. Other decoders hide them and return grey.
_JPEG_DAMAGE = re.compile("premature end|bad huffman|bad arithmetic|instead of RST", re.IGNORECASE)
# From the stored pixels, transposed first for the EXIF codes 5 to 8, to the upright ones.
_FLIP_OF_ORIENTATION = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}
_SENSOR_BITS = (8, 10, 12, 14, 16)


def image_size(path: Path | str) -> tuple[int, int]:
    """Width and height of the upright image, from its header."""
    return read_header(Path(path)).size


def read_image(path: Path | str) -> NDArray[np.uint8]:
    """Decode to a new (height, width, 3) RGB array, upright by EXIF, with any alpha left out."""
    with open_image(Path(path)) as (image, file):
        if isinstance(image, tiff.TiffImageFile):
            return _decode_tiff(image, file, Path(path))
        orientation = orientation_of(image)
        if image.format == "JPEG":
            return _turn_upright(_decode_jpeg(image, file), orientation)
        return _turn_upright(_decode_with_opencv(file), orientation)


def _decode_jpeg(image: Image.Image, file: BinaryIO) -> NDArray[np.uint8]:
    if image.mode != "CMYK":
        file.seek(0)
        try:
            return simplejpeg.decode_jpeg(file.read(), "RGB", fastdct=False, fastupsample=False)
        except ValueError as error:
            if _JPEG_DAMAGE.search(str(error)):
                raise
    # Print colours, and cameras' harmless quirks such as padding between segments.
    return np.array(image.convert("RGB"))


def _decode_tiff(image: tiff.TiffImageFile, file: BinaryIO, path: Path) -> NDArray[np.uint8]:
    """Both libraries turn a TIFF upright themselves."""
    if not ends_properly(image, file, path.stat().st_size):
        raise ValueError("it ends before its pixels do")
    tags = image.tag_v2
    bits = max(tags.get(tiff.BITSPERSAMPLE, (1,)))
    if bits <= 8:
        return np.array(image.convert("RGB"))  # OpenCV would darken it by its alpha.
    unsigned = max(tags.get(tiff.SAMPLEFORMAT, (1,))) == 1
    by_band = tags.get(tiff.PLANAR_CONFIGURATION) == 2 and len(image.getbands()) > 1
    if bits > 16 or not unsigned or by_band:
        raise WheatedgeError(
            f"{path} holds {bits}-bit measurements or separate bands: save it as an RGB photo."
        )
    return _decode_with_opencv(file)


def _decode_with_opencv(file: BinaryIO) -> NDArray[np.uint8]:
    file.seek(0)
    content = file.read()
    if content.startswith(b"\x89PNG") and content.rfind(b"IEND") < 0:
        raise ValueError("it ends before its pixels do")  # Said here, libpng prints nothing.
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if pixels is None:
        raise ValueError("its pixels cannot all be decoded")
    if pixels.dtype == np.uint16:
        # Cameras store 10 to 14 bits in 16 unscaled, which would otherwise come out black.
        used = int(pixels.max()).bit_length()
        bits = next(bits for bits in _SENSOR_BITS if bits >= used)
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / (2**bits - 1))
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels), np.uint8)


def _turn_upright(pixels: np.ndarray, orientation: int) -> NDArray[np.uint8]:
    if orientation > 4:
        pixels = cv2.transpose(pixels)
    if orientation in _FLIP_OF_ORIENTATION:
        pixels = cv2.flip(pixels, _FLIP_OF_ORIENTATION[orientation], dst=pixels)
    return pixels
