"""Which detections hit a labelled box, by the rule of the Global Wheat Challenge."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wheatedge.data.dataset import Sample
from wheatedge.detections import Detections

HIT_IOU = 0.5
_PAIRS_AT_ONCE = 1 << 16


class Matches(NamedTuple):
    hits: NDArray[np.bool_]  # (detections,): false for a stray or a repeated detection
    missed: NDArray[np.bool_]  # (truths,)


def box_iou(first_xyxy: NDArray[np.floating], second_xyxy: NDArray[np.floating]) -> np.ndarray:
    """Intersection over union (n, m) of boxes (n, 4) and (m, 4); 0 for a box with no area."""
    a = first_xyxy.astype(np.float64).T[:, :, None]
    b = second_xyxy.astype(np.float64).T[:, None, :]
    shared = np.maximum(np.minimum(a[2], b[2]) - np.maximum(a[0], b[0]), 0)
    shared *= np.maximum(np.minimum(a[3], b[3]) - np.maximum(a[1], b[1]), 0)
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return shared / np.maximum(union, 1e-12)


def match(detections: Detections, sample: Sample) -> Matches:
    """Aim each detection at the truth of its class that it overlaps most; the best scored hits it.

    A detection's fate depends only on better-scored ones, so one call serves every threshold.
    """
    hits = np.zeros(len(detections), bool)
    missed = np.ones(len(sample.labels), bool)
    if hits.size and missed.size:
        target, overlap = nearest_truths(detections, sample)
        order = np.argsort(-detections.scores, kind="stable")
        close = order[overlap[order] >= HIT_IOU]
        found, first = np.unique(target[close], return_index=True)
        hits[close[first]] = True
        missed[found] = False
    return Matches(hits, missed)


def outside_crowds(detections: Detections, sample: Sample) -> Detections:
    """Without those that hit no box and lie mostly in a crowd region of their class."""
    if sample.crowds is None:
        return detections
    boxes, regions = detections.boxes_xyxy[:, None], sample.crowds.boxes_xyxy
    shared = np.minimum(boxes, regions)[..., 2:] - np.maximum(boxes, regions)[..., :2]
    is_inside = shared.clip(0).prod(2) >= HIT_IOU * (boxes[..., 2:] - boxes[..., :2]).prod(2)
    is_inside &= detections.labels[:, None] == sample.crowds.labels
    return detections[match(detections, sample).hits | ~is_inside.any(axis=1)]


def nearest_truths(detections: Detections, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Each detection's truth and their IoU, in blocks: a whole photo has thousands of both."""
    targets, overlaps = [], []
    step = max(1, _PAIRS_AT_ONCE // len(sample.labels))
    for start in range(0, len(detections), step):
        block = detections[start : start + step]
        iou = box_iou(block.boxes_xyxy, sample.boxes_xyxy)
        iou *= block.labels[:, None] == sample.labels
        targets.append(iou.argmax(axis=1))
        overlaps.append(iou.max(axis=1))
    return np.concatenate(targets), np.concatenate(overlaps)
