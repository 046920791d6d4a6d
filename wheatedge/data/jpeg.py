"""JPEG, refused at any sign of lost data that libjpeg can see.

Most decoders pass over libjpeg's warnings and make pixels up. A strict one stops at the first,
even a harmless one. So harmless quirks are taken out of the file, and the rest must be clean.
"""

import io
import re
from contextlib import suppress
from functools import partial

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import JpegImagePlugin

START, END = b"\xff\xd8", b"\xff\xd9"
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_SCAN, _PROGRESSIVE_FRAMES = 0xDA, (0xC2, 0xCA)
_JFIF, _ADOBE = 0xE0, 0xEE


def decode_jpeg(
    content: bytes, colours: str = "RGB", least: tuple[int, int] = (0, 0)
) -> NDArray[np.uint8]:
    """(height, width, channels) in "RGB", or in "CMYK" as stored. ValueError names any damage.

    It may be reduced to no less than the width and height `least`.
    """
    strictly = partial(
        simplejpeg.decode_jpeg, colorspace=colours, min_width=least[0], min_height=least[1]
    )
    with suppress(ValueError, KeyError):
        return strictly(content)
    body = _without_quirks(content)
    # Some cameras pad with zeros. The data itself may end in a zero or two.
    bare = body.rstrip(b"\0")
    try:
        simplejpeg.decode_jpeg_header(body + END)
    except (ValueError, KeyError):
        return _with_rare_sampling(body[: len(bare) + 3], colours)
    for zeros in range(min(3, len(body) - len(bare))):
        with suppress(ValueError):
            return strictly(bare + bytes(zeros + bare.endswith(b"\xff")) + END)
    return strictly(body + END)


def is_clean(content: bytes) -> bool:
    """Whether it has no damage and no quirk. All its data is read, but few pixels are made."""
    with suppress(ValueError, KeyError):
        simplejpeg.decode_jpeg(content, "GRAY", min_height=1, min_width=1)
        return True
    return False


def _without_quirks(content: bytes) -> bytes:
    """The segments and scans up to the end mark, without what lies between them."""
    parts, position, progressive, in_scan = [START], len(START), False, False
    while marker := _MARKER.search(content, position):
        start = marker.start()
        if in_scan:
            parts.append(content[position:start].rstrip(b"\xff"))
        if marker[0] == END:
            return b"".join(parts)
        position = start + 2 + max(2, int.from_bytes(content[start + 2 : start + 4], "big"))
        kind, segment = marker[0][1], content[start:position]
        progressive |= kind in _PROGRESSIVE_FRAMES
        in_scan = kind == _SCAN
        if in_scan and not progressive:  # Which coefficients it holds: always all of them.
            segment = segment[:-3] + b"\0\x3f\0"
        elif kind == _JFIF and segment[4:9] == b"JFIF\0":  # Its version changes nothing.
            segment = segment[:9] + b"\1" + segment[10:]
        elif kind == _ADOBE and segment[15:16] > b"\2":  # No known colour transform.
            continue
        parts.append(segment)
    raise ValueError("it ends before its pixels do")


def _with_rare_sampling(body: bytes, colours: str) -> NDArray[np.uint8]:
    """The strict decoder takes only the usual chroma samplings, and Pillow hides damage.

    So Pillow decodes it three times. A whole file's pixels change if its last bytes do, and do
    not change if bytes are added.
    """

    def decoded(data: bytes) -> NDArray[np.uint8]:
        pixels = np.array(JpegImagePlugin.JpegImageFile(io.BytesIO(data + END)).convert(colours))
        return ~pixels if colours == "CMYK" else pixels

    pixels = decoded(body)
    if not np.array_equal(pixels, decoded(body + b"\xa5" * 256)):
        raise ValueError("its data ends before its pixels do")
    if np.array_equal(pixels, decoded(body[:-32] + b"\xa5" * 256)):
        raise ValueError("data is left over after its last pixel")
    return pixels
