"""A model's detections on labelled images."""

from collections.abc import Sequence

from wheatedge.data.dataset import Sample
from wheatedge.data.images import read_image
from wheatedge.detections import Detections
from wheatedge.inference.detector import Detector
from wheatedge.inference.prefetch import prefetch


def predict(detector: Detector, samples: Sequence[Sample]) -> list[Detections]:
    """Each sample's unthresholded detections, found exactly as `count` finds them."""
    images = prefetch(read_image, (sample.path for sample in samples))
    return [detector(image.result(), threshold=0) for image in images]
