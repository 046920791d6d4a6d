"""A georeferenced mosaic of any size, read a piece at a time."""

import hashlib
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
import shapely
from rasterio import features, warp
from rasterio._err import CPLE_BaseError
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from wheatedge.data.bands import Bands, NoPhoto, valid_in_all
from wheatedge.data.borders import blank_border
from wheatedge.data.tiff import TiffFile
from wheatedge.errors import WheatedgeError
from wheatedge.inference.source import ArraySource

GDAL_ERRORS = (RasterioError, CPLE_BaseError)
_PIECE_SIDE = 4096
_MARGIN_MM = 60
"""Ground shown around a piece, so that a head on its edge is seen whole."""
_WORTH_TURNING = 1.1
_EARTH_CENTRED = "EPSG:4978"
_CACHE_BYTES = 30_000_000
"""Small, because each thread that has filled GDAL's cache keeps that much memory."""
_reading = threading.Lock()
"""A piece takes several times its own memory while it is being read."""


def transform_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Points (n, 2) under an affine matrix (3, 3)."""
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def _transformed(shape: Any, matrix: np.ndarray) -> Any:
    return shapely.transform(shape, lambda points: transform_points(points, matrix))


def _shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with _reading, rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
            warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
            with rasterio.open(path.absolute(), driver="GTiff") as dataset:
                yield dataset
    except NoPhoto as error:
        raise WheatedgeError(f"{path} {error}.") from error
    except (*GDAL_ERRORS, ValueError) as error:
        cause = str(error.__cause__ or error).rstrip(".")
        raise WheatedgeError(f"{path} cannot be read as a GeoTIFF: {cause}.") from error


class Mosaic:
    """There are three coordinate systems: the file's pixels, the map's, and the ground's.

    The ground's is in pixels too, but in square ones, which a map's projection may not give.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with _opened(path) as dataset, path.open("rb") as file:
            self.crs, self.width, self.height = dataset.crs, dataset.width, dataset.height
            if dataset.transform.is_identity or not (
                self.crs and (self.crs.is_projected or self.crs.is_geographic)
            ):
                raise NoPhoto("is not georeferenced: export it as a GeoTIFF in a map's coordinates")
            self._tiff = TiffFile(file)
            if len(self._tiff.colours) != 3:
                raise NoPhoto("is not in colour: export the mosaic as RGB")
            self.pixel_to_map = np.array([*dataset.transform[:6], 0, 0, 1]).reshape(3, 3)
            # A step along each axis, as vectors in space, is in true metres for any projection.
            steps = np.array([[0, 0], [1, 0], [0, 1]]) * 100 + [self.width / 2, self.height / 2]
            x, y = transform_points(steps, self.pixel_to_map).T
            corners = np.array(warp.transform(self.crs, _EARTH_CENTRED, x, y, [0, 0, 0])).T
            sides = (corners[1:] - corners[0]) * 1000 / 100
            millimetres = np.linalg.cholesky(sides @ sides.T).T
            # Hashing all of it would take longer than counting a few plots. Its start holds the
            # length of every compressed block.
            status, _ = path.stat(), file.seek(0)
            start = hashlib.sha256(file.read(2**20)).hexdigest()
            self.version = f"{status.st_size} {status.st_mtime_ns} {start}"
        self.mm_per_pixel = math.sqrt(np.linalg.det(millimetres))
        self.coarsest_mm = float(np.linalg.norm(sides, axis=1).max())
        self._pixel_to_ground = np.eye(3)
        self._pixel_to_ground[:2, :2] = (millimetres / self.mm_per_pixel).round(6)
        self._map_to_ground = self._pixel_to_ground @ np.linalg.inv(self.pixel_to_map)
        self.extent = _transformed(
            shapely.box(0, 0, self.width, self.height), self._pixel_to_ground
        )

    def on_ground(self, shape: Any, inset_m: float = 0) -> Any:
        """A shape in the map's coordinates, less a border."""
        shape = _transformed(shape, self._map_to_ground)
        return shape.buffer(-inset_m * 1000 / self.mm_per_pixel, join_style="mitre")

    def on_map(self, shape: Any) -> Any:
        return _transformed(shape, np.linalg.inv(self._map_to_ground))

    def area_m2(self, pixels: float) -> float:
        return pixels * (self.mm_per_pixel / 1000) ** 2

    def pieces(self, outline: Any) -> list["Piece"]:
        """Equal parts of an outline on the ground, along its own sides, so none is a sliver."""
        outline = outline & self.extent
        if outline.area < 1:
            return []
        turn, rectangle = np.eye(3), outline.minimum_rotated_rectangle
        if outline.envelope.area > _WORTH_TURNING * rectangle.area:
            x, y = np.diff(rectangle.exterior.coords[:2], axis=0)[0]
            degrees = (math.degrees(math.atan2(y, x)) + 45) % 90 - 45
            turn[:2] = cv2.getRotationMatrix2D((0, 0), degrees, 1)
        outline, to_pixel = _transformed(outline, turn), np.linalg.inv(turn @ self._pixel_to_ground)
        bounds, margin = np.round(outline.bounds), math.ceil(_MARGIN_MM / self.mm_per_pixel)
        columns, rows = (
            pairwise(np.linspace(start, end, math.ceil((end - start) / _PIECE_SIDE) + 1).round())
            for start, end in (bounds[0::2], bounds[1::2])
        )
        pieces = []
        for (top, bottom), (left, right) in product(rows, columns):
            part = (outline & shapely.box(left, top, right, bottom)).buffer(0)
            if part.area >= 1:
                seen = (part.envelope.buffer(margin) & _transformed(self.extent, turn)).bounds
                x, y, end_x, end_y = map(round, seen)
                part, size = _transformed(part, _shift(-x, -y)), (end_x - x, end_y - y)
                pieces.append(Piece(self, part, size, to_pixel @ _shift(x, y)))
        return pieces

    def read(self, size: tuple[int, int], to_pixel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The RGB pixels of a rectangle that lies at any angle, and which of them are valid."""
        corners = transform_points(np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * size, to_pixel)
        left, top = np.maximum(corners.min(axis=0) - 2, 0).astype(int)
        right, bottom = np.minimum(corners.max(axis=0) + 3, (self.width, self.height)).astype(int)
        with _opened(self.path) as dataset:
            rgb, valid = self._read_window(dataset, ((top, bottom), (left, right)))
            # OpenCV counts from a pixel's centre, and GDAL from its corner.
            matrix = (_shift(-left - 0.5, -top - 0.5) @ to_pixel @ _shift(0.5, 0.5))[:2]
            nearest = cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST
            valid = cv2.warpAffine(valid.view(np.uint8), matrix, size, flags=nearest).view(bool)
            is_copy = np.allclose(matrix, matrix.round(), rtol=0, atol=1e-5) or not valid.any()
            flags = nearest if is_copy else cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC
            return cv2.warpAffine(rgb, matrix, size, flags=flags), valid

    def _read_window(self, dataset: Any, window: Any) -> tuple[np.ndarray, np.ndarray]:
        """GDAL's own mask would heed only one of an alpha band and a no-data value."""
        tiff, masks = self._tiff, []
        bands = [band + 1 for band in (*tiff.colours, tiff.alpha) if band is not None]
        values = np.empty((*np.diff(window)[:, 0], len(bands)), dataset.dtypes[0])
        dataset.read(bands, window=window, out=values.transpose(2, 0, 1))
        if dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
            masks.append(dataset.read_masks(1, window=window) > 0)
        if tiff.alpha is not None:
            masks.append(cv2.extractChannel(values, 3) > 0)
            values = cv2.cvtColor(values, cv2.COLOR_RGBA2RGB)
        if dataset.nodata is not None:
            empty = np.full(3, dataset.nodata, float)
            masks.append(cv2.inRange(values, empty, empty) == 0)
        valid = valid_in_all(masks)
        rgb = Bands(values, valid, tiff.page.bits, dataset.nodata).rgb()
        if valid is None and (border := blank_border(rgb)) is not None:
            valid = ~border
        if valid is None:
            valid = np.full(rgb.shape[:2], rgb.max() > 0 and rgb.min() < 255)
        return rgb, valid


@dataclass(frozen=True, eq=False)
class Piece:
    """A part of a plot that fits in memory, with a margin around it."""

    mosaic: Mosaic
    outline: Any
    """The part whose heads this piece counts, in its own pixels."""
    size: tuple[int, int]
    to_pixel: np.ndarray
    """From its own pixels to the mosaic's."""

    @property
    def version(self) -> str:
        """Changes when the mosaic does, or the ground that this piece counts."""
        place = self.to_pixel.round(3).tolist(), shapely.to_wkt(self.outline.normalize(), 1)
        return f"{self.mosaic.version} {hashlib.sha256(repr(place).encode()).hexdigest()}"

    def read(self) -> tuple[ArraySource, np.ndarray]:
        """The picture, and where it is both valid and inside the outline."""
        rgb, valid = self.mosaic.read(self.size, self.to_pixel)
        inside = features.rasterize([self.outline], valid.shape, dtype="uint8").view(bool)
        return ArraySource(rgb, None if valid.all() else valid), inside & valid

    def in_mosaic(self, boxes_xyxy: np.ndarray) -> np.ndarray:
        """The upright boxes, in the mosaic's pixels, of the ellipses that these boxes hold."""
        centres = transform_points((boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2, self.to_pixel)
        halves = (
            np.sqrt((boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]) ** 2 @ self.to_pixel[:2, :2].T ** 2) / 2
        )
        return np.hstack([centres - halves, centres + halves]).astype(np.float32)
