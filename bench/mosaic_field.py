"""Test mosaics: photos laid out as a trial's turned plots, with alleys and no data around them."""

import json
import math
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio import warp

_CRS, _EAST, _NORTH = "EPSG:32632", 470_000, 5_250_000
_ALLEY, _SOIL = 200, (96, 78, 60)


def write_field(
    path: Path,
    plots: Iterable[np.ndarray],
    side: int,
    degrees: float,
    mm_per_pixel: float,
) -> Path:
    """Write a GeoTIFF of `side` pixels a side, and give the path of its plots' outlines.

    `plots` are RGB pictures of one size, named 1, 2 and so on. Ground away from them is no data,
    and takes no room in the file.
    """
    metres = mm_per_pixel / 1000
    to_map = rasterio.Affine(metres, 0, _EAST, 0, -metres, _NORTH)
    layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "sparse_ok": True, "alpha": "yes"}
    features = []
    with (
        rasterio.Env(GDAL_CACHEMAX=200_000_000),
        rasterio.open(
            path, "w", "GTiff", side, side, 4, _CRS, to_map, "uint8", photometric="rgb", **layout
        ) as mosaic,
    ):
        for number, plot in enumerate(plots):
            height, width = plot.shape[:2]
            ground = np.full((height + 2 * _ALLEY, width + 2 * _ALLEY, 3), _SOIL, np.uint8)
            ground[_ALLEY:-_ALLEY, _ALLEY:-_ALLEY] = plot
            span = np.array(ground.shape[1::-1])
            turn = cv2.getRotationMatrix2D(((span - 1) / 2).tolist(), degrees, 1)
            cell = np.ceil(np.abs(turn[:, :2]) @ span - 1e-6).astype(int)
            turn[:, 2] += (cell - span) // 2
            turned = cv2.warpAffine(ground, turn, cell.tolist(), flags=cv2.INTER_LANCZOS4)
            opaque = np.full(ground.shape[:2], 255, np.uint8)
            alpha = cv2.warpAffine(opaque, turn, cell.tolist(), flags=cv2.INTER_NEAREST)
            left, top = np.array(divmod(number, math.floor(side / cell[0]))[::-1]) * cell
            window = (top, top + cell[1]), (left, left + cell[0])
            mosaic.write(np.dstack([turned, alpha]).transpose(2, 0, 1), window=window)
            corners = np.array([(0, 0), (width, 0), (width, height), (0, height), (0, 0)])
            x, y = (turn[:, :2] @ (corners + _ALLEY - 0.5).T + turn[:, 2:] + 0.5) * metres
            east, north = _EAST + left * metres + x, _NORTH - top * metres - y
            ring = np.array(warp.transform(_CRS, "EPSG:4326", east, north)).T.tolist()
            shape = {"type": "Polygon", "coordinates": [ring]}
            features.append(
                {"type": "Feature", "properties": {"plot": number + 1}, "geometry": shape}
            )
    outlines = path.with_suffix(".geojson")
    outlines.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return outlines
