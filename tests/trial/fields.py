"""Drawn mosaics whose heads and plots are placed in true metres by PROJ, and counting by plot."""

import numpy as np
import pyogrio
import pyproj
import rasterio
import shapely
from shapely import affinity

from tests.inference.blobs import BlobRuntime
from wheatedge import Detector
from wheatedge.field.count import count_photos
from wheatedge.field.layout import Layout
from wheatedge.field.options import CountOptions
from wheatedge.field.photos import find_photos

LOCAL = "+proj=aeqd +lat_0=40.7 +lon_0=-74 +datum=WGS84"
"""Metres east and north of the field's middle."""
OUTLINES = {
    "007": affinity.rotate(shapely.box(-0.35, -0.3, -0.05, 0.3), 20, (0, 0)),
    "101": affinity.rotate(shapely.box(-0.05, -0.3, 0.25, 0.3), 20, (0, 0)),
}
_STEP, _RADIUS = 0.05, 0.011


def to(crs, shape, source=LOCAL):
    move = pyproj.Transformer.from_crs(source, crs, always_xy=True).transform
    return shapely.transform(shape, lambda points: np.array(move(*points.T)).T)


def _heads():
    grid = np.stack(np.meshgrid(*[np.arange(-9, 10) * _STEP] * 2), axis=-1)
    return grid + np.random.default_rng(0).uniform(-0.008, 0.008, grid.shape)


# No head is so near an edge that an error of a pixel could put it on the other side.
_EDGES = shapely.union_all([o.buffer(-i).boundary for o in OUTLINES.values() for i in (0, 0.05)])
_EDGES |= affinity.rotate(shapely.LineString([(-1, 0), (1, 0)]), 20)  # Where the pieces meet.
_IS_THERE = shapely.distance(shapely.points(_heads()), _EDGES) > 0.003
HEADS = shapely.points(_heads()[_IS_THERE])


def write_mosaic(path, crs="EPSG:32618", side=1000, blank="alpha", dtype="uint8", **options):
    """A square metre or so. Its eastmost tenth, and all above 0.45 m north, are blank."""
    left, bottom, right, top = to(crs, shapely.box(-0.5, -0.5, 0.5, 0.5)).bounds
    step = (top - bottom) / side
    width = round((right - left) / step)
    # PROJ places three corners, and over a metre the rest is linear.
    corners = shapely.points([(left, top), (left + step * side, top), (left, bottom)])
    origin, *ends = shapely.get_coordinates(to(LOCAL, corners, crs))
    pixels = np.stack(np.meshgrid(np.arange(width), np.arange(side)), axis=-1) + 0.5
    ground = origin + pixels @ (np.array(ends) - origin) / side
    x, y = (ground / _STEP).round().clip(-9, 9).astype(int).transpose(2, 0, 1) + 9
    is_head = (np.linalg.norm(ground - _heads()[y, x], axis=2) < _RADIUS) & _IS_THERE[y, x]
    image = np.where(is_head[..., None], (230, 220, 90), (70, 50, 40))
    image += np.random.default_rng(0).integers(-20, 20, (side, width, 1))
    valid = (ground[..., 0] < 0.4) & (ground[..., 1] < 0.45)
    image[~valid] = 255 if blank == "white" else 0
    image = np.dstack([image, valid * 255][: 1 + (blank == "alpha")]).astype(dtype)
    options |= {"alpha": {"alpha": "yes"}, "nodata": {"nodata": 0}}.get(blank, {})
    place = rasterio.Affine(step, 0, left, 0, -step, top)
    shape = width, side, image.shape[2]
    with rasterio.open(
        path, "w", "GTiff", *shape, crs, place, dtype, photometric="rgb", **options
    ) as f:
        f.write(image.transpose(2, 0, 1) * (257 if dtype == "uint16" else 1))
        if blank == "mask":
            f.write_mask(valid)
    return path


def write_outlines(path, crs="EPSG:4326", outlines=OUTLINES, layer=None, **columns):
    columns = {"Plot_ID": [*outlines], **columns}
    pyogrio.raw.write(
        str(path),
        shapely.to_wkb([to(crs, outline) for outline in outlines.values()]),
        [np.array(values, object) for values in columns.values()],
        [*columns],
        layer=layer,
        geometry_type="Polygon",
        crs=crs,
    )
    return path


def count(
    source, plots=None, by=(), inset=0, runtime=None, progress=None, overwrite=False, **options
):
    photos = find_photos([source]).photos
    detector, layout = Detector(runtime or BlobRuntime()), Layout(photos, plots, by, inset)
    out = source.parent / "out"
    return count_photos(
        photos, detector, out, CountOptions(**options), overwrite, progress, layout=layout
    )
