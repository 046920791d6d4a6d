"""How an image looks, from a few patches, so that a large one costs no more than a small one."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from wheatedge.inference.source import ImageSource, level_for, read_masked

_MAP_SIDE, _GRID, _MOST_PATCHES = 128, 5, 25
_PATCH, _HEAD_IN_PATCH, _CELLS = 64, 27, 4


class Looks(NamedTuple):
    """Medians of the patches, unless a field says otherwise."""

    light: float
    white: float
    """The share of pixels that are clipped."""
    contrast: float
    """Detail as wide as a head, over the light."""
    sharpness: float
    """Detail as wide as a grain, over that as wide as a head."""
    red: float
    """The logarithm of its ratio to green."""
    blue: float
    least_sharpness: float
    """That of the softest fifth of the patches."""
    streaks: float
    """From 0, if all the patches' edges run every way, to 1 if they all run one way."""
    hidden: float
    """The share of the patches' cells with next to none of the detail that the others have."""
    ground: float
    """The share of the whole image that is valid."""


def looks_of(source: ImageSource, head_side: float) -> Looks:
    """`head_side` is in the image's pixels. Patches are shrunk to suit it, and never enlarged."""
    zoom = min(1, _HEAD_IN_PATCH / head_side)
    (*_, width, height), reduction = level_for(source, zoom)
    size = np.minimum(math.ceil(_PATCH / zoom / reduction), (width, height))
    shown = np.ceil(size * zoom * reduction).astype(int).tolist()
    spots, ground = _spots(source)
    corners = np.clip(spots * (width, height) - size / 2, 0, (width, height) - size).astype(int)
    patches = (
        read_masked(source, window, reduction)
        for window in map(tuple, np.hstack([corners, corners + size]).tolist())
    )
    measures, detail = map(np.array, zip(*(_measure(each, shown) for each in patches), strict=True))
    across, down, diagonal = measures[:, -3:].sum(axis=0)
    return Looks._make(
        [
            *np.median(measures[:, :-3], axis=0).tolist(),
            float(np.quantile(measures[:, Looks._fields.index("sharpness")], 0.2)),
            math.hypot(across - down, 2 * diagonal) / (across + down + 1e-6),
            float(np.mean(detail < 0.1 * np.quantile(detail, 0.85))),
            ground,
        ]
    )


def _spots(source: ImageSource) -> tuple[np.ndarray, float]:
    """Points (n, 2) on the valid pixels, in shares of the sides, and those pixels' share."""
    valid = source.valid(*level_for(source, _MAP_SIDE / max(source.width, source.height)))
    if valid is None or not valid.any():
        valid = np.ones((_GRID, _GRID), bool)
    cells = np.argwhere(valid)[:, ::-1]
    chosen = np.random.default_rng(0).permutation(cells)[:_MOST_PATCHES]
    return (chosen + 0.5) / valid.shape[::-1], float(valid.mean())


def _measure(patch: np.ndarray, shown: list[int]) -> tuple[list[float], np.ndarray]:
    """The first fields of `Looks` and the gradients' three products; and each cell's detail."""
    grey = cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY)
    grey = cv2.resize(grey, shown, interpolation=cv2.INTER_AREA).astype(np.float32)
    # Both bands of detail are coarser than a sensor's noise.
    fine, middle, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.75, 1.5, 3))
    bands = fine - middle, middle - coarse
    grains, shapes = (cv2.meanStdDev(band)[1].item() + 0.01 for band in bands)
    light = cv2.mean(grey)[0]
    red, green, blue = (math.log(level + 2) for level in cv2.mean(patch)[:3])
    x, y = (cv2.Sobel(fine, -1, *order, ksize=1).ravel() for order in ((1, 0), (0, 1)))
    white = np.count_nonzero(grey > 250) / grey.size
    tones = [light, white, shapes / (light + 1), grains / shapes, red - green, blue - green]
    detail = cv2.resize(abs(bands[0]), (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
    return [*tones, float(x @ x), float(y @ y), float(x @ y)], detail
