"""Boxes drawn on pictures."""

import cv2
import numpy as np
from numpy.typing import NDArray

Colour = tuple[int, int, int]
MAGENTA: Colour = (255, 0, 200)
"""The colour least like a wheat field."""


def draw_boxes(
    image: np.ndarray, boxes_xyxy: np.ndarray, colour: Colour = MAGENTA
) -> NDArray[np.uint8]:
    """A copy of the RGB image with the boxes outlined, more thickly the larger they are."""
    drawn = image.copy()
    boxes = np.asarray(boxes_xyxy).reshape(-1, 4)
    if len(boxes):
        thickness = max(1, round(float(np.median(boxes[:, 2:] - boxes[:, :2])) / 30))
        for x1, y1, x2, y2 in boxes.round().astype(int).tolist():
            cv2.rectangle(drawn, (x1, y1), (x2 - 1, y2 - 1), colour, thickness)
    return drawn
