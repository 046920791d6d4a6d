"""A glance: what a few tiles say about the scale at which they were shown."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from wheatedge.inference.source import ImageSource, level_for, read_masked
from wheatedge.inference.tiles import Tile
from wheatedge.inference.view import View

_MAP_SIDE, _SPOTS = 128, 16
_GOLDEN = (math.sqrt(5) - 1) / 2
_DOUBT = 4
"""Heads at the threshold that every glance is taken to hold, so that a few cannot look sure."""
_PROOF = 0.2
"""A confidence that is far beyond that of leaves and soil."""


class Glance(NamedTuple):
    view: View
    size: float
    """The median head's side over that of a training head; 1 if there are none."""
    evidence: float
    """The sum of the heads' scores, each from 0 at the model's threshold to 1 at certainty."""
    confidence: float
    """The mean of those scores, lowered if the heads are few."""


def spots_with_ground(source: ImageSource) -> np.ndarray:
    """Points (n, 2) spread over the image's detail, in shares of its sides. None is on a blank."""
    window, reduction = level_for(source, _MAP_SIDE / max(source.width, source.height))
    small = read_masked(source, window, reduction)
    has_detail = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3))).any(axis=2)
    # Far from a blank, so that a tile about the spot is mostly ground.
    depth = cv2.distanceTransform(np.pad(has_detail, 1).astype(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    rows, columns = np.nonzero(depth >= depth.max() / 4)
    # Steps of the golden ratio spread well however few are used.
    chosen = ((0.5 + np.arange(_SPOTS) * _GOLDEN) % 1 * len(rows)).astype(int)
    return (np.stack([columns[chosen], rows[chosen]], axis=1) + 0.5) / small.shape[1::-1]


def glance(view: View, spots: Callable[[], np.ndarray], most_tiles: int, twice: bool) -> Glance:
    """Run the tiles that hold the first spots. The view keeps what they show."""
    info, tiles, sides = view.info, view.tiles, []
    margins: list[float] = []
    if len(tiles) > 1:
        tiles = list(dict.fromkeys(_tile_at(view, spot) for spot in spots()))[:most_tiles]
    for tile, found in zip(tiles, view.look_at_all(tiles), strict=True):
        # Once heads are proven, further tiles only tell their size, which takes no second look.
        is_proven = twice and _confidence(margins) >= _PROOF
        if twice and not is_proven:
            (found,) = view.look_twice([tile])
        heads = found.above(info.threshold)
        boxes = heads.boxes_xyxy
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        is_own = ((centres >= tile.core[:2]) & (centres < tile.core[2:])).all(axis=1)
        # The visible end of a huge head can pass for a whole one of the right size.
        heads = heads[is_own & (np.abs(boxes - tile.window).min(axis=1) * view.zoom > 2)]
        sides += np.sqrt((heads.boxes_xyxy[:, 2:] - heads.boxes_xyxy[:, :2]).prod(axis=1)).tolist()
        if not is_proven:
            margins += ((heads.scores - info.threshold) / max(1 - info.threshold, 1e-6)).tolist()
    size = float(np.median(sides)) * view.zoom / info.object_size if sides else 1.0
    return Glance(view, size, sum(margins), _confidence(margins))


def _confidence(margins: list[float]) -> float:
    return sum(margins) / (len(margins) + _DOUBT)


def _tile_at(view: View, spot: np.ndarray) -> Tile:
    x, y = spot * view.tiles[-1].window[2:]
    return next(tile for tile in view.tiles if x < tile.core[2] and y < tile.core[3])
