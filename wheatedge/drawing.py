"""Drawing boxes on pictures, and saving pictures and plots."""

from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from wheatedge.data.folders import DRAWN_MARK
from wheatedge.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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


def save_figure(figure: "Figure | np.ndarray", path: Path) -> None:
    """Write a plot or an RGB image, whole or not at all, in the format that the suffix names."""
    # The mark keeps a later count from taking the picture for a photo.
    tags = PngInfo()
    tags.add_text("Software", DRAWN_MARK)
    options = {"quality": 90, "comment": DRAWN_MARK, "pnginfo": tags}
    with replacing(path) as temporary:
        if isinstance(figure, np.ndarray):
            Image.fromarray(figure).save(temporary, None, **options)
        elif path.suffix.lower() in (".svg", ".pdf"):
            figure.savefig(temporary)
        else:
            figure.savefig(temporary, pil_kwargs=options)
