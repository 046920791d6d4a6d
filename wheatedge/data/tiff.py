"""TIFF: which page is the photo, what its bands mean, and which of its pixels hold data."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

import cv2
import numpy as np
from PIL import Image
from PIL import TiffImagePlugin as tiff

from wheatedge.data.bands import Bands, NoPhoto, valid_in_all
from wheatedge.data.tiff_blocks import COMPRESSIONS, YCBCR, Page

_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _CMYK, _LAB = 0, 1, 2, 3, 5, 8
_SENSOR_DATA = (32803, 34892)
_PAGE_KIND, _SUB_PAGES, _GDAL_METADATA, _GDAL_NODATA, _DNG_VERSION = 254, 330, 42112, 42113, 50706
_GEO_KEYS = 34735
_REDUCED, _MASK = 1, 4
_PREMULTIPLIED, _ALPHA = 1, 2
_FAX_OR_OLD_JPEG = (2, 3, 4, 6)
_CODEC_NAMES = {34887: "LERC", 50002: "JPEG XL", 52546: "JPEG XL"}
_BAND_NAME = re.compile(r'sample="(\d+)"[^>]* role="(?:colorinterp|description)"[^>]*>([^<]*)')
_UNSEEN_LIGHT = re.compile(r"\b(nir|swir|re|red.?edge|near.?infra.?red|infra.?red|ndvi|thermal)\b")
_SIDECAR_NODATA = re.compile(rb"<NoDataValue[^>]*>([^<]+)")
_MOST_PAGES = 64


class TiffFile(tiff.TiffImageFile):
    """Opens any TIFF's tags, where Pillow's own class opens only the layouts that it can decode."""

    def _open(self) -> None:
        file = cast(BinaryIO, self.fp)
        pages = list(islice(_pages(file), _MOST_PAGES))
        full = [page for page in pages if not page.tag(_PAGE_KIND, 0) & _REDUCED]
        self.page = page = (full or pages)[0]
        file.seek(8)
        if (
            file.read(3) == b"CR\2"
            or any(_DNG_VERSION in p.tags or p.photometric in _SENSOR_DATA for p in pages)
            or (not full and _SUB_PAGES in page.tags)
        ):
            raise NoPhoto.raw()
        alike = [p for p in full[1:] if (p.width, p.height) == (page.width, page.height)]
        self._masks = [p for p in alike if p.tag(_PAGE_KIND, 0) & _MASK]
        if page.bands == 1 and page.photometric == _GREY and len(alike) > len(self._masks):
            raise NoPhoto("is a stack of grey bands or frames: save one as an RGB photo")
        _check_numbers(page)
        self.colours, self.alpha = _roles_of_bands(page)
        self.tag_v2, self._size, self._mode = page.tags, (page.width, page.height), "RGB"

    def bands(self, file: BinaryIO, path: Path) -> Bands:
        page = self.page
        if page.compression in _FAX_OR_OLD_JPEG or (
            page.photometric == YCBCR and page.compression != 7
        ):
            file.seek(0)
            whole = tiff.TiffImageFile(file).convert("RGB")
            return Bands(np.array(whole), upright=True)
        values, stored = page.read(file)
        colours = values if self.colours == list(range(page.bands)) else values[..., self.colours]
        valid = [stored, *(mask.read(file)[0][..., 0] > 0 for mask in self._masks)]
        valid.append(_outside_mask(path, values.shape[:2]))
        if (empty := _no_data(page, path)) is not None:
            valid.append((colours != empty).any(axis=2))
        opacity = None
        if self.alpha is not None:
            valid.append(values[..., self.alpha] > 0)
            if _PREMULTIPLIED in page.tags.get(tiff.EXTRASAMPLES, ()):
                opacity = values[..., self.alpha, None]
        elif page.bands > len(self.colours) and np.isin(values[..., -1], (0, 255)).all():
            valid.append(values[..., -1] > 0 if values[..., -1].any() else None)  # An unnamed mask.
        if opacity is not None:
            scale = np.float32(2**page.bits - 1) / np.maximum(opacity, 1)
            colours = (colours * scale + 0.5).clip(0, 2**page.bits - 1).astype(values.dtype)
        colours, bits = _as_light(colours, page)
        return Bands(colours, valid_in_all(valid), bits, empty)


def is_geotiff(path: Path) -> bool:
    with suppress(Exception):  # Reading the photo will name any fault.
        if path.suffix.lower() in (".tif", ".tiff") and path.is_file():
            with path.open("rb") as file:
                return _GEO_KEYS in next(_pages(file)).tags
    return False


def _pages(file: BinaryIO) -> Iterator[Page]:
    file.seek(0)
    start = file.read(16)
    big = 43 in start[2:4]
    # Pillow looks for BigTIFF's number in the third byte alone.
    header = start[:8] if not big else b"II+\0" + start[4:]
    position = tiff.ImageFileDirectory_v2(header, prefix=start[:2]).next
    seen: set[int] = set()
    while position and position not in seen:
        tags = tiff.ImageFileDirectory_v2(header, prefix=start[:2])
        tags.next = position
        file.seek(position)
        tags.load(file)
        if tags.next == position:  # Pillow stopped early, and the lost tags may matter.
            raise ValueError("its tags are incomplete")
        seen.add(position)
        yield Page(tags)
        position = tags.next


def _check_numbers(page: Page) -> None:
    kind = {2: "signed", 3: "floating-point"}.get(page.tag(tiff.SAMPLEFORMAT, 1))
    if kind or page.bits > 16:
        fault = f"holds {page.bits}-bit {kind or 'whole'} numbers, which are measurements"
        raise NoPhoto(f"{fault} and not colours: export it as 8-bit or 16-bit RGB")
    if page.bands > 1 and tiff.BITSPERSAMPLE not in page.tags:
        raise ValueError("its tags are incomplete")
    if min(page.width, page.height, page.bands, page.bits) < 1:
        raise ValueError("its size is missing")
    if page.compression not in (*COMPRESSIONS, *_FAX_OR_OLD_JPEG) or (
        page.compression == 7 and page.bits != 8
    ):
        name = _CODEC_NAMES.get(page.compression, f"{page.bits}-bit scheme {page.compression}")
        raise NoPhoto(f"uses {name} compression, which cannot be read: save it with Deflate or LZW")
    if page.photometric not in (_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _CMYK, YCBCR, _LAB):
        raise NoPhoto(f"has colours of photometric kind {page.photometric}: save it as RGB")


def _roles_of_bands(page: Page) -> tuple[list[int], int | None]:
    """The bands that hold colour, in the order red, green, blue; and the alpha band."""
    described = _BAND_NAME.findall(str(page.tags.get(_GDAL_METADATA, "")))
    band_named = {name.strip().lower(): int(band) for band, name in described}
    extras = page.tags.get(tiff.EXTRASAMPLES, ())
    roles = dict(enumerate(extras, page.bands - len(extras)))
    alpha = next((band for band in roles if roles[band] in (_PREMULTIPLIED, _ALPHA)), None)
    alpha = band_named.get("alpha", alpha)
    if page.photometric == _RGB and page.bands == 4 and not extras:  # As OpenCV writes RGBA.
        alpha = 3
    colours = [band for band in range(page.bands) if band != alpha]
    if page.photometric == _RGB and page.bits == 8 and len(colours) == 4:
        colours = colours[:3]  # An ordinary photo, with a band to spare.
    unseen = any(_UNSEEN_LIGHT.search(name) for name in band_named if band_named[name] in colours)
    # GDAL calls three bands grey unless they have 8 bits or it is told otherwise.
    counts = {_WHITE_IS_ZERO: (1,), _GREY: (1, 3), _PALETTE: (1,), _CMYK: (4,)}
    if unseen or len(colours) not in counts.get(page.photometric, (3,)):
        raise NoPhoto(
            f"is multispectral, with {len(colours)} bands that are not just red, green and blue: "
            "export those three, and any mask as an alpha band"
        )
    if len(colours) == 1 and "BandName" in str(page.tags.get(tiff.XMP)):
        raise NoPhoto("is one band from a multispectral camera: use its RGB photo")
    named = [band_named.get(name, -1) for name in ("red", "green", "blue")]
    return named if sorted(named) == colours else colours, alpha


def _no_data(page: Page, path: Path) -> float | None:
    """GDAL's value for an empty pixel. A GIS that may not change the file writes it alongside."""
    sidecar = path.with_name(f"{path.name}.aux.xml")
    if sidecar.is_file() and (found := _SIDECAR_NODATA.search(sidecar.read_bytes())):
        return float(found[1])
    text = str(page.tags.get(_GDAL_NODATA, "")).strip("\0 ")
    return float(text.replace(",", ".")) if text else None


def _outside_mask(path: Path, shape: tuple[int, ...]) -> np.ndarray | None:
    sidecar = path.with_name(f"{path.name}.msk")
    if not sidecar.is_file():
        return None
    with sidecar.open("rb") as file:
        mask = next(_pages(file))
        if (mask.height, mask.width) != shape or mask.bands > 4:
            raise ValueError(f"{sidecar.name} is the mask of an image of another size")
        return mask.read(file)[0].max(axis=2) > 0


def _as_light(colours: np.ndarray, page: Page) -> tuple[np.ndarray, int]:
    """Grey or RGB, and its bits."""
    top = 2**page.bits - 1
    if page.photometric == _WHITE_IS_ZERO:
        return top - colours, page.bits
    if page.photometric == _PALETTE:
        palette = np.array(page.tags[tiff.COLORMAP]).reshape(3, -1).T
        return (palette >> (8 if palette.max() > 255 else 0)).astype("u1")[colours[..., 0]], 8
    if page.photometric in (_CMYK, _LAB):
        inks = np.ascontiguousarray(colours >> max(0, page.bits - 8), np.uint8)
        if page.photometric == _CMYK:
            return np.array(Image.frombytes("CMYK", inks.shape[1::-1], inks).convert("RGB")), 8
        return cv2.cvtColor(inks ^ np.array([0, 128, 128], "u1"), cv2.COLOR_Lab2RGB), 8
    return colours, page.bits
