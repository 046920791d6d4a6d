"""What a few tiles say about the scale at which they were seen."""

import math
from typing import NamedTuple

import numpy as np

from wheatedge.detections import Detections
from wheatedge.inference.tiles import Tile
from wheatedge.inference.view import View

_DOUBT = 4
"""Heads at the threshold that every sample is taken to hold, so that a few cannot look sure."""
_EDGE_IN_HEADS = 0.05
_GOLDEN = (math.sqrt(5) - 1) / 2


class Evidence(NamedTuple):
    view: View
    heads: int
    size: float
    """The median head's side over that of a training head; 1 if there are none."""
    confidence: float
    """The heads' mean score, from 0 at the model's threshold to 1 at certainty."""


def gather(view: View, most_tiles: int) -> Evidence:
    """Look at tiles from all over the photo. The view keeps them, should it be chosen."""
    info = view.info
    found = [_whole_heads(view, tile) for tile in _spread(view.tiles, most_tiles)]
    boxes = np.concatenate([each.boxes_xyxy for each in found])
    if not len(boxes):
        return Evidence(view, 0, 1, 0)
    areas = np.sort((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]))
    side = math.sqrt(areas[len(areas) // 2]) * view.zoom
    margin = sum(float(each.scores.sum()) for each in found) - len(boxes) * info.threshold
    confidence = margin / max(1 - info.threshold, 1e-6) / (len(boxes) + _DOUBT)
    return Evidence(view, len(boxes), side / info.object_size, confidence)


def _spread(tiles: list[Tile], most: int) -> list[Tile]:
    """Steps of the golden ratio cover a grid of any width; even steps can keep to one column."""
    places = (int((0.5 + step * _GOLDEN) % 1 * len(tiles)) for step in range(3 * most))
    return [tiles[place] for place in dict.fromkeys(places)][:most]


def _whole_heads(view: View, tile: Tile) -> Detections:
    """The visible end of a huge head can pass for a head of the right size."""
    found = view.look(tile).above(view.info.threshold)
    gaps = np.abs(found.boxes_xyxy - np.array(tile.window, np.float32))
    return found[gaps.min(axis=1) * view.zoom > _EDGE_IN_HEADS * view.info.object_size]
