"""What an image file says of itself, read without decoding a pixel."""

import os
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import simplejpeg
from PIL import (
    BmpImagePlugin,
    ExifTags,
    Image,
    ImageFile,
    JpegImagePlugin,
    PngImagePlugin,
    WebPImagePlugin,
)
from PIL import TiffImagePlugin as tiff

from wheatedge.data.bands import NoPhoto
from wheatedge.data.tiff import TiffFile
from wheatedge.errors import WheatedgeError, explain_missing_extra

MAX_PIXELS = 250_000_000
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".fff", ".gpr", ".iiq", ".kdc"}
    | {".mef", ".mos", ".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl"}
    | {".sr2", ".srf", ".srw", ".x3f"}
)

# Called directly: `Image.open` knows formats that we do not, and other packages replace it.
_PLUGINS = (
    JpegImagePlugin.JpegImageFile,
    PngImagePlugin.PngImageFile,
    BmpImagePlugin.BmpImageFile,
    WebPImagePlugin.WebPImageFile,
)
_RAW_STARTS = (b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FUJIFILM", b"FOVb", b"\0MRM", b"II\x1a\0")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
# What the decoders raise for bytes that make no sense.
_DAMAGE = (OSError, ValueError, SyntaxError, TypeError, LookupError, EOFError, ArithmeticError)
_DECODERS_ERRORS = (RuntimeError, struct.error, zlib.error, cv2.error, Image.DecompressionBombError)
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_END_MARK = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}


class Header(NamedTuple):
    size: tuple[int, int]
    """Width and height of the upright image."""
    orientation: int
    """EXIF's code, 1 to 8, for how the stored pixels are turned upright; 1 leaves them be."""
    file_bytes: int
    ends_properly: bool
    """False for a file that may be cut off: only decoding it can tell."""


def read_header(path: Path) -> Header:
    # simplejpeg raises KeyError for a chroma sampling that it has no name for.
    with suppress(OSError, ValueError, KeyError), path.open("rb", buffering=0) as plain:
        kind, size = _plain_header(plain.read(4096))
        file_bytes = plain.seek(0, os.SEEK_END)
        return Header(size, 1, file_bytes, _has_end_mark(kind, plain, file_bytes))
    with open_image(path) as (image, file):
        orientation = orientation_of(image)
        width, height = image.size
        size = (height, width) if orientation > 4 else (width, height)
        file_bytes = file.seek(0, os.SEEK_END)
        return Header(size, orientation, file_bytes, ends_properly(image, file, file_bytes))


@contextmanager
def open_image(path: Path) -> Iterator[tuple[ImageFile.ImageFile, BinaryIO]]:
    """Open an image by its content, and turn any fault, in the block too, into one sentence."""
    # Pillow's remarks on broken tags name no file; those that matter end in an error that does.
    warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")
    try:
        with path.open("rb") as file:
            image = _identify(file, path)
            if image.width * image.height > MAX_PIXELS:
                limit = f"{MAX_PIXELS // 10**6} megapixels"
                raise WheatedgeError(f"{path} is past the limit of {limit}: cut it into parts.")
            # Pillow's own guard would stop a phone's 200-megapixel photo.
            if Image.MAX_IMAGE_PIXELS and image.width * image.height > Image.MAX_IMAGE_PIXELS:
                Image.MAX_IMAGE_PIXELS = MAX_PIXELS
            yield image, file
    except NoPhoto as error:
        raise WheatedgeError(f"{path} {error}.") from error
    except (*_DAMAGE, *_DECODERS_ERRORS) as error:
        if isinstance(error, OSError) and error.strerror:
            raise WheatedgeError(f"{path} cannot be opened: {error.strerror}.") from error
        cause = " ".join(str(error).split()).rstrip(".")
        raise WheatedgeError(f"{path} is cut off or damaged: {cause}.") from error


def orientation_of(image: Image.Image) -> int:
    try:
        # Not the PNG plug-in's method, which decodes the whole image to look for a late tag.
        code = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):
        return 1  # Viewers show a photo with broken EXIF as it is stored.
    return int(code) if code in range(1, 9) else 1


def _plain_header(start: bytes) -> tuple[str, tuple[int, int]]:
    """The format and size of a JPEG or PNG that cannot hold a rotation; else ValueError.

    Large sets are tiles like this, and Pillow takes several times as long over each.
    """
    if start.startswith(_PNG_START) and b"IDAT" in start[24:]:
        kind, tags = "PNG", start[: start.index(b"IDAT")]
        width, height = struct.unpack_from(">II", start, len(_PNG_START))
    else:  # Fails unless the whole of a JPEG's header is here.
        kind, tags = "JPEG", start
        height, width, *_ = simplejpeg.decode_jpeg_header(start)
    tags = tags.lower()
    if b"exif" in tags or b"xmp" in tags or not 0 < width * height <= MAX_PIXELS:
        raise ValueError("not plain")
    return kind, (width, height)


def _identify(file: BinaryIO, path: Path) -> ImageFile.ImageFile:
    start = file.read(12)
    file.seek(0)
    is_tiff = start.startswith(tuple(tiff.PREFIXES))
    # Most raw files are TIFFs whose first page is a small preview.
    named_raw = is_tiff and path.suffix.lower() in RAW_SUFFIXES
    if named_raw or start.startswith(_RAW_STARTS) or start[4:] == b"ftypcrx ":
        raise NoPhoto.raw()
    if is_tiff:
        return TiffFile(file)
    if start[4:8] == b"ftyp" and start[8:] in _HEIF_BRANDS:
        return _open_heif(file)
    for plugin in _PLUGINS:
        try:
            file.seek(0)
            return plugin(file)
        except (SyntaxError, OSError) as error:
            if "-bit layers" in str(error):
                raise NoPhoto("is a JPEG of over 8 bits: save it with 8, or as TIFF") from error
    fault = "is cut off, or is not a JPEG, PNG, TIFF, WebP, BMP or HEIC photo"
    raise NoPhoto(fault if start else "is empty")


def _open_heif(file: BinaryIO) -> ImageFile.ImageFile:
    """The library turns the photo upright itself, and resets the EXIF tag to match."""
    try:
        with explain_missing_extra():
            from pillow_heif import HeifImageFile
    except WheatedgeError as error:
        raise NoPhoto(f"is a HEIC photo. {str(error).rstrip('.')}") from error
    return HeifImageFile(file)


def ends_properly(image: ImageFile.ImageFile, file: BinaryIO, file_bytes: int) -> bool:
    if isinstance(image, TiffFile):
        return image.page.end <= file_bytes
    if image.format == "HEIF":
        return _end_of_heif_data(file, file_bytes) <= file_bytes
    if image.format in _END_MARK:
        return _has_end_mark(image.format, file, file_bytes)
    return image.format == "WEBP"  # A WebP that is cut off does not open.


def _has_end_mark(kind: str, file: BinaryIO, file_bytes: int) -> bool:
    file.seek(max(0, file_bytes - 1024))
    return _END_MARK[kind] in file.read(1024)


def _end_of_heif_data(file: BinaryIO, file_bytes: int) -> int:
    """The file is a row of boxes that each start with their length; `mdat` holds the pixels."""
    end, kind, length = 0, b"", 8
    while kind != b"mdat" and length >= 8 and end + 16 <= file_bytes:
        file.seek(end)
        length, kind, long_length = struct.unpack(">I4sQ", file.read(16))
        length = long_length if length == 1 else length
        end += length
    return end
