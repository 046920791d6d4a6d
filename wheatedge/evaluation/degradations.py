"""Photos as a worse camera or worse weather would have taken them. Their boxes do not move."""

from collections.abc import Callable

import cv2
import numpy as np


def as_jpeg(image: np.ndarray, quality: int) -> np.ndarray:
    content = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(content, cv2.IMREAD_COLOR))


DEGRADATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Gaussian blur of 4 px": lambda image: cv2.GaussianBlur(image, (0, 0), 4),
    "motion blur of 15 px": lambda image: cv2.blur(image, (15, 1)),
    "a tenth of the light": lambda image: cv2.convertScaleAbs(image, alpha=0.1),
    # No recipe imitates the rest, so a model meets them as it meets a new site.
    "haze": lambda image: cv2.convertScaleAbs(image, alpha=0.45, beta=125),
    "JPEG at quality 10": lambda image: as_jpeg(image, 10),
    "red and green swapped": lambda image: np.ascontiguousarray(image[..., [1, 0, 2]]),
}
