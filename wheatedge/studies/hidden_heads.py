"""Heads that are partly hidden, where masking in training should help first."""

import numpy as np
from numpy.typing import NDArray

from wheatedge.data.dataset import Sample
from wheatedge.metrics.matching import box_iou

OVERLAP_IOU = 0.2
COVERED_SHARE = 0.3
_CANDIDATES = 32


def overlapping(sample: Sample) -> NDArray[np.bool_]:
    iou = box_iou(sample.boxes_xyxy, sample.boxes_xyxy)
    np.fill_diagonal(iou, 0)
    return iou.max(1, initial=0) > OVERLAP_IOU


def cover_heads(
    image: NDArray[np.uint8], sample: Sample, seed: int
) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """A copy in which a band lies across every other head, as a leaf would, and which those are.

    A band shows the canopy from elsewhere in the photo. A flat colour would favour the arms that
    train on one.
    """
    random, covered = np.random.default_rng(seed), image.copy()
    frame, boxes = np.array(image.shape[1::-1]), sample.boxes_xyxy
    chosen = random.permutation(len(boxes)) % 2 == 0
    for box in boxes[chosen].round().astype(int):
        corner, sides = box[:2], box[2:] - box[:2]
        along = sides.argmax()
        # Both ends stay in sight, so the label's box is still the right answer.
        corner[along] += round(sides[along] * random.uniform(0.15, 0.85 - COVERED_SHARE))
        sides[along] = round(sides[along] * COVERED_SHARE)
        places = random.integers(frame - sides + 1, size=(_CANDIDATES, 2))
        on_heads = box_iou(np.hstack([places, places + sides]), boxes).sum(1)
        (x, y), (from_x, from_y), (width, height) = corner, places[on_heads.argmin()], sides
        band = image[from_y : from_y + height, from_x : from_x + width]
        covered[y : y + height, x : x + width] = band
    return covered, chosen
