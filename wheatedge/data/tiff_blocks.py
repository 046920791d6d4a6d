"""The numbers in a TIFF page's strips or tiles, whatever they mean.

Pillow and OpenCV each know only some layouts of bands, and misread others. So the blocks are put
together here, and those libraries only undo their compression.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from itertools import accumulate, product
from typing import Any, BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import TiffImagePlugin as tiff

from wheatedge.data import jpeg

_PLAIN, _JPEG, _DEFLATE = 1, 7, (8, 32946)
_LZW, _PACKBITS, _LZMA, _ZSTANDARD = _BY_LIBTIFF = 5, 32773, 34925, 50000
_BY_OPENCV = (34712, 34933, 50001)  # JPEG 2000, PNG, WebP
COMPRESSIONS = (_PLAIN, _JPEG, *_DEFLATE, *_BY_LIBTIFF, *_BY_OPENCV)
YCBCR = 6
_LONG = 4
_BYTES_AT_ONCE = 1 << 24


class Page:
    """One image of a TIFF file, from its directory of tags."""

    def __init__(self, tags: tiff.ImageFileDirectory_v2) -> None:
        self.tags = tags
        self.width, self.height = self.tag(tiff.IMAGEWIDTH, 0), self.tag(tiff.IMAGELENGTH, 0)
        self.bands, self.bits = self.tag(tiff.SAMPLESPERPIXEL, 1), self.tag(tiff.BITSPERSAMPLE, 1)
        self.photometric = self.tag(tiff.PHOTOMETRIC_INTERPRETATION, 1 if self.bands < 3 else 2)
        self.compression = self.tag(tiff.COMPRESSION, _PLAIN)
        self._tiled = tiff.TILEOFFSETS in tags
        self._starts = tags.get(tiff.TILEOFFSETS) or tags.get(tiff.STRIPOFFSETS, ())
        self._lengths = tags.get(tiff.TILEBYTECOUNTS) or tags.get(tiff.STRIPBYTECOUNTS, ())
        self._columns = self.tag(tiff.TILEWIDTH, self.width)
        strip_rows = min(self.tag(tiff.ROWSPERSTRIP, 0) or self.height, self.height)
        self._rows = self.tag(tiff.TILELENGTH, strip_rows)
        self._block_bands = 1 if self.tag(tiff.PLANAR_CONFIGURATION, 1) == 2 else self.bands
        self._row_bytes = -(-self._columns * self._block_bands * self.bits // 8)

    def tag(self, number: int, default: int) -> int:
        """A tag's whole number, or the first of several."""
        value: Any = self.tags.get(number, default)
        return int(value[0] if isinstance(value, tuple | bytes) else value)

    @property
    def end(self) -> int:
        return max(map(sum, zip(self._starts, self._lengths, strict=False)), default=0)

    def read(self, file: BinaryIO) -> tuple[np.ndarray, NDArray[np.bool_] | None]:
        """Values (height, width, bands); and which pixels were stored, if some were not."""
        # No writer pads a tile to more than this; a damaged size must not be given the memory.
        if not (
            0 < self._rows <= 2 * self.height + 4096 and 0 < self._columns <= 2 * self.width + 4096
        ):
            raise ValueError("its tiles have an impossible size")
        axes = (
            range(0, self.bands, self._block_bands),
            range(0, self.height, self._rows),
            range(0, self.width, self._columns),
        )
        if len(axes[0]) * len(axes[1]) * len(axes[2]) > len(self._starts):
            raise ValueError("it lists too few strips or tiles")
        values = np.zeros((self.height, self.width, self.bands), "u2" if self.bits > 8 else "u1")
        stored = None
        for (band, top, left), block in zip(product(*axes), self._blocks(file), strict=False):
            window = slice(top, top + self._rows), slice(left, left + self._columns)
            if block is None:  # GDAL leaves out a block that holds nothing.
                stored = np.ones(values.shape[:2], bool) if stored is None else stored
                stored[window] = False
                continue
            target = values[window][..., band : band + self._block_bands]
            part = block[: target.shape[0], : target.shape[1], : target.shape[2]]
            if part.shape != target.shape:
                raise ValueError("a strip or tile is too small")
            target[:] = part
        return values, stored

    def _blocks(self, file: BinaryIO) -> Iterator[np.ndarray | None]:
        whole = self._rows * self._row_bytes
        lengths = self._lengths or [whole] * len(self._starts)  # Some cameras leave them out.
        places = list(zip(self._starts, lengths, strict=True))
        # A batch stays within one band, whose last strip may be short.
        in_band = len(places) if self._tiled else -(-self.height // self._rows)
        step = max(1, _BYTES_AT_ONCE // whole)
        for band_start in range(0, len(places), in_band):
            for first in range(0, in_band, step):
                batch = places[band_start + first : band_start + min(first + step, in_band)]
                packed = [_read_at(file, start, length) for start, length in batch if length]
                ends_band = not self._tiled and first + step >= in_band and batch[-1][1]
                rows = len(packed) * self._rows - (-self.height % self._rows if ends_band else 0)
                blocks = self._decode(packed, rows)
                yield from (next(blocks) if length else None for _, length in batch)

    def _decode(self, packed: list[bytes], rows: int) -> Iterator[np.ndarray]:
        if self.compression == _JPEG:
            return map(self._decode_jpeg, packed)
        if self.compression in _BY_OPENCV:
            return map(self._decode_picture, packed)
        if self.tag(tiff.FILLORDER, 1) == 2:
            packed = [np.packbits(_bits_of(data), bitorder="little").tobytes() for data in packed]
        whole = self._rows * self._row_bytes
        if self.compression in _BY_LIBTIFF and packed:
            plain = _expand(packed, self.compression, self._row_bytes, self._rows, rows)
            packed = [plain[start : start + whole] for start in range(0, len(plain), whole)]
        elif self.compression in _DEFLATE:
            packed = [_inflate(data, whole) for data in packed]
        return map(self._numbers, packed)

    def _numbers(self, data: bytes) -> np.ndarray:
        rows = min(self._rows, len(data) // self._row_bytes)
        data, count = data[: rows * self._row_bytes], self._columns * self._block_bands
        if self.bits in (8, 16):
            order = ">" if self.tags.prefix == b"MM" else "<"
            values = np.frombuffer(data, f"{order}u{self.bits // 8}")
        else:
            bits = _bits_of(data).reshape(rows, 8 * self._row_bytes)[:, : count * self.bits]
            values = bits.reshape(-1, self.bits) @ 2 ** np.arange(self.bits, dtype="u2")[::-1]
        values = values.reshape(rows, self._columns, self._block_bands)
        # Horizontal differencing, which libtiff ignores for plain and PackBits data.
        if self.tag(tiff.PREDICTOR, 1) == 2 and self.compression not in (_PLAIN, _PACKBITS):
            return values.cumsum(axis=1, dtype=values.dtype.newbyteorder("="))
        return values

    def _decode_picture(self, data: bytes) -> np.ndarray:
        values = decode_with_opencv(data)
        opaque = (values.shape[2], self._block_bands) == (3, 4)  # WebP then leaves alpha out.
        return cv2.cvtColor(values, cv2.COLOR_RGB2RGBA) if opaque else values

    def _decode_jpeg(self, data: bytes) -> np.ndarray:
        # The page says whether colours are transformed; a JPEG says so in Adobe's segment.
        transformed = self.photometric == YCBCR
        adobe = b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0" + bytes([transformed])
        tables = self.tags.get(tiff.JPEGTABLES, b"")[2:-2]
        colours = "CMYK" if self._block_bands == 4 else "RGB"
        return jpeg.decode_jpeg(jpeg.START + adobe + tables + data[2:], colours)


def decode_with_opencv(content: bytes) -> np.ndarray:
    """(height, width, bands) of grey, RGB or RGBA, as stored."""
    values = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ValueError("its pixels cannot all be decoded")
    if values.ndim == 2:
        return values[..., None]
    code = cv2.COLOR_BGR2RGB if values.shape[2] == 3 else cv2.COLOR_BGRA2RGBA
    return cv2.cvtColor(values, code, dst=values)


def _read_at(file: BinaryIO, start: int, length: int) -> bytes:
    file.seek(start)
    return file.read(length)


def _bits_of(data: bytes) -> NDArray[np.uint8]:
    return np.unpackbits(np.frombuffer(data, np.uint8))


def _inflate(data: bytes, most: int) -> bytes:
    """Unlike libtiff, this reads on to the checksum."""
    stream = zlib.decompressobj()
    plain = stream.decompress(data, most + 1)
    if not stream.eof:
        raise ValueError("a strip or tile does not end where it should")
    return plain


def _expand(strips: list[bytes], compression: int, width: int, rows: int, height: int) -> bytes:
    """Pillow's libtiff expands any blocks that it is shown as the strips of a grey image."""
    count, lengths = len(strips), [len(strip) for strip in strips]
    *starts, end = accumulate(lengths, initial=8)
    tags = {  # Each with its count, and its value or else the place of its values.
        tiff.IMAGEWIDTH: (1, width),
        tiff.IMAGELENGTH: (1, height),
        tiff.BITSPERSAMPLE: (1, 8),
        tiff.COMPRESSION: (1, compression),
        tiff.PHOTOMETRIC_INTERPRETATION: (1, 1),
        tiff.STRIPOFFSETS: (count, end if count > 1 else starts[0]),
        tiff.ROWSPERSTRIP: (1, rows),
        tiff.STRIPBYTECOUNTS: (count, end + 4 * count if count > 1 else lengths[0]),
    }
    header = b"II*\0" + struct.pack("<I", end + 8 * count)
    places = struct.pack(f"<{2 * count}IH", *starts, *lengths, len(tags))
    entries = [struct.pack("<HHII", tag, _LONG, *entry) for tag, entry in tags.items()]
    content = b"".join([header, *strips, places, *entries, bytes(4)])
    try:
        return tiff.TiffImageFile(io.BytesIO(content)).tobytes()
    except OSError as error:
        other = ", unless this Pillow is too old for Zstandard" * (compression == _ZSTANDARD)
        raise ValueError(f"a strip or tile cannot be expanded{other}") from error
