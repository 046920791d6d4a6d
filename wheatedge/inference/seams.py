"""Joining the detections of overlapping tiles, so that a head on a seam is counted once.

Each head is taken from the tile that sees it farthest from an edge. Taking the best score, as
non-maximum suppression does, would give heads near seams several chances and inflate counts.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from wheatedge.detections import Detections
from wheatedge.inference.tiles import Tile
from wheatedge.metrics.matching import box_iou

_SAME_HEAD_IOU = 0.4
_SLACK = 0.25
"""How far two tiles may disagree on a head's centre or a cut edge, as a share of its size."""


def join(tiles: Sequence[Tile], found: Sequence[Detections]) -> Detections:
    """One set of detections from each tile's own, all in the same pixels as the tiles."""
    if len(tiles) == 1:
        return found[0]
    boxes = np.concatenate([each.boxes_xyxy for each in found])
    scores = np.concatenate([each.scores for each in found])
    labels = np.concatenate([each.labels for each in found])
    counts = [len(each) for each in found]
    windows = np.array([tile.window for tile in tiles], np.float32)
    cores = np.repeat(np.array([tile.core for tile in tiles], np.float32), counts, axis=0)

    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    depth = np.minimum(centres - cores[:, :2], cores[:, 2:] - centres).min(axis=1)
    slack = _SLACK * (boxes[:, 2:] - boxes[:, :2]).mean(axis=1)
    first, second = _twins(boxes, scores, windows, np.cumsum([0, *counts]))
    first_wins = depth[first] >= depth[second]
    winners, losers = np.where(first_wins, first, second), np.where(first_wins, second, first)

    keep = depth >= 0
    keep[winners] = depth[winners] >= -slack[winners]
    keep[losers] = False

    # A head longer than the overlap is cut in both tiles: the other box supplies the missing side.
    is_cut = np.abs(boxes - np.repeat(windows, counts, axis=0)) < slack[:, None] / 4
    sides = np.where(is_cut[winners], boxes[losers], boxes[winners])
    np.minimum.at(boxes[:, :2], winners, sides[:, :2])
    np.maximum.at(boxes[:, 2:], winners, sides[:, 2:])
    return Detections(boxes, scores, labels)[keep]


def _twins(
    boxes: np.ndarray, scores: np.ndarray, windows: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Indices (2, pairs) of boxes from two tiles that agree on the pixels that both tiles see."""
    pairs = [np.empty((2, 0), np.intp)]
    for tile, other, shared in _overlaps(windows):
        ours, our_parts = _parts_inside(boxes, starts[tile : tile + 2], shared)
        theirs, their_parts = _parts_inside(boxes, starts[other : other + 2], shared)
        if len(ours) and len(theirs):
            iou = box_iou(our_parts, their_parts)
            # Weighted by score, or a head could pair with a weak duplicate and be counted twice.
            affinity = np.where(iou > _SAME_HEAD_IOU, iou, 0) * scores[ours, None] * scores[theirs]
            choice, rows = affinity.argmax(axis=1), np.arange(len(ours))
            mutual = (affinity.argmax(axis=0)[choice] == rows) & (affinity[rows, choice] > 0)
            pairs.append(np.stack([ours[mutual], theirs[choice[mutual]]]))
    return np.concatenate(pairs, axis=1)


def _overlaps(windows: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each two windows that overlap, and the region that they share.

    In a grid whose cells are as large as any window, their corners lie in neighbouring cells.
    """
    cells = windows[:, :2] // (windows[:, 2:] - windows[:, :2]).max()
    earlier: defaultdict[tuple[float, float], list[int]] = defaultdict(list)
    for tile, (x, y) in enumerate(cells.tolist()):
        around = product((x - 1, x, x + 1), (y - 1, y, y + 1))
        near = [other for cell in around for other in earlier[cell]]
        shared = _cut_to(windows[near], windows[tile])
        for index in np.flatnonzero(_areas(shared)):
            yield tile, near[index], shared[index]
        earlier[x, y].append(tile)


def _parts_inside(
    boxes: np.ndarray, span: np.ndarray, region: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    start, end = span
    parts = _cut_to(boxes[start:end], region)
    inside = np.flatnonzero(_areas(parts))
    return inside + start, parts[inside]


def _cut_to(boxes: np.ndarray, region: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(boxes, region[..., [0, 1, 0, 1]]), region[..., [2, 3, 2, 3]])


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
