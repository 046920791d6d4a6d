"""How far a count moves when the same heads come in a photo of another size or quality."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from wheatedge.bench.count_photos import stitch
from wheatedge.data.dataset import Sample
from wheatedge.data.images import read_image
from wheatedge.errors import WheatedgeError
from wheatedge.evaluation.degradations import DEGRADATIONS
from wheatedge.inference.detector import Detector
from wheatedge.model_info import ModelInfo

_COLUMNS, _IMAGES = 4, 12
_SMALL_HEAD, _CANVAS_FACTOR = 16, 0.4
_STITCHED_FACTORS = (1, _CANVAS_FACTOR, 2.3)
_SINGLE_FACTORS = (0.4, 2.3)


@dataclass(frozen=True)
class Drift:
    """Errors are shares of the sum of the images' own counts, one for each twelve images."""

    photo: str
    resized: float
    errors: list[float]


def measure_drift(detector: Detector, samples: Sequence[Sample]) -> list[Drift]:
    if len(samples) < _IMAGES:
        raise WheatedgeError(f"This needs at least {_IMAGES} images, not {len(samples)}.")
    errors: dict[tuple[str, float], list[float]] = {}
    shuffled = [samples[i] for i in np.random.default_rng(0).permutation(len(samples))]
    for start in range(0, len(samples) - _IMAGES + 1, _IMAGES):
        members = shuffled[start : start + _IMAGES]
        own = sum(map(len, detector([sample.path for sample in members])))
        for name, factor, photos in variants(members, detector.info):
            counted = sum(map(len, detector(photos)))
            errors.setdefault((name, factor), []).append((counted - own) / max(own, 1))
    return [Drift(*variant, each) for variant, each in errors.items()]


def variants(
    samples: Sequence[Sample], info: ModelInfo
) -> Iterator[tuple[str, float, list[np.ndarray]]]:
    """Each way of showing the samples' heads: its name, its resizing, and its photos."""
    images = [read_image(sample.path) for sample in samples]
    scene, _ = stitch(samples, _COLUMNS, info.source_size)
    for factor in _STITCHED_FACTORS:
        yield "stitched", factor, [_resized(scene, factor)]
    factor = round(_SMALL_HEAD * info.source_scale / info.object_size, 2)
    yield f"stitched, with heads of {_SMALL_HEAD} px", factor, [_resized(scene, factor)]

    small = _resized(scene, _CANVAS_FACTOR)
    height, width, _ = small.shape
    corner = np.pad(small, ((0, 2 * height), (0, 2 * width), (0, 0)), constant_values=255)
    yield "in the corner of a white canvas", _CANVAS_FACTOR, [corner]
    diagonal = np.zeros((_COLUMNS * height, width, 3), np.uint8)
    for step, columns in enumerate(np.array_split(np.arange(width), _COLUMNS)):
        diagonal[step * height : (step + 1) * height, columns] = small[:, columns]
    yield "on the diagonal of a black canvas", _CANVAS_FACTOR, [diagonal]

    for factor in _SINGLE_FACTORS:
        yield "each alone", factor, [_resized(image, factor) for image in images]
    for name, degrade in DEGRADATIONS.items():
        yield name, 1, [degrade(image) for image in images]


def _resized(image: np.ndarray, factor: float) -> np.ndarray:
    method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=method)
