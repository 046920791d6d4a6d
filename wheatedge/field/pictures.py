"""Photos with their boxes drawn on."""

import math

import cv2
import simplejpeg

from wheatedge.detections import Detections
from wheatedge.drawing import draw_boxes
from wheatedge.inference.source import ImageSource, level_for

_REPORT_PIXELS = 60_000_000
"""All thumbnails together: about 30 MB of page, which a browser opens at once."""
LONGEST_JPEG_SIDE = 65_500


def thumbnail_side(photos: int) -> int:
    return min(max(math.isqrt(_REPORT_PIXELS // photos), 128), 1024)


def annotated_jpeg(source: ImageSource, found: Detections, side: int, quality: int) -> bytes:
    """The photo, shrunk if it is longer than `side`, with its boxes and none of its tags."""
    scale = min(1, side / max(source.width, source.height))
    size = max(1, round(source.width * scale)), max(1, round(source.height * scale))
    shrunk = cv2.resize(source.read(*level_for(source, scale)), size)
    picture = draw_boxes(shrunk, found.boxes_xyxy * scale)
    return simplejpeg.encode_jpeg(picture, quality, colorsubsampling="420")
