"""The blank border of a mosaic whose file does not say that it is no data."""

import cv2
import numpy as np
from numpy.typing import NDArray

_LEAST_SHARE, _LEAST_SOLID = 0.05, 0.8
_BLOCK = 16


def blank_border(rgb: NDArray[np.uint8]) -> NDArray[np.bool_] | None:
    """The pure black, or pure white, that reaches in from the edge, if there is much of it."""
    edge = np.concatenate([rgb[0], rgb[-1], rgb[:, 0], rgb[:, -1]])
    for level in (0, 255):
        if (edge == level).all(axis=1).mean() < _LEAST_SHARE:
            continue
        # A frame of the same colour joins every part that touches the edge.
        blank = np.pad(
            cv2.inRange(rgb, np.full(3, level), np.full(3, level)), 1, constant_values=255
        )
        cv2.floodFill(blank, None, (0, 0), (1,))
        border = blank[1:-1, 1:-1] == 1
        # Shadows and glare are clipped to these colours too, but in ragged patches.
        rows, columns = (side // _BLOCK for side in border.shape)
        blocks = border[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK)
        solid = np.count_nonzero(blocks.all(axis=1).all(axis=2))
        is_solid = solid * _BLOCK**2 > _LEAST_SOLID * np.count_nonzero(border)
        if is_solid and solid > _LEAST_SHARE * rows * columns and not border.all():
            return border
    return None
