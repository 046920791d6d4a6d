"""What a few tiles say about the scale at which they were seen."""

import math
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from wheatedge.detections import Detections
from wheatedge.inference.tiles import Tile
from wheatedge.inference.view import View
from wheatedge.metrics.matching import box_iou

_DOUBT = 4
"""Heads at the threshold that every sample is taken to hold, so that a few cannot look sure."""
_EDGE_IN_HEADS = 0.05
_FEWEST_TILES = 4
_SIZE_ERROR = 0.02
_AFAR = 0.6
_KEPT_SHARE, _FEWEST_KEPT, _PLENTY_KEPT = 0.3, 4, 10
"""On GWHD about two thirds of real heads are found again, and under a tenth of invented ones."""
_GOLDEN = (math.sqrt(5) - 1) / 2


class Evidence(NamedTuple):
    view: View
    heads: int
    size: float
    """The median head's side over that of a training head; 1 if there are none."""
    confidence: float
    """The heads' mean score, from 0 at the model's threshold to 1 at certainty."""


def gather(view: View, most_tiles: int = 14) -> Evidence:
    """Look at tiles from all over the photo until they agree. The view keeps what it has seen."""
    info = view.info
    heads, margin, log_sizes = 0, 0.0, []
    for seen, tile in enumerate(_spread(view, most_tiles), 1):
        found = _whole_heads(view, tile)
        if len(found):
            sides = (found.boxes_xyxy[:, 2:] - found.boxes_xyxy[:, :2]) * view.zoom
            log_sizes.append(np.log(np.sqrt(sides.prod(axis=1)) / info.object_size + 1e-6))
            heads += len(found)
            margin += float(found.scores.sum()) - len(found) * info.threshold
        if seen >= _FEWEST_TILES and _agree(log_sizes):
            break
    if not heads:
        return Evidence(view, 0, 1, 0)
    size = math.exp(np.sort(np.concatenate(log_sizes))[heads // 2])
    return Evidence(view, heads, size, margin / max(1 - info.threshold, 1e-6) / (heads + _DOUBT))


def holds_up(view: View) -> bool:
    """Whether the view's heads are still there when they are shown smaller.

    Enlarged several times, grains, leaves and even soil give confident boxes of the usual size.
    Those are elsewhere at another scale, while real heads stay where they are.
    """
    heads = kept = 0
    for tile in _spread(view, _FEWEST_TILES):
        if not len(found := _whole_heads(view, tile)):
            continue
        again = view.look_from_afar(tile, _AFAR).above(view.info.threshold)
        heads += len(found)
        kept += int((box_iou(found.boxes_xyxy, again.boxes_xyxy) > 0.5).any(axis=1).sum())
        if kept >= max(_PLENTY_KEPT, _KEPT_SHARE * heads):
            break
    return kept >= max(_FEWEST_KEPT, _KEPT_SHARE * heads)


def _agree(log_sizes_by_tile: list[np.ndarray]) -> bool:
    """The farther the size is from right, the less exactly it need be known."""
    means = [float(each.mean()) for each in log_sizes_by_tile]
    if len(means) < _FEWEST_TILES:
        return False
    return stdev(means) / math.sqrt(len(means)) < _SIZE_ERROR + abs(fmean(means)) / 8


def _spread(view: View, most: int) -> list[Tile]:
    """Steps of the golden ratio cover a grid of any width; even steps can keep to one column."""
    # A mosaic may be mostly blank, and blank tiles say nothing of its scale.
    shares = [view.valid_share(tile) for tile in view.tiles]
    least = max(shares) / 2
    tiles = [tile for tile, share in zip(view.tiles, shares, strict=True) if share >= least]
    places = (int((0.5 + step * _GOLDEN) % 1 * len(tiles)) for step in range(3 * most))
    return [tiles[place] for place in dict.fromkeys(places)][:most]


def _whole_heads(view: View, tile: Tile) -> Detections:
    """The visible end of a huge head can pass for a head of the right size."""
    found = view.look(tile).above(view.info.threshold)
    gaps = np.abs(found.boxes_xyxy - np.array(tile.window, np.float32))
    return found[gaps.min(axis=1) * view.zoom > _EDGE_IN_HEADS * view.info.object_size]
