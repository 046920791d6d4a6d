"""Masks in a source image: BBoxCut, and the two methods that its paper compares it with."""

import math
from typing import Any

import numpy as np

from wheatedge.augment.draws import between, chance, compiled, rectangle_in, unit
from wheatedge.augment.geometry import Rectangle, area, box_at, intersect
from wheatedge.augment.settings import BBOXCUT, CUTOUT, RANDOM_COLOUR, REGION_ERASE

_BACKGROUND_TRIES = 10


@compiled
def random_colour(rng: Any) -> int:
    return int(unit(rng) * RANDOM_COLOUR)


@compiled
def covered_pixels(r: Rectangle) -> Rectangle:
    """The pixels whose centres lie inside a rectangle."""
    left, top = math.ceil(r[0] - 0.5), math.ceil(r[1] - 0.5)
    return float(left), float(top), float(math.ceil(r[2] - 0.5)), float(math.ceil(r[3] - 0.5))


@compiled
def _overlaps(box: Rectangle, boxes: Any, own: int, iou_threshold: float) -> bool:
    """Eq. 1 and 2: whether any box but number `own` has an IoU above the threshold with `box`."""
    for index in range(len(boxes)):
        other = box_at(boxes, index)
        shared = area(intersect(box, other))
        if shared > iou_threshold * (area(box) + area(other) - shared) and index != own:
            return True
    return False


@compiled
def _add(rng: Any, recipe: Any, r: Rectangle, frame: Rectangle, found: Any, count: int) -> int:
    colour = random_colour(rng) if recipe.mask_colour == RANDOM_COLOUR else recipe.mask_colour
    r = covered_pixels(intersect(r, frame))
    if area(r) == 0:
        return count
    for side in range(4):
        found[count, side] = r[side]
    found[count, 4] = colour
    return count + 1


@compiled
def draw_masks(rng: Any, recipe: Any, boxes: Any, frame: Rectangle, found: Any) -> int:
    """Write rows of (left, top, right, bottom, colour) to `found`, and return how many.

    There is at most one for each box, and one more.
    """
    count: Any = np.int64(0)  # A literal 0 would have `_add` compiled twice.
    if not chance(rng, recipe.p_aug):
        return count
    if recipe.masking == BBOXCUT:
        for index in range(len(boxes)):
            box = box_at(boxes, index)
            if chance(rng, recipe.p_mask) and not _overlaps(
                box, boxes, index, recipe.iou_threshold
            ):
                # Eq. 7 and 8.
                width = unit(rng) * recipe.alpha_w * (box[2] - box[0])
                height = unit(rng) * recipe.alpha_h * (box[3] - box[1])
                left = between(rng, (box[0], box[2] - width))
                top = between(rng, (box[1], box[3] - height))
                mask = (left, top, left + width, top + height)
                count = _add(rng, recipe, mask, frame, found, count)
    elif recipe.masking == CUTOUT:
        half = recipe.cutout_side * min(frame[2], frame[3]) / 2
        x, y = unit(rng) * frame[2], unit(rng) * frame[3]
        count = _add(rng, recipe, (x - half, y - half, x + half, y + half), frame, found, count)
    elif recipe.masking == REGION_ERASE:
        for index in range(len(boxes)):
            if chance(rng, recipe.p_mask):
                mask = rectangle_in(rng, box_at(boxes, index), between(rng, recipe.region_area))
                count = _add(rng, recipe, mask, frame, found, count)
        for _ in range(_BACKGROUND_TRIES):
            mask = rectangle_in(rng, frame, between(rng, recipe.region_area))
            if not _overlaps(mask, boxes, len(boxes), 0.0):
                return _add(rng, recipe, mask, frame, found, count)
    return count
