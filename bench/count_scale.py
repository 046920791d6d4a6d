"""How far a count moves when the same heads come in a photo of another size."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from wheatedge.bench.count_photos import stitch
from wheatedge.data.dataset import Sample
from wheatedge.data.images import read_image
from wheatedge.errors import WheatedgeError
from wheatedge.inference.detector import Detector

_COLUMNS, _IMAGES = 4, 12
_STITCHED_FACTORS = (1, 0.6, 2.3)
_SINGLE_FACTORS = (0.4, 0.6, 2.3)


@dataclass(frozen=True)
class Drift:
    """Errors are shares of the sum of the images' own counts, one for each twelve images."""

    photo: str
    resized: float
    errors: list[float]


def measure_drift(detector: Detector, samples: Sequence[Sample]) -> list[Drift]:
    if len(samples) < _IMAGES:
        raise WheatedgeError(f"This needs at least {_IMAGES} images, not {len(samples)}.")
    stitched = [Drift("twelve stitched", factor, []) for factor in _STITCHED_FACTORS]
    singles = [Drift("each alone", factor, []) for factor in _SINGLE_FACTORS]
    shuffled = [samples[i] for i in np.random.default_rng(0).permutation(len(samples))]
    for start in range(0, len(samples) - _IMAGES + 1, _IMAGES):
        members = shuffled[start : start + _IMAGES]
        images = [read_image(sample.path) for sample in members]
        own = sum(len(detector(image)) for image in images)
        photo, _ = stitch(members, _COLUMNS, detector.info.source_size)
        for drifts, photos in ((stitched, [photo]), (singles, images)):
            for drift in drifts:
                counted = sum(len(detector(_resized(each, drift.resized))) for each in photos)
                drift.errors.append((counted - own) / max(own, 1))
    return stitched + singles


def _resized(image: np.ndarray, factor: float) -> np.ndarray:
    method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=method)
